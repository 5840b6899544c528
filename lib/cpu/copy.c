/* SPDX-License-Identifier: MIT */
/* Copies and fills. */
#include "cpu/cpu.h"

#include <string.h>

struct copy {
    char *to;
    const char *from;
    size_t period; /* for a fill: `from` repeats after this many bytes */
};

static void copy_part(void *job, size_t offset, size_t bytes)
{
    const struct copy *copy = job;

    memcpy(copy->to + offset, copy->from + offset, bytes);
}

gpuvec_status gv_cpu_copy_in(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream)
{
    (void)device;
    (void)place;
    (void)stream;
    gv_cpu_spread(bytes, copy_part, &(struct copy){.to = to, .from = from});
    return GPUVEC_OK;
}

gpuvec_status gv_cpu_copy_out(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream)
{
    return gv_cpu_copy_in(device, to, from, place, bytes, stream);
}

static void repeat_part(void *job, size_t offset, size_t bytes)
{
    const struct copy *copy = job;

    for (size_t end = offset + bytes; offset < end; offset += bytes) {
        bytes = gv_min(end - offset, copy->period - offset % copy->period);
        memcpy(copy->to + offset, copy->from + offset % copy->period, bytes);
    }
}

/* Doubles the first element up to a block that fits the cache, and repeats that block. */
gpuvec_status gv_cpu_fill(gpuvec_device *device, const struct gv_fill *fill, gpuvec_stream stream)
{
    size_t bytes = fill->bytes, done = fill->element_size;
    char *start = fill->to;

    (void)device;
    (void)stream;
    memmove(start, fill->element, done);
    for (; done < 16 * GV_KIB && 2 * done <= bytes; done *= 2)
        memcpy(start + done, start, done);
    gv_cpu_spread(bytes - done, repeat_part, &(struct copy){start + done, start, done});
    return GPUVEC_OK;
}
