/* SPDX-License-Identifier: MIT */
/*
 * Selecting and removing elements. A move in place cannot be taken back, so it is one launch, and
 * all that can fail comes before it.
 */
#include "array/growth.h"
#include "error.h"
#include "gpuvec-private.h"
#include "ops/host.h"
#include "ops/mask.h"
#include "ops/ops.h"
#include "sizes.h"

#include <stdlib.h>

/* The most of a pageable source that the host gathers before it sends the rows on. */
#define HOST_WINDOW (64 * GV_MIB)

/* Says in `pageable` whether the host must read these bytes for a GPU. */
static gpuvec_status locate(const gpuvec *v, const void *start, size_t bytes, const char *what,
                            bool *pageable)
{
    enum gv_place place;
    gpuvec_status status;

    if (!start)
        return gv_fail(GPUVEC_ERR_INVALID, "the %s is NULL", what);
    status = v->device->backend->locate(v->device, &start, 1, bytes, &place);
    if (status)
        return status;
    if (place == GV_PLACE_NOWHERE)
        return gv_fail(GPUVEC_ERR_INVALID, "%s cannot reach the %s's %zu bytes at %p",
                       v->device->facts.name, what, bytes, start);
    *pageable = place == GV_PLACE_PAGEABLE && v->device->runs_kernels;
    return GPUVEC_OK;
}

static gpuvec_status admit_mask(const gpuvec *v, const unsigned char *flags, size_t rows,
                                gpuvec_stream stream, struct gv_mask *mask)
{
    gpuvec_status status = gv_array_admit(v, stream);

    *mask = (struct gv_mask){.device = v->device, .stream = stream, .flags = flags, .rows = rows};
    return status ? status : locate(v, flags, rows, "mask", &mask->pageable);
}

/* An unaligned source may take a tile more. */
static size_t stride_of_handover(size_t source_bytes)
{
    size_t tiles = gv_divide_up(source_bytes, GV_MOVE_TILE) + 1;

    return gv_round_up(gv_divide_up(tiles, GV_HANDOVER_LINES), GV_MOVE_LINE);
}

/* The counter has a line to itself. */
static size_t bytes_of_handover(size_t source_bytes)
{
    return GV_MOVE_LINE + GV_HANDOVER_LINES * stride_of_handover(source_bytes);
}

static gpuvec_status start_handover(gpuvec_device *device, struct gv_move *move,
                                    const struct gv_scratch *scratch, gpuvec_stream stream)
{
    move->handover =
        (struct gv_handover){(void *)scratch->data, (void *)(scratch->data + GV_MOVE_LINE),
                             stride_of_handover(move->bytes)};
    return gv_device_zero(device, scratch->data, bytes_of_handover(move->bytes), stream);
}

/* How many bytes of the source, from `offset` on, it takes to fill most of the window. */
static size_t window_reach(const struct gv_selection *selection, size_t offset, size_t sent)
{
    size_t end = offset, room = HOST_WINDOW;

    while (room > HOST_WINDOW / 8 && end < selection->move.bytes) {
        end += gv_min(selection->move.bytes - end, room);
        room = HOST_WINDOW - (gv_host_kept_before(selection, end) - sent);
    }
    return end - offset;
}

static gpuvec_status gather_on_host(const gpuvec *v, struct gv_selection selection, size_t kept,
                                    gpuvec_stream stream)
{
    char *to = selection.move.to, *window = malloc(gv_min(kept, HOST_WINDOW));
    gpuvec_status status = GPUVEC_OK;

    if (!window)
        return gv_fail_host_memory();
    selection.move.to = window;
    for (size_t offset = 0, sent = 0; sent < kept && !status;) {
        size_t bytes = window_reach(&selection, offset, sent);
        size_t gathered = gv_host_kept_before(&selection, offset + bytes) - sent;

        gv_host_gather(&selection, offset, bytes);
        status = v->device->backend->copy_in(v->device, to + sent, window, GV_PLACE_PAGEABLE,
                                             gathered, stream);
        offset += bytes;
        sent += gathered;
    }
    free(window);
    return status;
}

/* Queues the move of the kept rows to index `first`. There is at least one. */
static gpuvec_status gather(const gpuvec *v, size_t first, const char *source,
                            const struct gv_mask *mask)
{
    size_t size = v->element_size, kept = mask->kept * size;
    struct gv_selection selection = {
        {.to = gv_array_at(v, first), .from = source, .bytes = mask->rows * size},
        mask->marks,
        size,
    };
    gpuvec_status status = GPUVEC_OK;

    if (mask->for_host)
        return gather_on_host(v, selection, kept, mask->stream);
    if (gv_overlap(selection.move.to, kept, source, selection.move.bytes))
        status = start_handover(v->device, &selection.move, mask->scratch, mask->stream);
    return status ? status : v->device->ops->gather(v->device, &selection, mask->stream);
}

/* After a success the stream is idle. */
static gpuvec_status append_kept(gpuvec *v, const char *source, const struct gv_mask *mask)
{
    struct gv_growth growth;
    size_t size;
    gpuvec_status status = gv_growth_add(v, mask->kept, &size);

    if (!status)
        status = gv_growth_begin(v, size, gv_growth_wanted(v, size), &growth, mask->stream);
    if (!status) {
        status = gather(v, v->size, source, mask);
        if (!status)
            status = v->device->backend->sync(v->device, mask->stream);
        status = gv_growth_end(v, &growth, status, mask->stream);
    }
    if (!status)
        v->size = size;
    return status;
}

/* Sets `crowded` if the device lacked memory, which the marks themselves may have taken up. */
static gpuvec_status mark_and_append(gpuvec *v, const char *source, struct gv_mask *mask,
                                     bool *crowded)
{
    gpuvec_status status = gv_mask_read(mask);

    if (status)
        return status;
    if (mask->kept)
        status = append_kept(v, source, mask);
    *crowded = status == GPUVEC_ERR_NO_MEMORY && v->device->runs_kernels && !mask->spares_device;
    if (status)
        gv_mask_finish(mask);
    else
        gv_mask_free(mask);
    return status;
}

static gpuvec_status admit_source(const gpuvec *v, const char *source, struct gv_mask *mask)
{
    size_t bytes = mask->rows * v->element_size;
    uintptr_t end = (uintptr_t)v->store->data + v->size * v->element_size;

    mask->extra_bytes = bytes_of_handover(bytes);
    if (source && end > (uintptr_t)source && end - (uintptr_t)source < bytes)
        return gv_fail(GPUVEC_ERR_INVALID, "the source lies across the end of the array");
    return locate(v, source, bytes, "source", &mask->for_host);
}

gpuvec_status gpuvec_append_if(gpuvec *v, const void *source, const unsigned char *mask,
                               size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__);
    struct gv_mask marked;
    bool crowded = false;

    if (status || count == 0)
        return status;
    if (count > PTRDIFF_MAX / v->element_size)
        return gv_fail(GPUVEC_ERR_INVALID, "%zu elements of %zu bytes overflow a size", count,
                       v->element_size);
    status = admit_mask(v, mask, count, stream, &marked);
    if (!status)
        status = admit_source(v, source, &marked);
    if (!status)
        status = mark_and_append(v, source, &marked, &crowded);
    if (crowded) {
        marked.spares_device = true;
        status = mark_and_append(v, source, &marked, &crowded);
    }
    return status;
}

/* Takes the published elements off the start of the mask, if it keeps them all. */
static gpuvec_status skip_published(const gpuvec *v, struct gv_mask *mask, const char *caller)
{
    struct gv_mask published = *mask;
    gpuvec_status status;

    published.rows = v->floor;
    status = gv_mask_read(&published);
    if (status)
        return status;
    gv_mask_free(&published);
    mask->flags += v->floor;
    mask->rows -= v->floor;
    return gv_array_removable(v, published.kept, caller);
}

gpuvec_status gpuvec_keep_if(gpuvec *v, const unsigned char *mask, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__), waited;
    struct gv_mask marked;

    if (status || v->size == 0)
        return status;
    status = admit_mask(v, mask, v->size, stream, &marked);
    if (!status && v->floor)
        status = skip_published(v, &marked, __func__);
    if (status || marked.rows == 0)
        return status;
    marked.extra_bytes = bytes_of_handover(marked.rows * v->element_size);
    status = gv_mask_read(&marked);
    if (status)
        return status;
    if (marked.kept && marked.kept < marked.rows)
        status = gather(v, v->floor, gv_array_at(v, v->floor), &marked);
    waited = gv_mask_finish(&marked);
    /* Once the move is queued, only the loss of the context can keep it from happening. */
    if (!status && waited && v->device->backend->lost(v->device))
        status = waited;
    if (!status)
        v->size = v->floor + marked.kept;
    return status;
}

gpuvec_status gpuvec_private_keep_columns(gpuvec *const *columns, size_t count,
                                          const unsigned char *mask, gpuvec_stream stream)
{
    size_t rows = columns[0]->size, widest = 0;
    gpuvec_status status = GPUVEC_OK;
    struct gv_mask marked;

    for (size_t i = 0; i < count && !status; i++) {
        status = gv_array_changeable(columns[i], "gpuvec_keep_if");
        if (!status && (columns[i]->size != rows || columns[i]->device != columns[0]->device))
            status = gv_fail(GPUVEC_ERR_INVALID, "the columns differ in size or device");
        widest = gv_max(widest, columns[i]->element_size);
    }
    if (status || rows == 0)
        return status;
    status = admit_mask(columns[0], mask, rows, stream, &marked);
    marked.extra_bytes = bytes_of_handover(rows * widest);
    if (!status)
        status = gv_mask_read(&marked);
    if (status)
        return status;
    for (size_t i = 0; i < count && !status; i++) {
        if (marked.kept && marked.kept < rows)
            status = gather(columns[i], 0, gv_array_at(columns[i], 0), &marked);
        if (!status)
            columns[i]->size = marked.kept;
    }
    gv_mask_free_busy(&marked);
    return status;
}

static gpuvec_status slide(gpuvec_device *device, struct gv_move move, gpuvec_stream stream)
{
    struct gv_scratch *scratch;
    gpuvec_status status;

    if (!gv_overlap(move.to, move.bytes, move.from, move.bytes))
        return device->backend->copy_in(device, move.to, move.from, GV_PLACE_DEVICE, move.bytes,
                                        stream);
    status = gv_scratch_take(device, bytes_of_handover(move.bytes), false, stream, &scratch);
    if (status)
        return status;
    status = start_handover(device, &move, scratch, stream);
    if (!status)
        status = device->ops->slide(device, &move, stream);
    gv_scratch_return_busy(device, scratch, stream);
    return status;
}

gpuvec_status gpuvec_erase(gpuvec *v, size_t first, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_changeable(v, __func__);

    if (!status)
        status = gv_array_check_range(v, first, count);
    if (status || count == 0)
        return status;
    status = gv_array_removable(v, first, __func__);
    if (!status)
        status = gv_array_admit(v, stream);
    if (!status && first + count < v->size)
        status = slide(v->device,
                       (struct gv_move){.to = gv_array_at(v, first),
                                        .from = gv_array_at(v, first + count),
                                        .bytes = (v->size - first - count) * v->element_size},
                       stream);
    if (!status)
        v->size -= count;
    return status;
}
