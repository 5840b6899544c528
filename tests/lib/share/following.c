/* SPDX-License-Identifier: MIT */
/* What readers see, and when. */
#include "sharing.h"

#include "clock.h"
#include "share/private.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

START_TEST(a_reader_sees_only_what_is_published)
{
    struct remote writer = spawn();
    size_t size = 3 * call(writer, do_create, 0) + 5;

    EQUAL(do_attach(0), 0);
    EQUAL(gpuvec_element_size(array), sizeof(uint64_t));
    call(writer, do_append, size);
    OK(gpuvec_follow(array, 1, 20));
    EQUAL(gpuvec_size(array), 0);

    call(writer, do_publish, 0);
    call(writer, do_append, 7);
    EQUAL(gpuvec_size(array), 0);
    EQUAL(do_follow(1), size);
    EQUAL(gpuvec_capacity(array), size);
    FAILS(gpuvec_read(array, size, 1, &(uint64_t){0}, NULL), GPUVEC_ERR_INVALID);

    note("running out of time takes in what there is");
    call(writer, do_publish, size);
    OK(gpuvec_follow(array, SIZE_MAX, 0));
    EQUAL(gpuvec_size(array), 2 * size + 7);

    note("the last elements come before the end does");
    call(writer, do_publish, 1);
    call(writer, do_append, 9);
    dismiss(writer);
    EQUAL(do_follow(SIZE_MAX), 2 * size + 8);
    FAILS(gpuvec_follow(array, 0, 0), GPUVEC_ERR_ENDED);
    FAILS(gpuvec_follow(array, SIZE_MAX, LONG_MS), GPUVEC_ERR_ENDED);
    SAYS("the writer is gone");
    verify(array);
    do_destroy(0);
}
END_TEST

START_TEST(readers_attach_at_any_time)
{
    struct remote readers[] = {spawn(), spawn(), spawn()};
    size_t size = 0;

    do_create(0);
    for (size_t i = 0; i < GV_LENGTH(readers); i++) {
        EQUAL(call(readers[i], do_attach, 0), size);
        begin(readers[i], do_follow_to_end, 0);
        for (int round = 0; round < 40; round++)
            size = do_publish(random_below(granule() / 4));
    }
    note("destroying finishes what was asked for");
    size = do_append(granule());
    OK(gpuvec_publish(array, NULL));
    do_destroy(0);
    for (size_t i = 0; i < GV_LENGTH(readers); i++) {
        EQUAL(finish(readers[i]), size);
        dismiss(readers[i]);
    }
}
END_TEST

START_TEST(readers_have_the_memory_itself)
{
    struct remote reader = spawn();
    gpuvec *own;
    uint64_t word = 0;

    do_create(0);
    do_publish(10);
    own = new_reader();
    OK(gpuvec_write(array, 3, 1, &(uint64_t){42}, NULL));
    OK(gpuvec_sync(device(), NULL));
    OK(gpuvec_read(own, 3, 1, &word, NULL));
    EQUAL(word, 42);

    note("a reader that leaves takes nothing with it");
    OK(gpuvec_write(array, 3, 1, &(uint64_t){word_at(3)}, NULL));
    destroy(own);
    EQUAL(call(reader, do_attach, 0), 10);
    dismiss(reader);
    verify(array);
    do_destroy(0);
}
END_TEST

START_TEST(elements_may_straddle_pieces)
{
    size_t size = device()->granularity * 2 / 3 + 1, length;
    gpuvec_options *options = shared_options(PATH);
    unsigned char *bytes = random_bytes(5 * size);
    gpuvec *writer, *reader;

    OK(gpuvec_options_set_max_size(options, 5));
    FAILS(gpuvec_private_options_set_label(options, bytes, 257), GPUVEC_ERR_INVALID);
    OK(gpuvec_private_options_set_label(options, bytes, 256));
    OK(gpuvec_create(&writer, device(), size, options));
    gpuvec_options_destroy(options);
    reader = new_reader();
    SAME_BYTES(gpuvec_private_label(reader, &length), bytes, 256);
    EQUAL(length, 256);
    EQUAL(gpuvec_element_size(reader), size);
    for (size_t i = 0; i < 5; i++) {
        OK(gpuvec_append(writer, bytes + i * size, 1, NULL));
        publish_now(writer);
        OK(gpuvec_follow(reader, i + 1, LONG_MS));
        HOLDS(reader, bytes, i + 1);
    }
    destroy(writer);
    destroy(reader);
    free(bytes);
}
END_TEST

static void ignore(int signal)
{
    (void)signal;
}

static long switches(void)
{
    struct rusage usage;

    TRUE(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

static long long thread_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * GV_SECOND + time.tv_nsec;
}

START_TEST(waiting_sleeps_for_the_whole_time)
{
    gpuvec *writer = new_writer(), *reader = new_reader();
    long long start = gv_now(), used = thread_time();
    long before = switches();

    TRUE(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
    TRUE(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL) == 0);
    OK(gpuvec_follow(reader, 1, 200));
    TRUE(gv_now() - start >= 200 * GV_MILLISECOND);
    TRUE(thread_time() - used < 50 * GV_MILLISECOND);
    TRUE(switches() - before < 10);
    destroy(reader);
    destroy(writer);
}
END_TEST

static void *follow_to_end(void *size)
{
    gpuvec *reader = new_reader();
    gpuvec_status status;

    *(_Atomic size_t *)size = 0;
    while (!(status = gpuvec_follow(reader, gpuvec_size(reader) + 1, LONG_MS)))
        continue;
    FAILS(status, GPUVEC_ERR_ENDED);
    verify(reader);
    *(_Atomic size_t *)size = gpuvec_size(reader);
    destroy(reader);
    return NULL;
}

START_TEST(threads_of_the_writer_can_be_readers)
{
    _Atomic size_t sizes[] = {1, 1, 1};
    pthread_t threads[GV_LENGTH(sizes)];
    size_t size = 0;

    do_create(0);
    for (size_t i = 0; i < GV_LENGTH(threads); i++) {
        TRUE(pthread_create(&threads[i], NULL, follow_to_end, (void *)&sizes[i]) == 0);
        while (sizes[i])
            do_publish(1);
        size = do_pieces(8);
    }
    do_destroy(0);
    for (size_t i = 0; i < GV_LENGTH(threads); i++) {
        pthread_join(threads[i], NULL);
        EQUAL(sizes[i], size);
    }
}
END_TEST

static void change_at_random(gpuvec *writer, size_t published)
{
    size_t size = gpuvec_size(writer), smaller = random_below(size + 1);
    gpuvec_status allowed = smaller < published ? GPUVEC_ERR_INVALID : GPUVEC_OK;

    switch (random_below(6)) {
    case 0:
        FAILS(gpuvec_set_size(writer, smaller), allowed);
        break;
    case 1:
        OK(gpuvec_resize(writer, published + random_below(size - published + 1), NULL));
        break;
    case 2:
        OK(gpuvec_reserve(writer, size + random_below(3 * granule()), NULL));
        break;
    case 3:
        OK(gpuvec_shrink_to_fit(writer, NULL));
        break;
    default:
        append_words(writer, random_below(granule()));
    }
}

START_TEST(readers_agree_with_a_model)
{
    gpuvec *writer = new_writer(), *readers[3] = {0};
    size_t published = 0;

    for (int round = 0; round < 300; round++) {
        gpuvec **reader = &readers[random_below(GV_LENGTH(readers))];

        note("round %d", round);
        change_at_random(writer, published);
        if (random_below(4) == 0) {
            publish_now(writer);
            published = gpuvec_size(writer);
        }
        if (!*reader)
            *reader = new_reader();
        OK(gpuvec_follow(*reader, published, LONG_MS));
        EQUAL(gpuvec_size(*reader), published);
        if (random_below(20) == 0) {
            verify(*reader);
            destroy(*reader);
            *reader = NULL;
        }
    }
    verify(writer);
    destroy(writer);
    for (size_t i = 0; i < GV_LENGTH(readers); i++) {
        if (readers[i])
            verify(readers[i]);
        destroy(readers[i]);
    }
}
END_TEST

void add_following_tests(void)
{
    ADD_SHARING_TESTS("following", "", a_reader_sees_only_what_is_published,
                      readers_attach_at_any_time, readers_have_the_memory_itself,
                      elements_may_straddle_pieces, waiting_sleeps_for_the_whole_time);
    ADD_SHARING_TESTS("threads", "threads", threads_of_the_writer_can_be_readers,
                      readers_agree_with_a_model);
}
