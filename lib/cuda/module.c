/* SPDX-License-Identifier: MIT */
/* Loads the embedded kernels and launches them. */
#include "cuda/gpu.h"

#include "error.h"

#include <limits.h>

#define KERNEL_NAME(name) "gv_" #name,

extern const char gv_fatbin[];

const char *gpuvec_private_kernels(void)
{
    return GV_KERNELS_BUILT;
}

/* Without this, a launch fails once static and dynamic shared memory together pass 48 KiB. */
static CUresult allow_all_shared_memory(const struct gv_gpu *gpu, CUfunction kernel)
{
    int fixed;
    CUresult result = gv_cu.FuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel);

    if (result)
        return result;
    return gv_cu.FuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  (int)gpu->device.facts.shared_memory - fixed);
}

/*
 * A captured graph may hold our kernels after the last close, so they are never unloaded. They end
 * with the context, and until then each opening uses the same ones. Openings of one GPU take turns.
 */
#define REMEMBERED_GPUS 256

static struct resident {
    struct gv_canary canary;
    CUmodule module;
} residents[REMEMBERED_GPUS];

static CUresult move_in(struct resident *resident)
{
    unsigned long long id;
    CUresult result = gv_gpu_buffer_id(resident->canary.memory, &id);
    struct resident fresh = {0};

    if (result || (resident->module && id == resident->canary.id))
        return result;
    result = gv_cu.MemHostAlloc(&fresh.canary.memory, 1, 0);
    if (result)
        return result;
    result = gv_gpu_buffer_id(fresh.canary.memory, &fresh.canary.id);
    if (!result)
        result = gv_cu.ModuleLoadData(&fresh.module, gv_fatbin);
    if (result)
        gv_cu.MemFreeHost(fresh.canary.memory);
    else
        *resident = fresh;
    return result;
}

CUresult gv_gpu_load_kernels(struct gv_gpu *gpu, int index)
{
    static const char *const names[] = {GV_KERNELS(KERNEL_NAME)};
    struct resident forgotten = {0};
    struct resident *resident = index < REMEMBERED_GPUS ? &residents[index] : &forgotten;
    CUresult result = move_in(resident);

    if (!result)
        gpu->canary = resident->canary;
    for (size_t i = 0; i < GV_KERNEL_COUNT && !result; i++) {
        result = gv_cu.ModuleGetFunction(&gpu->kernels[i], resident->module, names[i]);
        if (!result)
            result = allow_all_shared_memory(gpu, gpu->kernels[i]);
    }
    return result;
}

/* Replaces the driver's terse words where the kernels do not suit the GPU or its driver. */
gpuvec_status gv_gpu_explain_load(const struct gv_gpu *gpu, CUresult result, gpuvec_status status)
{
    const struct gpuvec_facts *facts = &gpu->device.facts;
    const char *remedy;

    if (result != CUDA_ERROR_NO_BINARY_FOR_GPU && result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION &&
        result != CUDA_ERROR_INVALID_IMAGE && result != CUDA_ERROR_INVALID_PTX)
        return status;
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU && gv_cu.version / 1000 >= CUDA_VERSION / 1000)
        remedy = "build gpuvec with a toolkit that knows this GPU, and without --with-cuda-archs";
    else
        remedy = "the driver is too old: upgrade it, or build gpuvec with an older toolkit";
    return gv_fail(GPUVEC_ERR_NO_DEVICE,
                   "%s (sm_%d, with a driver for CUDA %d.%d) cannot run this gpuvec's kernels "
                   "(%s); %s",
                   facts->name, facts->architecture, gv_cu.version / 1000,
                   gv_cu.version % 1000 / 10, GV_KERNELS_BUILT, remedy);
}

CUresult gv_gpu_launch_in_scope(const struct gv_gpu *gpu, enum gv_kernel kernel,
                                struct gv_grid grid, const void *arguments, gpuvec_stream stream)
{
    void *parameters[] = {(void *)arguments};

    return gv_cu.LaunchKernel(gpu->kernels[kernel], (unsigned)grid.blocks, 1, 1, grid.threads, 1, 1,
                              (unsigned)grid.shared_bytes, stream, parameters, NULL);
}

gpuvec_status gv_gpu_launch(struct gv_gpu *gpu, enum gv_kernel kernel, struct gv_grid grid,
                            const void *arguments, gpuvec_stream stream)
{
    if (grid.blocks > INT_MAX || grid.threads > GV_MAX_THREADS ||
        grid.shared_bytes > gpu->device.facts.shared_memory)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%s cannot launch %zu blocks of %u threads with %zu bytes of shared memory",
                       gpu->device.facts.name, grid.blocks, grid.threads, grid.shared_bytes);
    return GV_IN_CONTEXT(&gpu->device, gv_gpu_launch_in_scope(gpu, kernel, grid, arguments, stream),
                         "launch a kernel");
}
