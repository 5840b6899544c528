/* SPDX-License-Identifier: MIT */
/* What can be asked of an open device. */
#include "device.h"

#include "error.h"
#include "gpuvec-private.h"

struct gv_service *gv_device_install(gpuvec_device *device, enum gv_service_kind kind,
                                     struct gv_service *made)
{
    struct gv_service *earlier = NULL;

    if (atomic_compare_exchange_strong(&device->services[kind], &earlier, made))
        return made;
    made->close(device, made);
    return earlier;
}

int gpuvec_device_index(const gpuvec_device *device)
{
    return device->index;
}

const char *gpuvec_device_name(const gpuvec_device *device)
{
    return device->facts.name;
}

const struct gpuvec_facts *gpuvec_private_facts(const gpuvec_device *device)
{
    return &device->facts;
}

gpuvec_status gpuvec_device_memory(gpuvec_device *device, size_t *free_bytes, size_t *total_bytes)
{
    gpuvec_status status;
    size_t bytes;

    if (!device)
        return gv_fail_null("the device");
    status = device->backend->free_memory(device, &bytes);
    if (status)
        return status;
    if (free_bytes)
        *free_bytes = bytes;
    if (total_bytes)
        *total_bytes = device->facts.memory;
    return GPUVEC_OK;
}

gpuvec_status gv_device_trim(gpuvec_device *device, bool wait)
{
    gpuvec_status status = GPUVEC_OK;

    for (size_t i = 0; i < GV_SERVICE_COUNT && !status; i++) {
        struct gv_service *service = device->services[i];

        if (service && service->trim)
            status = service->trim(device, service, wait);
    }
    return status;
}

gpuvec_status gpuvec_device_trim(gpuvec_device *device)
{
    return device ? gv_device_trim(device, true) : gv_fail_null("the device");
}

gpuvec_status gv_device_exhausted(gpuvec_device *device, size_t bytes)
{
    size_t left;

    if (device->backend->free_memory(device, &left))
        return gv_fail(GPUVEC_ERR_NO_MEMORY, "%s: out of memory: %zu more bytes are needed",
                       device->facts.name, bytes);
    return gv_fail(GPUVEC_ERR_NO_MEMORY,
                   "%s: out of memory: %zu more bytes are needed, and %zu are free",
                   device->facts.name, bytes, left);
}

const char *gpuvec_version(void)
{
    return PACKAGE_VERSION;
}
