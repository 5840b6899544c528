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

#define FEW_MISSES 8      /* If fewer than one key in this many is missing, items take groups. */
#define MOST_FORESIGHT 16 /* times the keys so far */

/* The tally has a line of the cache to itself. The flags follow it, and then their groups. */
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

/* The stream is idle. A set that has to grow takes its full size, so that it grows only once. */
static gpuvec_status sift(struct insertion *in, struct gv_dict_work work, size_t misses)
{
    gpuvec_device *device = in->d->keys->device;
    size_t per_miss = 2 * sizeof *work.firsts;
    size_t room = in->firsts ? gv_min(MOST_MISSES, keys_in_reach(in)) : misses;
    gpuvec_status status = GPUVEC_OK;

    if (!in->firsts || in->firsts->bytes < misses * per_miss) {
        gv_batch_release(&in->batch, in->firsts, GPUVEC_OK);
        in->firsts = NULL;
        status = gv_scratch_take(device, room * per_miss, false, in->batch.stream, &in->firsts);
    }
    if (!status)
        status = gv_device_zero(device, in->firsts->data, misses * per_miss, in->batch.stream);
    if (status)
        return status;
    work.step = GV_DICT_sift;
    work.firsts = (void *)in->firsts->data;
    work.first_count = 2 * misses;
    return gv_dict_queue(in->d, work, in->batch.stream);
}

/*
 * The keys that the table should suit, at that size and after a part of which `added` keys were
 * new. Widening it once takes much less time than doubling it again and again, so a table that is
 * crowded looks ahead. How often the part repeated a key tells how many there are to draw from.
 */
static size_t keys_to_suit(const struct insertion *in, size_t size, size_t added, size_t part)
{
    size_t to_draw_from = part * (size - added / 2) / (part - added + 1);
    size_t at_this_rate = size + (in->batch.count - in->done - part) / part * added;

    if (gv_dict_suits(in->d, size))
        return size;
    return gv_max(size, gv_min(gv_min(to_draw_from, at_this_rate), MOST_FORESIGHT * size));
}

static gpuvec_status add_missing(struct insertion *in, struct gv_dict_work work, size_t misses)
{
    gpuvec_stream stream = in->batch.stream;
    gpuvec_dict *d = in->d;
    size_t first = d->keys->size, part = work.count, added;
    gpuvec_status status;

    if (misses < part / FEW_MISSES) {
        work.groups = (void *)(work.missing + gv_round_up(part, sizeof *work.groups));
        work.positions = part;
        work.count = gv_divide_up(part, GV_DICT_GROUP);
    }
    status = sift(in, work, misses);
    if (!status)
        status = gpuvec_append_if(d->keys, work.keys, work.missing, part, stream);
    added = d->keys->size - first;
    if (!status)
        status = gpuvec_private_extend(d->nodes, added, stream);
    if (!status)
        status = gv_dict_take_in(d, first, keys_to_suit(in, first + added, added, part), stream);
    if (status || !work.rows)
        return status;
    work.step = GV_DICT_review;
    work.all_new = added == part;
    work.first = first;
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
        status = gv_dict_widen(d, keys_to_suit(in, d->keys->size + count, count, count), stream);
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
    size_t bytes = COUNTER_BYTES + flag_count + (flag_count / GV_DICT_GROUP + 2) * sizeof(uint16_t);
    gpuvec_status status = gv_scratch_take(keys->device, bytes, false, batch->stream, &in->flags);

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
        if (!status)
            status = gv_dict_narrow(d, &before, stream);
        if (status)
            gv_dict_roll_back(d, &before, stream);
    }
    gv_batch_release(&in.batch, in.flags, status);
    gv_batch_release(&in.batch, in.firsts, status);
    gv_batch_close(&in.batch, status);
    return status;
}
