/* SPDX-License-Identifier: MIT */
/* Adding, reading and writing rows from the host. Values pass through a stage, a part at a time. */
#include "embedding/embedding.h"

#include "error.h"
#include "gpuvec-private.h"
#include "gpuvec/hash.h"
#include "sizes.h"

#include <stdlib.h>
#include <string.h>

/* What a call that adds rows or memory has to put back if it fails. */
struct mark {
    struct gv_dict_mark dict;
    struct gv_array_mark columns[GV_COLUMN_COUNT];
};

static struct mark make_mark(const gpuvec_embedding *e)
{
    struct mark mark = {.dict = gv_dict_mark(e->dict)};

    for (size_t i = 0; i < gv_embedding_column_count(e); i++)
        mark.columns[i] = gv_array_mark(e->arrays[i]);
    return mark;
}

/* Returns the status, and after a failure puts back the sizes and the memory. */
static gpuvec_status keep_or_undo(gpuvec_embedding *e, const struct mark *mark,
                                  gpuvec_status status, gpuvec_stream stream)
{
    if (status)
        gv_dict_roll_back(e->dict, &mark->dict, stream);
    for (size_t i = 0; status && i < gv_embedding_column_count(e); i++)
        gv_array_roll_back(e->arrays[i], &mark->columns[i]);
    return status;
}

gpuvec_status gv_embedding_add(gpuvec_embedding *e, const gpuvec_embedding_key *keys, size_t count,
                               int64_t *rows, gpuvec_stream stream)
{
    struct mark mark = make_mark(e);
    size_t before = gv_embedding_size(e), after;
    gpuvec_status status = gpuvec_dict_insert(e->dict, keys, count, rows, stream);

    after = gv_embedding_size(e);
    if (status || after == before)
        return status;
    for (size_t i = 0; !status && i < gv_embedding_column_count(e); i++)
        status = gpuvec_private_extend(e->arrays[i], after - before, stream);
    if (!status)
        status = e->ops->start(e, before, after, stream);
    return keep_or_undo(e, &mark, status, stream);
}

static gpuvec_status reserve(gpuvec_embedding *e, size_t count, gpuvec_stream stream)
{
    struct mark mark = make_mark(e);
    gpuvec_status status = GPUVEC_OK;

    for (size_t i = 0; !status && i < gv_embedding_column_count(e); i++)
        status = gpuvec_reserve(e->arrays[i], count, stream);
    if (!status)
        status = gpuvec_dict_reserve(e->dict, count, stream);
    return keep_or_undo(e, &mark, status, stream);
}

gpuvec_status gpuvec_embedding_reserve(gpuvec_embedding *e, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_pause(e, __func__, stream);

    return gv_embedding_resume(e, status ? status : reserve(e, count, stream), stream);
}

struct passage {
    gpuvec_embedding *e;
    gpuvec_stream stream;
    struct gv_transfer transfer;
    const gpuvec_embedding_key *keys;
    size_t count;
    char *values;

    /* Once it is open. */
    size_t value_bytes; /* for one key */
    enum gv_place place;
    size_t most_in_part;
    struct gv_scratch *stage; /* a part's rows, and then its values */
    int64_t *rows;            /* for writing: a part's rows on the host, and then a set of them */
};

static gpuvec_status describe(const gpuvec_embedding *e, gpuvec_embedding_column column,
                              struct gv_transfer *transfer)
{
    gpuvec_optimizer optimizer = e->control.setup.optimizer;

    transfer->parts = 1;
    transfer->width = e->columns.dim;
    transfer->pitch = e->columns.pitch;
    if (column == GPUVEC_EMBEDDING_VECTORS) {
        transfer->column = (void *)e->columns.vectors;
        transfer->changed = e->columns.changed;
        transfer->step = e->control.steps.in_all + 1;
    } else if (column == GPUVEC_EMBEDDING_CHANGED) {
        transfer->column = (void *)e->columns.changed;
        transfer->width = transfer->pitch = sizeof(uint64_t) / sizeof(uint32_t);
    } else if (column != GPUVEC_EMBEDDING_STATE) {
        return gv_fail(GPUVEC_ERR_INVALID, "%d is no column of an embedding", (int)column);
    } else if (optimizer == GPUVEC_OPTIMIZER_SGD) {
        return gv_fail(GPUVEC_ERR_INVALID, "the optimizer is SGD, which has no state");
    } else {
        transfer->column = (void *)e->control.setup.state;
        transfer->parts = optimizer == GPUVEC_OPTIMIZER_ADAM ? 2 : 1;
        if (optimizer == GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD)
            transfer->width = transfer->pitch = 1;
    }
    return GPUVEC_OK;
}

/* Takes all the memory that the passage needs. Whatever it returns, close_passage() follows. */
static gpuvec_status open_passage(struct passage *p, gpuvec_embedding_column column)
{
    gpuvec_status status = describe(p->e, column, &p->transfer);
    enum gv_place key_place;
    size_t row_bytes;

    p->value_bytes = (size_t)p->transfer.parts * p->transfer.width * sizeof(uint32_t);
    if (!status)
        status = gv_embedding_locate(p->e, p->keys, p->count, sizeof *p->keys, "keys", &key_place);
    if (!status)
        status =
            gv_embedding_locate(p->e, p->values, p->count, p->value_bytes, "values", &p->place);
    if (status || p->count == 0)
        return status;
    row_bytes = sizeof *p->rows + p->value_bytes;
    p->most_in_part = gv_min(p->count, GV_EMBEDDING_STAGE / (sizeof *p->keys + row_bytes));
    status =
        gv_scratch_take(p->e->device, p->most_in_part * row_bytes, false, p->stream, &p->stage);
    if (status)
        return status;
    p->transfer.rows = (void *)p->stage->data;
    p->transfer.values = (void *)(p->transfer.rows + p->most_in_part);
    if (!p->transfer.writes)
        return GPUVEC_OK;
    p->rows = calloc(3 * p->most_in_part, sizeof *p->rows);
    return p->rows ? GPUVEC_OK : gv_fail_host_memory();
}

static gpuvec_status close_passage(const struct passage *p, gpuvec_status status)
{
    free(p->rows);
    gv_embedding_return_stage(p->e, p->stage, status, p->stream);
    return status;
}

static gpuvec_status read_part(struct passage *p, size_t first, size_t count)
{
    gpuvec_device *device = p->e->device;
    gpuvec_status status =
        gpuvec_dict_find(p->e->dict, p->keys + first, count, (void *)p->stage->data, p->stream);

    if (!status)
        status = p->e->ops->transfer(p->e, &p->transfer, p->stream);
    if (status)
        return status;
    return device->backend->copy_out(device, p->values + first * p->value_bytes, p->place,
                                     p->transfer.values, count * p->value_bytes, p->stream);
}

/* Turns each row that comes again later into -1. Twice as many words follow the rows, for a set. */
static void drop_overwritten(int64_t *rows, size_t count)
{
    int64_t *set = memset(rows + count, 0xff, 2 * count * sizeof *rows);

    for (size_t i = count; i-- > 0;) {
        size_t slot = (gpuvec_hash_more(0, (uint64_t)rows[i]) >> 32) * 2 * count >> 32;

        while (set[slot] >= 0 && set[slot] != rows[i])
            slot = slot + 1 < 2 * count ? slot + 1 : 0;
        if (set[slot] == rows[i])
            rows[i] = -1;
        else
            set[slot] = rows[i];
    }
}

static gpuvec_status write_part(struct passage *p, size_t first, size_t count)
{
    gpuvec_device *device = p->e->device;
    gpuvec_status status = gpuvec_dict_find(p->e->dict, p->keys + first, count, p->rows, p->stream);

    if (status)
        return status;
    drop_overwritten(p->rows, count);
    status = device->backend->copy_in(device, p->stage->data, p->rows, GV_PLACE_PAGEABLE,
                                      count * sizeof *p->rows, p->stream);
    if (!status)
        status =
            device->backend->copy_in(device, p->transfer.values, p->values + first * p->value_bytes,
                                     p->place, count * p->value_bytes, p->stream);
    return status ? status : p->e->ops->transfer(p->e, &p->transfer, p->stream);
}

static gpuvec_status pass_parts(struct passage *p)
{
    gpuvec_status status = GPUVEC_OK;

    for (size_t first = 0; first < p->count && !status; first += p->most_in_part) {
        size_t count = gv_min(p->count - first, p->most_in_part);

        p->transfer.count = (uint32_t)count;
        status = p->transfer.writes ? write_part(p, first, count) : read_part(p, first, count);
    }
    return status;
}

gpuvec_status gpuvec_embedding_read(gpuvec_embedding *e, gpuvec_embedding_column column,
                                    const gpuvec_embedding_key *keys, size_t count, void *values,
                                    gpuvec_stream stream)
{
    struct passage p = {e, stream, .keys = keys, .count = count, .values = values};
    gpuvec_status status = gv_embedding_settle(e, __func__, stream);

    if (!status)
        status = open_passage(&p, column);
    return close_passage(&p, status ? status : pass_parts(&p));
}

static gpuvec_status add_and_write(struct passage *p)
{
    gpuvec_device *device = p->e->device;
    struct mark mark = make_mark(p->e);
    gpuvec_status status = gv_embedding_add(p->e, p->keys, p->count, NULL, p->stream);

    if (status)
        return status;
    status = pass_parts(p);
    if (!status)
        status = device->backend->sync(device, p->stream);
    return keep_or_undo(p->e, &mark, status, p->stream);
}

gpuvec_status gpuvec_embedding_write(gpuvec_embedding *e, gpuvec_embedding_column column,
                                     const gpuvec_embedding_key *keys, size_t count,
                                     const void *values, gpuvec_stream stream)
{
    struct passage p = {e, stream, {.writes = true}, keys, count, .values = (char *)values};
    gpuvec_status status = gv_embedding_pause(e, __func__, stream);

    if (!status)
        status = open_passage(&p, column);
    if (!status)
        status = add_and_write(&p);
    return gv_embedding_resume(e, close_passage(&p, status), stream);
}
