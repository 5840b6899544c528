/* SPDX-License-Identifier: MIT */
#include "array/options.h"

#include "error.h"
#include "gpuvec-private.h"

#include <math.h>
#include <stdlib.h>

const struct gpuvec_options gv_default_options = {
    .storage = GPUVEC_STORAGE_MAPPED,
    .memory = GV_MEMORY_DEVICE,
    .policy.threshold = 1,
};

gpuvec_status gpuvec_options_create(gpuvec_options **out)
{
    gpuvec_options *options;

    if (!out)
        return gv_fail_null("out");
    options = malloc(sizeof *options);
    if (!options)
        return gv_fail_host_memory();
    *options = gv_default_options;
    *out = options;
    return GPUVEC_OK;
}

void gpuvec_options_destroy(gpuvec_options *options)
{
    free(options);
}

gpuvec_status gpuvec_options_set_storage(gpuvec_options *options, gpuvec_storage storage)
{
    if (!options)
        return gv_fail_null("options");
    switch (storage) {
    case GPUVEC_STORAGE_MAPPED:
    case GPUVEC_STORAGE_MOVING:
    case GPUVEC_STORAGE_MAPPED_OR_MOVING:
        options->memory = GV_MEMORY_DEVICE;
        break;
    case GPUVEC_STORAGE_MANAGED:
        options->memory = GV_MEMORY_MANAGED;
        break;
    case GPUVEC_STORAGE_MANAGED_MIGRATING:
        options->memory = GV_MEMORY_MIGRATING;
        break;
    default:
        return gv_fail(GPUVEC_ERR_INVALID, "%d is not a kind of storage", (int)storage);
    }
    options->storage = storage;
    return GPUVEC_OK;
}

void gpuvec_private_options_set_pinned(gpuvec_options *options)
{
    options->storage = GPUVEC_STORAGE_MOVING;
    options->memory = GV_MEMORY_PINNED;
}

gpuvec_status gpuvec_options_set_max_size(gpuvec_options *options, size_t count)
{
    if (!options)
        return gv_fail_null("options");
    options->policy.max_size = count;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_options_set_factor(gpuvec_options *options, double factor)
{
    if (!options)
        return gv_fail_null("options");
    if (!(factor >= 1 && isfinite(factor)))
        return gv_fail(GPUVEC_ERR_INVALID, "the factor must be 1 or more, not %g", factor);
    options->policy.factor = factor;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_options_set_threshold(gpuvec_options *options, double threshold)
{
    if (!options)
        return gv_fail_null("options");
    if (!(threshold > 0 && threshold <= 1))
        return gv_fail(GPUVEC_ERR_INVALID, "the threshold must be above 0 and at most 1, not %g",
                       threshold);
    options->policy.threshold = threshold;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_options_set_push_timeout(gpuvec_options *options, unsigned int milliseconds)
{
    if (!options)
        return gv_fail_null("options");
    options->policy.push_timeout_ms = milliseconds;
    options->has_push_timeout = true;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_options_set_spill(gpuvec_options *options, size_t device_bytes,
                                       size_t host_bytes)
{
    if (!options)
        return gv_fail_null("options");
    options->policy.spills = device_bytes != SIZE_MAX || host_bytes != 0;
    options->device_bytes = device_bytes;
    options->host_bytes = host_bytes;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_options_set_compressible(gpuvec_options *options, int on)
{
    if (!options)
        return gv_fail_null("options");
    options->compressible = on != 0;
    return GPUVEC_OK;
}
