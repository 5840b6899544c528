/* SPDX-License-Identifier: MIT */
/* What is known of the memory behind an address. */
#include "internal.h"

static unsigned memory_type(const struct region *region, const struct mapping *mapping)
{
    if (!mapping)
        return 0;
    return mapping->block->gpu || region->kind == MANAGED ? CU_MEMORYTYPE_DEVICE
                                                          : CU_MEMORYTYPE_HOST;
}

static void tell(CUpointer_attribute name, void *value, char *address)
{
    const struct region *region = region_at(address);
    const struct mapping *mapping = mapping_at(region, address);
    const struct gpu *gpu = current_gpu();
    bool reachable = mapping && gpu && !context_is_reset() && mapping->readers & bit_of(gpu);
    bool open_to_host = !mapping || (region->kind != RESERVED && region->kind != DEVICE);

    switch (name) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = memory_type(region, mapping);
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = reachable ? (uintptr_t)address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = open_to_host ? address : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = mapping ? mapping->block->id : 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value =
            mapping ? ordinal_of((mapping->block->gpu ?: region->gpu ?: gpu_at(0))->number)
                    : CU_DEVICE_INVALID;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = region && region->kind == MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        *(unsigned *)value = mapping && mapping->block->properties.allocFlags.gpuDirectRDMACapable;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = region ? (uintptr_t)region->start : 0;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = region ? region->bytes : 0;
        break;
    default:
        violation("attribute %d is not served", name);
    }
}

/*
 * Unlike cuPointerGetAttribute, this answers with zeros for memory that it does not know, and it
 * needs no context.
 */
CUresult serve_PointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values,
                                    CUdeviceptr address)
{
    CALL_OR_FAIL(0);
    if (current_gpu() && current_gpu()->lost)
        return current_gpu()->lost;
    for (unsigned i = 0; i < count; i++)
        tell(names[i], values[i], pointer_to(address));
    return CUDA_SUCCESS;
}

struct fake_piece fake_piece_at(const void *address)
{
    struct fake_piece piece = {0};
    const struct mapping *mapping;

    lock();
    mapping = mapping_at(region_at(address), address);
    if (mapping) {
        const struct block *block = mapping->block;

        piece = (struct fake_piece){.bytes = block->bytes,
                                    .host = !block->gpu,
                                    .compressed = block->properties.allocFlags.compressionType,
                                    .rdma = block->properties.allocFlags.gpuDirectRDMACapable,
                                    .exportable = block->backing == EXPORTABLE,
                                    .readers = mapping->readers,
                                    .writers = mapping->writers};
    }
    unlock();
    return piece;
}
