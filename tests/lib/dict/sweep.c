/* SPDX-License-Identifier: MIT */
/* Steps of a dictionary, whose keys are the even numbers from 0, or the multiples of 4. */
#include "../sweep/sweep.h"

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
        bool there = i % s->dict_stride == 0 && i / s->dict_stride < s->dict_size;

        EQUAL((size_t)rows[i], there ? i / s->dict_stride : SIZE_MAX);
    }
    return status;
}

void check_dict(struct scene *s)
{
    EQUAL(gpuvec_size(gpuvec_dict_keys(s->dict)), s->dict_size);
    OK(find_all(s));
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

    return gpuvec_dict_push_begin(s->dict, NULL, 0, &sink, NULL);
}

static void open_dict(struct scene *s)
{
    fill_dict(s);
    OK(begin_dict(s));
}

static gpuvec_status sync_dict(struct scene *s)
{
    return gpuvec_dict_push_sync(s->dict, NULL, NULL);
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
    STEP(clear_dict, PLAIN, .prepare = fill_dict),
    STEP(destroy_dict, PLAIN, .prepare = fill_dict),
    STEP(begin_dict, PLAIN | ONLY_GPU, .prepare = fill_dict),
    STEP(sync_dict, PLAIN | ONLY_GPU, .prepare = open_dict),
    STEP(end_dict, PLAIN | ONLY_GPU, .prepare = open_dict),
    {0},
};
