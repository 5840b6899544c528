/* SPDX-License-Identifier: MIT */
/* The operations of a push, which stays open on its columns while other arrays go on. */
#include "model.h"

#include "../../support/pusher.h"

struct push {
    gpuvec_sink sink;
    struct model *columns[MODELS];
    size_t count;
    size_t size; /* with the rows that the host does not know of yet */
    size_t refused;
};

static bool make_column(const struct model *first, struct model *m)
{
    if (m == first || m->state != AWAKE || first->size < m->published ||
        first->size > room_above(m, 0))
        return false;
    if (!resize_to(m, first->size))
        return false;
    OK(gpuvec_sync(device(), m->stream));
    m->stream = first->stream;
    return true;
}

/* A column that moves, or has a maximum, may refuse what lies beyond. No other may. */
static size_t surely_accepted(const struct model *m)
{
    size_t most = m->recipe.max_size ? m->recipe.max_size : room_above(m, 0);

    return m->first_data ? most : m->capacity;
}

static void begin_push(struct run *run, struct model *m)
{
    struct push *push = (struct push *)zero_bytes(sizeof *push);
    gpuvec *arrays[MODELS] = {m->v};
    size_t accepted = SIZE_MAX;

    *push = (struct push){.columns = {m}, .count = 1, .size = m->size};
    for (size_t i = 0, tries = random_below(2) * MODELS; i < tries; i++) {
        if (random_below(2) && make_column(m, &run->models[i])) {
            push->columns[push->count] = &run->models[i];
            arrays[push->count++] = run->models[i].v;
        }
    }
    if (push->count == 1 && random_below(2))
        OK(gpuvec_push_begin(m->v, &push->sink, m->stream));
    else
        OK(gpuvec_push_begin_columns(arrays, push->count, &push->sink, m->stream));
    for (size_t i = 0; i < push->count; i++) {
        struct model *column = push->columns[i];

        accepted = gv_min(accepted, surely_accepted(column));
        column->push = push;
        column->state = PUSHING;
        column->capacity = gpuvec_capacity(column->v);
    }
    AT_MOST(accepted, push->sink.max_size);
}

static void push_rows(struct run *run, struct model *m)
{
    struct push *push = m->push;
    size_t count = SIZE_MAX, index;

    for (size_t i = 0; i < push->count; i++)
        count = gv_min(count, room_above(push->columns[i], push->size));
    count = some(m, count);
    if (count == 0)
        return;
    index = claim_rows(&push->sink, count, m->stream);
    if (push->refused || push->size + count > push->sink.max_size) {
        EQUAL(index, REFUSED);
        push->refused += count;
        return;
    }
    EQUAL(index, push->size);
    push->size += count;
    for (size_t i = 0; i < push->count; i++) {
        struct model *column = push->columns[i];

        memcpy(element(column, index), noise(run), count * column->element_size);
        store_rows(column->v, index, count, element(column, index), m->stream);
    }
}

static void push_order(struct run *run, struct model *m)
{
    (void)run;
    OK(gpuvec_push_order(m->v, 1 + random_below(random_below(10) ? 100 : 100000), m->stream));
}

static void take_in(struct run *run, struct push *push, gpuvec_status status, size_t refused)
{
    FAILS(status, push->refused ? GPUVEC_ERR_FULL : GPUVEC_OK);
    EQUAL(refused, push->refused);
    push->refused = 0; /* it is told once, and the sink opens again */
    for (size_t i = 0; i < push->count; i++) {
        struct model *column = push->columns[i];
        size_t first = column->size;

        EQUAL(gpuvec_size(column->v), push->size);
        AT_MOST(column->capacity, gpuvec_capacity(column->v));
        column->defined = column->size = push->size;
        column->capacity = gpuvec_capacity(column->v);
        check_spare_memory(column);
        compare(run, column, first, column->size - first);
    }
}

static void push_sync(struct run *run, struct model *m)
{
    size_t refused = SIZE_MAX;
    gpuvec_status status = gpuvec_push_sync(m->v, &refused, m->stream);

    take_in(run, m->push, status, refused);
}

void end_push(struct run *run, struct model *m)
{
    struct push *push = m->push;
    size_t refused = SIZE_MAX;
    gpuvec_status status = gpuvec_push_end(m->v, &refused, m->stream);

    take_in(run, push, status, refused);
    for (size_t i = 0; i < push->count; i++) {
        push->columns[i]->push = NULL;
        push->columns[i]->state = AWAKE;
    }
    free(push);
}

const struct operation push_operations[] = {
    OPERATION(begin_push, 12, AWAKE, EVERY_KIND),   OPERATION(push_rows, 300, PUSHING, EVERY_KIND),
    OPERATION(push_order, 40, PUSHING, EVERY_KIND), OPERATION(push_sync, 80, PUSHING, EVERY_KIND),
    OPERATION(end_push, 80, PUSHING, EVERY_KIND),   {0},
};
