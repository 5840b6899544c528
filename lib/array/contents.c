/* SPDX-License-Identifier: MIT */
/* The calls that put elements into an array or take them out. */
#include "array/growth.h"

#include "error.h"
#include "gpuvec-private.h"
#include "sizes.h"

gpuvec_status gv_array_check_range(const gpuvec *v, size_t first, size_t count)
{
    if (first <= v->size && count <= v->size - first)
        return GPUVEC_OK;
    return gv_fail(GPUVEC_ERR_INVALID,
                   "a range of %zu from index %zu passes the array's size of %zu", count, first,
                   v->size);
}

/* Admits a copy between the elements from `first` and the caller's memory at `other`. */
static gpuvec_status admit_copy(const gpuvec *v, size_t first, size_t count, const void *other,
                                enum gv_place *place, gpuvec_stream stream)
{
    size_t bytes = count * v->element_size;
    /* Past the end of a moving array lies somebody else's memory, perhaps the source. */
    size_t own = gv_min(bytes, v->store->usable - first * v->element_size);
    gpuvec_status status;

    if (!other)
        return gv_fail(GPUVEC_ERR_INVALID, "the memory to copy to or from is NULL");
    if (own && other != gv_array_at(v, first) &&
        gv_overlap(other, bytes, gv_array_at(v, first), own))
        return gv_fail(GPUVEC_ERR_INVALID, "the source and the destination overlap in part");
    status = gv_array_admit(v, stream);
    if (!status)
        status = v->device->backend->locate(v->device, &other, 1, bytes, place);
    if (!status && *place == GV_PLACE_NOWHERE)
        return gv_fail(GPUVEC_ERR_INVALID, "%s cannot reach the %zu bytes at %p",
                       v->device->facts.name, bytes, other);
    return status;
}

static gpuvec_status copy_in(gpuvec *v, size_t first, size_t count, const void *source,
                             enum gv_place place, gpuvec_stream stream)
{
    if (source == gv_array_at(v, first))
        return GPUVEC_OK;
    return v->device->backend->copy_in(v->device, gv_array_at(v, first), source, place,
                                       count * v->element_size, stream);
}

gpuvec_status gpuvec_resize(gpuvec *v, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__);
    struct gv_growth growth;

    if (!status)
        status = gv_array_removable(v, count, __func__);
    if (status || count <= v->size)
        return status ? status : gpuvec_set_size(v, count);
    status = gv_growth_check(v, count);
    if (!status)
        status = gv_array_admit(v, stream);
    if (!status)
        status = gv_growth_begin(v, count, gv_growth_wanted(v, count), &growth, stream);
    if (status)
        return status;
    status = gv_device_zero(v->device, gv_array_at(v, v->size), (count - v->size) * v->element_size,
                            stream);
    status = gv_growth_end(v, &growth, status, stream);
    if (!status)
        v->size = count;
    return status;
}

gpuvec_status gpuvec_append(gpuvec *v, const void *source, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__);
    struct gv_growth growth;
    enum gv_place place;
    size_t size;

    if (status || count == 0)
        return status;
    status = gv_growth_add(v, count, &size);
    if (!status)
        status = admit_copy(v, v->size, count, source, &place, stream);
    if (!status)
        status = gv_growth_begin(v, size, gv_growth_wanted(v, size), &growth, stream);
    if (status)
        return status;
    status = gv_growth_end(v, &growth, copy_in(v, v->size, count, source, place, stream), stream);
    if (!status)
        v->size = size;
    return status;
}

gpuvec_status gpuvec_write(gpuvec *v, size_t first, size_t count, const void *source,
                           gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__);
    enum gv_place place;

    if (!status)
        status = gv_array_check_range(v, first, count);
    if (status || count == 0)
        return status;
    status = admit_copy(v, first, count, source, &place, stream);
    return status ? status : copy_in(v, first, count, source, place, stream);
}

gpuvec_status gv_array_fill(gpuvec *v, size_t first, size_t count, const void *element,
                            unsigned threads, unsigned blocks, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, "gpuvec_fill");

    if (!status)
        status = gv_array_check_range(v, first, count);
    if (status || count == 0)
        return status;
    if (!element)
        return gv_fail(GPUVEC_ERR_INVALID, "the element to fill with is NULL");
    return v->device->backend->fill(v->device,
                                    &(struct gv_fill){gv_array_at(v, first),
                                                      count * v->element_size, element,
                                                      v->element_size, threads, blocks},
                                    stream);
}

gpuvec_status gpuvec_fill(gpuvec *v, size_t first, size_t count, const void *element,
                          gpuvec_stream stream)
{
    return gv_array_fill(v, first, count, element, 0, 0, stream);
}

gpuvec_status gpuvec_read(const gpuvec *v, size_t first, size_t count, void *host,
                          gpuvec_stream stream)
{
    gpuvec_status status = gv_array_usable(v, __func__);
    enum gv_place place;

    if (!status)
        status = gv_array_check_range(v, first, count);
    if (status || count == 0)
        return status;
    status = admit_copy(v, first, count, host, &place, stream);
    if (status)
        return status;
    if (host == gv_array_at(v, first))
        return v->device->backend->sync(v->device, stream);
    return v->device->backend->copy_out(v->device, host, place, gv_array_at(v, first),
                                        count * v->element_size, stream);
}
