/* SPDX-License-Identifier: MIT */
/* Stream order, captures, and several streams at once. */
#include "cases.h"

#include "../../support/caller.h"

/* double_slowly() takes tens of milliseconds over this many. */
#define SLOW 200000
#define STREAMS 12

/* Doubling a mask drops the rows that only its top bit kept. */
static void double_both(struct twin *twin, CUstream stream)
{
    double_slowly(twin->v, SLOW, stream);
    for (size_t i = 0; i < SLOW; i++)
        twin->bytes[i] = (unsigned char)(2 * twin->bytes[i]);
}

START_TEST(selecting_follows_the_streams_work_and_waits_for_its_own)
{
    unsigned char *host = new_mask(SLOW, HALF);
    CUstream streams[] = {NULL, GPUVEC_STREAM_PER_THREAD, NULL};

    enter_context();
    streams[2] = new_stream();
    for (size_t i = 0; i < 3 * GV_LENGTH(streams); i++) {
        struct twin busy = new_twin(new_mapped(1), SLOW), twin = new_twin(new_mapped(1), 0);
        const unsigned char *late = gpuvec_data(busy.v);
        bool host_source = i % 3 == 1, host_mask = i % 3 == 2;
        CUstream stream = streams[i / 3];

        note("round %zu", i);
        double_both(&busy, stream);
        OK(gpuvec_append_if(twin.v, host_source ? host : late, host_mask ? host : late, SLOW,
                            stream));
        CU(cu.StreamQuery(stream));
        expect_append_if(&twin, host_source ? host : busy.bytes, host_mask ? host : busy.bytes,
                         SLOW);
        AGREES(twin);

        double_both(&busy, stream);
        OK(gpuvec_keep_if(busy.v, host_mask ? host : late, stream));
        CU(cu.StreamQuery(stream));
        expect_keep_if(&busy, host_mask ? host : busy.bytes);
        AGREES(busy);
        free_twin(&busy);
        free_twin(&twin);
    }
    CU(gv_cu.StreamDestroy(streams[2]));
    leave_context();
    free(host);
}
END_TEST

START_TEST(erasing_queues_behind_a_kernel_and_does_not_wait)
{
    struct twin twin = new_twin(new_mapped(1), 2 * (size_t)SLOW);
    CUstream stream;

    enter_context();
    stream = new_stream();
    for (size_t i = 0; i < (target == GPU ? 20 : 1); i++)
        double_slowly(twin.v, SLOW, stream);
    OK(gpuvec_write(twin.v, 0, SLOW, twin.bytes, stream));
    for (size_t i = 0; i < 40; i++) {
        OK(gpuvec_erase(twin.v, i, 3, stream));
        expect_erase(&twin, i, 3);
        EQUAL(gpuvec_size(twin.v), twin.size);
    }
    EQUAL(cu.StreamQuery(stream), CUDA_ERROR_NOT_READY);
    OK(gpuvec_sync(device(), stream));
    AGREES(twin);
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    free_twin(&twin);
}
END_TEST

START_TEST(streams_erase_side_by_side)
{
    struct twin twins[STREAMS];
    CUstream streams[STREAMS];

    enter_context();
    for (size_t i = 0; i < STREAMS; i++) {
        twins[i] = new_twin(new_mapped(3), target == GPU ? GV_MIB : 30000);
        streams[i] = new_stream();
    }
    for (size_t round = 0; round < 5 * (size_t)STREAMS; round++)
        OK(gpuvec_erase(twins[round % STREAMS].v, 2, 7, streams[round % STREAMS]));
    for (size_t i = STREAMS; i-- > 0;) {
        OK(gpuvec_sync(device(), streams[i]));
        expect_erase(&twins[i], 2, 35);
        AGREES(twins[i]);
        free_twin(&twins[i]);
        CU(gv_cu.StreamDestroy(streams[i]));
    }
    leave_context();
}
END_TEST

START_TEST(a_capturing_stream_is_refused_and_not_spoilt)
{
    gpuvec *v = new_copy(kinds->recipe, "abcdef", 6);
    CUstream stream, other;
    CUgraph graph;

    enter_context();
    stream = new_stream();
    other = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    refuse_all(v, GPUVEC_ERR_UNSUPPORTED, "captured", stream);
    OK(gpuvec_erase(v, 0, 1, other));
    OK(gpuvec_append_if(v, gpuvec_data(v), gpuvec_data(v), 2, other));
    CU(cu.StreamEndCapture(stream, &graph));
    HOLDS(v, "bcdefbc", 7);
    CU(cu.GraphDestroy(graph));
    CU(gv_cu.StreamDestroy(stream));
    CU(gv_cu.StreamDestroy(other));
    leave_context();
    destroy(v);
}
END_TEST

void add_order_tests(void)
{
    ADD_TESTS("streams", "", selecting_follows_the_streams_work_and_waits_for_its_own,
              erasing_queues_behind_a_kernel_and_does_not_wait, streams_erase_side_by_side,
              a_capturing_stream_is_refused_and_not_spoilt);
}
