/* SPDX-License-Identifier: MIT */
/*
 * Allocations. A region is a range of addresses, and blocks of memory are mapped into it. A device
 * region's own addresses are closed, and only load() and store() find the memory behind them.
 */
#include "internal.h"

#include <sys/mman.h>

/* New memory is not zero. Spoiling only the start of a block keeps a large card cheap. */
#define SPOILT (2 * GV_MIB)

struct block *new_block(struct gpu *gpu, size_t bytes)
{
    struct block *block;
    char *memory;

    if (gpu && bytes > gv_excess(settings.memory, gpu->used))
        return NULL;
    memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                  -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (bytes > 2 * GV_MIB && bytes < GV_GIB)
        madvise(memory, bytes, MADV_HUGEPAGE);
    memset(memory, 0xd7, gv_min(bytes, gv_min(SPOILT, 2 * settings.granularity)));
    if (gpu)
        gpu->used += bytes;
    block = new_object(BLOCK, sizeof *block);
    *block = (struct block){.gpu = gpu, .memory = memory, .bytes = bytes};
    return block;
}

void drop_block(struct block *block)
{
    if (block->mappings || !block->released)
        return;
    if (block->gpu)
        block->gpu->used -= block->bytes;
    munmap(block->memory, block->bytes);
    free_object(BLOCK, block);
}

struct region *region_at(const void *address)
{
    struct region *region = next_object(REGION, NULL);

    while (region && !gv_overlap(address, 1, region->start, region->bytes))
        region = next_object(REGION, region);
    return region;
}

struct mapping *mapping_at(const struct region *region, const void *address)
{
    struct mapping *mapping = region ? region->mappings : NULL;

    while (mapping &&
           !gv_overlap(address, 1, region->start + mapping->offset, mapping->block->bytes))
        mapping = mapping->next;
    return mapping;
}

void add_mapping(struct region *region, size_t offset, struct block *block, bool accessible)
{
    struct mapping *mapping = malloc(sizeof *mapping);

    RULE(mapping, "the host is out of memory");
    *mapping = (struct mapping){offset, block, accessible, region->mappings};
    region->mappings = mapping;
    block->mappings++;
}

void remove_mapping(struct region *region, struct mapping *mapping)
{
    struct mapping **link = &region->mappings;

    require_idle(region->start + mapping->offset, mapping->block->bytes);
    while (*link != mapping)
        link = &(*link)->next;
    *link = mapping->next;
    mapping->block->mappings--;
    drop_block(mapping->block);
    free(mapping);
}

/* The memory behind an address. Cuts `bytes` down to what is in one piece. */
static char *reach(const struct gpu *gpu, const char *address, size_t *bytes)
{
    const struct region *region = region_at(address);
    const struct mapping *mapping = mapping_at(region, address);
    size_t offset;

    if (!region) {
        RULE(!gpu || settings.pageable, "a kernel touches %p, which is no allocation", address);
        return (char *)address;
    }
    RULE(mapping, "work touches %p, which is not mapped", address);
    RULE(mapping->accessible, "work touches %p before cuMemSetAccess", address);
    RULE(!gpu || !mapping->block->gpu || mapping->block->gpu == gpu,
         "a kernel touches %p, which is another GPU's", address);
    offset = (size_t)(address - region->start) - mapping->offset;
    RULE(region->kind == RESERVED || *bytes <= region->bytes - offset,
         "work runs off the allocation at %p", region->start);
    *bytes = gv_min(*bytes, mapping->block->bytes - offset);
    return mapping->block->memory + offset;
}

void load(const struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    for (size_t done = 0, part; done < bytes; done += part) {
        const char *memory;

        part = bytes - done;
        memory = reach(gpu, (const char *)from + done, &part);
        memcpy((char *)to + done, memory, part);
    }
}

void store(const struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    for (size_t done = 0, part; done < bytes; done += part) {
        char *memory;

        part = bytes - done;
        memory = reach(gpu, (char *)to + done, &part);
        memcpy(memory, (const char *)from + done, part);
    }
}

void fake_load(void *to, const void *from, size_t bytes)
{
    lock();
    load(gpu_at(0), to, from, bytes);
    unlock();
}

void fake_store(void *to, const void *from, size_t bytes)
{
    lock();
    store(gpu_at(0), to, from, bytes);
    unlock();
}

/* Without concurrent access, the host faults on all managed memory while any kernel is queued. */
void guard_managed(const struct gpu *gpu, bool from_host)
{
    struct region *region = NULL;

    while (!settings.concurrent && (region = next_object(REGION, region))) {
        if (region->kind == MANAGED && region->gpu == gpu)
            mprotect(region->start, region->bytes, from_host ? PROT_NONE : PROT_READ | PROT_WRITE);
    }
}

struct region *new_region(enum region_kind kind, char *start, size_t bytes)
{
    struct region *region = new_object(REGION, sizeof *region);

    *region = (struct region){.kind = kind, .gpu = current_gpu(), .start = start, .bytes = bytes};
    return region;
}

void free_region(struct region *region)
{
    while (region->mappings)
        remove_mapping(region, region->mappings);
    if (region->kind == RESERVED || region->kind == DEVICE)
        munmap(region->start, region->bytes);
    if (region->kind == MANAGED)
        region->gpu->managed -= region->bytes;
    free_object(REGION, region);
}

void free_all_memory(void)
{
    struct block *block;

    while (next_object(REGION, NULL))
        free_region(next_object(REGION, NULL));
    while ((block = next_object(BLOCK, NULL))) {
        block->released = true;
        drop_block(block);
    }
}

char *closed_addresses(size_t bytes)
{
    char *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return start == MAP_FAILED ? NULL : start;
}

static CUresult allocate(enum region_kind kind, size_t bytes, CUdeviceptr *address)
{
    struct block *block;
    char *start;

    RULE(bytes, "the size is 0");
    block = new_block(kind == DEVICE ? current_gpu() : NULL, bytes);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    block->released = true;
    start = kind == DEVICE ? closed_addresses(bytes) : block->memory;
    RULE(start, "the host is out of addresses");
    add_mapping(new_region(kind, start, bytes), 0, block, true);
    *address = (uintptr_t)start;
    return CUDA_SUCCESS;
}

static void release(char *start, bool pinned)
{
    struct region *region = region_at(start);

    RULE(region && region->start == start && region->kind != RESERVED &&
             pinned == (region->kind == PINNED),
         "%p is not an allocation that this call frees", start);
    free_region(region);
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
    release(pointer_to(address), false);
    return verdict;
}

CUresult serve_MemFreeHost(void *memory)
{
    CALL(IN_CONTEXT | NOT_CAPTURED);
    release(memory, true);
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

/* Unlike cuPointerGetAttribute, this answers with zeros for memory that it does not know. */
CUresult serve_PointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values,
                                    CUdeviceptr address)
{
    CALL_OR_FAIL(IN_CONTEXT);
    const struct region *region = region_at(pointer_to(address));
    const struct mapping *mapping = mapping_at(region, pointer_to(address));
    const struct gpu *owner = mapping ? mapping->block->gpu : NULL;
    bool reachable = mapping && mapping->accessible && (!owner || owner == current_gpu());

    for (unsigned i = 0; i < count; i++) {
        if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)values[i] = !mapping                 ? 0
                                     : region->kind == PINNED ? CU_MEMORYTYPE_HOST
                                                              : CU_MEMORYTYPE_DEVICE;
        else if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
            *(CUdeviceptr *)values[i] = reachable ? address : 0;
        else if (names[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
            *(unsigned *)values[i] = region && region->kind == MANAGED;
        else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *(CUdeviceptr *)values[i] = region ? (uintptr_t)region->start : 0;
        else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *(size_t *)values[i] = region ? region->bytes : 0;
        else
            violation("attribute %d is not served", names[i]);
    }
    return CUDA_SUCCESS;
}
