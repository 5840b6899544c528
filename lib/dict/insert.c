/* SPDX-License-Identifier: MIT */
/*
 * Inserting from the host, a part of the keys at a time. All are looked up first, which is all that
 * known keys cost. Of those that are missing, the first of each is appended to the keys' array, in
 * order, and linked. Then the missing ones are looked up again.
 */
#include "dict/batch.h"

#include "gpuvec-private.h"
#include "sizes.h"

/*
 * Parts grow while few keys are missing, because the host waits for each. They shrink when many
 * are, so that the set in which those meet stays in a GPU's cache.
 */
#define FIRST_PART ((size_t)1 << 20)
#define LARGEST_PART ((size_t)1 << 26)
#define MOST_MISSES ((size_t)1 << 22)

#define MOST_FORESIGHT 16 /* times the keys so far */

/* The count of misses comes before the flags, on a line of the cache to itself. */
#define COUNTER_BYTES 128

struct insertion {
    gpuvec_dict *d;
    struct gv_batch batch;
    struct gv_scratch *flags, *firsts;
};

/* What a failure has to put back. */
struct earlier {
    size_t size, capacity;
    struct gv_extent extent;
};

/* Looks the keys up, and waits to learn how many are missing. */
static gpuvec_status look(const struct insertion *in, struct gv_dict_work *work, size_t *misses)
{
    gpuvec_device *device = in->d->keys->device;
    gpuvec_stream stream = in->batch.stream;
    gpuvec_status status = gv_device_zero(device, in->flags->data, sizeof *misses, stream);

    work->misses = (void *)in->flags->data;
    work->missing = (unsigned char *)in->flags->data + COUNTER_BYTES;
    if (!status)
        status = gv_dict_queue(in->d, *work, stream);
    if (status)
        return status;
    return device->backend->copy_out(device, misses, GV_PLACE_PAGEABLE, work->misses,
                                     sizeof *misses, stream);
}

/* The stream is idle. */
static gpuvec_status sift(struct insertion *in, struct gv_dict_work work, size_t misses)
{
    gpuvec_device *device = in->d->keys->device;
    size_t bytes = 2 * misses * sizeof *work.firsts;
    gpuvec_status status = GPUVEC_OK;

    if (!in->firsts || in->firsts->bytes < bytes) {
        gv_batch_release(&in->batch, in->firsts, GPUVEC_OK);
        in->firsts = NULL;
        status = gv_scratch_take(device, bytes, false, in->batch.stream, &in->firsts);
    }
    if (!status)
        status = gv_device_zero(device, in->firsts->data, bytes, in->batch.stream);
    if (status)
        return status;
    work.step = GV_DICT_SIFT;
    work.firsts = (void *)in->firsts->data;
    work.first_count = 2 * misses;
    return gv_dict_queue(in->d, work, in->batch.stream);
}

/*
 * Rebuilding the index costs more than all else, so a table is widened for the keys that are still
 * to come. How often a part repeated a key tells how many there are to draw from.
 */
static size_t likely_size(size_t size, size_t added, size_t part, size_t remaining)
{
    size_t to_draw_from = part * (size - added / 2) / (part - added + 1);

    return gv_min(gv_min(to_draw_from, size + remaining / part * added), MOST_FORESIGHT * size);
}

static gpuvec_status add_missing(struct insertion *in, struct gv_dict_work work, size_t misses,
                                 size_t remaining)
{
    gpuvec_stream stream = in->batch.stream;
    gpuvec_dict *d = in->d;
    size_t first = d->keys->size, added;
    gpuvec_status status = sift(in, work, misses);

    if (!status)
        status = gpuvec_append_if(d->keys, work.keys, work.missing, work.count, stream);
    added = d->keys->size - first;
    if (!status)
        status = gpuvec_private_extend(d->nodes, added, stream);
    if (!status)
        status = gv_dict_take_in(d, first, likely_size(first + added, added, work.count, remaining),
                                 stream);
    if (status || !work.rows)
        return status;
    work.only_unknown = true;
    work.all_new = added == work.count;
    work.first_row = first;
    work.missing = NULL;
    work.misses = NULL;
    return gv_dict_queue(d, work, stream);
}

static gpuvec_status insert_parts(struct insertion *in)
{
    const struct gv_batch *batch = &in->batch;
    size_t largest = gv_min(batch->most_in_part, LARGEST_PART), part = FIRST_PART, misses = 0;
    gpuvec_device *device = in->d->keys->device;
    gpuvec_status status =
        gv_scratch_take(device, COUNTER_BYTES + largest, false, batch->stream, &in->flags);
    struct gv_dict_work work;

    for (size_t done = 0; done < batch->count && !status;) {
        part = gv_min(gv_min(part, largest), batch->count - done);
        status = gv_batch_load(batch, done, part, &work);
        if (!status)
            status = look(in, &work, &misses);
        if (misses > MOST_MISSES) {
            part = MOST_MISSES;
            continue;
        }
        if (!status && misses)
            status = add_missing(in, work, misses, batch->count - done - part);
        if (!status)
            status = gv_batch_store(batch, done, &work);
        done += part;
        /* Short of the most, lest a few misses more than last time waste a whole part. */
        part = gv_min(4 * part, gv_max(MOST_MISSES, part * MOST_MISSES / (misses + 1) * 3 / 4));
    }
    return status ? status : device->backend->sync(device, batch->stream);
}

static struct earlier remember(const gpuvec *v)
{
    return (struct earlier){v->size, v->capacity, {v->store->data, v->store->usable}};
}

/* For a table that was widened for keys that never came. The stream is idle, before and after. */
static gpuvec_status narrow(gpuvec_dict *d, const struct earlier *table, gpuvec_stream stream)
{
    gpuvec_status status;

    d->table->size = table->size;
    d->table->capacity = table->capacity;
    d->table->store->kind->revert(d->table->store, &table->extent);
    d->stale = true;
    status = gv_dict_take_in(d, 0, 0, stream);
    return status ? status : d->keys->device->backend->sync(d->keys->device, stream);
}

/* The memory goes back only once the index is that of the earlier keys, and no kernel runs. */
static void take_back(gpuvec_dict *d, const struct earlier *before, gpuvec_stream stream)
{
    gpuvec *const arrays[] = {d->keys, d->nodes, d->table};

    d->stale |= d->keys->size != before[0].size;
    for (size_t i = 0; i < GV_LENGTH(arrays); i++) {
        arrays[i]->size = before[i].size;
        arrays[i]->capacity = before[i].capacity;
    }
    gv_dict_mend(d, stream);
    d->keys->device->backend->sync(d->keys->device, stream);
    for (size_t i = 0; i < GV_LENGTH(arrays); i++) {
        if (arrays[i] != d->table || !d->stale)
            arrays[i]->store->kind->revert(arrays[i]->store, &before[i].extent);
    }
}

gpuvec_status gpuvec_dict_insert(gpuvec_dict *d, const void *keys, size_t count, int64_t *rows,
                                 gpuvec_stream stream)
{
    struct insertion in = {d, {d, keys, count, rows, stream, .key_stage = NULL}, NULL, NULL};
    gpuvec_status status = gv_dict_at_rest(d, __func__);

    if (status || count == 0)
        return status;
    status = gv_array_admit(d->keys, stream);
    if (!status)
        status = gv_batch_open(&in.batch);
    if (!status)
        status = gv_dict_mend(d, stream);
    if (!status) {
        struct earlier before[] = {remember(d->keys), remember(d->nodes), remember(d->table)};

        status = insert_parts(&in);
        if (!status && d->table->size > before[2].size && gv_dict_is_sparse(d))
            status = narrow(d, &before[2], stream);
        if (status)
            take_back(d, before, stream);
    }
    gv_batch_release(&in.batch, in.flags, status);
    gv_batch_release(&in.batch, in.firsts, status);
    gv_batch_close(&in.batch, status);
    return status;
}
