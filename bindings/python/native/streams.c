/* SPDX-License-Identifier: MIT */
/* The order of an array's work, and the graph captures that a wait for the device would spoil. */
#include "native.h"

bool gv_captured(gpuvec_device *device, gpuvec_stream stream)
{
    bool answer = false;

    return stream && !gpuvec_private_capturing(device, stream, &answer) && answer;
}

/*
 * CUDA cannot say whether any capture is under way, so this asks each stream that we know of. The
 * legacy stream counts as captured while any blocking stream is.
 */
bool gv_capturing(gpuvec_device *device, gpuvec_stream own, const struct gv_streams *streams)
{
    return gv_captured(device, own) || gv_captured(device, streams->first) ||
           gv_captured(device, streams->second) || gv_captured(device, GV_LEGACY);
}

gpuvec_status gv_refuse_in_capture(struct gv_call *call, gpuvec_device *device, gpuvec_stream own)
{
    if (!gv_capturing(device, own, &call->current))
        return GPUVEC_OK;
    return gv_refuse(call, GPUVEC_ERR_UNSUPPORTED,
                     "this waits for the GPU, and a graph is being captured");
}

gpuvec_status gv_order(struct gv_call *call, gpuvec_stream first, gpuvec_stream then)
{
    gpuvec_device *device = call->array->device;

    if (!first || first == then)
        return GPUVEC_OK;
    /* A wait would make the other stream a part of the capture, or spoil the capture. */
    if (gv_captured(device, first) || gv_captured(device, then))
        return gv_refuse(
            call, GPUVEC_ERR_UNSUPPORTED,
            "a stream is being captured, and only growth and work on views are allowed then");
    return gpuvec_private_order(device, first, then);
}

/* Makes the call's stream wait for its other stream and for the array's, and become the array's. */
gpuvec_status gv_switch_stream(struct gv_call *call)
{
    struct gv_streams *streams = call->given.first ? &call->given : &call->current;
    struct gv_array *array = call->array;
    gpuvec_status status = gv_order(call, streams->second, call->stream);

    if (!status)
        status = gv_order(call, array->stream, call->stream);
    if (!status && streams->first) {
        PyObject *earlier = array->stream_owner;

        array->stream_owner = streams->owner;
        streams->owner = earlier; /* the caller drops it, with the GIL */
    }
    if (!status)
        array->stream = call->stream;
    return status;
}

/* What is captured runs later, on whatever stream replays it, as work on a view does. */
gpuvec_status gv_queue_or_capture(struct gv_call *call)
{
    if (!gv_captured(call->array->device, call->stream))
        return gv_switch_stream(call);
    call->array->lent = true;
    return GPUVEC_OK;
}

/* Waits for the array's own work, unless that would spoil a capture. */
gpuvec_status gv_wait(struct gv_array *array)
{
    gpuvec_status status;

    if (!array->stream || gv_captured(array->device, array->stream))
        return GPUVEC_OK;
    status = gpuvec_sync(array->device, array->stream);
    if (!status)
        array->stream = NULL;
    return status;
}

/* Waits for the array's own work, and for all that its views may have queued on any stream. */
gpuvec_status gv_wait_for_views_too(struct gv_call *call, struct gv_array *array)
{
    gpuvec_status status = gv_refuse_in_capture(call, array->device, array->stream);

    if (!status && array->lent)
        status = gpuvec_private_sync_all(array->device);
    return status ? status : gv_wait(array);
}
