/* SPDX-License-Identifier: MIT */
/*
 * Removing keys, by the steps of steps/removal.h. The rows move in the last launch, so a failure
 * before that leaves at worst a stale index.
 */
#include "dict/batch.h"

#include "array/growth.h"
#include "error.h"
#include "ops/mask.h"
#include "ops/ops.h"
#include "push/channel.h"
#include "sizes.h"

#define MOST_KEYS ((size_t)INT32_MAX) /* so that 32 bits number the places of a set */
#define COLUMNS_AT_ONCE 64
#define MOST_LANES 32

struct remover {
    gpuvec_dict *d;
    gpuvec *const *columns; /* the caller's, or the push's, which include the keys and the nodes */
    size_t column_count;
    struct gv_batch batch;
    struct gv_scratch *scratch;
    struct gv_removal removal;
};

/* Returns the next part of a block, whose start may be NULL to learn its size. */
static void *carve(char *start, size_t *used, size_t bytes)
{
    size_t offset = *used;

    *used += gv_round_up(bytes, GV_MOVE_LINE);
    return start ? start + offset : NULL;
}

/* Returns the bytes that the working memory takes, and divides it up if it is given. */
static size_t lay_out(struct remover *rm, char *start)
{
    struct gv_removal *r = &rm->removal;
    size_t given = rm->batch.count, used = 0;
    char *marks = carve(start, &used, gv_marks_bytes(2 * given));

    r->given = given;
    r->counts = carve(start, &used, sizeof *r->counts);
    r->columns = carve(start, &used, (1 + rm->column_count) * sizeof *r->columns);
    r->links = carve(start, &used, given * sizeof *r->links);
    r->moves = carve(start, &used, 2 * given * sizeof *r->moves);
    r->referrers = carve(start, &used, given * sizeof *r->referrers);
    r->flags = carve(start, &used, 2 * given);
    if (start) {
        r->marks = gv_marks_at(marks, 2 * given);
        r->pairs = r->moves;
        r->next = r->pairs + given;
        r->by_row = (void *)r->referrers;
        r->by_pair = r->by_row + 2 * given;
    }
    return used;
}

/* A graph keeps the address, so this memory grows in place, and stays until the push ends. */
static gpuvec_status grow_graph_scratch(gpuvec_dict *d, size_t bytes, gpuvec_stream stream)
{
    gpuvec_status status = GPUVEC_OK;

    if (!d->graph_scratch)
        status = gpuvec_create(&d->graph_scratch, d->keys->device, 1, NULL);
    if (!status)
        status = gv_growth_check(d->graph_scratch, bytes);
    return status ? status : gv_growth_extend(d->graph_scratch, bytes, 0, GV_NEED_NO_WAIT, stream);
}

static gpuvec_status take_memory(struct remover *rm)
{
    gpuvec_device *device = rm->d->keys->device;
    gpuvec_stream stream = rm->batch.stream;
    size_t bytes = lay_out(rm, NULL);
    bool captured;
    gpuvec_status status = device->backend->capturing(device, stream, &captured);

    if (!status)
        status = captured ? grow_graph_scratch(rm->d, bytes, stream)
                          : gv_scratch_take(device, bytes, false, stream, &rm->scratch);
    if (!status)
        lay_out(rm, captured ? gpuvec_data(rm->d->graph_scratch) : rm->scratch->data);
    return status;
}

/* By fills, which carry their values with them, and so can be captured. */
static gpuvec_status send_columns(struct remover *rm)
{
    const gpuvec_dict *d = rm->d;
    gpuvec_device *device = d->keys->device;
    struct gv_removal *r = &rm->removal;
    struct gv_dict_column some[COLUMNS_AT_ONCE];
    gpuvec_status status = GPUVEC_OK;
    size_t count = 0, widest = 0;

    for (size_t i = 0; i <= rm->column_count && !status; i++) {
        bool last = i == rm->column_count;
        const gpuvec *v = last ? d->keys : rm->columns[i];

        if (last || (v != d->keys && v != d->nodes))
            some[count++] = (struct gv_dict_column){gpuvec_data(v), v->element_size};
        widest = gv_max(widest, v->element_size);
        if (last || count == COLUMNS_AT_ONCE) {
            struct gv_fill fill = {(char *)(r->columns + r->column_count), count * sizeof *some,
                                   some, .element_size = count * sizeof *some};

            status = device->backend->fill(device, &fill, rm->batch.stream);
            r->column_count += (uint32_t)count;
            count = 0;
        }
    }
    r->lanes = device->runs_kernels ? (uint32_t)gv_min(gv_divide_up(widest, 16), MOST_LANES) : 1;
    return status;
}

static gpuvec_status seek(const struct remover *rm)
{
    const struct gv_batch *batch = &rm->batch;
    gpuvec_status status = GPUVEC_OK;
    struct gv_dict_work work;

    for (size_t done = 0; done < batch->count && !status; done += work.count) {
        status =
            gv_batch_load(batch, done, gv_min(batch->count - done, batch->most_in_part), &work);
        work.step = GV_DICT_seek;
        work.first = done;
        work.removal = rm->removal;
        if (!status)
            status = gv_dict_queue(rm->d, work, batch->stream);
    }
    return status;
}

static gpuvec_status queue(const struct remover *rm, enum gv_dict_step step, size_t items_per_key)
{
    struct gv_dict_work work = {step, items_per_key * rm->batch.count, .removal = rm->removal};

    if (step == GV_DICT_enlist)
        work.tally = &rm->removal.counts->removed;
    return gv_dict_queue(rm->d, work, rm->batch.stream);
}

/* Queues the steps that change anything. At rest, it waits for the count before the rows move. */
static gpuvec_status take_out(const struct remover *rm, size_t *removed)
{
    gpuvec_dict *d = rm->d;
    gpuvec_device *device = d->keys->device;
    gpuvec_stream stream = rm->batch.stream;
    struct gv_marking marking = {rm->removal.marks, rm->removal.flags};
    gpuvec_status status = queue(rm, GV_DICT_unlink, 2);

    if (!status)
        status = device->ops->mark(device, &marking, stream);
    if (!status)
        status = queue(rm, GV_DICT_trace, 2);
    if (!status && !d->keys->channel)
        status = device->backend->copy_out(device, removed, GV_PLACE_PAGEABLE,
                                           &rm->removal.counts->removed, sizeof *removed, stream);
    if (!status)
        status = queue(rm, GV_DICT_refill, rm->removal.lanes);
    d->stale = status != GPUVEC_OK;
    if (status)
        gv_dict_mend(d, stream);
    return status;
}

/* Once the rows' move is queued, only the loss of the context can keep it from happening. */
static gpuvec_status finish(struct remover *rm, gpuvec_status status)
{
    gpuvec_device *device = rm->d->keys->device;
    gpuvec_stream stream = rm->batch.stream;
    bool waits = !rm->d->keys->channel || rm->batch.key_stage;
    gpuvec_status waited = waits ? device->backend->sync(device, stream) : GPUVEC_OK;

    if (rm->scratch && waits && !waited)
        gv_scratch_return(device, rm->scratch);
    else if (rm->scratch)
        gv_scratch_return_busy(device, rm->scratch, stream);
    gv_batch_close(&rm->batch, waited);
    return !status && waited && device->backend->lost(device) ? waited : status;
}

static gpuvec_status check_arguments(const struct remover *rm, const char *caller)
{
    gpuvec_status status = gv_dict_removable(rm->d, caller);

    if (status)
        return status;
    if (rm->batch.count > MOST_KEYS)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: one call removes at most %zu keys, and not %zu",
                       caller, MOST_KEYS, rm->batch.count);
    if (rm->d->keys->channel && rm->column_count)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%s: a push is open, and its own columns move; give no others", caller);
    if (rm->d->keys->channel)
        return GPUVEC_OK;
    status = gv_dict_check_columns(rm->d, rm->columns, rm->column_count, caller);
    for (size_t i = 0; i < rm->column_count && !status; i++)
        status = gv_array_removable(rm->columns[i], 0, caller);
    return status ? status : gv_array_admit(rm->d->keys, rm->batch.stream);
}

gpuvec_status gpuvec_dict_remove(gpuvec_dict *d, const void *keys, size_t count,
                                 gpuvec *const *columns, size_t column_count, gpuvec_stream stream)
{
    struct remover rm = {d, columns, column_count,
                         .batch = {d, keys, count, NULL, stream, .key_stage = NULL}};
    gpuvec_status status = check_arguments(&rm, __func__);
    size_t removed = 0;

    if (status || count == 0)
        return status;
    if (d->keys->channel) {
        rm.columns = d->keys->channel->columns;
        rm.column_count = d->keys->channel->column_count;
    }
    status = gv_dict_mend(d, stream);
    if (!status)
        status = gv_batch_open(&rm.batch);
    if (!status)
        status = take_memory(&rm);
    if (!status)
        status = send_columns(&rm);
    if (!status)
        status = seek(&rm);
    if (!status)
        status = queue(&rm, GV_DICT_enlist, 1);
    if (!status)
        status = take_out(&rm, &removed);
    status = finish(&rm, status);
    if (status || !removed)
        return status;
    gv_array_truncate(d->keys, d->keys->size - removed);
    gv_array_truncate(d->nodes, d->keys->size);
    for (size_t i = 0; i < column_count; i++)
        gv_array_truncate(columns[i], d->keys->size);
    return GPUVEC_OK;
}
