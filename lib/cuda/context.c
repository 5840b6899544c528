/* SPDX-License-Identifier: MIT */
/* Borrows the primary context for one call, and notices when it is lost or was reset. */
#include "cuda/gpu.h"

#include "error.h"

static bool says_gone(CUresult result)
{
    return result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT;
}

CUresult gv_gpu_buffer_id(const void *memory, unsigned long long *id)
{
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *value = id;

    *id = 0;
    return gv_cu.PointerGetAttributes(1, &name, &value, gv_address(memory));
}

static void restore(struct gv_scope *scope)
{
    CUcontext ours;

    if (scope->relaxed)
        gv_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (scope->pushed)
        gv_cu.CtxPopCurrent(&ours);
    scope->pushed = scope->relaxed = false;
}

/*
 * cudaDeviceReset() keeps the context's handle, but frees all that belongs to it, and the driver
 * crashes on such a stream, event or kernel. Looking up a freed pointer is safe, so that is the
 * test.
 */
static CUresult check_canary(const struct gv_gpu *gpu)
{
    unsigned long long id;
    CUresult result = gv_gpu_buffer_id(gpu->canary.memory, &id);

    return (result ? says_gone(result) : id != gpu->canary.id) ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                                               : CUDA_SUCCESS;
}

static CUresult make_current(const struct gv_gpu *gpu, struct gv_scope *scope)
{
    CUcontext current = NULL;
    CUresult result;

    *scope = (struct gv_scope){.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if (atomic_load_explicit(&gpu->reset, memory_order_relaxed))
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    result = gv_cu.CtxGetCurrent(&current);
    if (!result && current != gpu->context)
        scope->pushed = !(result = gv_cu.CtxPushCurrent(gpu->context));
    return result;
}

static CUresult enter(struct gv_gpu *gpu, struct gv_scope *scope)
{
    CUresult result = make_current(gpu, scope);

    if (!result && gpu->canary.memory)
        result = check_canary(gpu);
    /* Otherwise allocating or waiting would spoil a capture on some other stream. */
    if (!result)
        scope->relaxed = !(result = gv_cu.ThreadExchangeStreamCaptureMode(&scope->capture_mode));
    if (result)
        restore(scope);
    if (says_gone(result))
        gpu->reset = true;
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
    CUresult result = (CUresult)atomic_load_explicit(&gpu->fatal, memory_order_relaxed);

    if (gv_cu.forked)
        return gv_driver_start();
    if (result && !gv_gpu_was_reset(&gpu->device)) {
        gv_driver_fail(result, gpu->device.facts.name, "go on, because its context is lost");
        return gv_fail(GPUVEC_ERR_DRIVER,
                       "%s; restart the program. One cause is a kernel that goes past an array's "
                       "end, as through a view of more rows than there are",
                       gpuvec_last_error());
    }
    result = enter(gpu, scope);
    if (result && gpu->reset)
        return gv_fail(
            GPUVEC_ERR_DRIVER,
            "%s was reset, as by cudaDeviceReset(); close all that is open on it, and begin again",
            gpu->device.facts.name);
    return report(gpu, result, "enter its context");
}

gpuvec_status gv_gpu_enter_to_look(struct gv_gpu *gpu, struct gv_scope *scope)
{
    if (gv_cu.forked || gpu->fatal || make_current(gpu, scope))
        return gv_gpu_enter(gpu, scope);
    return GPUVEC_OK;
}

bool gv_gpu_enter_to_free(struct gv_gpu *gpu, struct gv_scope *scope)
{
    return !gv_cu.forked && enter(gpu, scope) == CUDA_SUCCESS;
}

bool gv_gpu_enter_to_unmap(struct gv_gpu *gpu, struct gv_scope *scope)
{
    return !gv_cu.forked && (enter(gpu, scope) == CUDA_SUCCESS || gpu->reset);
}

gpuvec_status gv_gpu_leave(struct gv_gpu *gpu, struct gv_scope *scope, CUresult result,
                           const char *doing)
{
    restore(scope);
    return result ? report(gpu, result, doing) : GPUVEC_OK;
}

bool gv_gpu_was_reset(gpuvec_device *device)
{
    struct gv_scope scope;

    if (gv_gpu_enter_to_free(gv_gpu(device), &scope))
        restore(&scope);
    return gv_gpu(device)->reset;
}

bool gv_gpu_lost(gpuvec_device *device)
{
    return gv_cu.forked || atomic_load(&gv_gpu(device)->fatal) || gv_gpu_was_reset(device);
}
