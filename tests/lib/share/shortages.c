/* SPDX-License-Identifier: MIT */
/* Fails the first call of some kind in a shared array's life, then the second, and so on. */
#include "sharing.h"

#include "../../support/faults.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct fault *fault;

/* After a failure, which must be the fault's and must change nothing, the fault is lifted. */
static bool must_repeat(gpuvec_status status, const gpuvec *v, const struct outline *before)
{
    if (!status)
        return false;
    TRUE(fault->failed_call());
    EXPECT(status == fault->status, "%s led to \"%s\"", fault->failed_call(),
           gpuvec_strerror(status));
    if (v) {
        TRUE(gpuvec_data(v) == before->data);
        EQUAL(gpuvec_size(v), before->size);
    }
    return true;
}

/* The fault strikes once, in this thread or in one of the library's, so a second try succeeds. */
#define SURELY(v, call) \
    do { \
        struct outline before = (v) ? outline_of(v) : (struct outline){0}; \
        if (must_repeat(call, v, &before)) \
            OK(call); \
    } while (0)

static void live_once(const gpuvec_options *options, const uint64_t *words, size_t batch)
{
    gpuvec *writer = NULL, *reader = NULL;
    gpuvec_status status = gpuvec_create(&writer, device(), sizeof *words, options);

    if (must_repeat(status, NULL, NULL)) {
        TRUE(!writer && access(PATH, F_OK) != 0);
        OK(gpuvec_create(&writer, device(), sizeof *words, options));
    }
    for (size_t size = batch; size <= 3 * batch; size += batch) {
        SURELY(writer, gpuvec_append(writer, words + size - batch, batch, NULL));
        SURELY(writer, gpuvec_publish(writer, NULL));
        if (!reader)
            SURELY(reader, gpuvec_attach(&reader, device(), PATH));
        SURELY(reader, gpuvec_follow(reader, size, LONG_MS));
        EQUAL(gpuvec_size(reader), size);
    }
    SURELY(writer, gpuvec_destroy(writer, NULL));
    status = gpuvec_follow(reader, SIZE_MAX, LONG_MS);
    if (status != GPUVEC_ERR_ENDED && must_repeat(status, NULL, NULL))
        status = gpuvec_follow(reader, SIZE_MAX, LONG_MS);
    FAILS(status, GPUVEC_ERR_ENDED);
    array = reader;
}

void sweep_sharing(const struct fault *kind)
{
    gpuvec_options *options = shared_options(PATH);
    size_t batch = granule() + 1, nth = 0, descriptors = 0, objects = 0;
    uint64_t *words = (uint64_t *)zero_bytes(3 * batch * sizeof *words);

    fault = kind;
    for (size_t i = 0; i < 3 * batch; i++)
        words[i] = word_at(i);
    /* Round 0 has no fault, and makes what the process keeps. */
    for (bool struck = true; struck; nth++) {
        note("call %zu", nth);
        device();
        fault->arm(nth, false, fault->result);
        live_once(options, words, batch);
        struck = nth == 0 || fault->failed_call();
        fault->arm(0, false, 0);
        verify(array);
        do_destroy(0);
        close_device();
        if (nth == 0) {
            descriptors = open_descriptors();
            objects = fault->live_objects();
        }
        EQUAL(open_descriptors(), descriptors);
        EQUAL(fault->live_objects(), objects);
    }
    TRUE(nth > 6);
    gpuvec_options_destroy(options);
    free(words);
}

START_TEST(every_system_call_may_fail)
{
    setenv("GPUVEC_FAKE_GRANULARITY", "4K", 1);
    sweep_sharing(&(struct fault){fail_system_call, failed_system_call, host_objects,
                                  .result = ENOMEM, .status = GPUVEC_ERR_NO_MEMORY});
}
END_TEST

START_TEST(every_allocation_and_thread_may_fail)
{
    setenv("GPUVEC_FAKE_GRANULARITY", "4K", 1);
    sweep_sharing(
        &(struct fault){host_fail, host_failed_call, host_objects, .status = GPUVEC_ERR_NO_MEMORY});
}
END_TEST

/* Leaves room for poll(), which refuses more entries than the limit. */
static size_t use_up_descriptors(size_t give_back)
{
    static int taken[64];
    static size_t count;

    limit_descriptors(give_back ? 256 : GV_LENGTH(taken));
    while (!give_back && (taken[count] = dup(STDERR_FILENO)) >= 0)
        count++;
    while (give_back && count)
        close(taken[--count]);
    return 0;
}

START_TEST(a_piece_waits_while_either_end_has_no_descriptor_free)
{
    struct remote writer = spawn();
    size_t size;

    call(writer, do_create, 0);
    call(writer, do_pieces, 1);
    size = do_attach(0);
    use_up_descriptors(false);
    call(writer, do_pieces, 2);
    FAILS(gpuvec_follow(array, 3 * size, LONG_MS), GPUVEC_ERR_NO_MEMORY);
    SAYS("ulimit -n");
    EQUAL(gpuvec_size(array), size);
    use_up_descriptors(true);
    EQUAL(do_follow(3 * size), 3 * size);

    call(writer, do_append, size);
    call(writer, use_up_descriptors, false);
    call(writer, do_publish, 0);
    OK(gpuvec_follow(array, 4 * size, 20));
    call(writer, use_up_descriptors, true);
    EQUAL(do_follow(4 * size), 4 * size);
    dismiss(writer);
    do_destroy(0);
}
END_TEST

void add_shortage_tests(void)
{
    ADD_SHARING_TESTS("shortages", "", every_system_call_may_fail,
                      every_allocation_and_thread_may_fail,
                      a_piece_waits_while_either_end_has_no_descriptor_free);
}
