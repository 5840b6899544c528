/* SPDX-License-Identifier: MIT */
#include "dict/batch.h"

#include "error.h"
#include "sizes.h"

#define STAGE_BYTES (32 * GV_MIB)

static gpuvec_status locate(struct gv_batch *batch, const void *start, size_t size,
                            const char *what, enum gv_place *place)
{
    gpuvec_device *device = batch->d->keys->device;
    gpuvec_status status = device->backend->locate(device, &start, 1, batch->count * size, place);

    if (!status && *place == GV_PLACE_NOWHERE)
        return gv_fail(GPUVEC_ERR_INVALID, "%s cannot reach the %zu bytes of %s at %p",
                       device->facts.name, batch->count * size, what, start);
    if (!device->runs_kernels)
        *place = GV_PLACE_DEVICE;
    if (*place != GV_PLACE_DEVICE)
        batch->most_in_part = gv_min(batch->most_in_part, STAGE_BYTES / size);
    return status;
}

static gpuvec_status take_stage(const struct gv_batch *batch, enum gv_place place, size_t size,
                                struct gv_scratch **stage)
{
    const gpuvec *keys = batch->d->keys;
    gpuvec_status status;

    if (place == GV_PLACE_DEVICE)
        return GPUVEC_OK;
    status = gv_array_admit(keys, batch->stream);
    if (status)
        return status;
    return gv_scratch_take(keys->device, batch->most_in_part * size, false, batch->stream, stage);
}

gpuvec_status gv_batch_open(struct gv_batch *batch)
{
    size_t size = batch->d->keys->element_size, row_size = sizeof *batch->rows;
    gpuvec_status status;

    if (!batch->keys)
        return gv_fail(GPUVEC_ERR_INVALID, "the keys are NULL");
    if (batch->count > PTRDIFF_MAX / gv_max(size, row_size))
        return gv_fail(GPUVEC_ERR_INVALID, "%zu keys overflow a size", batch->count);
    if ((uintptr_t)batch->rows % row_size)
        return gv_fail(GPUVEC_ERR_INVALID, "the rows at %p are misaligned", (void *)batch->rows);
    if (batch->rows &&
        gv_overlap(batch->keys, batch->count * size, batch->rows, batch->count * row_size))
        return gv_fail(GPUVEC_ERR_INVALID, "the keys and the rows overlap");
    batch->most_in_part = batch->count;
    batch->row_place = GV_PLACE_DEVICE;
    status = locate(batch, batch->keys, size, "keys", &batch->key_place);
    if (!status && batch->rows)
        status = locate(batch, batch->rows, row_size, "rows", &batch->row_place);
    if (!status)
        status = take_stage(batch, batch->key_place, size, &batch->key_stage);
    return status ? status : take_stage(batch, batch->row_place, row_size, &batch->row_stage);
}

gpuvec_status gv_batch_load(const struct gv_batch *batch, size_t first, size_t count,
                            struct gv_dict_work *work)
{
    gpuvec_device *device = batch->d->keys->device;
    size_t size = batch->d->keys->element_size;
    const char *keys = batch->keys + first * size;

    *work = (struct gv_dict_work){GV_DICT_look, count, .keys = keys};
    if (batch->rows)
        work->rows = batch->row_stage ? (void *)batch->row_stage->data : batch->rows + first;
    if (!batch->key_stage)
        return GPUVEC_OK;
    work->keys = batch->key_stage->data;
    return device->backend->copy_in(device, batch->key_stage->data, keys, batch->key_place,
                                    count * size, batch->stream);
}

gpuvec_status gv_batch_store(const struct gv_batch *batch, size_t first,
                             const struct gv_dict_work *work)
{
    gpuvec_device *device = batch->d->keys->device;

    if (!batch->row_stage)
        return GPUVEC_OK;
    return device->backend->copy_out(device, batch->rows + first, batch->row_place, work->rows,
                                     work->count * sizeof *work->rows, batch->stream);
}

void gv_batch_release(const struct gv_batch *batch, struct gv_scratch *block, gpuvec_status status)
{
    gpuvec_device *device = batch->d->keys->device;

    if (block && status && device->backend->sync(device, batch->stream))
        gv_scratch_return_busy(device, block, batch->stream);
    else if (block)
        gv_scratch_return(device, block);
}

void gv_batch_close(const struct gv_batch *batch, gpuvec_status status)
{
    gv_batch_release(batch, batch->key_stage, status);
    gv_batch_release(batch, batch->row_stage, status);
}
