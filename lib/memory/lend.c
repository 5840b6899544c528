/* SPDX-License-Identifier: MIT */
/* A range's pieces in other processes, and for other GPUs. */
#include "memory/range.h"

#include "error.h"

gpuvec_status gv_range_export(struct gv_range *range, size_t offset, struct gv_export *out)
{
    struct gv_piece piece = {0};
    const struct gv_piece *found;

    pthread_mutex_lock(&range->lock);
    found = gv_range_find(range, offset);
    if (found && found->offset == offset)
        piece = *found;
    pthread_mutex_unlock(&range->lock);
    if (piece.bytes == 0)
        return gv_fail(GPUVEC_ERR_INVALID, "no piece of the array starts at byte %zu", offset);
    return range->device->backend->export_piece(range->device, &range->space, &piece, out);
}

/* The lock is held throughout, so that a grant from another thread misses no piece. */
gpuvec_status gv_range_import(struct gv_range *range, const struct gv_export *from)
{
    struct gv_piece piece = {.offset = gv_range_end(range), .bytes = from->bytes};
    gpuvec_status status;

    if (piece.bytes == 0 || piece.bytes % range->device->granularity ||
        piece.bytes > range->space.bytes - piece.offset)
        return gv_fail(GPUVEC_ERR_INVALID, "a shared piece of %zu bytes does not fit at byte %zu",
                       piece.bytes, piece.offset);
    pthread_mutex_lock(&range->lock);
    status = gv_range_make_room(range);
    if (!status)
        status = range->device->backend->import_piece(range->device, &range->space, &piece, from);
    if (!status)
        gv_range_insert(range, &piece);
    pthread_mutex_unlock(&range->lock);
    return status;
}

gpuvec_status gv_range_grant(struct gv_range *range, int index)
{
    gpuvec_device *device = range->device;
    uint64_t bit = UINT64_C(1) << index;
    gpuvec_status status = GPUVEC_OK;
    size_t done = 0;

    if (range->space.peers & bit)
        return GPUVEC_OK;
    gv_range_drop_cached(range);
    pthread_mutex_lock(&range->lock);
    while (done < range->count && !status) {
        status = device->backend->open_to(device, &range->space, &range->pieces[done], index, true);
        done += !status;
    }
    while (status && done)
        device->backend->open_to(device, &range->space, &range->pieces[--done], index, false);
    if (!status)
        range->space.peers |= bit;
    pthread_mutex_unlock(&range->lock);
    return status;
}
