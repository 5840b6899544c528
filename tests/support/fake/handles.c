/* SPDX-License-Identifier: MIT */
/* Memory that is made without an address, and known by its handle. */
#include "internal.h"

void require_granules(CUdeviceptr address, size_t bytes)
{
    RULE(settings.mapping.claimed, "the device cannot map memory");
    RULE(bytes && (address | bytes) % settings.granularity == 0,
         "%zu bytes at %p are not whole granules", bytes, pointer_to(address));
}

struct block *block_of(CUmemGenericAllocationHandle handle)
{
    struct block *block = live_object(BLOCK, pointer_to(handle));

    RULE(!block->released, "the handle is released");
    return block;
}

static CUresult check_location(CUmemLocation location)
{
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
        gpu_at(location.id);
        return settings.mapping.claimed ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
    }
    RULE(location.type == LOCATION_HOST_NUMA, "location %d is not served", location.type);
    /* A host without NUMA takes node 0. */
    if (settings.version < HOST_NUMA_SINCE ||
        location.id != (settings.host_node < 0 ? 0 : settings.host_node))
        return CUDA_ERROR_INVALID_VALUE;
    return settings.host_numa.claimed ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult serve_MemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *kind,
                                           CUmemAllocationGranularity_flags option)
{
    CALL_OR_FAIL(0);
    (void)option;
    *bytes = settings.granularity;
    return check_location(kind->location);
}

static CUresult check_wishes(const CUmemAllocationProp *kind)
{
    bool host = kind->location.type == LOCATION_HOST_NUMA;

    RULE(kind->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
         "handles of type %d are not served", kind->requestedHandleTypes);
    if (host && (kind->allocFlags.gpuDirectRDMACapable || kind->allocFlags.compressionType))
        return CUDA_ERROR_INVALID_VALUE;
    if (kind->allocFlags.gpuDirectRDMACapable && !settings.rdma.works)
        return CUDA_ERROR_INVALID_DEVICE;
    if (!settings.mapping.works || (host && !settings.host_numa.works) ||
        (kind->requestedHandleTypes && !settings.descriptors.works) ||
        (kind->allocFlags.compressionType && !settings.compression.claimed))
        return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

CUresult serve_MemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                         const CUmemAllocationProp *kind, unsigned long long flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    struct block model = {.bytes = bytes,
                          .properties = *kind,
                          .backing = kind->requestedHandleTypes ? EXPORTABLE : PRIVATE};

    require_granules(0, bytes);
    RULE(flags == 0 && kind->type == CU_MEM_ALLOCATION_TYPE_PINNED, "bad flags or type");
    verdict = check_location(kind->location) ?: check_wishes(kind);
    if (verdict)
        return verdict;
    if (kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        model.gpu = gpu_at(kind->location.id);
    /* Compression is a hint, which the driver drops in silence, and always for RDMA. */
    if (!settings.compression.works || kind->allocFlags.gpuDirectRDMACapable)
        model.properties.allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_NONE;
    *handle = (uintptr_t)new_block(&model);
    return *handle ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult serve_MemRelease(CUmemGenericAllocationHandle handle)
{
    CALL(0);
    struct block *block = block_of(handle);

    block->released = true;
    drop_block(block);
    return verdict;
}
