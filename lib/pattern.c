/* SPDX-License-Identifier: MIT */
/* Test patterns, written and checked by the device itself. */
#include "device.h"

gpuvec_status gpuvec_private_pattern_write(gpuvec_device *device,
                                           const struct gpuvec_pattern *pattern,
                                           gpuvec_stream stream)
{
    return pattern->count ? device->backend->pattern_write(device, pattern, stream) : GPUVEC_OK;
}

gpuvec_status gpuvec_private_pattern_check(gpuvec_device *device,
                                           const struct gpuvec_pattern *pattern,
                                           struct gpuvec_fault *fault, gpuvec_stream stream)
{
    *fault = (struct gpuvec_fault){0};
    return pattern->count ? device->backend->pattern_check(device, pattern, fault, stream)
                          : GPUVEC_OK;
}

gpuvec_status gpuvec_private_shared_check(gpuvec_device *device, uint64_t seed,
                                          struct gpuvec_shared_report *report)
{
    *report = (struct gpuvec_shared_report){0};
    return device->backend->shared_check(device, seed, report);
}
