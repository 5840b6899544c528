/* SPDX-License-Identifier: MIT */
/* Loading and launching kernels. */
#include "internal.h"

#include <limits.h>

#define FATBIN_MAGIC 0xba55ed50
#define SHARED_WITHOUT_OPT_IN (48 * GV_KIB)

struct CUfunc_st {
    CUmodule module;
    const struct kernel *kernel;
    size_t static_shared;
    size_t dynamic_shared; /* the most that a launch may ask for */
};

struct CUmod_st {
    struct gpu *gpu;
    struct CUfunc_st functions[64];
    size_t count;
};

CUresult serve_ModuleLoadData(CUmodule *module, const void *image)
{
    CALL_OR_FAIL(IN_CONTEXT);
    RULE((uintptr_t)image % 8 == 0 && *(const uint32_t *)image == FATBIN_MAGIC,
         "the image is not an aligned fatbin");
    if (settings.no_image)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (settings.version / 1000 < CUDA_VERSION / 1000)
        return CUDA_ERROR_INVALID_IMAGE;
    *module = new_object(MODULE, sizeof **module);
    (*module)->gpu = current_gpu();
    return CUDA_SUCCESS;
}

CUresult serve_ModuleUnload(CUmodule module)
{
    CALL(IN_CONTEXT);
    finish_all(current_gpu());
    bury_object(MODULE, module);
    return verdict;
}

CUresult serve_ModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    CALL_OR_FAIL(IN_CONTEXT);
    const struct kernel *kernel = kernel_named(name);
    size_t fixed = kernel ? kernel->static_shared : 0;

    live_object(MODULE, module);
    for (*function = module->functions; *function < module->functions + module->count;
         ++*function) {
        if ((*function)->kernel == kernel)
            return CUDA_SUCCESS;
    }
    RULE(module->count < GV_LENGTH(module->functions), "too many kernels");
    *function = &module->functions[module->count++];
    **function = (struct CUfunc_st){module, kernel, fixed, SHARED_WITHOUT_OPT_IN - fixed};
    return CUDA_SUCCESS;
}

CUresult serve_FuncGetAttribute(int *value, CUfunction_attribute name, CUfunction function)
{
    CALL_OR_FAIL(IN_CONTEXT);
    live_object(MODULE, function->module);
    RULE(name == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "attribute %d is not served", name);
    *value = (int)function->static_shared;
    return CUDA_SUCCESS;
}

CUresult serve_FuncSetAttribute(CUfunction function, CUfunction_attribute name, int value)
{
    CALL_OR_FAIL(IN_CONTEXT);
    live_object(MODULE, function->module);
    if (name != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return CUDA_SUCCESS;
    RULE(value >= 0 && (size_t)value + function->static_shared <= SHARED_MEMORY,
         "a block cannot have %d bytes of dynamic shared memory", value);
    function->dynamic_shared = (size_t)value;
    return CUDA_SUCCESS;
}

static void run_kernel(const struct work *work)
{
    const struct gpu *gpu = work->stream.gpu;
    char *middle = (char *)work->ranges[0].start + work->ranges[0].bytes / 2, byte;

    kernel_named(work->name)->run(work);
    if (gpu->number != settings.flip.gpu || !work->ranges[0].bytes ||
        (settings.flip.detail && strcmp(settings.flip.detail, work->name) != 0))
        return;
    load(gpu, &byte, middle, 1);
    byte ^= 0x10;
    store(gpu, middle, &byte, 1);
}

CUresult serve_LaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                            unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                            CUstream stream, void **parameters, void **extra)
{
    CALL_OR_FAIL(IN_CONTEXT);
    CUmodule module = live_object(MODULE, function->module);
    const struct kernel *kernel = function->kernel;
    struct work work = {.run = run_kernel, .kernel = true, .module = module};

    RULE(kernel, "this kernel has no row in tests/support/fake/kernels.c");
    RULE(module->gpu == current_gpu(), "%s was loaded in another context", kernel->name);
    RULE(grid_y * grid_z * block_y * block_z == 1 && !extra, "this launch is not served");
    if (!blocks || blocks > INT_MAX || !threads || threads > 1024 ||
        shared > function->dynamic_shared)
        return CUDA_ERROR_INVALID_VALUE;
    work.name = kernel->name;
    memcpy(&work.arguments, parameters[0], kernel->argument_bytes);
    kernel->list_ranges(&work);
    return submit(stream, &work);
}
