/* SPDX-License-Identifier: MIT */
/*
 * Memory that passes between processes as a descriptor.
 *
 * A handle costs the real driver no descriptor, so all exportable blocks lie in one file, each
 * behind a page with its label. An export opens that file anew, and its position names the block.
 */
#include "internal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC UINT64_C(0x6b636f6c62656b66)

struct label {
    uint64_t magic;
    size_t bytes;
    int gpu; /* its number, or -1 for the host */
    CUmemAllocationProp properties;
};

static int file;
static size_t file_bytes, blocks;

static size_t page(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static char *map_file(int descriptor, size_t label_offset, size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor,
                (off_t)(label_offset + page()));
}

char *map_exportable(struct block *block)
{
    struct label label = {MAGIC, block->bytes, block->gpu ? block->gpu->number : -1,
                          block->properties};
    char *memory = MAP_FAILED;

    if (blocks++ == 0) {
        file = memfd_create("fake-gpu", MFD_CLOEXEC);
        file_bytes = 0;
    }
    block->file_offset = file_bytes;
    file_bytes += page() + block->bytes;
    if (file >= 0 && ftruncate(file, (off_t)file_bytes) == 0 &&
        pwrite(file, &label, sizeof label, (off_t)block->file_offset) == sizeof label)
        memory = map_file(file, block->file_offset, block->bytes);
    if (memory == MAP_FAILED)
        forget_exportable();
    return memory;
}

void forget_exportable(void)
{
    if (--blocks == 0 && file >= 0)
        close(file);
}

CUresult serve_MemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                          CUmemAllocationHandleType type, unsigned long long flags)
{
    CALL_OR_FAIL(0);
    const struct block *block = block_of(handle);
    char path[32];
    int descriptor;

    RULE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0, "bad flags or type");
    if (block->backing != EXPORTABLE)
        return CUDA_ERROR_INVALID_VALUE;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    lseek(descriptor, (off_t)block->file_offset, SEEK_SET);
    *(int *)shareable = descriptor;
    return CUDA_SUCCESS;
}

CUresult serve_MemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
                                            CUmemAllocationHandleType type)
{
    CALL_OR_FAIL(0);
    int descriptor = (int)(intptr_t)shareable;
    off_t offset = lseek(descriptor, 0, SEEK_CUR);
    struct block model = {.backing = IMPORTED};
    struct label label;

    RULE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, "handles of type %d are not served",
         type);
    if (!settings.descriptors.works)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (pread(descriptor, &label, sizeof label, offset) != sizeof label || label.magic != MAGIC)
        return CUDA_ERROR_UNKNOWN;
    model.bytes = label.bytes;
    model.properties = label.properties;
    if (label.gpu >= 0) {
        model.properties.location.id = ordinal_of(label.gpu);
        if (model.properties.location.id < 0)
            return CUDA_ERROR_INVALID_DEVICE;
        model.gpu = gpu_at(model.properties.location.id);
    }
    model.memory = map_file(descriptor, (size_t)offset, label.bytes);
    if (model.memory == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *handle = (uintptr_t)adopt_block(&model);
    return CUDA_SUCCESS;
}
