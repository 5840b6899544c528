/* SPDX-License-Identifier: MIT */
/* Kernels that insert into a dictionary: each key gets one row, and one start(). */
#include "../push/rounds.h"
#include "dict/dict.h"
#include "twin.h"

#include <pthread.h>
#include <sched.h>

static const size_t key_sizes[] = {3, 8, 12, 16, 64};

struct trial {
    struct twin t; /* whose plain side is not used */
    gpuvec *values, *keys, *rows, *starts, *starters;
    struct offer offer;
    unsigned char *host_keys;
};

static gpuvec *new_zeros(size_t element_size, size_t count)
{
    gpuvec *v = new_mapped(element_size);

    OK(gpuvec_resize(v, count, NULL));
    return v;
}

static void *fetch(const gpuvec *v)
{
    void *host = zero_bytes(gpuvec_size(v) * gpuvec_element_size(v));

    OK(gpuvec_read(v, 0, gpuvec_size(v), host, NULL));
    return host;
}

/* It takes the keys over, and opens the push. */
static struct trial begin_trial(struct twin t, unsigned char *keys, unsigned count)
{
    struct trial trial = {t, new_patient(sizeof(struct dict_value)), .host_keys = keys};
    struct insertion *in = &trial.offer.inserting;

    trial.keys = new_copy((struct recipe){0}, keys, count * t.key_size);
    trial.rows = new_zeros(sizeof(int64_t), count);
    trial.starts = new_zeros(sizeof(unsigned), count);
    trial.starters = new_zeros(sizeof(unsigned), count);
    trial.offer.call = INSERT_KEYS;
    *in = (struct insertion){.key_size = t.key_size,
                             .keys = gpuvec_data(trial.keys),
                             .count = count,
                             .rows = gpuvec_data(trial.rows),
                             .starts = gpuvec_data(trial.starts),
                             .starters = gpuvec_data(trial.starters),
                             .values = gpuvec_data(trial.values)};
    OK(gpuvec_dict_push_begin(t.d, &trial.values, 1, &in->sink, NULL));
    return trial;
}

static void reserve_rows(struct trial *trial, size_t count)
{
    gpuvec_dict *d = trial->t.d;

    OK(gpuvec_dict_push_end(d, NULL, NULL));
    OK(gpuvec_reserve(d->keys, count, NULL));
    OK(gpuvec_reserve(d->nodes, count, NULL));
    OK(gpuvec_reserve(trial->values, count, NULL));
    OK(gpuvec_dict_push_begin(d, &trial->values, 1, &trial->offer.inserting.sink, NULL));
}

static void launch(struct trial *trial, gpuvec_stream stream)
{
    launch_blocks(trial->offer, scale.blocks, scale.threads, stream);
}

/* After that many launches since the dictionary was empty. Returns the keys that were refused. */
static size_t judge(const struct trial *trial, unsigned launches)
{
    const gpuvec *by_row = gpuvec_dict_keys(trial->t.d);
    size_t size = gpuvec_size(by_row), key_size = trial->t.key_size;
    size_t count = trial->offer.inserting.count, refused = 0;
    unsigned char *stored = fetch(by_row);
    struct dict_value *values = fetch(trial->values);
    int64_t *rows = fetch(trial->rows), *found = (int64_t *)zero_bytes(count * sizeof *found);
    unsigned *starts = fetch(trial->starts), *starters = fetch(trial->starters);

    EQUAL(gpuvec_size(trial->values), size);
    OK(gpuvec_dict_find(trial->t.d, trial->host_keys, count, found, NULL));
    SAME_BYTES(rows, found, count * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        size_t row = (size_t)rows[i];

        refused += rows[i] == -1;
        EQUAL(starts[i], rows[i] != -1 && values[row].starter == i);
        if (rows[i] == -1)
            continue;
        SAME_BYTES(stored + row * key_size, trial->host_keys + i * key_size, key_size);
        EQUAL(starters[i], values[row].starter);
        values[row].uses -= launches;
    }
    for (size_t row = 0; row < size; row++) {
        EQUAL(values[row].uses, 0);
        EQUAL((size_t)rows[values[row].starter], row);
    }
    free(stored);
    free(values);
    free(rows);
    free(found);
    free(starts);
    free(starters);
    return refused;
}

static void end_trial(struct trial *trial)
{
    gpuvec *arrays[] = {trial->values, trial->keys, trial->rows, trial->starts, trial->starters};

    if (gpuvec_state_of(trial->values) == GPUVEC_STATE_PUSHING)
        OK(gpuvec_dict_push_end(trial->t.d, NULL, NULL));
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        destroy(arrays[i]);
    destroy_twin(&trial->t);
    free(trial->host_keys);
}

static struct trial begin_random(size_t key_size, size_t max_size, unsigned count, size_t distinct)
{
    struct twin t = new_twin(key_size, max_size);

    return begin_trial(t, random_keys(&t, count, distinct), count);
}

/* With one distinct key, all the lanes of every warp are on it. */
START_TEST(every_key_gets_one_row_and_one_start)
{
    const size_t distinct[] = {1, 40, scale.numbers / 2};

    for (size_t i = 0; i < GV_LENGTH(key_sizes) * GV_LENGTH(distinct); i++) {
        struct trial trial = begin_random(key_sizes[i / 3], 0, scale.numbers, distinct[i % 3]);

        trial.offer.inserting.by_block = i % 2;
        note("%zu keys of %zu bytes, way %zu", distinct[i % 3], trial.t.key_size, i % 2);
        launch(&trial, NULL);
        OK(gpuvec_dict_push_end(trial.t.d, NULL, NULL));
        EQUAL(judge(&trial, 1), 0);
        end_trial(&trial);
    }
}
END_TEST

START_TEST(keys_whose_hashes_collide_get_rows_of_their_own)
{
    unsigned count = (unsigned)gv_min(scale.numbers, 20000), distinct = 60;

    for (size_t way = 0; way < 4; way++) {
        struct twin t = new_twin(8 * (1 + way % 2), 0);
        struct trial trial = begin_trial(t, colliding_keys(&t, count, distinct), count);

        trial.offer.inserting.by_block = way / 2;
        launch(&trial, NULL);
        OK(gpuvec_dict_push_end(t.d, NULL, NULL));
        EQUAL(judge(&trial, 1), 0);
        EQUAL(gpuvec_size(trial.values), distinct);
        end_trial(&trial);
    }
}
END_TEST

static atomic_bool launched;

/* It plays the grower, at a mailbox of its own. */
static void *raise_by_three(void *argument)
{
    struct gpuvec_sink_mailbox *mailbox = argument;

    for (size_t limit = 0; !launched; sched_yield()) {
        if (__atomic_load_n(&mailbox->needed, __ATOMIC_RELAXED) > limit)
            __atomic_store_n(&mailbox->limit, limit += 3, __ATOMIC_RELEASE);
    }
    return NULL;
}

START_TEST(keys_wait_while_the_limit_rises_in_tiny_steps)
{
    for (size_t i = 0; i < GV_LENGTH(key_sizes); i++) {
        size_t distinct = gv_min(scale.numbers / 4, 3000);
        gpuvec *post =
            new_array(sizeof(struct gpuvec_sink_mailbox), (struct recipe){.pinned = true});
        struct twin t = new_twin(key_sizes[i], 0);
        struct trial trial;
        gpuvec_sink *sink = &trial.offer.inserting.sink.key_sink;
        pthread_t thread;

        OK(gpuvec_resize(post, 1, NULL));
        OK(gpuvec_sync(device(), NULL));
        trial = begin_trial(t, random_keys(&t, scale.numbers, distinct), scale.numbers);
        reserve_rows(&trial, distinct + 3);
        trial.offer.inserting.by_block = i % 2;
        sink->capacity = 0;
        sink->mailbox = gpuvec_data(post);
        launched = false;
        TRUE(pthread_create(&thread, NULL, raise_by_three, sink->mailbox) == 0);
        launch(&trial, NULL);
        OK(gpuvec_sync(device(), NULL));
        launched = true;
        pthread_join(thread, NULL);
        OK(gpuvec_dict_push_end(t.d, NULL, NULL));
        EQUAL(judge(&trial, 1), 0);
        end_trial(&trial);
        destroy(post);
    }
}
END_TEST

START_TEST(at_the_maximum_known_keys_still_give_their_rows)
{
    struct trial trial = begin_random(12, 50, scale.numbers, 150);
    size_t refused;

    for (unsigned launches = 1; launches <= 2; launches++) {
        trial.offer.inserting.by_block = launches == 1;
        launch(&trial, NULL);
        FAILS(gpuvec_dict_push_sync(trial.t.d, &refused, NULL), GPUVEC_ERR_FULL);
        SAYS("maximum");
        EQUAL(gpuvec_size(trial.values), 50);
        EQUAL(judge(&trial, launches), refused);
    }
    FAILS(gpuvec_dict_insert(trial.t.d, trial.host_keys, 1, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_destroy(trial.t.d, NULL), GPUVEC_ERR_INVALID);
    end_trial(&trial);
}
END_TEST

START_TEST(a_key_of_the_wrong_size_is_reported)
{
    struct trial trial = begin_random(16, 0, 100, 10);

    trial.offer.inserting.key_size = 8;
    launch(&trial, NULL);
    FAILS(gpuvec_dict_push_end(trial.t.d, NULL, NULL), GPUVEC_ERR_INVALID);
    EQUAL(gpuvec_size(trial.values), 0);
    end_trial(&trial);
}
END_TEST

START_TEST(no_thread_waits_for_ever_on_a_start)
{
    struct trial trial = begin_random(8, 0, 200, 1);
    size_t refused;

    /* The row has its memory, or the short timeout could end the wait for that instead. */
    reserve_rows(&trial, 1);
    trial.offer.inserting.sink.key_sink.timeout_ms = 1;
    trial.offer.inserting.pause_steps = target == GPU ? 20000 : 1000;
    launch(&trial, NULL);
    FAILS(gpuvec_dict_push_end(trial.t.d, &refused, NULL), GPUVEC_ERR_FULL);
    SAYS("start function did not return in time");
    TRUE(refused > 0 && gpuvec_size(trial.values) == 1);
    end_trial(&trial);
}
END_TEST

static void queue_step(void *argument, gpuvec_stream stream)
{
    struct trial *trial = argument;
    const struct insertion *in = &trial->offer.inserting;

    OK(gpuvec_dict_clear(trial->t.d, stream));
    OK(gpuvec_fill(trial->starts, 0, in->count, &(unsigned){0}, stream));
    launch(trial, stream);
    OK(gpuvec_dict_find(trial->t.d, in->keys, in->count, in->rows, stream));
}

/* The table is made to start as one pair of slots, so that the first sync must widen it. */
START_TEST(a_sink_outlives_clearing_and_a_wider_table)
{
    struct trial trial = begin_random(8, 0, scale.numbers, scale.numbers);
    gpuvec_dict *d = trial.t.d;

    d->table->size = GPUVEC_DICT_HEADING + 2;
    d->stale = true;
    OK(gv_dict_mend(d, NULL));
    for (int round = 0; round < 3; round++) {
        if (scale.in_graph)
            EQUAL((size_t)scale.in_graph(queue_step, &trial, 3, false), 0);
        else
            queue_step(&trial, NULL);
        OK(gpuvec_dict_push_sync(d, NULL, NULL));
        AT_MOST(gpuvec_size(trial.values), d->table->size - GPUVEC_DICT_HEADING);
        EQUAL(judge(&trial, 1), 0);
    }
    launch(&trial, NULL);
    OK(gpuvec_dict_push_sync(d, NULL, NULL));
    EQUAL(judge(&trial, 2), 0);
    end_trial(&trial);
}
END_TEST

/* The keys of the trial's second half go at each step, while those of the first stay. */
static void queue_slide(void *argument, gpuvec_stream stream)
{
    struct trial *trial = argument;
    const struct insertion *in = &trial->offer.inserting;
    size_t half = in->count / 2;

    launch(trial, stream);
    OK(gpuvec_dict_remove(trial->t.d, at(trial->keys, half * in->key_size), in->count - half, NULL,
                          0, stream));
    OK(gpuvec_dict_find(trial->t.d, in->keys, in->count, in->rows, stream));
}

static void slide(struct trial *trial, unsigned steps)
{
    if (scale.in_graph)
        EQUAL((size_t)scale.in_graph(queue_slide, trial, steps, false), 0);
    for (unsigned i = 0; i < steps && !scale.in_graph; i++)
        queue_slide(trial, NULL);
}

/* The keys are all different. Each that is left has its own value, which that many steps used. */
static void judge_first_half(const struct trial *trial, unsigned steps)
{
    size_t count = trial->offer.inserting.count, key_size = trial->t.key_size;
    unsigned char *stored = fetch(gpuvec_dict_keys(trial->t.d));
    struct dict_value *values = fetch(trial->values);
    int64_t *rows = fetch(trial->rows);

    EQUAL(gpuvec_size(trial->values), count / 2);
    for (size_t i = 0; i < count; i++) {
        EQUAL(rows[i] >= 0, i < count / 2);
        if (rows[i] < 0)
            continue;
        SAME_BYTES(stored + (size_t)rows[i] * key_size, trial->host_keys + i * key_size, key_size);
        EQUAL(values[rows[i]].starter, i);
        EQUAL(values[rows[i]].uses, steps);
    }
    free(stored);
    free(values);
    free(rows);
}

START_TEST(one_graph_inserts_and_removes_in_level_memory)
{
    for (int colliding = 0; colliding < 2; colliding++) {
        unsigned count = colliding ? 80 : scale.numbers;
        struct twin t = new_twin(16, 0);
        struct trial trial = begin_trial(
            t, colliding ? colliding_keys(&t, count, count) : random_keys(&t, count, SIZE_MAX),
            count);
        size_t held;

        slide(&trial, 2);
        OK(gpuvec_dict_push_sync(t.d, NULL, NULL));
        judge_first_half(&trial, 2);
        held = gpuvec_dict_bytes_held(t.d) + gpuvec_bytes_held(trial.values);
        slide(&trial, scale.in_graph ? 50 : 1);
        OK(gpuvec_dict_push_sync(t.d, NULL, NULL));
        judge_first_half(&trial, scale.in_graph ? 52 : 3);
        AT_MOST(gpuvec_dict_bytes_held(t.d) + gpuvec_bytes_held(trial.values), 2 * held);
        FAILS(gpuvec_dict_remove(t.d, trial.host_keys, 1, &trial.rows, 1, NULL),
              GPUVEC_ERR_INVALID);
        end_trial(&trial);
    }
}
END_TEST

/* The host does not know the size when it splits the table, or when it rebuilds a wider one. */
START_TEST(a_push_goes_on_through_widening_and_shrinking)
{
    struct trial trial = begin_random(8, 0, scale.numbers, SIZE_MAX);
    gpuvec_dict *d = trial.t.d;
    size_t slots = gv_dict_slots(d), held;

    slide(&trial, 1);
    OK(gv_dict_widen(d, slots, NULL));
    EQUAL(gv_dict_slots(d), 2 * slots);
    slide(&trial, 1);
    OK(gpuvec_dict_reserve(d, 4 * slots, NULL));
    EQUAL(gv_dict_slots(d), 8 * slots);
    slide(&trial, 1);
    held = gpuvec_dict_bytes_held(d);
    OK(gpuvec_dict_shrink_to_fit(d, NULL));
    judge_first_half(&trial, 3);
    TRUE(gpuvec_dict_bytes_held(d) < held);
    AT_MOST(gpuvec_bytes_held(trial.values),
            gv_round_up(scale.numbers / 2 * sizeof(struct dict_value), device()->granularity));
    slide(&trial, 1);
    OK(gpuvec_dict_push_end(d, NULL, NULL));
    judge_first_half(&trial, 4);
    end_trial(&trial);
}
END_TEST

START_TEST(removing_frees_rows_at_the_maximum_and_hides_no_refusal)
{
    struct trial trial = begin_random(8, 50, 200, SIZE_MAX);
    gpuvec_dict *d = trial.t.d;
    size_t refused;

    launch(&trial, NULL);
    OK(gpuvec_sync(device(), NULL)); /* so that the keys have their memory */
    OK(gpuvec_dict_remove(d, gpuvec_data(gpuvec_dict_keys(d)), 20, NULL, 0, NULL));
    launch(&trial, NULL);
    OK(gpuvec_dict_shrink_to_fit(d, NULL));
    FAILS(gpuvec_dict_push_end(d, &refused, NULL), GPUVEC_ERR_FULL);
    EQUAL(refused, 2 * (size_t)150);
    EQUAL(gpuvec_size(trial.values), 50);
    end_trial(&trial);
}
END_TEST

void add_insertion_tests(void)
{
    ADD_PUSH_TESTS("insert", "threads", every_key_gets_one_row_and_one_start,
                   keys_wait_while_the_limit_rises_in_tiny_steps,
                   no_thread_waits_for_ever_on_a_start, a_sink_outlives_clearing_and_a_wider_table);
    /* Not "live": racecheck takes over 120 GiB of the host's memory for so many keys. */
    ADD_PUSH_TESTS("insert-remove", "threads", one_graph_inserts_and_removes_in_level_memory,
                   a_push_goes_on_through_widening_and_shrinking);
    ADD_PUSH_TESTS("insert-few", "threads live", keys_whose_hashes_collide_get_rows_of_their_own,
                   at_the_maximum_known_keys_still_give_their_rows,
                   removing_frees_rows_at_the_maximum_and_hides_no_refusal,
                   a_key_of_the_wrong_size_is_reported);
}
