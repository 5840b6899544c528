/* SPDX-License-Identifier: MIT */
/* The GPUs and their contexts. */
#include "internal.h"

#include <stdio.h>

struct gpu gpus[MAX_GPUS];

static struct gpu *visible[MAX_GPUS];
static int visible_count;

static _Thread_local CUcontext stack[16];
static _Thread_local size_t depth;

/* Each byte of GPU n's UUID is 0xa0 + n. */
static int uuid_byte(size_t number)
{
    return 0xa0 + (int)number;
}

static size_t number_named(const char *name)
{
    char *end;
    size_t number = strtoul(name, &end, 10);

    if (end != name)
        return number;
    for (number = 0; number < settings.gpus; number++) {
        char start[16];

        snprintf(start, sizeof start, "GPU-%02x", (unsigned)uuid_byte(number));
        if (strncmp(name, start, strlen(start)) == 0)
            break;
    }
    return number;
}

/* As in the real driver, the list ends at the first name that is not a GPU's. */
int find_gpus(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7";

    while (*list && visible_count < MAX_GPUS && number_named(list) < settings.gpus) {
        int number = (int)number_named(list);
        struct gpu *gpu = &gpus[number];

        *gpu = (struct gpu){.number = number, .primary = {gpu}, .legacy = {gpu, 0, true}};
        if (number == settings.taken.gpu)
            gpu->used = parse_size(settings.taken.detail);
        visible[visible_count++] = gpu;
        list += strcspn(list, ",");
        list += *list == ',';
    }
    return visible_count;
}

struct gpu *gpu_at(CUdevice ordinal)
{
    RULE(ordinal >= 0 && ordinal < visible_count, "there is no device %d", ordinal);
    return visible[ordinal];
}

struct gpu *current_gpu(void)
{
    return depth ? stack[depth - 1]->gpu : NULL;
}

CUresult serve_DeviceGetCount(int *count)
{
    CALL_OR_FAIL(0);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGet(CUdevice *device, int ordinal)
{
    CALL_OR_FAIL(0);
    gpu_at(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetName(char *name, int room, CUdevice device)
{
    CALL_OR_FAIL(0);
    snprintf(name, (size_t)room, "Fake GPU %d", gpu_at(device)->number);
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetPCIBusId(char *id, int room, CUdevice device)
{
    CALL_OR_FAIL(0);
    snprintf(id, (size_t)room, "0000:%02d:00.0", gpu_at(device)->number + 1);
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    CALL_OR_FAIL(0);
    memset(uuid->bytes, uuid_byte((size_t)gpu_at(device)->number), sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult serve_DeviceTotalMem(size_t *bytes, CUdevice device)
{
    CALL_OR_FAIL(0);
    gpu_at(device);
    *bytes = settings.memory;
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice device)
{
    const struct {
        CUdevice_attribute name;
        int value;
    } attributes[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, MULTIPROCESSORS},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, SHARED_MEMORY},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1000000},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 128},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, settings.mapping},
        {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, settings.managed},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, settings.concurrent},
        {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, settings.pageable},
    };
    size_t i = 0;

    CALL_OR_FAIL(0);
    gpu_at(device);
    while (i < GV_LENGTH(attributes) && attributes[i].name != name)
        i++;
    RULE(i < GV_LENGTH(attributes), "attribute %d is not served", name);
    *value = attributes[i].value;
    return CUDA_SUCCESS;
}

CUresult serve_DevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CALL_OR_FAIL(0);
    gpu_at(device)->retains++;
    *context = &gpu_at(device)->primary;
    return CUDA_SUCCESS;
}

CUresult serve_DevicePrimaryCtxRelease(CUdevice device)
{
    CALL(0);
    struct gpu *gpu = gpu_at(device);
    size_t retains = 0;

    RULE(gpu->retains, "the context is not retained");
    if (--gpu->retains == 0) {
        finish_all(gpu);
        gpu->lost = CUDA_SUCCESS;
    }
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
