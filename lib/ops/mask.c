/* SPDX-License-Identifier: MIT */
/* Whoever can read the mask marks it. Only the marks, an eighth of its size, cross the bus. */
#include "ops/mask.h"

#include "error.h"
#include "ops/host.h"
#include "ops/ops.h"
#include "sizes.h"

#include <stdlib.h>

#define WORD_BYTES (GV_MARK_SECTION / GV_MARK_WORD * sizeof(uint32_t))
#define STRIP_BYTES (GV_MARK_SECTION / GV_MARK_STRIP * sizeof(uint16_t))

size_t gv_marks_bytes(size_t rows)
{
    size_t sections = GV_MARK_SECTIONS(rows);

    return sections * (WORD_BYTES + STRIP_BYTES) + (sections + 1) * sizeof(uint64_t);
}

struct gv_marks gv_marks_at(char *memory, size_t rows)
{
    size_t sections = GV_MARK_SECTIONS(rows);

    return (struct gv_marks){
        .words = (void *)memory,
        .strips = (void *)(memory + sections * WORD_BYTES),
        .sections = (void *)(memory + sections * (WORD_BYTES + STRIP_BYTES)),
        .rows = rows,
    };
}

static uint64_t *total_of(struct gv_marks marks)
{
    return marks.sections + GV_MARK_SECTIONS(marks.rows);
}

static gpuvec_status mark_on_host(struct gv_mask *mask)
{
    struct gv_marking marking = {gv_marks_at(mask->host, mask->rows), mask->flags};
    const struct gv_backend *backend = mask->device->backend;
    gpuvec_status status = backend->sync(mask->device, mask->stream);

    if (status)
        return status;
    gv_host_mark(&marking);
    mask->kept = *total_of(marking.marks);
    if (mask->for_host)
        return GPUVEC_OK;
    status = backend->copy_in(mask->device, mask->marks.words, mask->host, GV_PLACE_PAGEABLE,
                              gv_marks_bytes(mask->rows), mask->stream);
    return status ? status : backend->sync(mask->device, mask->stream);
}

static gpuvec_status mark_on_device(struct gv_mask *mask, char *memory)
{
    struct gv_marking marking = {gv_marks_at(memory, mask->rows), mask->flags};
    gpuvec_device *device = mask->device;
    gpuvec_status status = device->ops->mark(device, &marking, mask->stream);
    uint64_t kept = 0;

    if (!status && mask->for_host)
        status = device->backend->copy_out(device, mask->host, GV_PLACE_PAGEABLE, memory,
                                           gv_marks_bytes(mask->rows), mask->stream);
    if (!status)
        status = device->backend->copy_out(device, &kept, GV_PLACE_PAGEABLE,
                                           total_of(marking.marks), sizeof kept, mask->stream);
    mask->kept = kept;
    return status;
}

gpuvec_status gv_mask_read(struct gv_mask *mask)
{
    size_t bytes = gv_marks_bytes(mask->rows), extra = gv_round_up(mask->extra_bytes, GV_MOVE_LINE);
    gpuvec_status status = GPUVEC_OK;
    char *memory = NULL;

    if (mask->pageable || mask->for_host) {
        mask->host = malloc(bytes);
        if (!mask->host)
            return gv_fail_host_memory();
    }
    if (!mask->pageable || !mask->for_host) {
        status = gv_scratch_take(mask->device, extra + bytes, mask->spares_device, mask->stream,
                                 &mask->scratch);
        memory = status ? NULL : mask->scratch->data + extra;
    }
    if (!status) {
        mask->marks = gv_marks_at(mask->for_host ? mask->host : memory, mask->rows);
        status = mask->pageable ? mark_on_host(mask) : mark_on_device(mask, memory);
    }
    if (status)
        gv_mask_finish(mask);
    return status;
}

void gv_mask_free(struct gv_mask *mask)
{
    if (mask->scratch)
        gv_scratch_return(mask->device, mask->scratch);
    free(mask->host);
    mask->scratch = NULL;
    mask->host = NULL;
}

void gv_mask_free_busy(struct gv_mask *mask)
{
    if (mask->scratch)
        gv_scratch_return_busy(mask->device, mask->scratch, mask->stream);
    mask->scratch = NULL;
    gv_mask_free(mask);
}

gpuvec_status gv_mask_finish(struct gv_mask *mask)
{
    gpuvec_status status = mask->device->backend->sync(mask->device, mask->stream);

    if (status)
        gv_mask_free_busy(mask);
    else
        gv_mask_free(mask);
    return status;
}
