/* SPDX-License-Identifier: MIT */
/* Steps of a dictionary, whose keys are consecutive multiples of 2 or of 4. */
#include "../sweep/sweep.h"
#include "dict/dict.h"

#define KEYS ((size_t)300)
#define MORE_KEYS ((size_t)900) /* which crowd the first table */

static gpuvec_status create_dict(struct scene *s)
{
    s->dict_size = 0;
    s->dict_stride = 2;
    return gpuvec_dict_create(&s->dict, device(), sizeof(int64_t), NULL);
}

static gpuvec_status insert_up_to(struct scene *s, size_t count)
{
    int64_t keys[2 * MORE_KEYS] = {0}, rows[2 * MORE_KEYS];
    gpuvec_status status;

    for (size_t i = 0; i < 2 * count; i++)
        keys[i] = (int64_t)(i - i % 2);
    status = gpuvec_dict_insert(s->dict, keys, 2 * count, rows, NULL);
    for (size_t i = 0; i < 2 * count && !status; i++)
        EQUAL((size_t)rows[i], i / 2);
    s->dict_size = status ? s->dict_size : count;
    return status;
}

static void fill_dict(struct scene *s)
{
    OK(create_dict(s));
    OK(insert_up_to(s, KEYS));
}

static gpuvec_status insert_more(struct scene *s)
{
    return insert_up_to(s, MORE_KEYS);
}

static gpuvec_status find_all(struct scene *s)
{
    int64_t keys[2 * MORE_KEYS], rows[2 * MORE_KEYS];
    gpuvec_status status;

    for (size_t i = 0; i < GV_LENGTH(keys); i++)
        keys[i] = (int64_t)i;
    status = gpuvec_dict_find(s->dict, keys, GV_LENGTH(keys), rows, NULL);
    for (size_t i = 0; i < GV_LENGTH(keys) && !status; i++) {
        size_t row = i / s->dict_stride - s->dict_first;

        EQUAL((size_t)rows[i], i % s->dict_stride == 0 && row < s->dict_size ? row : SIZE_MAX);
    }
    return status;
}

void check_dict(struct scene *s)
{
    EQUAL(gpuvec_size(gpuvec_dict_keys(s->dict)), s->dict_size);
    OK(find_all(s));
    if (s->extra) {
        int64_t keys[KEYS];

        OK(gpuvec_read(gpuvec_dict_keys(s->dict), 0, s->dict_size, keys, NULL));
        HOLDS(s->extra, keys, s->dict_size);
    }
}

static gpuvec_status keep_half(struct scene *s)
{
    unsigned char mask[KEYS];
    gpuvec_status status;

    for (size_t i = 0; i < KEYS; i++)
        mask[i] = i % 2 == 0;
    status = gpuvec_dict_keep_if(s->dict, mask, NULL);
    if (!status) {
        s->dict_size = KEYS / 2;
        s->dict_stride = 4;
    }
    return status;
}

/* The column is a copy of the keys. */
static void add_column(struct scene *s)
{
    fill_dict(s);
    s->extra = new_mapped(sizeof(int64_t));
    OK(gpuvec_append(s->extra, gpuvec_data(gpuvec_dict_keys(s->dict)), KEYS, NULL));
}

/* From the middle down, so that the second half keeps its order. */
static gpuvec_status remove_half(struct scene *s)
{
    bool at_rest = gpuvec_state_of(s->extra) != GPUVEC_STATE_PUSHING;
    int64_t keys[KEYS / 2];
    gpuvec_status status;

    for (size_t i = 0; i < KEYS / 2; i++)
        keys[i] = (int64_t)(KEYS - 2 - 2 * i);
    status = gpuvec_dict_remove(s->dict, keys, KEYS / 2, &s->extra, at_rest, NULL);
    if (!status)
        s->dict_first = s->dict_size = KEYS / 2;
    return status;
}

static gpuvec_status reserve_more(struct scene *s)
{
    size_t held = gpuvec_dict_bytes_held(s->dict);
    gpuvec_status status = gpuvec_dict_reserve(s->dict, MORE_KEYS, NULL);

    /* A wider table has to stay if the driver cannot even tell kernels of the narrower one. */
    if (status && !s->dict->stale)
        EQUAL(gpuvec_dict_bytes_held(s->dict), held);
    return status;
}

static void leave_room(struct scene *s)
{
    fill_dict(s);
    OK(gpuvec_dict_reserve(s->dict, 20 * MORE_KEYS, NULL));
}

static gpuvec_status shrink_dict(struct scene *s)
{
    return gpuvec_dict_shrink_to_fit(s->dict, NULL);
}

static gpuvec_status clear_dict(struct scene *s)
{
    gpuvec_status status = gpuvec_dict_clear(s->dict, NULL);

    s->dict_size = status ? s->dict_size : 0;
    return status;
}

static gpuvec_status destroy_dict(struct scene *s)
{
    gpuvec_status status = gpuvec_dict_destroy(s->dict, NULL);

    s->dict = status ? s->dict : NULL;
    return status;
}

static gpuvec_status begin_dict(struct scene *s)
{
    gpuvec_dict_sink sink;

    return gpuvec_dict_push_begin(s->dict, &s->extra, s->extra != NULL, &sink, NULL);
}

static void open_dict(struct scene *s)
{
    add_column(s);
    OK(begin_dict(s));
}

static gpuvec_status sync_dict(struct scene *s)
{
    return gpuvec_dict_push_sync(s->dict, NULL, NULL);
}

static void catch_up(struct scene *s)
{
    OK(sync_dict(s));
}

static gpuvec_status end_dict(struct scene *s)
{
    return gpuvec_dict_push_end(s->dict, NULL, NULL);
}

void close_dict(struct scene *s)
{
    if (gpuvec_state_of(gpuvec_dict_keys(s->dict)) == GPUVEC_STATE_PUSHING)
        end_dict(s);
    OK(destroy_dict(s));
}

const struct step dict_steps[] = {
    STEP(create_dict, .traits = PLAIN),
    STEP(insert_more, PLAIN, .prepare = fill_dict),
    STEP(find_all, PLAIN, .prepare = fill_dict),
    STEP(keep_half, PLAIN, .prepare = fill_dict),
    STEP(remove_half, PLAIN, .prepare = add_column),
    STEP(remove_half, PLAIN | ONLY_GPU, .prepare = open_dict, .finish = catch_up),
    STEP(reserve_more, PLAIN, .prepare = fill_dict),
    STEP(shrink_dict, PLAIN, .prepare = leave_room),
    STEP(shrink_dict, PLAIN | ONLY_GPU, .prepare = open_dict),
    STEP(clear_dict, PLAIN, .prepare = fill_dict),
    STEP(destroy_dict, PLAIN, .prepare = fill_dict),
    STEP(begin_dict, PLAIN | ONLY_GPU, .prepare = fill_dict),
    STEP(sync_dict, PLAIN | ONLY_GPU, .prepare = open_dict),
    STEP(end_dict, PLAIN | ONLY_GPU, .prepare = open_dict),
    {0},
};
