/* SPDX-License-Identifier: MIT */
/* Stream order, and streams that are being captured. */
#include "../../support/caller.h"

/* double_slowly() takes tens of milliseconds over this many. */
#define SLOW 200000

static unsigned char *doubled(const unsigned char *bytes, size_t count, size_t total)
{
    unsigned char *result = zero_bytes(total);

    for (size_t i = 0; i < total; i++)
        result[i] = (unsigned char)(i < count ? 2 * bytes[i] : bytes[i]);
    return result;
}

START_TEST(memory_is_given_back_only_after_the_streams_work)
{
    const size_t bytes = 6 * GV_MIB;
    unsigned char *host = random_bytes(bytes), *expected = doubled(host, SLOW, bytes);
    CUstream stream;

    enter_context();
    stream = new_stream();
    for (size_t i = 0; i < 2; i++) {
        for (size_t step = 0; step < 4; step++) {
            gpuvec *v = new_copy(kinds[i].recipe, host, bytes), *witness = new_mapped(1);

            note("%s, step %zu", kinds[i].name, step);
            OK(gpuvec_reserve(witness, bytes, stream));
            double_slowly(v, SLOW, stream);
            OK(gpuvec_append(witness, gpuvec_data(v), bytes, stream));
            if (step == 0) {
                OK(gpuvec_reserve(v, 2 * bytes, stream));
            } else if (step < 3) {
                OK(gpuvec_set_size(v, step == 1 ? SLOW : 0));
                OK(gpuvec_shrink_to_fit(v, stream));
                CU(cu.StreamQuery(stream));
                HOLDS(v, expected, gpuvec_size(v));
            }
            OK(gpuvec_destroy(v, stream));
            CU(cu.StreamQuery(stream));
            HOLDS(witness, expected, bytes);
            destroy(witness);
        }
    }
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    free(host);
    free(expected);
}
END_TEST

/* Overwrites the end of what a busy stream is working on, from a source that is then spoilt. */
static void write_behind_a_kernel(unsigned char *source, size_t bytes, CUstream stream)
{
    const size_t first = SLOW - 10;
    unsigned char *host = random_bytes(first + bytes), *found = zero_bytes(first + bytes);
    unsigned char *expected = doubled(host, first, first + bytes);
    gpuvec *v = new_copy(kinds->recipe, host, first + bytes);

    memcpy(source, host + first, bytes);
    double_slowly(v, SLOW, stream);
    OK(gpuvec_write(v, first, bytes, source, stream));
    memset(source, 0, bytes);
    OK(gpuvec_read(v, 0, first + bytes, found, stream));
    SAME_BYTES(found, expected, first + bytes);

    double_slowly(v, SLOW, stream);
    OK(gpuvec_read(v, first, bytes, source, stream));
    for (size_t i = first; i < SLOW; i++)
        expected[i] = (unsigned char)(2 * expected[i]);
    SAME_BYTES(source, expected + first, bytes);
    destroy(v);
    free(host);
    free(found);
    free(expected);
}

START_TEST(host_copies_keep_order_and_free_their_source)
{
    const size_t sizes[] = {100, 9 * GV_MIB};
    unsigned char *pageable = zero_bytes(sizes[1]);
    gpuvec *pinned = new_copy((struct recipe){.pinned = true}, pageable, sizes[1]);
    CUstream streams[] = {NULL, GPUVEC_STREAM_PER_THREAD, NULL};

    enter_context();
    streams[2] = new_stream();
    for (size_t i = 0; i < 4 * GV_LENGTH(streams); i++) {
        note("stream %zu, %zu bytes, pinned %zu", i / 4, sizes[i % 2], i / 2 % 2);
        write_behind_a_kernel(i / 2 % 2 ? gpuvec_data(pinned) : pageable, sizes[i % 2],
                              streams[i / 4]);
    }
    CU(gv_cu.StreamDestroy(streams[2]));
    leave_context();
    destroy(pinned);
    free(pageable);
}
END_TEST

START_TEST(many_small_appends_queue_behind_a_kernel)
{
    const size_t total = SLOW + 100 * sizeof(uint64_t);
    unsigned char *host = random_bytes(total), *expected = doubled(host, SLOW, total);
    gpuvec *v = new_copy(kinds->recipe, host, SLOW);
    uint64_t word;

    double_slowly(v, SLOW, NULL);
    while (gpuvec_size(v) < total) {
        memcpy(&word, host + gpuvec_size(v), sizeof word);
        OK(gpuvec_append(v, &word, sizeof word, NULL));
    }
    HOLDS(v, expected, total);
    destroy(v);
    free(host);
    free(expected);
}
END_TEST

static void refuse_while_capturing(gpuvec *v, CUstream stream)
{
    struct outline before = outline_of(v);
    char element[256] = "";

    if (gpuvec_storage_kind(v) != GPUVEC_STORAGE_MAPPED) {
        FAILS(gpuvec_reserve(v, before.held + 1, stream), GPUVEC_ERR_UNSUPPORTED);
        SAYS("moving storage");
    }
    FAILS(gpuvec_resize(v, before.size + 1, stream), GPUVEC_ERR_UNSUPPORTED);
    FAILS(gpuvec_append(v, element, 1, stream), GPUVEC_ERR_UNSUPPORTED);
    FAILS(gpuvec_write(v, 0, 1, element, stream), GPUVEC_ERR_UNSUPPORTED);
    FAILS(gpuvec_read(v, 0, 1, element, stream), GPUVEC_ERR_UNSUPPORTED);
    FAILS(gpuvec_shrink_to_fit(v, stream), GPUVEC_ERR_UNSUPPORTED);
    FAILS(gpuvec_sync(device(), stream), GPUVEC_ERR_UNSUPPORTED);
    OK(gpuvec_reserve(v, before.capacity, stream));
    OK(gpuvec_resize(v, before.size, stream));
    UNCHANGED(v, before);
}

/* Adds 1 + 2 + 3 to each byte of `total`, with each kind of fill and addition. */
static void queue_additions(gpuvec *total, gpuvec *const terms[3], CUstream stream)
{
    size_t bytes = gpuvec_size(total);
    void *out = gpuvec_data(total);
    unsigned char element[256];

    for (int i = 0; i < 3; i++) {
        memset(element, i + 1, sizeof element);
        OK(gpuvec_fill(terms[i], 0, gpuvec_size(terms[i]), element, stream));
    }
    memset(element, 0, sizeof element);
    OK(gpuvec_add(device(), GPUVEC_U8, at(terms[0], 0), at(terms[0], 0), at(terms[1], 0), bytes,
                  stream));
    OK(gpuvec_add_2d(device(), GPUVEC_U8, out, GPUVEC_ROW_MAJOR, out, GPUVEC_ROW_MAJOR,
                     at(terms[2], 0), GPUVEC_COLUMN_MAJOR, 4, bytes / 4, stream));
    OK(gpuvec_sum(device(), GPUVEC_U8, out, (const void *[]){out, at(terms[0], 0)}, 2, bytes,
                  stream));
}

static void replay_twice(CUgraph graph, CUstream stream)
{
    CUgraphExec runnable;

    CU(cu.GraphInstantiateWithFlags(&runnable, graph, 0));
    CU(cu.GraphLaunch(runnable, stream));
    CU(cu.GraphLaunch(runnable, stream));
    OK(gpuvec_sync(device(), stream));
    CU(cu.GraphExecDestroy(runnable));
    CU(cu.GraphDestroy(graph));
}

START_TEST(arithmetic_and_fills_are_captured_and_the_rest_spoils_nothing)
{
    const size_t sizes[] = {1, 4, 129}, bytes = (size_t)4 * 129 * 50;
    unsigned char *expected = zero_bytes(bytes);
    gpuvec *total = new_copy(kinds->recipe, expected, bytes), *terms[3];
    CUstream stream;
    CUgraph graph;

    for (size_t i = 0; i < 3; i++) {
        terms[i] = new_array(sizes[i], kinds[i].recipe);
        OK(gpuvec_resize(terms[i], bytes / sizes[i], NULL));
    }
    OK(gpuvec_sync(device(), NULL));
    enter_context();
    CU(gv_cu.StreamCreate(&stream, CU_STREAM_DEFAULT));
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    queue_additions(total, terms, stream);
    for (size_t i = 0; i < 3; i++) {
        note("%s, on the capturing stream", kinds[i].name);
        refuse_while_capturing(terms[i], stream);
        SAYS("captured");
        note("%s, on the legacy stream, which waits for the capturing one", kinds[i].name);
        refuse_while_capturing(terms[i], NULL);
    }
    CU(cu.StreamEndCapture(stream, &graph));
    HOLDS(total, expected, bytes);
    replay_twice(graph, stream);
    HOLDS(total, memset(expected, 12, bytes), bytes);

    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    for (size_t i = 0; i < 3; i++)
        destroy(terms[i]);
    destroy(total);
    free(expected);
}
END_TEST

/* Captures a graph that grows the array to `bytes`, and fills it with that byte. */
static CUgraph capture_growth(gpuvec *v, size_t bytes, unsigned char byte, CUstream stream,
                              CUstreamCaptureMode mode)
{
    struct outline before = outline_of(v);
    CUgraph graph;

    CU(cu.StreamBeginCapture(stream, mode));
    FAILS(gpuvec_reserve(v, free_memory() + GV_GIB, stream), GPUVEC_ERR_NO_MEMORY);
    UNCHANGED(v, before);
    OK(gpuvec_reserve(v, bytes, stream));
    OK(gpuvec_set_size(v, bytes));
    OK(gpuvec_fill(v, 0, bytes, &byte, stream));
    CU(cu.StreamEndCapture(stream, &graph));
    return graph;
}

START_TEST(mapped_storage_grows_within_a_capture_of_any_mode)
{
    const CUstreamCaptureMode modes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL,
                                         CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                                         CU_STREAM_CAPTURE_MODE_RELAXED};
    const size_t count = GV_LENGTH(modes), step = 3 * GV_MIB;
    unsigned char *expected = zero_bytes(count * step);
    gpuvec *v = new_array(1, (struct recipe){.max_size = 1024 * GV_GIB});
    CUgraph graphs[GV_LENGTH(modes)];
    CUstream stream;

    enter_context();
    stream = new_stream();
    for (size_t i = 0; i < count; i++)
        graphs[i] = capture_growth(v, (i + 1) * step, (unsigned char)(i + 1), stream, modes[i]);
    for (size_t i = count; i > 0; i--) {
        replay_twice(graphs[i - 1], stream);
        memset(expected, (int)i, i * step);
    }
    HOLDS(v, expected, count * step);
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    destroy(v);
    free(expected);
}
END_TEST

START_TEST(a_capture_survives_any_work_on_another_stream)
{
    const size_t bytes = 9 * GV_MIB;
    unsigned char *host = random_bytes(bytes), *found = zero_bytes(bytes);
    gpuvec *captured = new_copy(kinds->recipe, "\1", 1);
    CUstream stream, other;
    CUgraph graph;

    enter_context();
    stream = new_stream();
    other = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    double_slowly(captured, 1, stream);
    EACH_KIND (kind) {
        gpuvec *v = new_array(1, kind->recipe);
        CUstreamCaptureStatus capture;

        OK(gpuvec_append(v, host, 100, other));
        OK(gpuvec_append(v, host + 100, bytes - 100, other));
        OK(gpuvec_set_size(v, bytes / 2));
        OK(gpuvec_shrink_to_fit(v, other));
        OK(gpuvec_read(v, 0, bytes / 2, found, other));
        SAME_BYTES(found, host, bytes / 2);
        OK(gpuvec_destroy(v, other));
        CU(gv_cu.StreamIsCapturing(stream, &capture));
        EQUAL(capture, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    }
    CU(cu.StreamEndCapture(stream, &graph));
    replay_twice(graph, stream);
    HOLDS(captured, "\4", 1);
    CU(gv_cu.StreamDestroy(stream));
    CU(gv_cu.StreamDestroy(other));
    leave_context();
    destroy(captured);
    free(host);
    free(found);
}
END_TEST

void add_stream_tests(void)
{
    ADD_TESTS("streams", "", memory_is_given_back_only_after_the_streams_work,
              host_copies_keep_order_and_free_their_source,
              many_small_appends_queue_behind_a_kernel);
    ADD_TESTS("capture", "", arithmetic_and_fills_are_captured_and_the_rest_spoils_nothing,
              mapped_storage_grows_within_a_capture_of_any_mode,
              a_capture_survives_any_work_on_another_stream);
}
