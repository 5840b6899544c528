/* SPDX-License-Identifier: MIT */
/* Host memory, committed when it is asked for, so that too much is a refusal and not a kill. */
#include "cpu/cpu.h"

#include "error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

/* Reading the limits takes tens of microseconds, so small requests share one reading. */
#define CREDIT (8 * GV_MIB)

#define SMALLEST_PAGE 4096

gpuvec_status gv_cpu_free_memory(gpuvec_device *device, size_t *bytes)
{
    (void)device;
    *bytes = gv_cpu_limits("").free;
    return GPUVEC_OK;
}

static bool affordable(gpuvec_device *device, size_t bytes)
{
    struct gv_cpu *cpu = (struct gv_cpu *)device;
    size_t credit = atomic_load(&cpu->credit), left;

    if (bytes <= credit && atomic_compare_exchange_strong(&cpu->credit, &credit, credit - bytes))
        return true;
    left = gv_cpu_limits("").free;
    atomic_store(&cpu->credit, gv_min(gv_excess(left, bytes), CREDIT));
    return bytes <= left;
}

/* The kernel counts a page as used only once it is written. */
static void touch_part(void *address, size_t offset, size_t bytes)
{
    volatile char *start = (char *)address + offset;

    for (size_t i = 0; i < bytes; i += SMALLEST_PAGE)
        start[i] = 0;
}

gpuvec_status gv_cpu_reserve(gpuvec_device *device, size_t bytes, char **address)
{
    void *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return gv_fail(GPUVEC_ERR_NO_MEMORY, "%s: cannot reserve %zu bytes of addresses",
                       device->facts.name, bytes);
    madvise(start, bytes, MADV_HUGEPAGE);
    *address = start;
    return GPUVEC_OK;
}

void gv_cpu_unreserve(gpuvec_device *device, char *address, size_t bytes)
{
    (void)device;
    munmap(address, bytes);
}

gpuvec_status gv_cpu_map(gpuvec_device *device, struct gv_piece *piece)
{
    if (!affordable(device, piece->bytes) ||
        mprotect(piece->address, piece->bytes, PROT_READ | PROT_WRITE) != 0)
        return gv_device_exhausted(device, piece->bytes);
    gv_cpu_spread(piece->bytes, touch_part, piece->address);
    return GPUVEC_OK;
}

void gv_cpu_unmap(gpuvec_device *device, const struct gv_piece *piece)
{
    (void)device;
    madvise(piece->address, piece->bytes, MADV_DONTNEED);
    mprotect(piece->address, piece->bytes, PROT_NONE);
}

gpuvec_status gv_cpu_trim(gpuvec_device *device, struct gv_piece *piece, size_t bytes,
                          gpuvec_stream stream)
{
    (void)stream;
    gv_cpu_unmap(device, &(struct gv_piece){.address = piece->address + bytes,
                                            .bytes = piece->bytes - bytes});
    piece->bytes = bytes;
    return GPUVEC_OK;
}

gpuvec_status gv_cpu_allocate(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                              char **address)
{
    /* A GPU aligns to 256 bytes, and code written for one may rely on that. */
    size_t alignment = bytes < GV_CPU_PART ? 256 : GV_CPU_PART;
    void *start;

    (void)kind;
    if (!affordable(device, bytes) || posix_memalign(&start, alignment, bytes) != 0)
        return gv_device_exhausted(device, bytes);
    if (alignment == GV_CPU_PART)
        madvise(start, bytes, MADV_HUGEPAGE);
    gv_cpu_spread(bytes, touch_part, start);
    *address = start;
    return GPUVEC_OK;
}

void gv_cpu_release(gpuvec_device *device, enum gv_memory kind, char *address, size_t bytes)
{
    (void)device;
    (void)kind;
    (void)bytes;
    free(address);
}

/* Has the kernel read both ends of each range, which fails cleanly on a GPU's pointer. */
gpuvec_status gv_cpu_locate(gpuvec_device *device, const void *const *ranges, size_t count,
                            size_t bytes, enum gv_place *places)
{
    char ends[2 * (GV_SUM_INPUTS + 1)];
    struct iovec probes[GV_LENGTH(ends)];
    ssize_t readable;

    (void)device;
    for (size_t i = 0; i < count; i++) {
        probes[2 * i] = (struct iovec){(char *)ranges[i], 1};
        probes[2 * i + 1] = (struct iovec){(char *)ranges[i] + bytes - 1, 1};
    }
    readable =
        process_vm_readv(gettid(), &(struct iovec){ends, 2 * count}, 1, probes, 2 * count, 0);
    if (readable < 0) /* A sandbox may forbid the call, and then the caller is trusted. */
        readable = errno == EFAULT ? 0 : (ssize_t)sizeof ends;
    for (size_t i = 0; i < count; i++)
        places[i] = (size_t)readable >= 2 * i + 2 ? GV_PLACE_PAGEABLE : GV_PLACE_NOWHERE;
    return GPUVEC_OK;
}
