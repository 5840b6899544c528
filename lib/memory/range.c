/* SPDX-License-Identifier: MIT */
#include "memory/range.h"

#include "error.h"
#include "sizes.h"

#include <stdlib.h>

/*
 * A process has 128 TiB of addresses, for all its devices. Once ranges have reserved half of them,
 * a new array gets at most 16 GiB, and each further 16 TiB divide that by 8, down to 256 MiB.
 */
#define TIB (1024 * GV_GIB)

static atomic_size_t reserved;

size_t gv_range_default_bytes(size_t bytes)
{
    size_t taken = reserved;

    if (taken < 64 * TIB)
        return bytes;
    return gv_min(bytes, taken < 80 * TIB   ? 16 * GV_GIB
                         : taken < 96 * TIB ? 2 * GV_GIB
                                            : 256 * GV_MIB);
}

gpuvec_status gv_range_open(gpuvec_device *device, size_t bytes, struct gv_traits traits,
                            struct gv_range **out)
{
    struct gv_range *range = calloc(1, sizeof *range);
    gpuvec_status status;

    if (!range)
        return gv_fail_host_memory();
    range->device = device;
    range->space = (struct gv_space){.bytes = bytes, .traits = traits};
    status = device->backend->reserve(device, &range->space);
    if (status) {
        free(range);
        return status;
    }
    reserved += bytes;
    pthread_mutex_init(&range->lock, NULL);
    *out = range;
    return GPUVEC_OK;
}

static void let_go(struct gv_range *range, const struct gv_piece *piece)
{
    if (piece != range->loose)
        range->device->backend->detach(range->device, &range->space, piece);
    range->device->backend->release(range->device, &range->space, piece);
}

/* Cutting frees the memory for other processes too, so closing a range does not do it. */
static void free_piece(struct gv_range *range, const struct gv_piece *piece)
{
    if (range->device->backend->cut)
        range->device->backend->cut(range->device, &range->space, piece, 0);
    let_go(range, piece);
}

void gv_range_close(struct gv_range *range)
{
    for (size_t i = 0; i < range->count; i++)
        let_go(range, &range->pieces[i]);
    range->device->backend->unreserve(range->device, &range->space);
    reserved -= range->space.bytes;
    pthread_mutex_destroy(&range->lock);
    free(range->pieces);
    free(range);
}

gpuvec_status gv_range_make_room(struct gv_range *range)
{
    size_t room = 2 * range->room + 32;
    struct gv_piece *pieces;

    if (range->count < range->room)
        return GPUVEC_OK;
    pieces = reallocarray(range->pieces, room, sizeof *pieces);
    if (!pieces)
        return gv_fail_host_memory();
    range->pieces = pieces;
    range->room = room;
    return GPUVEC_OK;
}

void gv_range_insert(struct gv_range *range, const struct gv_piece *piece)
{
    size_t i = range->count;

    for (; i > 0 && range->pieces[i - 1].offset > piece->offset; i--)
        range->pieces[i] = range->pieces[i - 1];
    range->pieces[i] = *piece;
    range->used = ++range->count;
    range->held += piece->bytes;
    range->spilled += piece->on_host ? piece->bytes : 0;
}

gpuvec_status gv_range_add(struct gv_range *range, struct gv_piece piece)
{
    const struct gv_backend *backend = range->device->backend;
    gpuvec_status status;

    pthread_mutex_lock(&range->lock);
    status = gv_range_make_room(range);
    pthread_mutex_unlock(&range->lock);
    if (!status)
        status = backend->create(range->device, &range->space, &piece);
    if (status)
        return status;
    status = backend->attach(range->device, &range->space, &piece);
    if (status) {
        backend->release(range->device, &range->space, &piece);
        return status;
    }
    pthread_mutex_lock(&range->lock);
    gv_range_insert(range, &piece);
    pthread_mutex_unlock(&range->lock);
    return GPUVEC_OK;
}

void gv_range_drop(struct gv_range *range, size_t from, size_t to)
{
    size_t kept = 0;

    gv_range_drop_cached(range);
    pthread_mutex_lock(&range->lock);
    for (size_t i = 0; i < range->count; i++) {
        const struct gv_piece *piece = &range->pieces[i];

        if (piece->offset < from || piece->offset + piece->bytes > to) {
            range->pieces[kept++] = *piece;
            continue;
        }
        free_piece(range, piece);
        range->held -= piece->bytes;
        range->spilled -= piece->on_host ? piece->bytes : 0;
    }
    range->used = range->count = kept;
    pthread_mutex_unlock(&range->lock);
}

static int compare_offset(const void *key, const void *element)
{
    const struct gv_piece *piece = element;
    size_t offset = *(const size_t *)key;

    return offset < piece->offset ? -1 : offset - piece->offset >= piece->bytes;
}

struct gv_piece *gv_range_find(const struct gv_range *range, size_t offset)
{
    if (range->used == 0)
        return NULL;
    return bsearch(&offset, range->pieces, range->used, sizeof *range->pieces, compare_offset);
}

size_t gv_range_end(const struct gv_range *range)
{
    size_t used = range->used;

    return used ? range->pieces[used - 1].offset + range->pieces[used - 1].bytes : 0;
}

void gv_range_cache(struct gv_range *range)
{
    pthread_mutex_lock(&range->lock);
    range->used = 0;
    range->cached += atomic_exchange(&range->held, 0);
    pthread_mutex_unlock(&range->lock);
}

void gv_range_reuse(struct gv_range *range, size_t wanted, size_t limit)
{
    pthread_mutex_lock(&range->lock);
    for (; range->used < range->count; range->used++) {
        const struct gv_piece *piece = &range->pieces[range->used];

        if (piece->offset >= wanted || piece->offset + piece->bytes > limit)
            break;
        range->held += piece->bytes;
        range->cached -= piece->bytes;
    }
    pthread_mutex_unlock(&range->lock);
}

void gv_range_drop_cached(struct gv_range *range)
{
    pthread_mutex_lock(&range->lock);
    while (range->count > range->used)
        free_piece(range, &range->pieces[--range->count]);
    range->cached = 0;
    pthread_mutex_unlock(&range->lock);
}
