/* SPDX-License-Identifier: MIT */
/* The host's side of a push, on the fake driver. A thread plays the kernel, with the real header.
 */
#include "../../support/caller.h"
#include "../../support/fake/fake.h"
#include "push/grower.h"
#include "shims/calls.h"

#include <sys/wait.h>
#include <unistd.h>

#define CLAIM ((size_t)1000)
#define COLUMNS 3

struct kernel {
    gpuvec_sink sink;
    gpuvec *columns[COLUMNS]; /* of 8, 16 and 24 bytes, or NULL */
    struct gpuvec_sink_counters counters;
};

/* The host cannot touch the fake's device memory, so a kernel works on a copy of the counters. */
static gpuvec_sink enter(struct kernel *k)
{
    gpuvec_sink sink = k->sink;

    fake_load(&k->counters, sink.counters, sizeof k->counters);
    sink.counters = &k->counters;
    return sink;
}

static void leave(const struct kernel *k)
{
    fake_store(k->sink.counters, &k->counters, sizeof k->counters);
}

static struct kernel begin_columns(gpuvec *const *columns, size_t count)
{
    struct kernel kernel = {0};

    memcpy(kernel.columns, columns, count * sizeof(gpuvec *));
    OK(gpuvec_push_begin_columns(columns, count, &kernel.sink, NULL));
    OK(gpuvec_sync(device(), NULL));
    kernel.sink.timeout_ms *= 20; /* for a busy machine */
    return kernel;
}

static struct kernel begin(gpuvec *v)
{
    return begin_columns(&v, 1);
}

/* Each word of a column holds its own index. */
static void store_rows(const gpuvec *v, size_t row, size_t count)
{
    size_t width = gpuvec_element_size(v) / 8;
    uint64_t words[COLUMNS * CLAIM];

    for (size_t i = 0; i < count * width; i++)
        words[i] = row * width + i;
    fake_store(at(v, 8 * row * width), words, 8 * count * width);
}

/* Returns how many were accepted. */
static size_t push(struct kernel *k, size_t count)
{
    gpuvec_sink sink = enter(k);
    size_t accepted = 0;

    for (size_t done = 0; done < count; done += CLAIM) {
        size_t rows = gv_min(count - done, CLAIM), row = shim_claim_index(sink, rows);

        for (size_t i = 0; row != SIZE_MAX && i < COLUMNS && k->columns[i]; i++)
            store_rows(k->columns[i], row, rows);
        accepted += row == SIZE_MAX ? 0 : rows;
    }
    leave(k);
    return accepted;
}

static void truncate_to(struct kernel *k, size_t size)
{
    shim_truncate(enter(k), size);
    leave(k);
}

static void check_indices(const gpuvec *v, size_t count)
{
    size_t element_size = gpuvec_element_size(v);
    uint64_t *words = (uint64_t *)zero_bytes(element_size * count);

    for (size_t i = 0; i < count * element_size / 8; i++)
        words[i] = i;
    HOLDS(v, words, count);
    AT_MOST(count, gpuvec_capacity(v));
    AT_MOST(element_size * gpuvec_capacity(v), gpuvec_bytes_held(v));
    free(words);
}

static void *push_in_rounds(void *unused)
{
    const size_t counts[] = {0, 100, 700001, 5, 300000};
    gpuvec *v = new_mapped(8);
    void *data = gpuvec_data(v);
    size_t total = 0, refused = 1;

    for (size_t i = 0; i < GV_LENGTH(counts); i++) {
        struct kernel kernel = begin(v);

        EQUAL(push(&kernel, counts[i]), counts[i]);
        OK(gpuvec_push_end(v, &refused, NULL));
        EQUAL(refused, 0);
        total += counts[i];
        check_indices(v, total);
        if (i == 2)
            OK(gpuvec_shrink_to_fit(v, NULL));
    }
    TRUE(gpuvec_data(v) == data);
    destroy(v);
    return unused;
}

START_TEST(several_arrays_grow_under_their_kernels_at_once)
{
    pthread_t threads[3];

    device();
    for (size_t i = 0; i < GV_LENGTH(threads); i++)
        TRUE(pthread_create(&threads[i], NULL, push_in_rounds, NULL) == 0);
    for (size_t i = 0; i < GV_LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    EQUAL(device()->arrays, 0);
}
END_TEST

static void await_nap_of(long long nanoseconds)
{
    struct gv_grower *grower = gv_grower(device());

    for (long long nap = 0; nap < nanoseconds; usleep(1000)) {
        pthread_mutex_lock(&grower->lock);
        nap = grower->nap;
        pthread_mutex_unlock(&grower->lock);
    }
}

START_TEST(the_grower_dozes_in_an_idle_push_and_sleeps_between_pushes)
{
    gpuvec *v = new_mapped(8);
    struct kernel kernel = begin(v);

    await_nap_of(10000000);
    EQUAL(push(&kernel, 5), 5);
    OK(gpuvec_push_end(v, NULL, NULL));
    destroy(v);
    await_nap_of(1000000000);
    push_in_rounds(NULL);
}
END_TEST

static void *push_five(void *kernel)
{
    EQUAL(push(kernel, 5), 5);
    return NULL;
}

/* On one core the grower may get no turn. Here it is stuck in the driver for another array. */
START_TEST(a_caller_that_waits_does_the_growing)
{
    gpuvec *stuck = new_mapped(8), *v = new_mapped(8);
    struct kernel first = begin(stuck), second = begin(v);
    pthread_t thread;
    size_t mapped;

    fake_stall("MemCreate");
    TRUE(pthread_create(&thread, NULL, push_five, &first) == 0);
    fake_await_stall();
    __atomic_store_n(&second.sink.mailbox->needed, 1, __ATOMIC_RELAXED);
    enter_context();
    fake_occupy(NULL);
    leave_context();
    mapped = fake_calls_to("MemMap");
    OK(gpuvec_push_end(v, NULL, NULL));
    EQUAL(fake_calls_to("MemMap"), mapped + 1);

    fake_proceed();
    pthread_join(thread, NULL);
    OK(gpuvec_push_end(stuck, NULL, NULL));
    destroy(stuck);
    destroy(v);
}
END_TEST

/* Pushes past what can be had. What was accepted stays, and the array works on. */
static size_t overflow(gpuvec *v, size_t count, const char *cause)
{
    struct kernel kernel = begin(v);
    size_t accepted = push(&kernel, count), refused;

    FAILS(gpuvec_push_end(v, &refused, NULL), GPUVEC_ERR_FULL);
    SAYS(cause);
    EQUAL(refused, count - accepted);
    check_indices(v, accepted);
    OK(gpuvec_resize(v, 0, NULL));
    destroy(v);
    return accepted;
}

static gpuvec *with_capacity(gpuvec *v, size_t capacity)
{
    OK(gpuvec_reserve(v, capacity, NULL));
    return v;
}

static gpuvec_options *new_options(unsigned timeout_ms)
{
    gpuvec_options *options;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_push_timeout(options, timeout_ms));
    return options;
}

static gpuvec *made_with(gpuvec_options *options)
{
    gpuvec *v;

    OK(gpuvec_create(&v, device(), 8, options));
    gpuvec_options_destroy(options);
    return v;
}

START_TEST(a_refusal_keeps_what_was_accepted_and_names_its_cause)
{
    setenv("GPUVEC_FAKE_TAKEN", "0:1000M", 1);
    EQUAL(overflow(new_array(8, (struct recipe){.max_size = 400500}), 500000, "maximum"), 400000);
    AT_MOST(21 * GV_MIB / 8, overflow(new_mapped(8), 4 * GV_MIB, "out of memory"));
    EQUAL(overflow(with_capacity(new_array(8, kinds[1].recipe), 2000), 5000, "moving"), 2000);
    FAILS(gpuvec_options_set_push_timeout(NULL, 0), GPUVEC_ERR_INVALID);
    EQUAL(overflow(with_capacity(made_with(new_options(0)), 2000), 5000, "live growth is off"),
          2000);
}
END_TEST

START_TEST(a_timeout_names_who_was_late)
{
    gpuvec *v = made_with(new_options(2)), *other = made_with(new_options(2));
    struct kernel kernel = begin(v);
    struct gv_grower *grower = gv_grower(device());
    const struct gv_channel *channel;

    pthread_mutex_lock(&grower->lock); /* as if its thread got no processor */
    EQUAL(push(&kernel, 5), 0);
    kernel.sink.mailbox->needed = kernel.sink.mailbox->reached = 0; /* so no growth follows */
    pthread_mutex_unlock(&grower->lock);
    FAILS(gpuvec_push_end(v, NULL, NULL), GPUVEC_ERR_FULL);
    SAYS("not mapped in time: the host was too busy");

    kernel = begin(other);
    fake_stall("MemCreate");
    EQUAL(push(&kernel, 5), 0);
    fake_await_stall();
    usleep(50000);
    fake_proceed();
    channel = other->channel;
    FAILS(gpuvec_push_end(other, NULL, NULL), GPUVEC_ERR_FULL);
    if (channel->pace.longest_absence < 50000000) { /* or else this machine is too busy too */
        SAYS("not mapped in time: the driver took");
        SAYS("another thread pins memory");
    }
    EQUAL(gpuvec_bytes_held(other), 0);
    destroy(v);
    destroy(other);
}
END_TEST

START_TEST(the_default_wait_is_long_unless_a_watchdog_would_end_it)
{
    gpuvec_sink sink;
    gpuvec *v;

    pose_as("WATCHDOG", _i ? "1" : "0");
    v = new_mapped(8);
    OK(gpuvec_push_begin(v, &sink, NULL));
    EQUAL(sink.timeout_ms, _i ? 1000 : 10000);
    OK(gpuvec_push_end(v, NULL, NULL));
    destroy(v);
}
END_TEST

START_TEST(a_thousand_pushes_pin_and_allocate_a_few_times)
{
    static gpuvec *arrays[1000];
    size_t before;

    device();
    before = fake_calls_to("MemHostRegister") + fake_calls_to("MemAlloc");
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        OK(gpuvec_push_begin(arrays[i] = new_mapped(8), &(gpuvec_sink){0}, NULL));
    AT_MOST(fake_calls_to("MemHostRegister") + fake_calls_to("MemAlloc") - before, 6);
    for (size_t i = 0; i < GV_LENGTH(arrays); i++) {
        OK(gpuvec_push_end(arrays[i], NULL, NULL));
        destroy(arrays[i]);
    }
}
END_TEST

START_TEST(an_array_that_spills_is_pushed_past_the_card)
{
    gpuvec_options *options = new_options(1000);

    setenv("GPUVEC_FAKE_MEMORY", "16M", 1);
    OK(gpuvec_options_set_spill(options, 8 * GV_MIB, 12 * GV_MIB));
    AT_MOST(20 * GV_MIB / 8 - CLAIM, overflow(made_with(options), 3 * GV_MIB, "refused"));
}
END_TEST

static void destroy_columns(gpuvec *const *columns, size_t rows)
{
    for (size_t i = 0; i < COLUMNS; i++) {
        check_indices(columns[i], rows);
        destroy(columns[i]);
    }
}

START_TEST(columns_fill_the_card_in_step_and_grow_on_once_there_is_room)
{
    const size_t count = 2 * GV_MIB;
    size_t accepted, refused;
    struct kernel kernel;
    gpuvec *ballast;

    setenv("GPUVEC_FAKE_MEMORY", "16G", 1);
    ballast = with_capacity(new_mapped(1), free_memory() - 70 * GV_MIB);
    kernel = begin_columns((gpuvec *[]){new_mapped(16), new_mapped(8), new_mapped(24)}, COLUMNS);
    accepted = push(&kernel, count);
    FAILS(gpuvec_push_sync(kernel.columns[1], &refused, NULL), GPUVEC_ERR_FULL);
    SAYS("out of memory");
    EQUAL(refused, count - accepted);
    AT_MOST(45 * GV_MIB, 48 * accepted);
    for (size_t i = 0; i < COLUMNS; i++)
        check_indices(kernel.columns[i], accepted);

    destroy(ballast);
    EQUAL(push(&kernel, refused), refused);
    OK(gpuvec_push_end(kernel.columns[2], &refused, NULL));
    destroy_columns(kernel.columns, count);
}
END_TEST

START_TEST(a_column_that_cannot_grow_stops_the_others)
{
    gpuvec *fixed = with_capacity(new_array(16, kinds[1].recipe), 3000);
    struct kernel kernel = begin_columns((gpuvec *[]){new_mapped(8), fixed, new_mapped(24)}, 3);

    EQUAL(push(&kernel, 5000), 3000);
    FAILS(gpuvec_push_end(fixed, NULL, NULL), GPUVEC_ERR_FULL);
    SAYS("moving");
    destroy_columns(kernel.columns, 3000);
}
END_TEST

static void expect_bad_columns(gpuvec *one, gpuvec *other, const char *words)
{
    FAILS(gpuvec_push_begin_columns((gpuvec *[]){one, other}, 2, &(gpuvec_sink){0}, NULL),
          GPUVEC_ERR_INVALID);
    SAYS(words);
    OK(gpuvec_set_size(one, 0)); /* no push is open */
}

START_TEST(columns_must_make_a_table)
{
    gpuvec *v = new_mapped(8), *other = new_mapped(4), *on_cpu;
    gpuvec_device *cpu;
    gpuvec_sink sink;

    FAILS(gpuvec_push_begin_columns(NULL, 1, &sink, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_begin_columns(&v, 0, &sink, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_begin_columns(&v, 1, NULL, NULL), GPUVEC_ERR_INVALID);
    expect_bad_columns(v, NULL, "NULL");
    expect_bad_columns(v, v, "twice");
    OK(gpuvec_device_open(&cpu, GPUVEC_DEVICE_CPU));
    OK(gpuvec_create(&on_cpu, cpu, 8, NULL));
    expect_bad_columns(v, on_cpu, "another device");
    OK(gpuvec_push_begin(other, &sink, NULL));
    expect_bad_columns(v, other, "a push is open");
    OK(gpuvec_push_end(other, NULL, NULL));
    OK(gpuvec_resize(other, 1, NULL));
    expect_bad_columns(v, other, "rows");
    destroy(on_cpu);
    gpuvec_device_close(cpu);
    destroy(other);
    destroy(v);
}
END_TEST

START_TEST(an_open_push_refuses_every_other_change)
{
    gpuvec *v = new_mapped(8);
    struct kernel kernel;
    uint64_t word = 0;
    size_t refused;

    FAILS(gpuvec_push_end(v, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_end(NULL, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_sync(v, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_order(v, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_begin(v, NULL, NULL), GPUVEC_ERR_INVALID);
    OK(gpuvec_append(v, &word, 1, NULL));
    kernel = begin(v);
    OK(gpuvec_push_sync(v, NULL, NULL));
    FAILS(gpuvec_push_order(v, SIZE_MAX, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_order(v, (size_t)1 << 40, NULL), GPUVEC_ERR_NO_MEMORY);
    FAILS(gpuvec_push_begin(v, &(gpuvec_sink){0}, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_reserve(v, 9, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_resize(v, 0, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_set_size(v, 0), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_append(v, &word, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_write(v, 0, 1, &word, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_fill(v, 0, 1, &word, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_shrink_to_fit(v, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_destroy(v, NULL), GPUVEC_ERR_INVALID);
    SAYS("a push is open");
    HOLDS(v, &word, 1);

    TRUE(!shim_push_byte(enter(&kernel)));
    leave(&kernel);
    push(&kernel, 9);
    FAILS(gpuvec_push_sync(v, &refused, NULL), GPUVEC_ERR_INVALID);
    SAYS("element size");
    EQUAL(refused, 1);
    OK(gpuvec_push_end(v, NULL, NULL));
    check_indices(v, 10);
    destroy(v);
}
END_TEST

START_TEST(a_shared_array_is_never_truncated_below_what_may_be_published)
{
    gpuvec *v = new_mapped(8);
    struct gv_share share = {0};
    struct kernel kernel;

    v->share = &share; /* All that a push asks is whether there is one. */
    OK(gpuvec_resize(v, 1, NULL));
    kernel = begin(v);
    push(&kernel, 50);
    truncate_to(&kernel, 0);
    push(&kernel, 29);
    FAILS(gpuvec_push_sync(v, NULL, NULL), GPUVEC_ERR_INVALID);
    SAYS("shared");
    push(&kernel, 50);
    truncate_to(&kernel, 40);
    OK(gpuvec_push_sync(v, NULL, NULL));
    truncate_to(&kernel, 39);
    FAILS(gpuvec_push_end(v, NULL, NULL), GPUVEC_ERR_INVALID);
    check_indices(v, 40);
    v->share = NULL;
    destroy(v);
}
END_TEST

static void expect_fresh_turns(struct kernel *k, size_t blocks)
{
    unsigned long long last = 1;

    enter(k);
    EQUAL(k->counters.order.turn_count, blocks);
    fake_load(&last, k->counters.order.turns + blocks - 1, sizeof last);
    EQUAL(last, 0);
    fake_store(k->counters.order.turns + blocks - 1, &blocks, sizeof blocks);
}

START_TEST(a_captured_order_outlives_a_larger_one)
{
    gpuvec *v = new_mapped(8);
    struct kernel kernel = begin(v);
    size_t before = free_memory();
    CUgraphExec runnable;
    CUstream stream;
    CUgraph graph;

    enter_context();
    stream = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(gpuvec_push_order(v, 7, stream));
    FAILS(gpuvec_push_sync(v, NULL, stream), GPUVEC_ERR_UNSUPPORTED);
    CU(cu.StreamEndCapture(stream, &graph));
    CU(cu.GraphInstantiateWithFlags(&runnable, graph, 0));
    for (int i = 0; i < 2; i++) {
        OK(gpuvec_push_order(v, 2 * GV_MIB, stream));
        OK(gpuvec_push_sync(v, NULL, stream));
        expect_fresh_turns(&kernel, 2 * GV_MIB);
        CU(cu.GraphLaunch(runnable, stream));
        OK(gpuvec_push_sync(v, NULL, stream));
        expect_fresh_turns(&kernel, 7);
    }
    OK(gpuvec_push_end(v, NULL, stream));
    EQUAL(free_memory(), before);
    CU(cu.GraphExecDestroy(runnable));
    CU(cu.GraphDestroy(graph));
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    destroy(v);
}
END_TEST

START_TEST(every_call_of_the_grower_may_fail)
{
    const size_t count = 50000;
    bool failed = true;

    setenv("GPUVEC_FAKE_GRANULARITY", "64K", 1);
    for (size_t nth = 1; failed; nth++) {
        gpuvec *columns[] = {new_mapped(8), new_mapped(16), new_mapped(24)};
        struct kernel kernel = begin_columns(columns, COLUMNS);
        size_t accepted, refused;

        note("call %zu", nth);
        fake_fail(nth, _i / 2, _i % 2 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN);
        accepted = push(&kernel, count);
        failed = fake_failed_call();
        fake_fail(0, false, 0);
        FAILS(gpuvec_push_sync(columns[0], &refused, NULL),
              accepted < count ? GPUVEC_ERR_FULL : GPUVEC_OK);
        TRUE(failed || accepted == count);
        if (accepted < count)
            SAYS(_i % 2 ? "out of memory" : "CUDA_ERROR_UNKNOWN");
        EQUAL(refused, count - accepted);

        EQUAL(push(&kernel, refused), refused);
        OK(gpuvec_push_end(columns[0], NULL, NULL));
        destroy_columns(columns, count);
    }
    EQUAL(device()->arrays, 0);
}
END_TEST

START_TEST(a_failed_sync_loses_no_refusal)
{
    bool failed = true;

    for (size_t nth = 1; failed; nth++) {
        gpuvec *v = with_capacity(new_array(8, (struct recipe){.max_size = 2500}), 2500);
        struct kernel kernel = begin(v);
        size_t first, second;
        gpuvec_status status;

        note("call %zu", nth);
        EQUAL(push(&kernel, 5000), 2000);
        fake_fail(nth, false, CUDA_ERROR_UNKNOWN);
        status = gpuvec_push_sync(v, &first, NULL);
        failed = fake_failed_call();
        fake_fail(0, false, 0);
        EQUAL(gpuvec_size(v), status == GPUVEC_ERR_FULL ? 2000 : 0);
        FAILS(gpuvec_push_end(v, &second, NULL), first ? GPUVEC_OK : GPUVEC_ERR_FULL);
        EQUAL(first + second, 3000);
        check_indices(v, 2000);
        destroy(v);
    }
}
END_TEST

START_TEST(a_child_can_close_a_push_that_it_inherits)
{
    gpuvec *v = new_mapped(8);
    struct kernel kernel = begin(v);
    pid_t child = fork();
    int status;

    if (child == 0) {
        bool clean = gpuvec_push_sync(v, NULL, NULL) == GPUVEC_ERR_DRIVER &&
                     gpuvec_push_end(v, NULL, NULL) == GPUVEC_ERR_DRIVER &&
                     !gpuvec_destroy(v, NULL);

        close_device();
        _exit(!clean);
    }
    TRUE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    push(&kernel, 5);
    OK(gpuvec_push_end(v, NULL, NULL));
    check_indices(v, 5);
    destroy(v);
}
END_TEST

/* No growth can answer a need past the maximum, so the grower comes back to it without a pause. */
START_TEST(a_push_ends_although_its_news_does_not)
{
    gpuvec *v = new_array(8, (struct recipe){.max_size = CLAIM});
    struct kernel k = begin(v);

    EQUAL(push(&k, CLAIM), CLAIM);
    __atomic_store_n(&k.sink.mailbox->needed, 2 * CLAIM, __ATOMIC_RELAXED);
    usleep(50000); /* longer than its longest nap */
    OK(gpuvec_push_end(v, NULL, NULL));
    EQUAL(gpuvec_size(v), CLAIM);
    destroy(v);
}
END_TEST

void add_pushing_tests(void)
{
    TCase *pushing = ADD_TESTS(
        "pushing", "threads", several_arrays_grow_under_their_kernels_at_once,
        the_grower_dozes_in_an_idle_push_and_sleeps_between_pushes,
        a_caller_that_waits_does_the_growing, a_refusal_keeps_what_was_accepted_and_names_its_cause,
        a_timeout_names_who_was_late, an_array_that_spills_is_pushed_past_the_card,
        columns_fill_the_card_in_step_and_grow_on_once_there_is_room,
        a_column_that_cannot_grow_stops_the_others, columns_must_make_a_table,
        an_open_push_refuses_every_other_change,
        a_shared_array_is_never_truncated_below_what_may_be_published,
        a_captured_order_outlives_a_larger_one, a_failed_sync_loses_no_refusal,
        a_child_can_close_a_push_that_it_inherits);

    tcase_add_test(pushing, a_push_ends_although_its_news_does_not);
    tcase_add_test(pushing, a_thousand_pushes_pin_and_allocate_a_few_times);
    tcase_add_loop_test(pushing, the_default_wait_is_long_unless_a_watchdog_would_end_it, 0, 2);
    tcase_add_loop_test(pushing, every_call_of_the_grower_may_fail, 0, 4);
}
