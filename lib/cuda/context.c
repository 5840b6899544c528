/* SPDX-License-Identifier: MIT */
/* Borrows the primary context for one call, and notices when it is lost. */
#include "cuda/gpu.h"

#include "error.h"

static CUresult enter(struct gv_gpu *gpu, struct gv_scope *scope)
{
    CUcontext current = NULL;
    CUresult result = gv_cu.CtxGetCurrent(&current);

    scope->pushed = current != gpu->context;
    if (!result && scope->pushed)
        result = gv_cu.CtxPushCurrent(gpu->context);
    if (result)
        return result;
    /* Otherwise allocating or waiting would spoil a capture on some other stream. */
    scope->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    result = gv_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (result && scope->pushed)
        gv_cu.CtxPopCurrent(&current);
    return result;
}

static gpuvec_status report(struct gv_gpu *gpu, CUresult result, const char *doing)
{
    if (gv_driver_fatal(result))
        atomic_store(&gpu->fatal, (int)result);
    return result && doing ? gv_driver_fail(result, gpu->device.facts.name, doing) : GPUVEC_OK;
}

gpuvec_status gv_gpu_enter(struct gv_gpu *gpu, struct gv_scope *scope)
{
    CUresult fatal = (CUresult)atomic_load_explicit(&gpu->fatal, memory_order_relaxed);

    if (gv_cu.forked)
        return gv_driver_start();
    if (fatal) {
        gv_driver_fail(fatal, gpu->device.facts.name, "go on, because its context is lost");
        return gv_fail(GPUVEC_ERR_DRIVER, "%s; restart the program", gpuvec_last_error());
    }
    return report(gpu, enter(gpu, scope), "enter its context");
}

bool gv_gpu_enter_to_free(struct gv_gpu *gpu, struct gv_scope *scope)
{
    return !gv_cu.forked && enter(gpu, scope) == CUDA_SUCCESS;
}

gpuvec_status gv_gpu_leave(struct gv_gpu *gpu, struct gv_scope *scope, CUresult result,
                           const char *doing)
{
    CUcontext ours;

    gv_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (scope->pushed)
        gv_cu.CtxPopCurrent(&ours);
    return result ? report(gpu, result, doing) : GPUVEC_OK;
}

bool gv_gpu_lost(gpuvec_device *device)
{
    return gv_cu.forked || atomic_load(&gv_gpu(device)->fatal);
}

gpuvec_status gv_gpu_admit(gpuvec_device *device, gpuvec_stream stream)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    struct gv_scope scope;
    gpuvec_status status = gv_gpu_enter(gv_gpu(device), &scope);

    if (status)
        return status;
    status = gv_gpu_leave(gv_gpu(device), &scope, gv_cu.StreamIsCapturing(stream, &capture),
                          "use the stream");
    if (!status && capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                       "the stream is being captured, and only arithmetic and fills can be");
    return status;
}

gpuvec_status gv_gpu_sync(gpuvec_device *device, gpuvec_stream stream)
{
    struct gv_scope scope;
    gpuvec_status status = gv_gpu_enter(gv_gpu(device), &scope);

    if (status)
        return status;
    return gv_gpu_leave(gv_gpu(device), &scope, gv_cu.StreamSynchronize(stream),
                        "finish the stream's work");
}
