/* SPDX-License-Identifier: MIT */
/*
 * A region is a range of addresses, and blocks of memory are mapped into it. A device region's own
 * addresses are closed, and only load() and store() find the memory behind them.
 */
#include "internal.h"

#include <sys/mman.h>

/* New memory is not zero. Spoiling only the start of a block keeps a large card cheap. */
#define SPOILT (2 * GV_MIB)

static size_t host_mapped;

/* The count that this block is part of, or NULL. */
static size_t *account_of(const struct block *block)
{
    if (block->backing == IMPORTED)
        return NULL;
    if (block->gpu)
        return &block->gpu->used;
    return block->properties.location.type == LOCATION_HOST_NUMA ? &host_mapped : NULL;
}

struct block *adopt_block(const struct block *model)
{
    static unsigned long long last_id;
    struct block *block = new_object(BLOCK, sizeof *block);

    *block = *model;
    block->id = ++last_id;
    return block;
}

static char *map_private(size_t bytes)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory != MAP_FAILED && bytes > 2 * GV_MIB && bytes < GV_GIB)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

struct block *new_block(const struct block *model)
{
    struct block block = *model;
    size_t *used = account_of(model);

    RULE(block.bytes, "the size is 0");
    if (used && block.bytes > gv_excess(block.gpu ? settings.memory : settings.host_memory, *used))
        return NULL;
    block.memory = block.backing == EXPORTABLE ? map_exportable(&block) : map_private(block.bytes);
    if (block.memory == MAP_FAILED)
        return NULL;
    memset(block.memory, 0xd7, gv_min(block.bytes, gv_min(SPOILT, 2 * settings.granularity)));
    if (used)
        *used += block.bytes;
    return adopt_block(&block);
}

void drop_block(struct block *block)
{
    size_t *used = account_of(block);

    if (block->mappings || !block->released)
        return;
    if (used)
        *used -= block->bytes;
    if (block->backing != CALLERS)
        munmap(block->memory, block->bytes);
    if (block->backing == EXPORTABLE)
        forget_exportable();
    free_object(BLOCK, block);
}

size_t fake_host_mapped(void)
{
    size_t bytes;

    lock();
    bytes = host_mapped;
    unlock();
    return bytes;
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

void add_mapping(struct region *region, size_t offset, struct block *block, unsigned open_to)
{
    struct mapping *mapping = malloc(sizeof *mapping);

    RULE(mapping, "the host is out of memory");
    *mapping = (struct mapping){offset, block, open_to, open_to, region->mappings};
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
static char *reach(const struct gpu *gpu, const char *address, size_t *bytes, bool writing)
{
    const struct region *region = region_at(address);
    const struct mapping *mapping = mapping_at(region, address);
    unsigned who = gpu ? bit_of(gpu) : ALL_GPUS;
    size_t offset;

    if (!region) {
        RULE(!gpu || settings.pageable, "a kernel touches %p, which is no allocation", address);
        return (char *)address;
    }
    RULE(mapping, "work touches %p, which is not mapped", address);
    RULE(mapping->readers, "work touches %p before cuMemSetAccess", address);
    RULE(mapping->readers & who, "a kernel touches %p, which is not open to its GPU", address);
    RULE(!writing || mapping->writers & who, "work writes to %p, which is read-only", address);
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
        memory = reach(gpu, (const char *)from + done, &part, false);
        memcpy((char *)to + done, memory, part);
    }
}

void store(const struct gpu *gpu, void *to, const void *from, size_t bytes)
{
    for (size_t done = 0, part; done < bytes; done += part) {
        char *memory;

        part = bytes - done;
        memory = reach(gpu, (char *)to + done, &part, true);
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
