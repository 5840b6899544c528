/* SPDX-License-Identifier: MIT */
/* Mapped storage: addresses are reserved once, and pieces of memory are mapped behind them. */
#include "storage/storage.h"

#include "error.h"
#include "sizes.h"

#include <stdlib.h>

/*
 * Mapping costs by the piece, not by the byte, so pieces are large. But shrinking into the middle
 * of one needs room for a copy of it, and this bounds that room.
 */
#define PIECE_LIMIT (2 * GV_GIB)

#define SLACK_BUDGET (512 * GV_MIB)

static size_t whole_granules(const gpuvec *v, size_t bytes)
{
    return gv_round_up(bytes, v->device->granularity);
}

static void mapped_account(gpuvec *v, size_t bytes)
{
    size_t slack;

    v->asked = gv_min(gv_max(v->asked, bytes), v->held);
    slack = v->held - whole_granules(v, v->asked);
    if (slack != v->slack)
        atomic_fetch_add(&v->device->slack, slack - v->slack); /* wraps to a subtraction */
    v->slack = slack;
}

/* An array takes at most three quarters of the budget that is left, so the next one gets some. */
static size_t mapped_allow(gpuvec *v, size_t needed, size_t wanted)
{
    gpuvec_device *device = v->device;
    size_t budget = gv_min(SLACK_BUDGET, device->facts.memory / 64);
    size_t base = whole_granules(v, gv_max(needed, v->asked));
    size_t spare = gv_excess(v->held, base);
    size_t used = atomic_load(&device->slack);
    size_t granted;

    if (wanted <= v->held)
        return wanted;
    do {
        size_t share = gv_excess(budget, used - v->slack) / 4 * 3;

        granted =
            gv_min(gv_excess(whole_granules(v, wanted), base), share - share % device->granularity);
        /* At the budget, top up only when half is gone, or each call would map a sliver. */
        if (base + granted < wanted && spare > granted / 2)
            granted = spare;
    } while (!atomic_compare_exchange_weak(&device->slack, &used, used - v->slack + granted));
    v->slack = granted;
    return gv_min(wanted, base + granted);
}

static void unmap_beyond(gpuvec *v, size_t bytes)
{
    while (v->piece_count && v->held - v->pieces[v->piece_count - 1].bytes >= bytes) {
        const struct gv_piece *piece = &v->pieces[--v->piece_count];

        v->device->backend->unmap(v->device, piece);
        v->held -= piece->bytes;
    }
}

static gpuvec_status map_piece(gpuvec *v, size_t bytes)
{
    struct gv_piece piece = {.address = v->data + v->held, .bytes = bytes};
    gpuvec_status status;

    if (v->piece_count == v->piece_room) {
        size_t room = 2 * v->piece_room + 32;
        struct gv_piece *pieces = reallocarray(v->pieces, room, sizeof *pieces);

        if (!pieces)
            return gv_fail_host_memory();
        v->pieces = pieces;
        v->piece_room = room;
    }
    status = v->device->backend->map(v->device, &piece);
    if (status)
        return status;
    v->pieces[v->piece_count++] = piece;
    v->held += bytes;
    return GPUVEC_OK;
}

static gpuvec_status mapped_extend(gpuvec *v, size_t bytes, gpuvec_stream stream)
{
    size_t before = v->held, goal = whole_granules(v, bytes), left;
    gpuvec_status status = GPUVEC_OK;

    (void)stream;
    /* Finding the limit piece by piece would take all free memory from others for a moment. */
    if (goal - before > 4 * PIECE_LIMIT) {
        status = v->device->backend->free_memory(v->device, &left);
        if (!status && goal - before > left)
            return gv_device_exhausted(v->device, goal - before);
    }
    while (!status && v->held < goal)
        status = map_piece(v, gv_min(goal - v->held, PIECE_LIMIT));
    if (status && v->held > before) {
        unmap_beyond(v, before);
        if (status == GPUVEC_ERR_NO_MEMORY)
            return gv_device_exhausted(v->device, goal - before);
    }
    return status;
}

static gpuvec_status mapped_keep(gpuvec *v, const struct gv_extent *before, gpuvec_stream stream)
{
    (void)v;
    (void)before;
    (void)stream;
    return GPUVEC_OK;
}

static void mapped_revert(gpuvec *v, const struct gv_extent *before)
{
    unmap_beyond(v, before->held);
}

/* Trims the piece that the end falls in. The pieces after it are not touched. */
static gpuvec_status trim_at(gpuvec *v, size_t end, gpuvec_stream stream)
{
    struct gv_piece *piece = v->pieces;
    size_t kept, bytes;
    gpuvec_status status;

    while (piece->address + piece->bytes < v->data + end)
        piece++;
    kept = (size_t)(v->data + end - piece->address);
    bytes = piece->bytes;
    if (kept == 0 || kept == bytes)
        return GPUVEC_OK;
    status = v->device->backend->trim(v->device, piece, kept, stream);
    v->held -= bytes - piece->bytes;
    v->torn = piece->detached;
    return status;
}

static gpuvec_status mapped_shrink(gpuvec *v, size_t bytes, gpuvec_stream stream)
{
    size_t goal = whole_granules(v, bytes);
    gpuvec_status status;

    if (goal < v->held) {
        status = trim_at(v, goal, stream);
        /* On a full device, the pieces that must go anyway can make room for the copy. */
        if (status == GPUVEC_ERR_NO_MEMORY && !v->torn &&
            v->pieces[v->piece_count - 1].address >= v->data + goal) {
            unmap_beyond(v, goal);
            status = trim_at(v, goal, stream);
        }
        if (status)
            return status;
        unmap_beyond(v, goal);
    }
    v->asked = bytes;
    return GPUVEC_OK;
}

gpuvec_status gv_mapped_mend(gpuvec *v)
{
    struct gv_piece *piece = v->pieces;
    gpuvec_status status;

    while (!piece->detached)
        piece++;
    status = v->device->backend->map(v->device, piece);
    v->torn = piece->detached;
    return status;
}

static gpuvec_status mapped_open(gpuvec *v)
{
    gpuvec_status status;

    v->reserved = whole_granules(v, gv_max(v->max_size * v->element_size, 1));
    status = v->device->backend->reserve(v->device, v->reserved, &v->data);
    if (status == GPUVEC_ERR_NO_MEMORY)
        gv_explain("%s; lower gpuvec_options_set_max_size(), or let the array move with "
                   "GPUVEC_STORAGE_MAPPED_OR_MOVING",
                   gpuvec_last_error());
    if (status == GPUVEC_ERR_UNSUPPORTED)
        gv_explain("%s; let the array move with "
                   "gpuvec_options_set_storage(GPUVEC_STORAGE_MAPPED_OR_MOVING)",
                   gpuvec_last_error());
    return status;
}

static void mapped_close(gpuvec *v)
{
    unmap_beyond(v, 0);
    mapped_account(v, 0);
    v->device->backend->unreserve(v->device, v->data, v->reserved);
    free(v->pieces);
}

const struct gv_storage gv_mapped_storage = {
    .open = mapped_open,
    .close = mapped_close,
    .extend = mapped_extend,
    .keep = mapped_keep,
    .revert = mapped_revert,
    .shrink = mapped_shrink,
    .allow = mapped_allow,
    .account = mapped_account,
};
