/* SPDX-License-Identifier: MIT */
/* Listing and removing rows. The keys that a pass over the rows chooses are collected in a stage.
 */
#include "embedding/embedding.h"

#include "error.h"
#include "gpuvec-private.h"
#include "sizes.h"

#define KEY_BYTES sizeof(gpuvec_embedding_key)

/* A first stage is small enough to be kept for the next call. A larger one is taken if need be. */
#define FEW_KEYS (2 * GV_MIB / KEY_BYTES - 1)
#define MOST_KEYS (GV_EMBEDDING_STAGE / KEY_BYTES - 1)

struct pass {
    gpuvec_embedding *e;
    gpuvec_stream stream;
    struct gv_choice choice;
    struct gv_scratch *stage; /* the count, in the place of one key, and then the keys */

    /* For a listing. */
    gpuvec_embedding_key *keys;
    enum gv_place place;
    size_t room;
};

static gpuvec_status take_stage(struct pass *p, size_t keys)
{
    gpuvec_status status;

    gv_embedding_return_stage(p->e, p->stage, GPUVEC_OK, p->stream);
    p->stage = NULL;
    status = gv_scratch_take(p->e->device, (1 + keys) * KEY_BYTES, false, p->stream, &p->stage);
    if (status)
        return status;
    p->choice.found = (void *)p->stage->data;
    p->choice.keys = (void *)(p->stage->data + KEY_BYTES);
    p->choice.room = keys;
    return GPUVEC_OK;
}

/* Counts the chosen rows from `first` up to `end`. If they fit, their keys are then in the stage.
 */
static gpuvec_status count_chosen(struct pass *p, size_t first, size_t end, size_t *found)
{
    gpuvec_device *device = p->e->device;
    gpuvec_status status = p->stage ? GPUVEC_OK : take_stage(p, gv_min(end, FEW_KEYS));

    *found = 0;
    p->choice.first_row = first;
    p->choice.row_count = end - first;
    p->choice.newest = p->e->control.steps.in_all + 1;
    if (status || first == end)
        return status;
    status = gv_device_zero(device, p->choice.found, sizeof *found, p->stream);
    if (!status)
        status = p->e->ops->choose(p->e, &p->choice, p->stream);
    if (status)
        return status;
    return device->backend->copy_out(device, found, GV_PLACE_PAGEABLE, p->choice.found,
                                     sizeof *found, p->stream);
}

/*
 * Hands the `total` chosen keys to `use`, a stage at a time, after a pass over all rows has counted
 * them. It goes from the last row to the first, so the rows that a removal moves have had their
 * turn.
 */
static gpuvec_status use_chosen(struct pass *p, size_t total,
                                gpuvec_status (*use)(struct pass *p, size_t count))
{
    size_t end = gv_embedding_size(p->e), span = total > MOST_KEYS ? MOST_KEYS : end;
    gpuvec_status status;

    if (total <= p->choice.room)
        return total ? use(p, total) : GPUVEC_OK;
    status = take_stage(p, gv_min(total, MOST_KEYS));
    for (size_t found; end && !status; end = gv_excess(end, span)) {
        status = count_chosen(p, gv_excess(end, span), end, &found);
        if (!status && found)
            status = use(p, found);
    }
    return status;
}

static gpuvec_status copy_keys(struct pass *p, size_t count)
{
    gpuvec_device *device = p->e->device;
    gpuvec_embedding_key *to = p->keys;

    count = gv_min(count, p->room);
    p->keys += count;
    p->room -= count;
    if (count == 0)
        return GPUVEC_OK;
    return device->backend->copy_out(device, to, p->place, p->choice.keys, count * KEY_BYTES,
                                     p->stream);
}

gpuvec_status gpuvec_embedding_list(gpuvec_embedding *e, const int64_t *table, uint64_t since,
                                    gpuvec_embedding_key *keys, size_t room, size_t *count,
                                    gpuvec_stream stream)
{
    struct pass p = {
        e, stream, {!table, table ? *table : 0, .until = UINT64_MAX}, .keys = keys, .room = room};
    gpuvec_status status;
    size_t total = 0;

    if (!count)
        return gv_fail_null("count");
    p.choice.from = gv_min(since, UINT64_MAX - 1) + (since > 0);
    status = gv_embedding_settle(e, __func__, stream);
    if (!status)
        status = gv_embedding_locate(e, keys, room, KEY_BYTES, "keys", &p.place);
    if (!status)
        status = count_chosen(&p, 0, gv_embedding_size(e), &total);
    if (!status && room)
        status = use_chosen(&p, total, copy_keys);
    gv_embedding_return_stage(e, p.stage, status, stream);
    if (!status)
        *count = total;
    return status;
}

static gpuvec_status remove_keys(gpuvec_embedding *e, const void *keys, size_t count,
                                 gpuvec_stream stream)
{
    return gpuvec_dict_remove(e->dict, keys, count, e->arrays, gv_embedding_column_count(e),
                              stream);
}

gpuvec_status gpuvec_embedding_remove(gpuvec_embedding *e, const gpuvec_embedding_key *keys,
                                      size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_pause(e, __func__, stream);

    return gv_embedding_resume(e, status ? status : remove_keys(e, keys, count, stream), stream);
}

static gpuvec_status remove_staged(struct pass *p, size_t count)
{
    return remove_keys(p->e, p->choice.keys, count, p->stream);
}

/*
 * Raises a bound of the choice, a bit at a time from `bit` down, as far as it can without choosing
 * more than `wanted` rows. `chosen` is their number before and after.
 */
static gpuvec_status raise_bound(struct pass *p, uint64_t *bound, uint64_t bit, size_t wanted,
                                 size_t *chosen)
{
    gpuvec_status status = GPUVEC_OK;

    for (size_t found; bit && *chosen < wanted && !status; bit >>= 1) {
        *bound += bit;
        status = count_chosen(p, 0, gv_embedding_size(p->e), &found);
        if (found > wanted)
            *bound -= bit;
        else
            *chosen = found;
    }
    return status;
}

/* Widens the choice to the `wanted` oldest rows. A hash orders those of one step, alike in any run.
 */
static gpuvec_status choose_oldest(struct pass *p, size_t wanted, size_t *chosen)
{
    uint64_t top = (uint64_t)1 << 63, step_bit = top >> __builtin_clzll(p->choice.newest);
    gpuvec_status status = raise_bound(p, &p->choice.until, step_bit, wanted, chosen);

    if (!status)
        status = raise_bound(p, &p->choice.tie, top, wanted, chosen);
    return status ? status : count_chosen(p, 0, gv_embedding_size(p->e), chosen);
}

gpuvec_status gpuvec_private_embedding_count_older(gpuvec_embedding *e, uint64_t step,
                                                   uint64_t hash, size_t *count,
                                                   gpuvec_stream stream)
{
    struct pass p = {e, stream, .choice = {.any_table = true, .until = step, .tie = hash}};
    gpuvec_status status = gv_embedding_settle(e, __func__, stream);

    if (!status)
        status = count_chosen(&p, 0, gv_embedding_size(e), count);
    gv_embedding_return_stage(e, p.stage, status, stream);
    return status;
}

static gpuvec_status evict(struct pass *p, uint64_t idle, size_t keep)
{
    size_t size = gv_embedding_size(p->e), chosen;
    uint64_t steps = p->e->control.steps.in_all;
    gpuvec_status status;

    p->choice.until = keep == 0 ? UINT64_MAX : gv_excess(steps + 1, idle);
    status = count_chosen(p, 0, size, &chosen);
    if (!status && size - chosen > keep)
        status = choose_oldest(p, size - keep, &chosen);
    return status ? status : use_chosen(p, chosen, remove_staged);
}

gpuvec_status gpuvec_embedding_evict(gpuvec_embedding *e, uint64_t idle, size_t keep,
                                     gpuvec_stream stream)
{
    struct pass p = {e, stream, .choice.any_table = true};
    gpuvec_status status = gv_embedding_pause(e, __func__, stream);

    if (!status)
        status = evict(&p, idle, keep);
    gv_embedding_return_stage(e, p.stage, status, stream);
    return gv_embedding_resume(e, status, stream);
}
