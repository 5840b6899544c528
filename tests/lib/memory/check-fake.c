/* SPDX-License-Identifier: MIT */
/* Adds what only the fake driver can show or pose as. */
#include "../../support/caller.h"
#include "../../support/fake/fake.h"
#include "cases.h"
#include "host.h"

#include <pthread.h>

const enum target target = FAKE;

START_TEST(a_device_that_cannot_spill_says_what_would_serve)
{
    gpuvec *v = NULL;

    setenv("GPUVEC_FAKE_HOST_NUMA", _i ? "no" : "refused", 1);
    FAILS(try_spilling(&v, 0, GV_GIB), GPUVEC_ERR_UNSUPPORTED);
    SAYS("managed storage");
    destroy(new_reserved(1));
}
END_TEST

START_TEST(pieces_are_of_the_kind_that_was_asked_for)
{
    gpuvec *spilling, *compressible;

    setenv("GPUVEC_FAKE_HOST_NODE", "-1", 1);
    setenv("GPUVEC_FAKE_COMPRESSION", _i ? "no" : "yes", 1);
    spilling = new_spilling(2 * GV_MIB, GV_GIB);
    compressible = new_compressible();
    OK(gpuvec_reserve(spilling, 4 * GV_MIB, NULL));
    OK(gpuvec_reserve(compressible, 1, NULL));
    TRUE(!fake_piece_at(at(spilling, 0)).host && fake_piece_at(at(spilling, 2 * GV_MIB)).host);
    TRUE(!fake_piece_at(at(spilling, 0)).compressed);
    EQUAL(fake_piece_at(at(compressible, 0)).compressed, !_i);
    destroy(spilling);
    destroy(compressible);
    EQUAL(fake_host_mapped(), 0);
}
END_TEST

/* Nothing here is ever written, so the host pays for none of it. */
START_TEST(the_hosts_memory_is_checked_before_it_is_taken)
{
    size_t bytes = gv_host_limits("").total;
    struct outline before;
    gpuvec *v;

    setenv("GPUVEC_FAKE_MEMORY", "8192G", 1);
    setenv("GPUVEC_FAKE_HOST_MEMORY", "8192G", 1);
    v = new_reserved(bytes);
    before = outline_of(v);
    FAILS(gpuvec_suspend(v, GPUVEC_KEEP, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("the host is out of memory");
    UNCHANGED(v, before);
    OK(gpuvec_write(v, 0, 1, "x", NULL));
    destroy(v);

    v = new_spilling(0, SIZE_MAX);
    FAILS(gpuvec_reserve(v, bytes - 4 * GV_MIB, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("the host is out of memory");
    EQUAL(fake_host_mapped(), 0);
    destroy(v);
}
END_TEST

START_TEST(coming_and_going_maps_nothing_and_keeps_few_ranges)
{
    gpuvec *arrays[100];
    size_t mapped = 0, objects;

    for (size_t round = 0; round < 20; round++) {
        OK(gpuvec_destroy_async(new_reserved(4 * GV_MIB), NULL));
        OK(gpuvec_sync(device(), NULL));
        mapped = round ? mapped : fake_calls_to("MemMap") + fake_calls_to("MemAddressReserve");
    }
    EQUAL(fake_calls_to("MemMap") + fake_calls_to("MemAddressReserve"), mapped);

    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        arrays[i] = new_mapped(1);
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        OK(gpuvec_destroy_async(arrays[i], NULL));
    OK(gpuvec_sync(device(), NULL));
    objects = fake_calls_to("MemAddressReserve");
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        arrays[i] = new_mapped(1);
    EQUAL(fake_calls_to("MemAddressReserve") - objects, GV_LENGTH(arrays) - 64);
    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        destroy(arrays[i]);
}
END_TEST

static void *trim_at_the_stall(void *unused)
{
    fake_await_stall();
    OK(gpuvec_device_trim(device()));
    fake_proceed();
    return unused;
}

/* The growth asks what is free only after its first try has failed. */
START_TEST(memory_that_the_cache_frees_meanwhile_is_not_refused)
{
    size_t left = free_memory();
    gpuvec *v = new_mapped(1);
    pthread_t thread;

    OK(gpuvec_destroy_async(new_reserved(4 * GV_MIB), NULL));
    fake_stall("MemGetInfo");
    TRUE(pthread_create(&thread, NULL, trim_at_the_stall, NULL) == 0);
    OK(gpuvec_reserve(v, left, NULL));
    pthread_join(thread, NULL);
    destroy(v);
}
END_TEST

START_TEST(an_array_stays_whole_if_its_graph_cannot_take_it)
{
    static const char *const calls[] = {"StreamGetCaptureInfo", "UserObjectCreate",
                                        "GraphRetainUserObject"};
    gpuvec *v = new_copy(kinds->recipe, "\1", 1);
    CUstream stream;
    CUgraph graph;

    enter_context();
    stream = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (size_t i = 0; i < GV_LENGTH(calls); i++) {
        fake_fail_only(calls[i], 1, false, CUDA_ERROR_UNKNOWN);
        FAILS(gpuvec_destroy(v, stream), GPUVEC_ERR_DRIVER);
    }
    CU(cu.StreamEndCapture(stream, &graph));
    CU(cu.GraphDestroy(graph));
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    HOLDS(v, "\1", 1);
    destroy(v);
}
END_TEST

int main(void)
{
    TCase *poses = ADD_TESTS("poses", "", the_hosts_memory_is_checked_before_it_is_taken,
                             coming_and_going_maps_nothing_and_keeps_few_ranges,
                             memory_that_the_cache_frees_meanwhile_is_not_refused,
                             an_array_stays_whole_if_its_graph_cannot_take_it);

    tcase_add_loop_test(poses, a_device_that_cannot_spill_says_what_would_serve, 0, 2);
    tcase_add_loop_test(poses, pieces_are_of_the_kind_that_was_asked_for, 0, 2);
    unsetenv("CUDA_VISIBLE_DEVICES"); /* it speaks of the machine's real GPUs */
    setenv("GPUVEC_FAKE_MEMORY", "512M", 1);
    add_sleep_tests();
    add_spill_tests();
    add_cache_tests();
    add_memory_driver_tests();
    add_shortage_tests();
    return run_tests();
}
