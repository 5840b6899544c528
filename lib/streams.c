/* SPDX-License-Identifier: MIT */
/* Waiting for streams, and ordering them. */
#include "device.h"
#include "error.h"
#include "gpuvec-private.h"

gpuvec_status gpuvec_sync(gpuvec_device *device, gpuvec_stream stream)
{
    gpuvec_status status;

    if (!device)
        return gv_fail_null("the device");
    status = device->backend->admit(device, stream);
    if (!status)
        status = device->backend->sync(device, stream);
    for (size_t i = 0; i < GV_SERVICE_COUNT && !status; i++) {
        struct gv_service *service = device->services[i];

        if (service && service->synced)
            service->synced(device, service);
    }
    return status;
}

gpuvec_status gpuvec_private_sync_all(gpuvec_device *device)
{
    return device->backend->sync_all(device);
}

gpuvec_status gpuvec_private_capturing(gpuvec_device *device, gpuvec_stream stream, bool *capturing)
{
    return device->backend->capturing(device, stream, capturing);
}

gpuvec_status gpuvec_private_mark(gpuvec_device *device, gpuvec_stream stream, void **mark)
{
    gv_event event;
    gpuvec_status status = device->backend->event_create(device, false, &event);

    if (status)
        return status;
    status = device->backend->event_record(device, event, stream);
    if (status)
        device->backend->event_destroy(device, event);
    else
        *mark = event;
    return status;
}

bool gpuvec_private_mark_passed(gpuvec_device *device, void *mark)
{
    bool passed = gv_device_passed(device, mark);

    if (passed)
        device->backend->event_destroy(device, mark);
    return passed;
}

gpuvec_status gpuvec_private_order(gpuvec_device *device, gpuvec_stream first, gpuvec_stream then)
{
    void *mark;
    gpuvec_status status;

    if (first == then)
        return GPUVEC_OK;
    status = gpuvec_private_mark(device, first, &mark);
    if (status)
        return status;
    status = device->backend->stream_wait(device, then, mark);
    device->backend->event_destroy(device, mark);
    return status;
}
