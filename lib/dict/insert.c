/* SPDX-License-Identifier: MIT */
/*
 * Inserting from the host, a part of the keys at a time. All are looked up first, which is all that
 * known keys cost. Of those that are missing, the first of each is appended to the keys' array, in
 * order, and linked. Then the missing ones are looked up again.
 *
 * For as long as every key of a call has been new, the next part is guessed to be new too, and only
 * linked. A wrong guess is undone, and is the call's last.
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

/* A guess is at most this fraction of the keys before it, which bounds what a wrong one wastes. */
#define GUESS_SHARE 4

/* The tally comes before the flags, on a line of the cache to itself. */
#define COUNTER_BYTES 128

struct insertion {
    gpuvec_dict *d;
    struct gv_batch batch;
    struct gv_scratch *flags, *firsts;
    size_t done; /* the keys that have their rows */
    size_t part; /* the most to look up next */
    bool guessed_wrong;
};

static size_t keys_in_reach(const struct insertion *in)
{
    return gv_min(in->batch.most_in_part, in->batch.count - in->done);
}

/* Queues a step that counts items, and waits to learn the count. */
static gpuvec_status count_items(const struct insertion *in, struct gv_dict_work work,
                                 size_t *counted)
{
    gpuvec_device *device = in->d->keys->device;
    gpuvec_stream stream = in->batch.stream;
    gpuvec_status status = gv_device_zero(device, in->flags->data, sizeof *counted, stream);

    work.tally = (void *)in->flags->data;
    if (!status)
        status = gv_dict_queue(in->d, work, stream);
    if (status)
        return status;
    return device->backend->copy_out(device, counted, GV_PLACE_PAGEABLE, work.tally,
                                     sizeof *counted, stream);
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
    work.step = GV_DICT_sift;
    work.firsts = (void *)in->firsts->data;
    work.first_count = 2 * misses;
    return gv_dict_queue(in->d, work, in->batch.stream);
}

static gpuvec_status add_missing(struct insertion *in, struct gv_dict_work work, size_t misses)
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
        status = gv_dict_take_in(d, first, stream);
    if (status || !work.rows)
        return status;
    work.only_unknown = true;
    work.all_new = added == work.count;
    work.first = first;
    work.missing = NULL;
    return gv_dict_queue(d, work, stream);
}

/* Inserts a part of `in->part` keys or fewer, and chooses the size of the next. */
static gpuvec_status look_and_add(struct insertion *in)
{
    const struct gv_batch *batch = &in->batch;
    size_t count = gv_min(gv_min(in->part, LARGEST_PART), keys_in_reach(in)), misses = 0;
    struct gv_dict_work work;
    gpuvec_status status = gv_batch_load(batch, in->done, count, &work);

    work.missing = (unsigned char *)in->flags->data + COUNTER_BYTES;
    if (!status)
        status = count_items(in, work, &misses);
    if (misses > MOST_MISSES) {
        in->part = MOST_MISSES;
        return status;
    }
    if (!status && misses)
        status = add_missing(in, work, misses);
    if (!status)
        status = gv_batch_store(batch, in->done, &work);
    in->done += count;
    /* Short of the most, so that a few more misses than last time do not waste a whole part. */
    in->part = gv_min(4 * count, gv_max(MOST_MISSES, count * MOST_MISSES / (misses + 1) * 3 / 4));
    return status;
}

/* Takes the keys of a wrong guess off again. They are in the index if `linked`. */
static gpuvec_status retract(struct insertion *in, const struct gv_dict_mark *before, bool linked)
{
    gpuvec_dict *d = in->d;
    struct gv_dict_work work = {GV_DICT_retract, d->keys->size - before->keys.size,
                                .first = before->keys.size};
    gpuvec_status status = linked ? gv_dict_queue(d, work, in->batch.stream) : GPUVEC_OK;

    if (!status)
        status = d->keys->device->backend->sync(d->keys->device, in->batch.stream);
    if (status)
        return status;
    gv_array_roll_back(d->keys, &before->keys);
    gv_array_roll_back(d->nodes, &before->nodes);
    in->guessed_wrong = true;
    return GPUVEC_OK;
}

/* Appends a part as if all its keys were new. Linking them shows whether they are. */
static gpuvec_status guess(struct insertion *in)
{
    gpuvec_dict *d = in->d;
    gpuvec_stream stream = in->batch.stream;
    size_t count = gv_min(gv_max(in->done / GUESS_SHARE, FIRST_PART), keys_in_reach(in)), known = 0;
    struct gv_dict_mark before = gv_dict_mark(d);
    struct gv_dict_work work;
    gpuvec_status status = gv_batch_load(&in->batch, in->done, count, &work);

    if (!status)
        status = gv_dict_widen(d, d->keys->size + count, stream);
    if (!status)
        status = gpuvec_append(d->keys, work.keys, count, stream);
    if (!status)
        status = gpuvec_private_extend(d->nodes, count, stream);
    /* There may still be room for those keys that are really new. */
    if (status == GPUVEC_ERR_FULL || status == GPUVEC_ERR_NO_MEMORY)
        return retract(in, &before, false);
    work.step = GV_DICT_guess;
    work.first = before.keys.size;
    if (!status)
        status = count_items(in, work, &known);
    if (status || known)
        return status ? status : retract(in, &before, true);
    status = gv_batch_store(&in->batch, in->done, &work);
    in->done += count;
    return status;
}

static gpuvec_status insert_parts(struct insertion *in)
{
    const struct gv_batch *batch = &in->batch;
    const gpuvec *keys = in->d->keys;
    size_t first = keys->size, flag_count = gv_min(batch->most_in_part, LARGEST_PART);
    gpuvec_status status =
        gv_scratch_take(keys->device, COUNTER_BYTES + flag_count, false, batch->stream, &in->flags);

    while (in->done < batch->count && !status) {
        bool all_new = in->done && keys->size - first == in->done;

        status = all_new && !in->guessed_wrong ? guess(in) : look_and_add(in);
    }
    return status ? status : keys->device->backend->sync(keys->device, batch->stream);
}

gpuvec_status gpuvec_dict_insert(gpuvec_dict *d, const void *keys, size_t count, int64_t *rows,
                                 gpuvec_stream stream)
{
    struct insertion in = {
        d, {d, keys, count, rows, stream, .key_stage = NULL}, .part = FIRST_PART};
    gpuvec_status status = gv_dict_at_rest(d, __func__);

    if (status || count == 0)
        return status;
    status = gv_array_admit(d->keys, stream);
    if (!status)
        status = gv_batch_open(&in.batch);
    if (!status)
        status = gv_dict_mend(d, stream);
    if (!status) {
        struct gv_dict_mark before = gv_dict_mark(d);

        status = insert_parts(&in);
        if (status)
            gv_dict_roll_back(d, &before, stream);
    }
    gv_batch_release(&in.batch, in.flags, status);
    gv_batch_release(&in.batch, in.firsts, status);
    gv_batch_close(&in.batch, status);
    return status;
}
