/* SPDX-License-Identifier: MIT */
/* Steps of a push. Where there are columns, the second is the extra array. */
#include "sweep.h"

#include "../../support/pusher.h"

#define FEW ((size_t)100)
#define MANY (2 * WORDS)

static gpuvec_status begin(struct scene *s)
{
    gpuvec *columns[] = {s->v, s->extra};

    if (s->extra)
        return gpuvec_push_begin_columns(columns, 2, &s->sink, NULL);
    return gpuvec_push_begin(s->v, &s->sink, NULL);
}

static void make_column(struct scene *s)
{
    s->extra = new_array(4, (struct recipe){0});
    OK(gpuvec_resize(s->extra, WORDS, NULL));
}

static void open_push(struct scene *s)
{
    OK(begin(s));
}

static void open_columns(struct scene *s)
{
    make_column(s);
    open_push(s);
}

static bool push_words(struct scene *s, size_t count)
{
    size_t index = claim_rows(&s->sink, count, NULL);

    if (index == REFUSED)
        return false;
    store_rows(s->v, index, count, s->host, NULL);
    if (s->extra)
        store_rows(s->extra, index, count, s->host, NULL);
    return true;
}

static void push_a_few(struct scene *s)
{
    open_push(s);
    TRUE(push_words(s, FEW));
}

static void push_a_few_rows(struct scene *s)
{
    make_column(s);
    push_a_few(s);
}

static gpuvec_status order(struct scene *s)
{
    return gpuvec_push_order(s->v, 100000, NULL);
}

static gpuvec_status synchronize(struct scene *s)
{
    return gpuvec_push_sync(s->v, NULL, NULL);
}

static gpuvec_status end(struct scene *s)
{
    return gpuvec_push_end(s->v, NULL, NULL);
}

static void check_column(struct scene *s)
{
    if (s->extra)
        EQUAL(gpuvec_size(s->extra), gpuvec_size(s->v));
}

static void push_and_end(struct scene *s)
{
    TRUE(push_words(s, FEW));
    OK(end(s));
    check_column(s);
}

/* Here the fault meets the thread that grows the columns. */
static gpuvec_status ask_for_many(struct scene *s)
{
    ask_for_room(&s->sink, WORDS + MANY);
    return GPUVEC_OK;
}

/* The rows are in every column or in none, and the next push gets them all in. */
static void push_many_somehow(struct scene *s)
{
    size_t refused;

    if (!push_words(s, MANY)) {
        TRUE(gpuvec_push_end(s->v, &refused, NULL) != GPUVEC_OK);
        EQUAL(refused, MANY);
        EQUAL(gpuvec_size(s->v), WORDS);
        check_column(s);
        open_push(s);
        TRUE(push_words(s, MANY));
    }
    OK(end(s));
    check_column(s);
}

const struct step push_steps[] = {
    STEP(begin, EVERY_KIND | ONLY_GPU, .finish = push_and_end),
    STEP(begin, MAPPED | ONLY_GPU, make_column, push_and_end),
    STEP(order, PLAIN | ONLY_GPU, open_push, push_and_end),
    STEP(synchronize, MAPPED | ONLY_GPU, push_a_few_rows, push_and_end),
    STEP(end, EVERY_KIND | ONLY_GPU, .prepare = push_a_few),
    STEP(end, MAPPED | ONLY_GPU, push_a_few_rows, check_column),
    STEP(ask_for_many, MAPPED | ONLY_GPU, open_columns, push_many_somehow),
    {0},
};
