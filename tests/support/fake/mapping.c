/* SPDX-License-Identifier: MIT */
/* Reserved addresses, and memory that is mapped behind them. */
#include "internal.h"

#include <sys/mman.h>

static size_t addresses_left(void)
{
    size_t left = settings.addresses;

    for (struct region *region = NULL; (region = next_object(REGION, region));)
        left -= region->kind == RESERVED ? region->bytes : 0;
    return left;
}

static struct region *reservation_around(CUdeviceptr address, size_t bytes)
{
    struct region *region = region_at(pointer_to(address));

    require_granules(address, bytes);
    RULE(region && region->kind == RESERVED && region == region_at(pointer_to(address + bytes - 1)),
         "%zu bytes at %p are not in one reservation", bytes, pointer_to(address));
    return region;
}

/* The mapping that starts at `address` and ends by `end`. */
static struct mapping *whole_mapping(struct region *region, CUdeviceptr address, CUdeviceptr end)
{
    struct mapping *mapping = mapping_at(region, pointer_to(address));

    RULE(mapping, "%p is not mapped", pointer_to(address));
    RULE(region->start + mapping->offset == pointer_to(address) &&
             mapping->block->bytes <= end - address,
         "the range takes only part of the mapping at %p", pointer_to(address));
    return mapping;
}

CUresult serve_MemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment,
                                 CUdeviceptr hint, unsigned long long flags)
{
    CALL_OR_FAIL(0);
    size_t granule = settings.granularity, before;
    char *start;

    require_granules(hint, bytes);
    RULE(flags == 0 && alignment <= granule, "the flags or the alignment are not served");
    start = bytes <= addresses_left() ? closed_addresses(bytes + granule) : NULL;
    if (!start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    before = granule - (uintptr_t)start % granule;
    munmap(start, before);
    munmap(start + before + bytes, granule - before);
    *address = (uintptr_t)new_region(RESERVED, start + before, bytes)->start;
    return CUDA_SUCCESS;
}

CUresult serve_MemAddressFree(CUdeviceptr address, size_t bytes)
{
    CALL(0);
    struct region *region = reservation_around(address, bytes);

    RULE(bytes == region->bytes, "the range is only part of a reservation");
    RULE(!region->mappings, "memory is still mapped there");
    free_region(region);
    return verdict;
}

CUresult serve_MemMap(CUdeviceptr address, size_t bytes, size_t offset,
                      CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    struct region *region = reservation_around(address, bytes);
    struct block *block = block_of(handle);

    /* The size of an imported handle is the other process's word. */
    if (block->backing == IMPORTED && bytes != block->bytes)
        return CUDA_ERROR_NOT_SUPPORTED;
    RULE(offset == 0 && flags == 0 && bytes == block->bytes, "a mapping takes a whole handle");
    for (const struct mapping *other = region->mappings; other; other = other->next)
        RULE(!gv_overlap(pointer_to(address), bytes, region->start + other->offset,
                         other->block->bytes),
             "%p is mapped already", pointer_to(address));
    add_mapping(region, (size_t)(pointer_to(address) - region->start), block, 0);
    return CUDA_SUCCESS;
}

/* Each GPU has its own access, and those that are not named keep theirs. */
static CUresult open_mapping(struct mapping *mapping, const CUmemAccessDesc *access)
{
    const struct gpu *gpu, *owner = mapping->block->gpu;

    RULE(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE, "access by the host is not served");
    gpu = gpu_at(access->location.id);
    if (owner && owner != gpu && !settings.peers.works)
        return CUDA_ERROR_INVALID_DEVICE;
    mapping->readers &= ~bit_of(gpu);
    mapping->writers &= ~bit_of(gpu);
    if (access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
        mapping->readers |= bit_of(gpu);
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        mapping->writers |= bit_of(gpu);
    return CUDA_SUCCESS;
}

CUresult serve_MemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                            size_t count)
{
    CALL_OR_FAIL(IN_CONTEXT);
    struct region *region = reservation_around(address, bytes);

    RULE(count, "no device is named");
    for (CUdeviceptr end = address + bytes; address < end && !verdict;) {
        struct mapping *mapping = whole_mapping(region, address, end);

        for (size_t i = 0; i < count && !verdict; i++)
            verdict = open_mapping(mapping, &access[i]);
        address += mapping->block->bytes;
    }
    return verdict;
}

CUresult serve_MemUnmap(CUdeviceptr address, size_t bytes)
{
    CALL(0);
    struct region *region = reservation_around(address, bytes);

    for (CUdeviceptr end = address + bytes; address < end;) {
        struct mapping *mapping = whole_mapping(region, address, end);

        address += mapping->block->bytes;
        remove_mapping(region, mapping);
    }
    return verdict;
}
