/* SPDX-License-Identifier: MIT */
#include "array/growth.h"

#include "error.h"
#include "sizes.h"

/* Each piece of a shared array is mapped in every reader too, so it grows in fewer steps. */
#define FACTOR 1.5
#define SHARED_FACTOR 2

#define MAX_SPARE (384 * GV_MIB)

/*
 * Spare memory comes out of what is free: an array takes at most one share of that, and there are
 * some shares for each array of the device. So many arrays that grow in turn still fill it. Asking
 * what is free takes time, which a negligible part of the device is not worth.
 */
#define SHARES_PER_ARRAY 8
#define MAX_SHARES 256
#define NEGLIGIBLE_SHARE 16384

gpuvec_status gv_growth_check(const gpuvec *v, size_t count)
{
    if (count <= v->max_size)
        return GPUVEC_OK;
    if (count > SIZE_MAX / v->element_size)
        return gv_fail(GPUVEC_ERR_INVALID, "%zu elements of %zu bytes overflow a size", count,
                       v->element_size);
    if (v->policy.max_size)
        return gv_fail(GPUVEC_ERR_FULL,
                       "a size of %zu passes the maximum of %zu that was set for it", count,
                       v->max_size);
    if (v->short_of_addresses)
        return gv_fail(
            GPUVEC_ERR_NO_MEMORY,
            "%zu bytes are needed, and the array has addresses for %zu, because other "
            "arrays had taken most of them; give large arrays a maximum size, or create them first",
            count * v->element_size, v->max_size * v->element_size);
    if (v->policy.spills)
        return gv_fail(GPUVEC_ERR_NO_MEMORY,
                       "%s: out of memory: %zu bytes are needed, and the device and the host "
                       "together may hold %zu; raise the limits for spilling",
                       v->device->facts.name, count * v->element_size,
                       v->max_size * v->element_size);
    return gv_fail(GPUVEC_ERR_NO_MEMORY,
                   "%s: out of memory: %zu bytes are needed, and it has %zu in all",
                   v->device->facts.name, count * v->element_size, v->device->facts.memory);
}

gpuvec_status gv_growth_add(const gpuvec *v, size_t count, size_t *size)
{
    if (__builtin_add_overflow(v->size, count, size))
        return gv_fail(GPUVEC_ERR_INVALID, "%zu more elements overflow a size", count);
    return gv_growth_check(v, *size);
}

size_t gv_growth_wanted(const gpuvec *v, size_t count)
{
    double factor = v->policy.factor > 0 ? v->policy.factor : v->share ? SHARED_FACTOR : FACTOR;
    double grown = (double)v->capacity * factor;

    if (count <= v->capacity && (double)v->size <= (double)v->capacity * v->policy.threshold)
        return v->capacity;
    if (grown >= (double)v->max_size)
        return v->max_size;
    return gv_max(count, (size_t)grown);
}

/* A caller who chose a factor for moving storage wants few copies, whatever they cost in memory. */
static bool is_unbounded(const gpuvec *v)
{
    return v->policy.factor > 0 && !v->store->kind->grows_in_place;
}

/* The rule: as much again as the size, or what a chosen factor asks for, up to MAX_SPARE. */
static size_t spare_by_rule(const gpuvec *v, size_t count)
{
    double by_factor = (double)count * (v->policy.factor / v->policy.threshold - 1);
    size_t rows = gv_excess(v->max_size, count);

    if (by_factor < (double)rows)
        rows = gv_min(rows, gv_max(count, by_factor > 0 ? (size_t)by_factor + 1 : 0));
    if (v->share || is_unbounded(v))
        return rows * v->element_size;
    /* Less one granule, since the memory is rounded up. */
    return gv_min(rows * v->element_size, gv_excess(MAX_SPARE, v->device->granularity));
}

size_t gv_growth_limit(const gpuvec *v, size_t count)
{
    return gv_round_up(count * v->element_size + spare_by_rule(v, count), v->device->granularity);
}

size_t gv_growth_spare(const gpuvec *v, size_t count)
{
    gpuvec_device *device = v->device;
    size_t spare = spare_by_rule(v, count), left;

    if (spare <= device->facts.memory / NEGLIGIBLE_SHARE || is_unbounded(v))
        return spare;
    if (device->backend->free_memory(device, &left))
        return 0;
    left = gv_excess(left, gv_excess(count * v->element_size, v->store->usable));
    left /= gv_min(SHARES_PER_ARRAY * device->arrays, MAX_SHARES);
    spare = gv_min(spare, left - left % device->granularity);
    return spare - spare % v->element_size;
}

gpuvec_status gv_growth_extend(gpuvec *v, size_t needed, size_t spare, enum gv_need need,
                               gpuvec_stream stream)
{
    struct gv_store *store = v->store;
    size_t bytes = needed * v->element_size, limit = gv_growth_limit(v, needed);
    gpuvec_status status = GPUVEC_OK;

    if (spare && bytes + spare > store->usable)
        status =
            store->kind->extend(store, (struct gv_request){bytes + spare, limit, GV_SPARE}, stream);
    if (status && status != GPUVEC_ERR_NO_MEMORY)
        return status;
    if (bytes <= store->usable)
        return GPUVEC_OK;
    return store->kind->extend(store, (struct gv_request){bytes, limit, need}, stream);
}

static gpuvec_status begin(gpuvec *v, size_t needed, size_t wanted, enum gv_need need,
                           struct gv_growth *growth, gpuvec_stream stream)
{
    size_t bytes = needed * v->element_size, spare = (wanted - needed) * v->element_size;
    size_t usable = v->store->usable;
    gpuvec_status status = GPUVEC_OK;

    growth->before = (struct gv_extent){v->store->data, usable};
    if (bytes + spare > usable) {
        size_t allowed = spare ? gv_growth_spare(v, needed) : 0;
        size_t added = gv_max(gv_excess(needed, v->size), 1) * v->element_size;

        /*
         * An array that is held back tops up only when half is gone, or it would map slivers. It
         * takes only what further calls like this one would use up.
         */
        if (allowed < spare)
            spare = usable > bytes + allowed / 2 ? 0 : allowed - allowed % added;
        status = gv_growth_extend(v, needed, spare, need, stream);
    }
    /* Spare memory that stopped short of the need must not outlast a failure. */
    if (status && v->store->usable != usable)
        v->store->kind->revert(v->store, &growth->before);
    growth->capacity = gv_max(v->capacity, gv_min(wanted, gv_array_room(v)));
    return status;
}

gpuvec_status gv_growth_begin(gpuvec *v, size_t needed, size_t wanted, struct gv_growth *growth,
                              gpuvec_stream stream)
{
    return begin(v, needed, wanted, GV_NEED_MAY_WAIT, growth, stream);
}

gpuvec_status gv_growth_end(gpuvec *v, const struct gv_growth *growth, gpuvec_status status,
                            gpuvec_stream stream)
{
    bool extended = v->store->usable != growth->before.usable;

    if (extended && !status && !v->store->kind->grows_in_place)
        status = v->store->kind->keep(v->store, &growth->before, stream);
    if (!status) {
        v->capacity = growth->capacity;
    } else if (extended) {
        /* Part of the work may be queued. If the wait fails too, the stream runs nothing more. */
        v->device->backend->sync(v->device, stream);
        v->store->kind->revert(v->store, &growth->before);
    }
    return status;
}

gpuvec_status gv_growth_make_room(gpuvec *v, size_t count, bool ahead, gpuvec_stream stream)
{
    gpuvec_status status = gv_growth_check(v, count);
    struct gv_growth growth;
    bool capturing = false;
    size_t wanted;

    if (status)
        return status;
    wanted = ahead ? gv_growth_wanted(v, count) : count;
    if (wanted > gv_array_room(v))
        status = v->device->backend->capturing(v->device, stream, &capturing);
    if (!status && capturing && !v->store->kind->grows_in_place)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                       "the stream is being captured, and moving storage cannot grow then, as a "
                       "graph would keep its old address; use mapped storage");
    /* Mapping queues no work, so it leaves a capture whole. A wait for a stream might not. */
    if (!status)
        status = begin(v, count, wanted, capturing ? GV_NEED_NO_WAIT : GV_NEED_MAY_WAIT, &growth,
                       stream);
    return status ? status : gv_growth_end(v, &growth, GPUVEC_OK, stream);
}
