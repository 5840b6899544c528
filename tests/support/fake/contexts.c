/* SPDX-License-Identifier: MIT */
/* Contexts, and each thread's stack of them. */
#include "internal.h"

static _Thread_local CUcontext stack[16];
static _Thread_local size_t depth;

struct gpu *current_gpu(void)
{
    return depth ? stack[depth - 1]->gpu : NULL;
}

bool context_is_reset(void)
{
    const struct gpu *gpu = current_gpu();

    return gpu && stack[depth - 1] == &gpu->primary && !gpu->active;
}

CUresult serve_DevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CALL_OR_FAIL(0);
    gpu_at(device)->retains++;
    gpu_at(device)->active = true;
    *context = &gpu_at(device)->primary;
    return CUDA_SUCCESS;
}

static void stop(struct gpu *gpu)
{
    finish_all(gpu);
    bury_objects(MODULE, gpu);
    end_canaries(gpu);
    gpu->lost = CUDA_SUCCESS;
    gpu->active = false;
}

CUresult serve_DevicePrimaryCtxReset(CUdevice device)
{
    CALL_OR_FAIL(0);
    struct gpu *gpu = gpu_at(device);

    stop(gpu);
    bury_objects(STREAM, gpu);
    bury_objects(EVENT, gpu);
    end_allocations(gpu);
    return CUDA_SUCCESS;
}

CUresult serve_DevicePrimaryCtxRelease(CUdevice device)
{
    CALL(0);
    struct gpu *gpu = gpu_at(device);
    size_t retains = 0;

    RULE(gpu->retains, "the context is not retained");
    /* The driver would free the rest as well, but here it stays, to be reported as a leak. */
    if (--gpu->retains == 0)
        stop(gpu);
    for (size_t i = 0; i < MAX_GPUS; i++)
        retains += gpus[i].retains;
    if (retains == 0)
        last_context_released();
    return verdict;
}

static void push(CUcontext context)
{
    RULE(depth < GV_LENGTH(stack), "contexts are pushed and not popped");
    stack[depth++] = context;
}

CUresult serve_CtxCreate(CUcontext *context, unsigned flags, CUdevice device)
{
    CALL_OR_FAIL(0);
    (void)flags;
    *context = new_object(CONTEXT, sizeof **context);
    (*context)->gpu = gpu_at(device);
    push(*context);
    return CUDA_SUCCESS;
}

CUresult serve_CtxDestroy(CUcontext context)
{
    CALL(0);
    depth -= depth && stack[depth - 1] == context;
    free_object(CONTEXT, context);
    return verdict;
}

CUresult serve_CtxGetCurrent(CUcontext *context)
{
    CALL_OR_FAIL(ENTRY);
    *context = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult serve_CtxPushCurrent(CUcontext context)
{
    CALL_OR_FAIL(ENTRY);
    RULE(context != &context->gpu->primary || context->gpu->retains, "the context is released");
    push(context);
    return CUDA_SUCCESS;
}

CUresult serve_CtxPopCurrent(CUcontext *context)
{
    CALL(ENTRY);
    RULE(depth, "no context is current");
    *context = stack[--depth];
    return verdict;
}

CUresult serve_CtxSynchronize(void)
{
    CALL(IN_CONTEXT);
    struct gpu *gpu = current_gpu();
    CUresult result = capture_forbids_wait_for_all(gpu);

    if (!result)
        finish_all(gpu);
    return result ?: gpu->lost ?: verdict;
}
