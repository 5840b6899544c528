/* SPDX-License-Identifier: MIT */
/* What needs streams, graphs or a card that can fill. */
#include "../../support/caller.h"
#include "cases.h"

#include <unistd.h>

static CUgraphExec end_capture(CUstream stream)
{
    CUgraphExec runnable;
    CUgraph graph;

    CU(cu.StreamEndCapture(stream, &graph));
    CU(cu.GraphInstantiateWithFlags(&runnable, graph, 0));
    CU(cu.GraphDestroy(graph));
    return runnable;
}

static void replay_and_clean_up(CUgraphExec graph, CUstream stream)
{
    CU(cu.GraphLaunch(graph, stream));
    CU(gv_cu.StreamSynchronize(stream));
    CU(cu.GraphExecDestroy(graph));
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
}

START_TEST(a_graph_captured_before_a_sleep_works_after_it)
{
    gpuvec *v = new_copy(kinds->recipe, "\1\2\3", 3);
    CUgraphExec graph;
    CUstream stream;

    enter_context();
    stream = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    double_slowly(v, 3, stream);
    FAILS(gpuvec_suspend(v, GPUVEC_KEEP, stream), GPUVEC_ERR_UNSUPPORTED);
    graph = end_capture(stream);
    CU(cu.GraphLaunch(graph, stream));
    OK(gpuvec_suspend(v, GPUVEC_KEEP, stream));
    OK(gpuvec_resume(v, NULL));
    replay_and_clean_up(graph, stream);
    HOLDS(v, "\4\10\14", 3);
    destroy(v);
}
END_TEST

START_TEST(memory_in_use_is_neither_waited_for_nor_handed_on)
{
    const size_t bytes = 4 * GV_MIB;
    CUstream stream;

    enter_context();
    stream = new_stream();
    for (size_t i = 0; i < 2; i++) {
        gpuvec *v = new_array(1, kinds[i].recipe), *next;
        void *data;

        OK(gpuvec_resize(v, bytes, stream));
        data = gpuvec_data(v);
        double_slowly(v, bytes, stream);
        OK(gpuvec_destroy_async(v, stream));
        EQUAL(cu.StreamQuery(stream), CUDA_ERROR_NOT_READY);
        next = new_reserved(bytes);
        TRUE(gpuvec_data(next) != data);
        write_words(next, 2);
        OK(gpuvec_device_trim(device()));
        CU(cu.StreamQuery(stream));
        EQUAL(wrong_words(next, 2), 0);
        destroy(next);
    }
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
}
END_TEST

/* Another thread frees them, so this waits for it. */
static void expect_arrays(size_t count)
{
    for (unsigned waited_ms = 0; device()->arrays != count && waited_ms < 20000; waited_ms++)
        usleep(1000);
    EQUAL(device()->arrays, count);
}

START_TEST(a_graph_keeps_what_is_destroyed_during_its_capture)
{
    gpuvec *v = new_copy(kinds->recipe, "\1", 1), *other = new_copy(kinds[1].recipe, "\1\1", 2);
    gpuvec *total = new_copy(kinds->recipe, "\1", 1);
    CUgraphExec graph;
    CUstream stream;
    size_t arrays;
    gpuvec_dict *d;

    OK(gpuvec_dict_create(&d, device(), 8, NULL));
    OK(gpuvec_sync(device(), NULL));
    arrays = device()->arrays;
    enter_context();
    stream = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(gpuvec_sum(device(), GPUVEC_U8, at(total, 0), (const void *[]){at(v, 0), at(other, 0)}, 2, 1,
                  stream));
    OK(gpuvec_destroy(v, stream));
    OK(gpuvec_destroy_async(other, stream));
    OK(gpuvec_dict_destroy(d, stream));
    graph = end_capture(stream);
    OK(gpuvec_device_trim(device()));
    EQUAL(device()->arrays, arrays);
    replay_and_clean_up(graph, stream);
    HOLDS(total, "\2", 1);
    expect_arrays(1);
    destroy(total);
}
END_TEST

/* The legacy stream cannot be used while a stream that it would wait for is captured. */
START_TEST(an_array_that_goes_beside_a_capture_outlives_its_earlier_work)
{
    gpuvec *v = new_reserved(GV_MIB), *total = new_copy(kinds->recipe, "\1", 1);
    CUstream stream, busy;

    OK(gpuvec_resize(v, GV_MIB, NULL));
    OK(gpuvec_sync(device(), NULL));
    enter_context();
    CU(gv_cu.StreamCreate(&stream, CU_STREAM_DEFAULT));
    busy = new_stream();
    double_slowly(v, GV_MIB, busy);
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    double_slowly(total, 1, stream);
    OK(gpuvec_destroy(v, NULL));
    expect_arrays(1);
    CU(gv_cu.StreamDestroy(busy));
    replay_and_clean_up(end_capture(stream), stream);
    HOLDS(total, "\2", 1);
    destroy(total);
}
END_TEST

START_TEST(destroying_spoils_no_capture)
{
    gpuvec *v = new_copy(kinds->recipe, "\1", 1), *spilling = new_spilling(0, 2 * GV_MIB);
    CUstream stream, other;

    OK(gpuvec_reserve(spilling, 1, NULL));
    enter_context();
    stream = new_stream();
    other = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    double_slowly(v, 1, stream);
    OK(gpuvec_destroy_async(spilling, other));
    for (size_t i = 0; i < 4; i++) {
        gpuvec *brief = new_array(1, kinds[i % 2].recipe);

        OK(gpuvec_resize(brief, 100, other));
        OK(gpuvec_destroy_async(brief, other));
        OK(gpuvec_sync(device(), other));
    }
    OK(gpuvec_device_trim(device()));
    CU(gv_cu.StreamDestroy(other));
    replay_and_clean_up(end_capture(stream), stream);
    HOLDS(v, "\2", 1);
    destroy(v);
}
END_TEST

/* A real driver keeps page tables. */
static size_t noise(void)
{
    return target == GPU ? 64 * GV_MIB : 0;
}

static void await_free_memory(size_t bytes)
{
    for (int tries = 0; tries < 20000 && free_memory() + noise() < bytes; tries++)
        usleep(1000);
    AT_MOST(bytes, free_memory() + noise());
}

START_TEST(what_passes_the_bound_is_freed_without_another_call)
{
    const size_t left = free_memory(), bound = gv_min(2 * GV_GIB, device()->facts.memory / 32);
    gpuvec *arrays[12];

    OK(gpuvec_destroy_async(new_reserved(2 * bound), NULL));
    await_free_memory(left);
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        arrays[i] = new_reserved(bound / 4);
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        OK(gpuvec_destroy_async(arrays[i], NULL));
    await_free_memory(left - bound);
    AT_MOST(free_memory(), left - bound / 2);
    OK(gpuvec_device_trim(device()));
    AT_MOST(left, free_memory() + noise());
}
END_TEST

START_TEST(the_cache_is_emptied_before_memory_is_refused)
{
    const size_t left = free_memory(), cached = gv_min(GV_GIB, device()->facts.memory / 64);

    for (size_t i = 0; i < 3; i++) {
        gpuvec *v = i == 2 ? new_spilling(SIZE_MAX, GV_GIB) : new_array(1, kinds[i].recipe);

        note("case %zu", i);
        OK(gpuvec_destroy_async(new_reserved(cached), NULL));
        OK(gpuvec_reserve(v, left - cached / 2, NULL));
        EQUAL(gpuvec_bytes_spilled(v), 0);
        destroy(v);
    }
}
END_TEST

void add_memory_driver_tests(void)
{
    ADD_TESTS("streams", "", a_graph_captured_before_a_sleep_works_after_it,
              memory_in_use_is_neither_waited_for_nor_handed_on, destroying_spoils_no_capture,
              a_graph_keeps_what_is_destroyed_during_its_capture,
              an_array_that_goes_beside_a_capture_outlives_its_earlier_work);
    ADD_TESTS("bound", "alone", what_passes_the_bound_is_freed_without_another_call,
              the_cache_is_emptied_before_memory_is_refused);
}
