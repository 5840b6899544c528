/* SPDX-License-Identifier: MIT */
#include "growth.h"

#include "error.h"
#include "sizes.h"

gpuvec_status gv_growth_check(const gpuvec *v, size_t count)
{
    if (count <= v->max_size)
        return GPUVEC_OK;
    if (count > SIZE_MAX / v->element_size)
        return gv_fail(GPUVEC_ERR_INVALID, "%zu elements of %zu bytes overflow a size", count,
                       v->element_size);
    if (v->options.max_size)
        return gv_fail(GPUVEC_ERR_FULL,
                       "%zu elements pass the array's maximum of %zu; raise "
                       "gpuvec_options_set_max_size()",
                       count, v->max_size);
    return gv_fail(GPUVEC_ERR_NO_MEMORY,
                   "%s: out of memory: %zu bytes are needed, and it has %zu in all",
                   v->device->facts.name, count * v->element_size, v->device->facts.memory);
}

size_t gv_growth_wanted(const gpuvec *v, size_t count)
{
    double grown = (double)v->capacity * v->options.factor;

    if (count <= v->capacity && (double)v->size <= (double)v->capacity * v->options.threshold)
        return v->capacity;
    if (grown >= (double)v->max_size)
        return v->max_size;
    return gv_max(count, (size_t)grown);
}

gpuvec_status gv_growth_begin(gpuvec *v, size_t needed, size_t wanted, struct gv_growth *growth,
                              gpuvec_stream stream)
{
    size_t least = needed * v->element_size;
    size_t bytes = v->storage->allow(v, least, wanted * v->element_size);
    gpuvec_status status = GPUVEC_OK;

    growth->before = (struct gv_extent){v->data, v->held};
    if (bytes > v->held)
        status = v->storage->extend(v, bytes, stream);
    if (status == GPUVEC_ERR_NO_MEMORY && bytes > least) {
        bytes = least;
        status = bytes > v->held ? v->storage->extend(v, bytes, stream) : GPUVEC_OK;
    }
    if (status)
        v->storage->account(v, 0);
    growth->needed = needed;
    growth->capacity = gv_max(v->capacity, gv_min(wanted, v->held / v->element_size));
    return status;
}

gpuvec_status gv_growth_end(gpuvec *v, const struct gv_growth *growth, gpuvec_status status,
                            gpuvec_stream stream)
{
    bool extended = v->held != growth->before.held;

    if (extended && !status)
        status = v->storage->keep(v, &growth->before, stream);
    if (extended && status) {
        /* Part of the work may be queued. If the wait fails too, the stream runs nothing more. */
        v->device->backend->sync(v->device, stream);
        v->storage->revert(v, &growth->before);
    }
    v->storage->account(v, status ? 0 : growth->needed * v->element_size);
    if (!status)
        v->capacity = growth->capacity;
    return status;
}
