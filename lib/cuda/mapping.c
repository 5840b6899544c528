/* SPDX-License-Identifier: MIT */
/* Reserved addresses, and the pieces of device memory behind them. */
#include "cuda/gpu.h"

#include "error.h"

static CUmemAllocationProp device_memory(const struct gv_gpu *gpu)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->ordinal},
    };
}

static CUresult attach(const struct gv_gpu *gpu, CUdeviceptr address, size_t bytes,
                       CUmemGenericAllocationHandle handle)
{
    CUmemAccessDesc access = {device_memory(gpu).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = gv_cu.MemMap(address, bytes, 0, handle, 0);

    if (result)
        return result;
    result = gv_cu.MemSetAccess(address, bytes, &access, 1);
    if (result)
        gv_cu.MemUnmap(address, bytes);
    return result;
}

static CUresult create(const struct gv_gpu *gpu, struct gv_piece *piece)
{
    CUmemAllocationProp kind = device_memory(gpu);
    CUresult result = gv_cu.MemCreate(&piece->handle, piece->bytes, &kind, 0);

    if (result)
        return result;
    result = attach(gpu, gv_address(piece->address), piece->bytes, piece->handle);
    if (result)
        gv_cu.MemRelease(piece->handle);
    return result;
}

/* Makes a piece at addresses of its own, which stay reserved only until lift(). */
static CUresult create_aside(const struct gv_gpu *gpu, struct gv_piece *piece)
{
    CUdeviceptr address;
    CUresult result = gv_cu.MemAddressReserve(&address, piece->bytes, 0, 0, 0);

    if (result)
        return result;
    piece->address = gv_pointer(address);
    result = create(gpu, piece);
    if (result)
        gv_cu.MemAddressFree(address, piece->bytes);
    return result;
}

static void lift(const struct gv_piece *piece)
{
    gv_cu.MemUnmap(gv_address(piece->address), piece->bytes);
    gv_cu.MemAddressFree(gv_address(piece->address), piece->bytes);
}

/* A virtual GPU can advertise mapping and then refuse it, so map one granule and see. */
CUresult gv_gpu_probe_mapping(struct gv_gpu *gpu)
{
    CUmemAllocationProp kind = device_memory(gpu);
    struct gv_piece piece = {0};
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;

    gpu->device.granularity = 1;
    if (gpu->device.facts.mapping)
        result = gv_cu.MemGetAllocationGranularity(&piece.bytes, &kind,
                                                   CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    if (!result) {
        gpu->device.granularity = piece.bytes;
        result = create_aside(gpu, &piece);
        if (result == CUDA_ERROR_OUT_OF_MEMORY) /* A full card is no refusal. */
            return CUDA_SUCCESS;
    }
    if (!result) {
        lift(&piece);
        gv_cu.MemRelease(piece.handle);
    }
    gpu->device.facts.mapping = !result;
    return result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_NOT_PERMITTED ? CUDA_SUCCESS
                                                                                    : result;
}

gpuvec_status gv_gpu_reserve(gpuvec_device *device, size_t bytes, char **address)
{
    struct gv_scope scope;
    CUdeviceptr start = 0;
    gpuvec_status status;
    CUresult result;

    if (!device->facts.mapping)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s cannot map memory", device->facts.name);
    status = gv_gpu_enter(gv_gpu(device), &scope);
    if (status)
        return status;
    result = gv_cu.MemAddressReserve(&start, bytes, 0, 0, 0);
    status = gv_gpu_leave(gv_gpu(device), &scope, result, "reserve addresses");
    /* A size past the whole address space comes back as an invalid value. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE)
        return gv_fail(GPUVEC_ERR_NO_MEMORY, "%s: cannot reserve %zu bytes of addresses",
                       device->facts.name, bytes);
    *address = gv_pointer(start);
    return status;
}

void gv_gpu_unreserve(gpuvec_device *device, char *address, size_t bytes)
{
    struct gv_scope scope;

    if (gv_gpu_enter_to_free(gv_gpu(device), &scope))
        gv_gpu_leave(gv_gpu(device), &scope, gv_cu.MemAddressFree(gv_address(address), bytes),
                     NULL);
}

gpuvec_status gv_gpu_map(gpuvec_device *device, struct gv_piece *piece)
{
    struct gv_gpu *gpu = gv_gpu(device);
    struct gv_scope scope;
    gpuvec_status status = gv_gpu_enter(gpu, &scope);
    CUresult result;

    if (status)
        return status;
    result = piece->detached ? attach(gpu, gv_address(piece->address), piece->bytes, piece->handle)
                             : create(gpu, piece);
    if (!result)
        piece->detached = false;
    status = gv_gpu_leave(gpu, &scope, result, "map memory");
    return status == GPUVEC_ERR_NO_MEMORY ? gv_device_exhausted(device, piece->bytes) : status;
}

void gv_gpu_unmap(gpuvec_device *device, const struct gv_piece *piece)
{
    struct gv_scope scope;

    if (!gv_gpu_enter_to_free(gv_gpu(device), &scope))
        return;
    if (!piece->detached)
        gv_cu.MemUnmap(gv_address(piece->address), piece->bytes);
    gv_gpu_leave(gv_gpu(device), &scope, gv_cu.MemRelease(piece->handle), NULL);
}

/* Puts `copy` at the piece's address, or else the piece's own memory back. */
static CUresult exchange(const struct gv_gpu *gpu, struct gv_piece *piece,
                         const struct gv_piece *copy)
{
    CUdeviceptr address = gv_address(piece->address);
    CUresult result;

    gv_cu.MemUnmap(address, piece->bytes);
    result = attach(gpu, address, copy->bytes, copy->handle);
    if (result) {
        piece->detached = attach(gpu, address, piece->bytes, piece->handle) != CUDA_SUCCESS;
        return result;
    }
    gv_cu.MemRelease(piece->handle);
    piece->handle = copy->handle;
    piece->bytes = copy->bytes;
    return CUDA_SUCCESS;
}

/* Part of a mapping cannot be unmapped, so a smaller copy replaces the piece. */
gpuvec_status gv_gpu_trim(gpuvec_device *device, struct gv_piece *piece, size_t bytes,
                          gpuvec_stream stream)
{
    struct gv_gpu *gpu = gv_gpu(device);
    struct gv_piece copy = {.bytes = bytes};
    struct gv_scope scope;
    gpuvec_status status = gv_gpu_enter(gpu, &scope);
    CUresult result;

    if (status)
        return status;
    result = create_aside(gpu, &copy);
    if (result)
        goto leave;
    result = gv_cu.MemcpyAsync(gv_address(copy.address), gv_address(piece->address), bytes, stream);
    if (!result)
        result = gv_cu.StreamSynchronize(stream);
    lift(&copy);
    if (!result)
        result = exchange(gpu, piece, &copy);
    if (result)
        gv_cu.MemRelease(copy.handle);
leave:
    return gv_gpu_leave(gpu, &scope, result, "replace a partly used piece with a smaller one");
}
