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

static void require_granules(CUdeviceptr address, size_t bytes)
{
    RULE(settings.mapping, "the device cannot map memory");
    RULE(bytes && (address | bytes) % settings.granularity == 0,
         "%zu bytes at %p are not whole granules", bytes, pointer_to(address));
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

static struct block *unreleased(CUmemGenericAllocationHandle handle)
{
    struct block *block = live_object(BLOCK, pointer_to(handle));

    RULE(!block->released, "the handle is released");
    return block;
}

static struct gpu *gpu_in(CUmemLocation location)
{
    RULE(location.type == CU_MEM_LOCATION_TYPE_DEVICE, "the location is not a device");
    return gpu_at(location.id);
}

CUresult serve_MemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *kind,
                                           CUmemAllocationGranularity_flags option)
{
    CALL_OR_FAIL(0);
    (void)option;
    gpu_in(kind->location);
    *bytes = settings.granularity;
    return settings.mapping ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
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

CUresult serve_MemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                         const CUmemAllocationProp *kind, unsigned long long flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    require_granules(0, bytes);
    RULE(flags == 0 && kind->type == CU_MEM_ALLOCATION_TYPE_PINNED, "bad flags or type");
    if (settings.mapping_refused)
        return CUDA_ERROR_NOT_SUPPORTED;
    *handle = (uintptr_t)new_block(gpu_in(kind->location), bytes);
    return *handle ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult serve_MemRelease(CUmemGenericAllocationHandle handle)
{
    CALL(0);
    struct block *block = unreleased(handle);

    block->released = true;
    drop_block(block);
    return verdict;
}

CUresult serve_MemMap(CUdeviceptr address, size_t bytes, size_t offset,
                      CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    struct region *region = reservation_around(address, bytes);
    struct block *block = unreleased(handle);

    RULE(offset == 0 && flags == 0 && bytes == block->bytes, "a mapping takes a whole handle");
    for (const struct mapping *other = region->mappings; other; other = other->next)
        RULE(!gv_overlap(pointer_to(address), bytes, region->start + other->offset,
                         other->block->bytes),
             "%p is mapped already", pointer_to(address));
    add_mapping(region, (size_t)(pointer_to(address) - region->start), block, false);
    return CUDA_SUCCESS;
}

CUresult serve_MemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                            size_t count)
{
    CALL_OR_FAIL(IN_CONTEXT);
    struct region *region = reservation_around(address, bytes);

    for (CUdeviceptr end = address + bytes; address < end;) {
        struct mapping *mapping = whole_mapping(region, address, end);

        RULE(count == 1 && gpu_in(access->location) == mapping->block->gpu, "peers are not served");
        mapping->accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        address += mapping->block->bytes;
    }
    return CUDA_SUCCESS;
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
