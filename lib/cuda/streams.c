/* SPDX-License-Identifier: MIT */
/* Streams and events. */
#include "cuda/gpu.h"

#include "error.h"

static CUresult ask_capturing(gpuvec_stream stream, bool *capturing)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = gv_cu.StreamIsCapturing(stream, &capture);

    *capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    return result;
}

/* The legacy stream counts as captured while a stream that it would wait for is. */
static CUresult ask_captured_at_all(gpuvec_stream stream, bool *capturing)
{
    CUresult result = ask_capturing(stream, capturing);

    if (result != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return result;
    *capturing = true;
    return CUDA_SUCCESS;
}

gpuvec_status gv_gpu_capturing(gpuvec_device *device, gpuvec_stream stream, bool *capturing)
{
    return GV_IN_CONTEXT(device, ask_captured_at_all(stream, capturing), "use the stream");
}

gpuvec_status gv_gpu_admit(gpuvec_device *device, gpuvec_stream stream)
{
    bool capturing = false;
    gpuvec_status status =
        GV_IN_CONTEXT(device, ask_capturing(stream, &capturing), "use the stream");

    if (!status && capturing)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                       "the stream is being captured, and this call cannot be a part of a graph");
    return status;
}

gpuvec_status gv_gpu_sync(gpuvec_device *device, gpuvec_stream stream)
{
    return GV_IN_CONTEXT(device, gv_cu.StreamSynchronize(stream), "finish the stream's work");
}

gpuvec_status gv_gpu_sync_all(gpuvec_device *device)
{
    return GV_IN_CONTEXT(device, gv_cu.CtxSynchronize(), "finish its work");
}

gpuvec_status gv_gpu_event_create(gpuvec_device *device, bool sleeps, gv_event *event)
{
    unsigned flags = CU_EVENT_DISABLE_TIMING | (sleeps ? CU_EVENT_BLOCKING_SYNC : 0);

    return GV_IN_CONTEXT(device, gv_cu.EventCreate(event, flags), "create an event");
}

void gv_gpu_event_destroy(gpuvec_device *device, gv_event event)
{
    struct gv_scope scope;

    if (gv_gpu_enter_to_free(gv_gpu(device), &scope))
        gv_gpu_leave(gv_gpu(device), &scope, gv_cu.EventDestroy(event), NULL);
}

gpuvec_status gv_gpu_event_record(gpuvec_device *device, gv_event event, gpuvec_stream stream)
{
    return GV_IN_CONTEXT(device, gv_cu.EventRecord(event, stream), "record an event");
}

gpuvec_status gv_gpu_event_record_all(gpuvec_device *device, gv_event event)
{
    if (!gv_record_context)
        return gv_gpu_sync_all(device);
    return GV_IN_CONTEXT(device, gv_record_context(gv_gpu(device)->context, event),
                         "record an event");
}

static CUresult ask_passed(gv_event event, bool *passed)
{
    CUresult result = gv_cu.EventQuery(event);

    *passed = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
}

gpuvec_status gv_gpu_event_query(gpuvec_device *device, gv_event event, bool *passed)
{
    return GV_IN_CONTEXT(device, ask_passed(event, passed), "follow the stream's work");
}

gpuvec_status gv_gpu_event_wait(gpuvec_device *device, gv_event event)
{
    return GV_IN_CONTEXT(device, gv_cu.EventSynchronize(event), "finish the stream's work");
}

gpuvec_status gv_gpu_stream_wait(gpuvec_device *device, gpuvec_stream stream, gv_event event)
{
    return GV_IN_CONTEXT(device, gv_cu.StreamWaitEvent(stream, event, 0), "order two streams");
}
