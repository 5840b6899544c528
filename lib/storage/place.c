/* SPDX-License-Identifier: MIT */
/* Where a mapped array's pieces go: to the device, and behind those, if it spills, to the host. */
#include "storage/mapped.h"

#include "error.h"
#include "host.h"
#include "sizes.h"

/*
 * Mapping costs by the piece, not by the byte, so pieces are large. But to shrink into the middle
 * of a piece, the device needs room for a copy of it, so none is larger than this.
 */
#define PIECE_LIMIT (2 * GV_GIB)

/* The host's pieces cost by the byte, so nothing is gained by large ones. */
#define HOST_PIECE_LIMIT (128 * GV_MIB)

/* An array that can spill leaves this part of the card for page tables, kernels and stacks. */
#define HEADROOM_SHARE 256

/* Puts memory behind all of [from, to), or behind none of it. */
static gpuvec_status add_pieces(struct gv_mapped *mapped, size_t from, size_t to, bool on_host)
{
    size_t step = on_host ? HOST_PIECE_LIMIT : PIECE_LIMIT;
    gpuvec_status status = GPUVEC_OK;

    for (size_t at = from; at < to && !status; at += step)
        status =
            gv_range_add(mapped->range, (struct gv_piece){at, gv_min(to - at, step), on_host, 0});
    if (status)
        gv_range_drop(mapped->range, from, to);
    return status;
}

/* Refuses `bytes` that the array cannot have of the device, and says how many it can have. */
static gpuvec_status check_room(const struct gv_mapped *mapped, size_t bytes, size_t *room)
{
    gpuvec_device *device = mapped->store.device;
    gpuvec_status status = device->backend->free_memory(device, room);

    if (status)
        return status;
    if (mapped->plan.traits.spills)
        *room = gv_excess(*room, device->facts.memory / HEADROOM_SHARE);
    *room -= *room % device->granularity;
    return bytes > *room ? GPUVEC_ERR_NO_MEMORY : GPUVEC_OK;
}

static gpuvec_status place_on_device(struct gv_mapped *mapped, size_t from, size_t to)
{
    gpuvec_status status = GPUVEC_OK;
    size_t room;

    /* Finding the limit piece by piece would take all free memory from others for a moment. */
    if (to - from > (mapped->plan.traits.spills ? 0 : 4 * PIECE_LIMIT))
        status = check_room(mapped, to - from, &room);
    if (!status)
        status = add_pieces(mapped, from, to, false);
    return status == GPUVEC_ERR_NO_MEMORY ? gv_device_exhausted(mapped->store.device, to - from)
                                          : status;
}

static gpuvec_status place_on_host(struct gv_mapped *mapped, size_t from, size_t to)
{
    size_t spilled = mapped->range->spilled + (to - from);
    gpuvec_status status;

    if (spilled > mapped->plan.host_bytes)
        return gv_fail(GPUVEC_ERR_NO_MEMORY,
                       "%s: out of memory: %zu bytes would have to spill to the host, and %zu "
                       "may; raise the limits for spilling",
                       mapped->store.device->facts.name, spilled, mapped->plan.host_bytes);
    status = from < to ? gv_host_afford(to - from, "spill") : GPUVEC_OK;
    return status ? status : add_pieces(mapped, from, to, true);
}

/* The device is too full for [from, seam), so it takes what it has room for, and the host the rest.
 */
static gpuvec_status spill(struct gv_mapped *mapped, size_t from, size_t seam, size_t to)
{
    size_t room = 0;
    gpuvec_status status = check_room(mapped, 0, &room);

    seam = gv_min(seam, from + room);
    if (!status)
        status = place_on_host(mapped, seam, to);
    if (status)
        return status;
    status = add_pieces(mapped, from, seam, false);
    /* Others may have taken the device's memory since it was counted. */
    return status == GPUVEC_ERR_NO_MEMORY ? place_on_host(mapped, from, seam) : status;
}

gpuvec_status gv_mapped_place(struct gv_mapped *mapped, size_t from, size_t to, enum gv_need need)
{
    struct gv_shortage shortage = {.device = mapped->store.device, .need = need};
    const struct gv_piece *last = from ? gv_range_find(mapped->range, from - 1) : NULL;
    bool spills = mapped->plan.traits.spills;
    size_t seam = spills ? gv_max(from, gv_min(to, mapped->plan.device_bytes)) : to;
    gpuvec_status status;

    if (last && last->on_host)
        seam = from;
    if (need == GV_SPARE && seam == from)
        return GPUVEC_ERR_NO_MEMORY;
    gv_range_drop_cached(mapped->range);
    do
        status = place_on_device(mapped, from, seam);
    while (gv_reclaim(&shortage, status));
    if (need == GV_SPARE || !spills)
        return status;
    if (status == GPUVEC_ERR_NO_MEMORY)
        status = spill(mapped, from, seam, to);
    else if (!status)
        status = place_on_host(mapped, seam, to);
    if (status)
        gv_range_drop(mapped->range, from, to);
    return status;
}

gpuvec_status gv_mapped_bring_home(struct gv_mapped *mapped, gpuvec_stream stream)
{
    struct gv_range *range = mapped->range;

    while (range->spilled) {
        struct gv_piece *piece = gv_range_find(range, mapped->store.usable - range->spilled);
        struct gv_shortage shortage = {.device = range->device, .need = GV_NEED_NO_WAIT};
        gpuvec_status status;
        size_t room;

        if (piece->offset + piece->bytes > mapped->plan.device_bytes)
            break;
        do
            status = check_room(mapped, piece->bytes, &room);
        while (gv_reclaim(&shortage, status));
        if (status || gv_range_replace(range, piece, piece->bytes, true, stream))
            break;
    }
    return gv_range_mend(range);
}
