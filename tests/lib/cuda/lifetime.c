/* SPDX-License-Identifier: MIT */
/* A context that ends before the library's device does, and a graph that ends after it. */
#include "../../support/caller.h"
#include "../../support/pusher.h"

#include <stdio.h>
#include <unistd.h>

/* What the program does after a reset. The CUDA runtime starts the context again at its next call.
 */
enum sequel {
    NOTHING,
    RESTART,
    SEQUEL_COUNT
};

static void reset_device(enum sequel sequel)
{
    CUcontext context;

    enter_context();
    leave_context();
    CU(cu.DevicePrimaryCtxReset(0));
    if (sequel == RESTART)
        CU(gv_cu.DevicePrimaryCtxRetain(&context, 0));
}

static void end_sequel(enum sequel sequel)
{
    if (sequel == RESTART)
        CU(gv_cu.DevicePrimaryCtxRelease(0));
}

static void expect_to_work(gpuvec_device *opened)
{
    gpuvec_sink sink;
    gpuvec *v;

    OK(gpuvec_create(&v, opened, 1, NULL));
    OK(gpuvec_append(v, "\1\2", 2, NULL));
    OK(gpuvec_add(opened, GPUVEC_U8, at(v, 0), at(v, 0), at(v, 0), 2, NULL));
    OK(gpuvec_push_begin(v, &sink, NULL));
    OK(gpuvec_push_end(v, NULL, NULL));
    HOLDS(v, "\2\4", 2);
    destroy(v);
}

static void expect_refusals(gpuvec *v)
{
    struct outline before = outline_of(v);
    gpuvec_sink sink;
    char byte;

    FAILS(gpuvec_append(v, "x", 1, NULL), GPUVEC_ERR_DRIVER);
    SAYS("reset");
    FAILS(gpuvec_reserve(v, 9 * GV_MIB, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_resize(v, 3, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_write(v, 0, 1, "x", NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_fill(v, 0, 1, "x", NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_read(v, 0, 1, &byte, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_shrink_to_fit(v, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_push_begin(v, &sink, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_add(device(), GPUVEC_U8, at(v, 0), at(v, 0), at(v, 0), 1, NULL),
          GPUVEC_ERR_DRIVER);
    UNCHANGED(v, before);
}

START_TEST(after_a_reset_calls_fail_and_opening_again_works)
{
    gpuvec *arrays[KIND_COUNT];

    for (size_t i = 0; i < KIND_COUNT; i++)
        arrays[i] = new_copy(kinds[i].recipe, "ab", 2);
    reset_device((enum sequel)_i);
    EACH_KIND (kind) {
        expect_refusals(arrays[kind - kinds]);
        destroy(arrays[kind - kinds]);
    }
    close_device();
    expect_to_work(device());
    end_sequel((enum sequel)_i);
}
END_TEST

START_TEST(closing_may_be_the_first_call_after_a_reset)
{
    expect_to_work(device());
    reset_device((enum sequel)_i);
    close_device();
    expect_to_work(device());
    end_sequel((enum sequel)_i);
}
END_TEST

START_TEST(opening_may_be_the_first_call_after_a_reset)
{
    gpuvec *stale = new_copy(kinds->recipe, "ab", 2);
    gpuvec_device *again;

    reset_device((enum sequel)_i);
    OK(gpuvec_device_open(&again, 0));
    expect_to_work(again);
    expect_refusals(stale);
    destroy(stale);
    close_device();
    expect_to_work(again);
    gpuvec_device_close(again);
    end_sequel((enum sequel)_i);
}
END_TEST

START_TEST(a_reset_under_an_open_push_ends_it)
{
    gpuvec *v = new_mapped(1);
    gpuvec_sink sink;

    OK(gpuvec_push_begin(v, &sink, NULL));
    EQUAL(claim_rows(&sink, 5 * GV_MIB, NULL), 0);
    /* Long enough for the thread that grows the array to look for its mailbox, each time. */
    usleep(50000);
    reset_device((enum sequel)_i);
    usleep(50000);
    FAILS(gpuvec_push_end(v, NULL, NULL), GPUVEC_ERR_DRIVER);
    destroy(v);
    close_device();
    expect_to_work(device());
    end_sequel((enum sequel)_i);
}
END_TEST

/* Selecting leaves scratch memory and events with the device, as destroying leaves a cache. */
static void leave_things_with_the_device(void)
{
    gpuvec *v = new_copy(kinds->recipe, "abc", 3);

    OK(gpuvec_keep_if(v, (const unsigned char *)"\1\0\1", NULL));
    OK(gpuvec_destroy_async(v, NULL));
    OK(gpuvec_sync(device(), NULL));
}

START_TEST(a_reset_ends_sleeping_spilled_shared_and_cached_arrays)
{
    char folder[] = "/tmp/gpuvec-reset-XXXXXX", path[sizeof folder + 8];
    gpuvec *asleep = new_copy(kinds->recipe, "ab", 2), *writer, *reader;
    gpuvec *spilled = new_copy((struct recipe){.host_bytes = 64 * GV_MIB}, "ab", 2);

    TRUE(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/socket", folder);
    writer = new_copy((struct recipe){.shared = path}, "ab", 2);
    OK(gpuvec_publish(writer, NULL));
    OK(gpuvec_sync(device(), NULL));
    OK(gpuvec_attach(&reader, device(), path));
    OK(gpuvec_suspend(asleep, GPUVEC_KEEP, NULL));
    leave_things_with_the_device();
    reset_device((enum sequel)_i);

    FAILS(gpuvec_resume(asleep, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_suspend(spilled, GPUVEC_KEEP, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_erase(spilled, 0, 1, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_publish(writer, NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_read(reader, 0, 1, &(char){0}, NULL), GPUVEC_ERR_DRIVER);
    OK(gpuvec_destroy_async(asleep, NULL));
    OK(gpuvec_destroy_async(writer, NULL));
    destroy(spilled);
    destroy(reader);
    OK(gpuvec_device_trim(device()));
    close_device();
    TRUE(rmdir(folder) == 0);
    expect_to_work(device());
    end_sequel((enum sequel)_i);
}
END_TEST

static CUgraphExec capture_doubling(CUdeviceptr bytes, size_t count, CUstream stream)
{
    void *data = gv_pointer(bytes);
    CUgraphExec runnable;
    CUgraph graph;

    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(gpuvec_add(device(), GPUVEC_U8, data, data, data, count, stream));
    CU(cu.StreamEndCapture(stream, &graph));
    CU(cu.GraphInstantiateWithFlags(&runnable, graph, 0));
    CU(cu.GraphDestroy(graph));
    return runnable;
}

START_TEST(a_captured_graph_outlives_the_last_close)
{
    CUgraphExec runnable;
    CUdeviceptr bytes;
    CUcontext context;
    CUstream stream;
    char found[3];

    enter_context();
    CU(gv_cu.DevicePrimaryCtxRetain(&context, 0));
    stream = new_stream();
    CU(gv_cu.MemAlloc(&bytes, 3));
    CU(gv_cu.MemsetD8Async(bytes, 1, 3, stream));
    runnable = capture_doubling(bytes, 3, stream);
    for (size_t round = 0; round < 2; round++) {
        expect_to_work(device());
        close_device();
        CU(cu.GraphLaunch(runnable, stream));
        CU(gv_cu.StreamSynchronize(stream));
    }
    CU(gv_cu.MemcpyAsync(gv_address(found), bytes, 3, stream));
    CU(gv_cu.StreamSynchronize(stream));
    SAME_BYTES(found, "\4\4\4", 3);
    CU(cu.GraphExecDestroy(runnable));
    CU(gv_cu.MemFree(bytes));
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    CU(gv_cu.DevicePrimaryCtxRelease(0));
}
END_TEST

void add_lifetime_tests(void)
{
    TCase *reset = ADD_TESTS("reset", "", NULL);

    tcase_add_loop_test(reset, after_a_reset_calls_fail_and_opening_again_works, 0, SEQUEL_COUNT);
    tcase_add_loop_test(reset, closing_may_be_the_first_call_after_a_reset, 0, SEQUEL_COUNT);
    tcase_add_loop_test(reset, opening_may_be_the_first_call_after_a_reset, 0, SEQUEL_COUNT);
    tcase_add_loop_test(reset, a_reset_under_an_open_push_ends_it, 0, SEQUEL_COUNT);
    tcase_add_loop_test(reset, a_reset_ends_sleeping_spilled_shared_and_cached_arrays, 0,
                        SEQUEL_COUNT);
    ADD_TESTS("graph", "", a_captured_graph_outlives_the_last_close);
}
