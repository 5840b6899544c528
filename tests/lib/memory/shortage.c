/* SPDX-License-Identifier: MIT */
/* Getting memory back on a full card: what is needed gets it, and what is spare does without. */
#include "../../support/caller.h"
#include "../../support/pusher.h"
#include "cases.h"

#include <pthread.h>

/* Leaves this much of the card free, or a little more. */
static gpuvec *fill_card_but(size_t bytes)
{
    return new_reserved((free_memory() - bytes) / (2 * GV_MIB) * (2 * GV_MIB));
}

START_TEST(a_push_waits_for_a_free_that_is_under_way_and_does_not_spill)
{
    const size_t large = device()->facts.memory / 10, pushed = large / 4;

    for (size_t round = 0; round < 10; round++) {
        gpuvec *v = new_spilling(SIZE_MAX, 2 * pushed), *old = new_reserved(large), *ballast;
        gpuvec_sink sink;

        OK(gpuvec_push_begin(v, &sink, NULL));
        ballast = fill_card_but(8 * GV_MIB);
        OK(gpuvec_destroy_async(old, NULL));
        EQUAL(claim_rows(&sink, pushed, NULL), 0);
        OK(gpuvec_push_end(v, NULL, NULL));
        EQUAL(gpuvec_bytes_spilled(v), 0);
        destroy(v);
        destroy(ballast);
    }
}
END_TEST

static void *take_and_give_back(void *bytes)
{
    for (size_t round = 0; round < (target == GPU ? 100 : 1000); round++)
        OK(gpuvec_destroy_async(new_reserved(*(size_t *)bytes), GPUVEC_STREAM_PER_THREAD));
    return NULL;
}

START_TEST(threads_that_stay_within_the_card_never_run_out)
{
    gpuvec *ballast = fill_card_but(gv_min(free_memory(), 12 * GV_GIB));
    size_t bytes = free_memory() / 8 * 7 / 4;
    pthread_t threads[4];

    for (size_t i = 0; i < GV_LENGTH(threads); i++)
        TRUE(pthread_create(&threads[i], NULL, take_and_give_back, &bytes) == 0);
    for (size_t i = 0; i < GV_LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    destroy(ballast);
}
END_TEST

static gpuvec *idle_in_framework;
static size_t times_asked;

static void free_idle_memory(int index)
{
    TRUE(index == gpuvec_device_index(device()));
    destroy(idle_in_framework);
    idle_in_framework = NULL;
    times_asked++;
}

/* The old array's memory could be had by a wait, and the framework's by asking. */
START_TEST(spare_memory_is_worth_no_wait_no_flush_and_no_spill)
{
    const size_t size = 32 * GV_MIB;
    gpuvec *arrays[] = {new_array(1, (struct recipe){GPUVEC_STORAGE_MOVING, .factor = 4}),
                        new_mapped(1), new_spilling(SIZE_MAX, GV_GIB)};
    gpuvec *busy = new_reserved(4 * GV_MIB), *cached = new_reserved(4 * GV_MIB);
    CUstream stream;
    size_t left;

    enter_context();
    stream = new_stream();
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        OK(gpuvec_resize(arrays[i], size, NULL));
    idle_in_framework = fill_card_but(size + 8 * GV_MIB + device()->facts.memory / 256 * (_i == 2));
    gpuvec_private_on_shortage(free_idle_memory);
    OK(gpuvec_destroy_async(cached, NULL));
    OK(gpuvec_sync(device(), NULL));
    /* Freeing the old block of moving storage waits for every stream in any case. */
    if (_i > 0)
        double_slowly(busy, 4 * GV_MIB, stream);
    OK(gpuvec_destroy_async(busy, stream));

    OK(gpuvec_private_extend(arrays[_i], _i == 0 ? 1 : size, NULL));
    TRUE(_i == 0 || cu.StreamQuery(stream) == CUDA_ERROR_NOT_READY);
    EQUAL(gpuvec_bytes_spilled(arrays[_i]), 0);
    EQUAL(times_asked, 0);
    left = free_memory();
    OK(gpuvec_device_trim(device()));
    AT_MOST(left + 8 * GV_MIB, free_memory());
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        destroy(arrays[i]);
    destroy(idle_in_framework);
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
}
END_TEST

START_TEST(the_framework_is_asked_before_a_refusal_a_spill_or_a_push)
{
    const size_t bytes = 64 * GV_MIB;

    gpuvec_private_on_shortage(free_idle_memory);
    for (size_t way = 0; way < 5; way++) {
        gpuvec *v =
            way == 2 ? new_spilling(SIZE_MAX, GV_GIB) : new_array(1, kinds[way == 1].recipe);
        gpuvec_sink sink;

        note("way %zu", way);
        if (way == 4)
            OK(gpuvec_push_begin(v, &sink, NULL));
        idle_in_framework = fill_card_but(8 * GV_MIB);
        if (way < 3) {
            OK(gpuvec_reserve(v, bytes, NULL));
        } else {
            OK(way == 3 ? gpuvec_push_begin(v, &sink, NULL) : gpuvec_push_sync(v, NULL, NULL));
            EQUAL(claim_rows(&sink, bytes, NULL), 0);
            OK(gpuvec_push_end(v, NULL, NULL));
        }
        EQUAL(times_asked, way + 1);
        EQUAL(gpuvec_bytes_spilled(v), 0);
        destroy(v);
    }
}
END_TEST

void add_shortage_tests(void)
{
    TCase *cases =
        ADD_TESTS("shortage", "alone", a_push_waits_for_a_free_that_is_under_way_and_does_not_spill,
                  the_framework_is_asked_before_a_refusal_a_spill_or_a_push);

    tcase_add_loop_test(cases, spare_memory_is_worth_no_wait_no_flush_and_no_spill, 0, 3);
    ADD_TESTS("shortage-threads", target == GPU ? "alone" : "threads",
              threads_that_stay_within_the_card_never_run_out);
}
