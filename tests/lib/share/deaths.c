/* SPDX-License-Identifier: MIT */
/* Processes that are killed, stopped or forked. */
#include "sharing.h"

#include "clock.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each process takes a real driver most of a second to start. */
static size_t stride(void)
{
    return setting("GPUVEC_TEST_STRIDE", target == GPU ? 3 : 1);
}

static size_t doom(size_t nth)
{
    device();
    die_at_call(nth);
    return granule();
}

static bool lives(struct remote remote, step *run, size_t argument, size_t *result)
{
    begin(remote, run, argument);
    return survives(remote, result);
}

static size_t try_to_attach(size_t unused)
{
    gpuvec_status status = gpuvec_attach(&array, device(), PATH);

    (void)unused;
    if (status)
        FAILS(status, GPUVEC_ERR_ENDED);
    return !status;
}

static size_t take_all_that_is_left(size_t unused)
{
    size_t size = do_follow_to_end(unused);

    EXPECT(!strstr(gpuvec_last_error(), "only"), "something published did not arrive");
    do_destroy(0);
    return size;
}

/* Returns whether the writer lived to the end. Its successor must replace its socket. */
static bool kill_writer_at(size_t nth, struct remote reader)
{
    struct remote writer = spawn();
    size_t batch = call(writer, doom, nth) + 3, published = 0, size;
    bool alive = lives(writer, do_create, 0, &size) && lives(writer, do_publish, batch, &published);
    bool attached = call(reader, try_to_attach, 0);

    for (int i = 0; alive && i < 3; i++)
        alive = lives(writer, do_publish, batch, &published);
    alive = alive && lives(writer, do_append, 5, &size) && lives(writer, do_destroy, 0, &size);
    TRUE(attached || !alive);
    if (attached) {
        /* It has not followed once while the writer lived. */
        size = call(reader, take_all_that_is_left, 0);
        EXPECT(size == published || (!alive && size == published + batch),
               "the reader has %zu of %zu elements", size, published);
    }
    if (alive)
        dismiss(writer);
    return alive;
}

START_TEST(the_writer_is_killed_at_every_step)
{
    struct remote reader = spawn();
    size_t nth = 1;

    for (; note("call %zu", nth), !kill_writer_at(nth, reader); nth += stride())
        continue;
    TRUE(nth > 20);
    dismiss(reader);
}
END_TEST

static bool kill_reader_at(size_t nth, struct remote writer)
{
    struct remote reader = spawn();
    size_t batch = call(reader, doom, nth), size;
    bool alive = lives(reader, do_attach, 0, &size);

    for (int i = 0; i < 2; i++) {
        size_t published = call(writer, do_publish, batch);

        alive = alive && lives(reader, do_follow, published, &size);
        TRUE(!alive || size == published);
    }
    alive = alive && lives(reader, do_destroy, 0, &size);
    if (alive)
        dismiss(reader);
    return alive;
}

START_TEST(a_reader_is_killed_at_every_step)
{
    struct remote writer = spawn(), witness = spawn();
    bool alive = false;
    size_t nth = 1;

    for (; !alive; nth += stride()) {
        size_t before, size;

        note("call %zu", nth);
        call(writer, do_create, 0);
        call(writer, do_pieces, 2);
        call(witness, do_attach, 0);
        before = call(writer, do_count_descriptors, 0);
        alive = kill_reader_at(nth, writer);
        size = call(writer, do_publish, 1);
        EQUAL(call(witness, do_follow, size), size);
        call(witness, do_destroy, 0);
        while (call(writer, do_count_descriptors, 0) >= before)
            gv_nap(GV_MILLISECOND);
        call(writer, do_destroy, 0);
    }
    TRUE(nth > 15);
    dismiss(writer);
    dismiss(witness);
}
END_TEST

START_TEST(a_killed_writer_wakes_the_sleepers_and_leaves_all_to_the_stopped)
{
    struct remote writer = spawn(), asleep = spawn(), stopped = spawn();
    size_t size;

    call(writer, do_create, 0);
    call(asleep, do_attach, 0);
    call(stopped, do_attach, 0);
    stop(stopped);
    size = call(writer, do_pieces, 20);
    EQUAL(call(asleep, do_follow, size), size);
    begin(asleep, take_all_that_is_left, 0);
    call(writer, do_append, 100);
    slay(writer);
    EQUAL(finish(asleep), size);
    TRUE(kill(stopped.pid, SIGCONT) == 0);
    EQUAL(call(stopped, take_all_that_is_left, 0), size);
    dismiss(asleep);
    dismiss(stopped);
}
END_TEST

static size_t outlast_timeouts(size_t size)
{
    OK(gpuvec_follow(array, size + 1, 30));
    return gpuvec_size(array);
}

START_TEST(a_stopped_writer_holds_no_reader_past_its_time)
{
    struct remote writer = spawn(), reader = spawn();
    size_t size;

    call(writer, do_create, 0);
    call(reader, do_attach, 0);
    size = call(writer, do_pieces, 3);
    stop(writer);
    EQUAL(call(reader, outlast_timeouts, size), size);
    dismiss(reader);
    hurry();
    FAILS(gpuvec_attach(&array, device(), PATH), GPUVEC_ERR_ENDED);
    SAYS("not answered");
    slay(writer);
}
END_TEST

/* The child stays until it is killed, after it has tried the array and destroyed it or not. */
static size_t fork_child(size_t destroys)
{
    int done[2];
    pid_t child;

    TRUE(pipe(done) == 0);
    child = fork();
    if (child == 0) {
        FAILS(gpuvec_publish(array, NULL), GPUVEC_ERR_INVALID);
        FAILS(gpuvec_follow(array, 0, 0), GPUVEC_ERR_INVALID);
        FAILS(gpuvec_append(array, &(uint64_t){0}, 1, NULL), GPUVEC_ERR_INVALID);
        if (destroys)
            do_destroy(0);
        TRUE(write(done[1], "", 1) == 1);
        alarm(LONG_MS / 500);
        pause();
    }
    close(done[1]);
    if (read(done[0], &(char){0}, 1) != 1)
        _exit(EXIT_FAILURE);
    close(done[0]);
    return (size_t)child;
}

START_TEST(forked_children_are_neither_writers_nor_readers)
{
    struct remote writer = spawn(), reader = spawn();
    size_t children[4], size;

    call(writer, do_create, 0);
    call(writer, do_pieces, 2);
    call(reader, do_attach, 0);
    for (size_t i = 0; i < GV_LENGTH(children); i++)
        children[i] = call(i < 2 ? writer : reader, fork_child, i % 2);
    size = call(writer, do_pieces, 2);
    EQUAL(call(reader, do_follow, size), size);
    EQUAL(do_attach(0), size);
    do_destroy(0);

    slay(writer);
    EQUAL(call(reader, take_all_that_is_left, 0), size);
    destroy(new_writer());
    for (size_t i = 0; i < GV_LENGTH(children); i++)
        TRUE(kill((pid_t)children[i], SIGKILL) == 0);
    dismiss(reader);
}
END_TEST

static size_t look_at_free_memory(size_t unused)
{
    (void)unused;
    return free_memory();
}

START_TEST(the_card_is_free_when_the_last_process_has_gone)
{
    struct remote writer = spawn(), reader = spawn(), stopped = spawn();
    size_t before = free_memory(), margin = 64 * GV_MIB, without, with;

    call(writer, do_create, 0);
    call(stopped, do_attach, 0);
    stop(stopped);
    call(reader, look_at_free_memory, 0);
    for (int i = 0; i < 8; i++)
        call(writer, do_publish, margin / sizeof(uint64_t));
    without = free_memory();
    call(reader, do_attach, 0);
    AT_MOST(without, free_memory() + margin);

    slay(writer);
    slay(stopped);
    with = free_memory();
    call(reader, take_all_that_is_left, 0);
    TRUE(free_memory() > with + 7 * margin);
    slay(reader);
    AT_MOST(before, free_memory() + margin);
}
END_TEST

void add_death_tests(void)
{
    ADD_SHARING_TESTS("writer-killed", "", the_writer_is_killed_at_every_step);
    ADD_SHARING_TESTS("reader-killed", "", a_reader_is_killed_at_every_step);
    ADD_SHARING_TESTS("deaths", "",
                      a_killed_writer_wakes_the_sleepers_and_leaves_all_to_the_stopped,
                      a_stopped_writer_holds_no_reader_past_its_time,
                      forked_children_are_neither_writers_nor_readers);
    if (target == GPU)
        ADD_SHARING_TESTS("memory", "alone", the_card_is_free_when_the_last_process_has_gone);
}
