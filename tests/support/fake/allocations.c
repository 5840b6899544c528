/* SPDX-License-Identifier: MIT */
/* Memory that belongs to a context: device, managed, pinned and registered. */
#include "internal.h"

#include <sys/mman.h>

static CUresult allocate(enum region_kind kind, size_t bytes, CUdeviceptr *address)
{
    struct gpu *gpu = kind == DEVICE ? current_gpu() : NULL;
    struct block *block;
    char *start;

    block = new_block(&(struct block){.gpu = gpu, .bytes = bytes, .released = true});
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    start = kind == DEVICE ? closed_addresses(bytes) : block->memory;
    RULE(start, "the host is out of addresses");
    add_mapping(new_region(kind, start, bytes), 0, block, gpu ? bit_of(gpu) : ALL_GPUS);
    *address = (uintptr_t)start;
    return CUDA_SUCCESS;
}

static void release(char *start, bool pinned)
{
    struct region *region = region_at(start);

    RULE(region && region->start == start && region->kind != RESERVED &&
             region->kind != REGISTERED && pinned == (region->kind == PINNED),
         "%p is not an allocation that this call frees", start);
    free_region(region);
}

/* The addresses stay closed for good, so that a stale pointer cannot reach newer memory. */
void end_allocations(const struct gpu *gpu)
{
    for (struct region *next = next_object(REGION, NULL), *region; (region = next);) {
        struct region ended = *region;

        next = next_object(REGION, region);
        if (ended.gpu != gpu || ended.kind == RESERVED)
            continue;
        free_region(region);
        if (ended.kind != REGISTERED)
            RULE(mmap(ended.start, ended.bytes, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED,
                 "the host is out of addresses");
    }
}

void end_canaries(const struct gpu *gpu)
{
    for (struct region *next = next_object(REGION, NULL), *region; (region = next);) {
        next = next_object(REGION, region);
        if (region->gpu == gpu && region->kind == PINNED && region->bytes == 1)
            free_region(region);
    }
}

CUresult serve_MemGetInfo(size_t *free_bytes, size_t *total)
{
    CALL_OR_FAIL(IN_CONTEXT);
    *free_bytes = gv_excess(settings.memory, current_gpu()->used);
    *total = settings.memory;
    return CUDA_SUCCESS;
}

CUresult serve_MemAlloc(CUdeviceptr *address, size_t bytes)
{
    CALL_OR_FAIL(IN_CONTEXT | NOT_CAPTURED);
    return allocate(DEVICE, bytes, address);
}

CUresult serve_MemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    CALL_OR_FAIL(IN_CONTEXT | NOT_CAPTURED);
    struct gpu *gpu = current_gpu();

    RULE(settings.managed && flags == CU_MEM_ATTACH_GLOBAL, "the device or the flags are wrong");
    RULE(gpu->managed + bytes <= gv_excess(settings.memory, gpu->used),
         "more managed memory than the card has free, which can hang a real one");
    verdict = allocate(MANAGED, bytes, address);
    gpu->managed += verdict ? 0 : bytes;
    return verdict;
}

CUresult serve_MemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    CUdeviceptr address = 0;

    CALL_OR_FAIL(IN_CONTEXT | NOT_CAPTURED);
    (void)flags;
    verdict = allocate(PINNED, bytes, &address);
    *memory = pointer_to(address);
    return verdict;
}

CUresult serve_MemFree(CUdeviceptr address)
{
    CALL(IN_CONTEXT | NOT_CAPTURED);
    const struct region *region = region_at(pointer_to(address));

    /* A real free always waits. Only this one is made for the sake of that wait. */
    if (region && region->kind == DEVICE && region->bytes == 1)
        finish_all(current_gpu());
    release(pointer_to(address), false);
    return verdict;
}

CUresult serve_MemFreeHost(void *memory)
{
    CALL(IN_CONTEXT | NOT_CAPTURED);
    release(memory, true);
    return verdict;
}

CUresult serve_MemHostRegister(void *memory, size_t bytes, unsigned flags)
{
    CALL_OR_FAIL(IN_CONTEXT | NOT_CAPTURED);
    struct block model = {.memory = memory, .bytes = bytes, .released = true, .backing = CALLERS};

    RULE(memory && bytes, "the range is empty");
    for (struct region *region = NULL; (region = next_object(REGION, region));) {
        if (gv_overlap(memory, bytes, region->start, region->bytes))
            return region->kind == REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                              : CUDA_ERROR_INVALID_VALUE;
    }
    add_mapping(new_region(REGISTERED, memory, bytes), 0, adopt_block(&model), ALL_GPUS);
    if (flags & CU_MEMHOSTREGISTER_READ_ONLY)
        region_at(memory)->mappings->writers = 0;
    return CUDA_SUCCESS;
}

CUresult serve_MemHostUnregister(void *memory)
{
    CALL(IN_CONTEXT | NOT_CAPTURED);
    struct region *region = region_at(memory);

    if (!region || region->kind != REGISTERED || region->start != memory)
        return verdict ?: CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    free_region(region);
    return verdict;
}

static void require_movable(CUdeviceptr address, size_t bytes, CUdevice to)
{
    const struct region *region = region_at(pointer_to(address));

    RULE(region && region->kind == MANAGED && region == region_at(pointer_to(address + bytes - 1)),
         "%p is not managed memory", pointer_to(address));
    RULE(settings.concurrent, "this needs concurrent managed access");
    if (to != CU_DEVICE_CPU)
        gpu_at(to);
}

CUresult serve_MemAdvise(CUdeviceptr address, size_t bytes, CUmem_advise advice, CUdevice device)
{
    CALL_OR_FAIL(IN_CONTEXT);
    (void)advice;
    require_movable(address, bytes, device);
    return CUDA_SUCCESS;
}

CUresult serve_MemPrefetchAsync(CUdeviceptr address, size_t bytes, CUdevice to, CUstream stream)
{
    CALL_OR_FAIL(IN_CONTEXT);
    require_movable(address, bytes, to);
    return submit(stream, &(struct work){.name = "a prefetch",
                                         .ranges = {{pointer_to(address), bytes}},
                                         .range_count = 1});
}
