/* SPDX-License-Identifier: MIT */
/* An array's size and capacity. Its contents are in contents.c. */
#include "array/growth.h"

#include "error.h"
#include "gpuvec-private.h"
#include "sizes.h"

gpuvec_status gpuvec_reserve(gpuvec *v, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__);

    return status ? status : gv_growth_make_room(v, count, false, stream);
}

gpuvec_status gpuvec_private_extend(gpuvec *v, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, "gpuvec_resize");
    size_t size;

    if (status || count == 0)
        return status;
    status = gv_growth_add(v, count, &size);
    if (!status)
        status = gv_growth_make_room(v, size, true, stream);
    if (!status)
        v->size = size;
    return status;
}

gpuvec_status gpuvec_private_grow_exactly(gpuvec *v, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, "gpuvec_reserve");

    if (status || count <= v->size)
        return status;
    /* This frees the pieces that an earlier array left here, which may be larger than we need. */
    v->store->kind->revert(v->store, &(struct gv_extent){v->store->data, v->store->usable});
    status = gv_growth_make_room(v, count, false, stream);
    if (!status)
        v->size = count;
    return status;
}

gpuvec_status gpuvec_set_size(gpuvec *v, size_t count)
{
    gpuvec_status status = gv_array_changeable(v, __func__);

    if (!status)
        status = gv_array_removable(v, count, __func__);
    if (status)
        return status;
    if (count > v->capacity)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "a size of %zu passes the capacity of %zu; reserve more first", count,
                       v->capacity);
    v->size = count;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_shrink_to_fit(gpuvec *v, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__);

    if (!status)
        status = gpuvec_sync(v->device, stream);
    if (status)
        return status;
    status = v->store->kind->shrink(v->store, v->size * v->element_size, v->floor * v->element_size,
                                    stream);
    v->capacity = status ? gv_min(v->capacity, gv_array_room(v)) : v->size;
    return status;
}

gpuvec_status gpuvec_private_prefetch(gpuvec *v, bool to_device, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_admit(v, stream);

    if (status || v->size == 0)
        return status;
    return v->device->backend->prefetch(v->device, v->store->data, v->size * v->element_size,
                                        to_device, stream);
}

void *gpuvec_data(const gpuvec *v)
{
    return v->store->data;
}

size_t gpuvec_size(const gpuvec *v)
{
    return v->size;
}

size_t gpuvec_element_size(const gpuvec *v)
{
    return v->element_size;
}

size_t gpuvec_capacity(const gpuvec *v)
{
    return v->capacity;
}

size_t gpuvec_bytes_held(const gpuvec *v)
{
    return v->store->kind->usage(v->store).held;
}

size_t gpuvec_bytes_spilled(const gpuvec *v)
{
    return v->store->kind->usage(v->store).spilled;
}

size_t gpuvec_private_bytes_reserved(const gpuvec *v)
{
    return v->store->kind->usage(v->store).addresses;
}

gpuvec_storage gpuvec_storage_kind(const gpuvec *v)
{
    return v->storage;
}
