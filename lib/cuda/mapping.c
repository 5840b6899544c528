/* SPDX-License-Identifier: MIT */
/* Reserved addresses, and the pieces of memory behind them. */
#include "cuda/gpu.h"

#include "error.h"

#include <fcntl.h>

/* These came with CUDA 12.2, and older toolkits have no names for them. */
#define HOST_PIECES_SINCE 12020
#define LOCATION_HOST_NUMA ((CUmemLocationType)3)
#define ATTRIBUTE_HOST_NUMA_ID ((CUdevice_attribute)134)

#define MOST_PEERS 64

static CUmemLocation on_device(int ordinal)
{
    return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = ordinal};
}

static CUmemAllocationProp plain_memory(const struct gv_gpu *gpu, bool on_host)
{
    CUmemLocation host = {.type = LOCATION_HOST_NUMA, .id = gpu->host_node};

    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = on_host ? host : on_device(gpu->ordinal)};
}

static CUdeviceptr address_of(const struct gv_space *space, const struct gv_piece *piece)
{
    return gv_address(space->base + piece->offset);
}

/* How a driver says that it does not do a thing, rather than that it failed. */
static bool refuses(CUresult result)
{
    return result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_NOT_PERMITTED ||
           result == CUDA_ERROR_INVALID_DEVICE || result == CUDA_ERROR_INVALID_VALUE;
}

static CUresult create(const struct gv_gpu *gpu, struct gv_traits traits, struct gv_piece *piece)
{
    CUmemAllocationProp kind = plain_memory(gpu, piece->on_host);

    if (traits.exportable)
        kind.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    if (!piece->on_host && traits.compressible && gpu->compresses) {
        CUmemAllocationProp compressed = kind;
        CUresult result;

        /* Its resources may run out first. With the flag below, it would be left out in silence. */
        compressed.allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_GENERIC;
        result = gv_cu.MemCreate(&piece->handle, piece->bytes, &compressed, 0);
        if (!refuses(result) && result != CUDA_ERROR_OUT_OF_MEMORY)
            return result;
    }
    /* A network card can register no other mapped memory. */
    kind.allocFlags.gpuDirectRDMACapable = !piece->on_host && gpu->rdma;
    return gv_cu.MemCreate(&piece->handle, piece->bytes, &kind, 0);
}

static CUresult describe_access(const struct gv_space *space, int index, bool open,
                                CUmemAccessDesc *access)
{
    CUdevice ordinal = 0;
    CUresult result = gv_cu.DeviceGet(&ordinal, index);

    access->location = on_device(ordinal);
    access->flags = !open                     ? CU_MEM_ACCESS_FLAGS_PROT_NONE
                    : space->traits.read_only ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                              : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return result;
}

static CUresult attach(const struct gv_gpu *gpu, const struct gv_space *space,
                       const struct gv_piece *piece)
{
    CUmemAccessDesc access[MOST_PEERS + 1];
    CUresult result = CUDA_SUCCESS;
    size_t count = 1;

    access[0].location = on_device(gpu->ordinal);
    access[0].flags = space->traits.read_only ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                              : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    for (uint64_t peers = space->peers; peers && !result; peers &= peers - 1)
        result = describe_access(space, __builtin_ctzll(peers), true, &access[count++]);
    if (!result)
        result = gv_cu.MemMap(address_of(space, piece), piece->bytes, 0, piece->handle, 0);
    if (result)
        return result;
    result = gv_cu.MemSetAccess(address_of(space, piece), piece->bytes, access, count);
    if (result)
        gv_cu.MemUnmap(address_of(space, piece), piece->bytes);
    return result;
}

/* A virtual GPU can advertise what it then refuses, so map one granule and see. */
static CUresult try_mapping(const struct gv_gpu *gpu, struct gv_traits traits, bool on_host)
{
    struct gv_piece piece = {.bytes = gpu->device.granularity, .on_host = on_host};
    CUdeviceptr address;
    CUresult result = gv_cu.MemAddressReserve(&address, piece.bytes, 0, 0, 0);

    if (!result) {
        result = create(gpu, traits, &piece);
        if (!result) {
            result = attach(gpu, &(struct gv_space){.base = gv_pointer(address)}, &piece);
            if (!result)
                gv_cu.MemUnmap(address, piece.bytes);
            gv_cu.MemRelease(piece.handle);
        }
        gv_cu.MemAddressFree(address, piece.bytes);
    }
    return result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_SUCCESS : result; /* full is no refusal */
}

static CUresult ask(const struct gv_gpu *gpu, CUdevice_attribute name, bool *answer)
{
    int value = 0;
    CUresult result = gv_cu.DeviceGetAttribute(&value, name, gpu->ordinal);

    *answer = value;
    return result;
}

CUresult gv_gpu_probe_mapping(struct gv_gpu *gpu)
{
    CUmemAllocationProp kind = plain_memory(gpu, false);
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;

    gpu->device.granularity = 1;
    if (gpu->device.facts.mapping)
        result = gv_cu.MemGetAllocationGranularity(&gpu->device.granularity, &kind,
                                                   CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    if (!result)
        result = ask(gpu, CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED, &gpu->compresses);
    if (!result)
        result = ask(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, &gpu->rdma);
    if (!result && gpu->device.facts.driver_version >= HOST_PIECES_SINCE)
        result = gv_cu.DeviceGetAttribute(&gpu->host_node, ATTRIBUTE_HOST_NUMA_ID, gpu->ordinal);
    if (gpu->host_node < 0) /* a machine without NUMA */
        gpu->host_node = 0;
    if (!result)
        result = try_mapping(gpu, (struct gv_traits){0}, false);
    if (refuses(result) && gpu->rdma) {
        gpu->rdma = false;
        result = try_mapping(gpu, (struct gv_traits){0}, false);
    }
    gpu->device.facts.mapping = !result;
    return refuses(result) ? CUDA_SUCCESS : result;
}

/* Tries, once for each device, what only some arrays need. */
static gpuvec_status check_traits(struct gv_gpu *gpu, struct gv_traits traits)
{
    atomic_bool *proved = traits.spills ? &gpu->spills : &gpu->exports;
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    gpuvec_status status = GPUVEC_OK;

    if ((!traits.spills && !traits.exportable) || *proved)
        return GPUVEC_OK;
    if (!traits.spills || gpu->device.facts.driver_version >= HOST_PIECES_SINCE)
        status = GV_IN_CONTEXT(&gpu->device, result = try_mapping(gpu, traits, traits.spills),
                               "map memory");
    *proved = !result;
    if (!refuses(result) || gv_gpu_lost(&gpu->device))
        return status;
    return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s cannot %s", gpu->device.facts.name,
                   traits.spills ? "map the host's memory, which takes a driver for CUDA 12.2 or "
                                   "newer; in C, managed storage would keep all of the array there"
                                 : "share memory through descriptors; cudaIpcGetMemHandle() can "
                                   "share moving storage while it does not grow");
}

/*
 * The driver looks for free addresses by walking past every reservation, from the address that it
 * is given. Among thousands of arrays that walk would take longer than all else.
 */
static _Atomic CUdeviceptr likely_free;

static CUresult reserve(CUdeviceptr *start, size_t bytes)
{
    CUdeviceptr hint = likely_free;
    CUresult result = gv_cu.MemAddressReserve(start, bytes, 0, hint, 0);

    if (hint && (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE))
        result = gv_cu.MemAddressReserve(start, bytes, 0, 0, 0);
    likely_free = result ? 0 : *start + bytes;
    return result;
}

gpuvec_status gv_gpu_reserve(gpuvec_device *device, struct gv_space *space)
{
    CUresult result = CUDA_SUCCESS;
    CUdeviceptr start = 0;
    gpuvec_status status;

    if (!device->facts.mapping)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s cannot map memory", device->facts.name);
    status = check_traits(gv_gpu(device), space->traits);
    if (!status)
        status = GV_IN_CONTEXT(device, result = reserve(&start, space->bytes), "reserve addresses");
    /* A size past the whole address space comes back as an invalid value. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE)
        return gv_fail(GPUVEC_ERR_NO_MEMORY, "%s: cannot reserve %zu bytes of addresses",
                       device->facts.name, space->bytes);
    space->base = gv_pointer(start);
    return status;
}

void gv_gpu_unreserve(gpuvec_device *device, const struct gv_space *space)
{
    struct gv_scope scope;

    if (gv_gpu_enter_to_unmap(gv_gpu(device), &scope))
        gv_gpu_leave(gv_gpu(device), &scope,
                     gv_cu.MemAddressFree(gv_address(space->base), space->bytes), NULL);
    if (gv_address(space->base) < likely_free)
        likely_free = gv_address(space->base);
}

gpuvec_status gv_gpu_create(gpuvec_device *device, const struct gv_space *space,
                            struct gv_piece *piece)
{
    return GV_IN_CONTEXT(device, create(gv_gpu(device), space->traits, piece),
                         piece->on_host ? "take the host's memory" : "take memory");
}

gpuvec_status gv_gpu_attach(gpuvec_device *device, const struct gv_space *space,
                            const struct gv_piece *piece)
{
    return GV_IN_CONTEXT(device, attach(gv_gpu(device), space, piece), "map memory");
}

void gv_gpu_detach(gpuvec_device *device, const struct gv_space *space,
                   const struct gv_piece *piece)
{
    struct gv_scope scope;

    if (gv_gpu_enter_to_unmap(gv_gpu(device), &scope))
        gv_gpu_leave(gv_gpu(device), &scope, gv_cu.MemUnmap(address_of(space, piece), piece->bytes),
                     NULL);
}

void gv_gpu_release(gpuvec_device *device, const struct gv_space *space,
                    const struct gv_piece *piece)
{
    struct gv_scope scope;

    (void)space;
    if (gv_gpu_enter_to_unmap(gv_gpu(device), &scope))
        gv_gpu_leave(gv_gpu(device), &scope, gv_cu.MemRelease(piece->handle), NULL);
}

static CUresult open_to(const struct gv_space *space, const struct gv_piece *piece, int index,
                        bool open)
{
    CUmemAccessDesc access;
    CUresult result = describe_access(space, index, open, &access);

    return result ? result : gv_cu.MemSetAccess(address_of(space, piece), piece->bytes, &access, 1);
}

gpuvec_status gv_gpu_open_to(gpuvec_device *device, const struct gv_space *space,
                             const struct gv_piece *piece, int index, bool open)
{
    return GV_IN_CONTEXT(device, open_to(space, piece, index, open), "open memory to another GPU");
}

gpuvec_status gv_gpu_export(gpuvec_device *device, const struct gv_space *space,
                            const struct gv_piece *piece, struct gv_export *out)
{
    gpuvec_status status;

    (void)space;
    *out = (struct gv_export){.descriptor = -1, .bytes = piece->bytes};
    status =
        GV_IN_CONTEXT(device,
                      gv_cu.MemExportToShareableHandle(&out->descriptor, piece->handle,
                                                       CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0),
                      "export memory");
    if (!status)
        fcntl(out->descriptor, F_SETFD, FD_CLOEXEC);
    return status;
}

static CUresult import(const struct gv_gpu *gpu, const struct gv_space *space,
                       struct gv_piece *piece, int descriptor)
{
    CUresult result = gv_cu.MemImportFromShareableHandle(
        &piece->handle, (void *)(intptr_t)descriptor, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);

    if (result)
        return result;
    result = attach(gpu, space, piece);
    if (result)
        gv_cu.MemRelease(piece->handle);
    return result;
}

gpuvec_status gv_gpu_import(gpuvec_device *device, const struct gv_space *space,
                            struct gv_piece *piece, const struct gv_export *from)
{
    if (from->offset)
        return gv_fail(GPUVEC_ERR_INVALID, "a GPU's shared piece cannot have an offset");
    return GV_IN_CONTEXT(device, import(gv_gpu(device), space, piece, from->descriptor),
                         "map shared memory");
}
