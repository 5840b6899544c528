/* SPDX-License-Identifier: MIT */
/* Busy streams and idle arrays slow nobody else down. The fake driver tells without a clock. */
#include "../../support/caller.h"
#include "../../support/fake/fake.h"
#include "../../support/pusher.h"

#define SMALL ((size_t)64)
#define SMALL_COUNT ((size_t)500)

static void append_in_parts(gpuvec *v, const unsigned char *host, size_t part, size_t count,
                            CUstream stream)
{
    unsigned char *source = zero_bytes(part);

    for (size_t i = 0; i < count; i++) {
        OK(gpuvec_append(v, memcpy(source, host + i * part, part), part, stream));
        memset(source, 0, part);
    }
    free(source);
}

START_TEST(small_appends_do_not_wait_for_a_busy_stream)
{
    unsigned char *host = random_bytes(SMALL * SMALL_COUNT);
    gpuvec *v = new_mapped(1);

    enter_context();
    for (size_t round = 0; round < 3; round++) {
        note("round %zu", round);
        OK(gpuvec_set_size(v, 0));
        fake_occupy(NULL);
        append_in_parts(v, host, SMALL, SMALL_COUNT, NULL);
        EQUAL(fake_occupied(), 1);
        HOLDS(v, host, SMALL * SMALL_COUNT);
    }
    leave_context();
    destroy(v);
    free(host);
}
END_TEST

static void copy_both_ways(const unsigned char *host, size_t part, size_t count, CUstream stream)
{
    unsigned char *found = zero_bytes(part * count);
    gpuvec *v = new_mapped(1);

    append_in_parts(v, host, part, count, stream);
    OK(gpuvec_read(v, 0, part * count, found, stream));
    SAME_BYTES(found, host, part * count);
    OK(gpuvec_destroy(v, stream));
    free(found);
}

/* What the busy stream has queued: from one small copy to all that it can without a wait. */
static const struct {
    size_t part, count;
} backlogs[] = {{SMALL, 1}, {SMALL, 400}, {GV_MIB, 1}, {GV_MIB, 15}, {GV_MIB, 16}, {GV_MIB, 40}};

START_TEST(a_busy_stream_holds_up_no_other_streams_copies)
{
    size_t part = backlogs[_i].part, count = backlogs[_i].count;
    unsigned char *host = random_bytes(40 * GV_MIB);
    gpuvec *v = new_mapped(1);
    CUstream busy, other;

    enter_context();
    busy = new_stream();
    other = new_stream();
    for (size_t i = 0; i < count; i++) {
        if (!fake_occupied())
            fake_occupy(busy);
        OK(gpuvec_append(v, host + i * part, part, busy));
    }
    if (!fake_occupied())
        fake_occupy(busy);
    copy_both_ways(host, SMALL, 100, other);
    copy_both_ways(host, GV_MIB, 40, other);
    copy_both_ways(host, 20 * GV_MIB, 1, other);
    EQUAL(fake_occupied(), 1);

    OK(gpuvec_sync(device(), busy));
    HOLDS(v, host, part * count);
    CU(gv_cu.StreamDestroy(busy));
    CU(gv_cu.StreamDestroy(other));
    leave_context();
    destroy(v);
    free(host);
}
END_TEST

/* Sizes are those of a card of 32 GiB with granules of 2 MiB, divided by 32. */
#define STEP (32 * GV_KIB)

static void grow_by_resizing(gpuvec *v, size_t bytes)
{
    while (gpuvec_size(v) < bytes)
        OK(gpuvec_resize(v, gpuvec_size(v) + gv_min(STEP, bytes), NULL));
}

static void grow_by_pushing(gpuvec *v, size_t bytes)
{
    gpuvec_sink sink;

    OK(gpuvec_push_begin(v, &sink, NULL));
    for (size_t done = 0; done < bytes; done += STEP)
        EQUAL(claim_rows(&sink, gv_min(STEP, bytes), NULL), done);
    OK(gpuvec_push_end(v, NULL, NULL));
}

static size_t pieces_to_grow(void)
{
    gpuvec *v = new_mapped(1);
    size_t before = fake_calls_to("MemCreate");

    grow_by_resizing(v, 128 * GV_MIB);
    destroy(v);
    return fake_calls_to("MemCreate") - before;
}

static const struct {
    size_t count, bytes;
    void (*grow)(gpuvec *v, size_t bytes);
} idlers[] = {
    {5, 24 * GV_MIB, grow_by_resizing},
    {48, 2 * GV_MIB, grow_by_resizing},
    {5, 24 * GV_MIB, grow_by_pushing},
    {48, 2 * GV_KIB, grow_by_pushing},
};

START_TEST(idle_arrays_do_not_make_a_busy_one_map_in_slivers)
{
    gpuvec *idle[48];
    size_t alone;

    pose_as("MEMORY", "1G");
    pose_as("GRANULARITY", "64K");
    alone = pieces_to_grow();
    for (size_t i = 0; i < idlers[_i].count; i++) {
        idle[i] = new_mapped(1);
        idlers[_i].grow(idle[i], idlers[_i].bytes);
    }
    AT_MOST(pieces_to_grow(), 3 * alone);
    for (size_t i = 0; i < idlers[_i].count; i++)
        destroy(idle[i]);
}
END_TEST

void add_company_tests(void)
{
    TCase *company = ADD_TESTS("company", "", small_appends_do_not_wait_for_a_busy_stream);

    tcase_add_loop_test(company, a_busy_stream_holds_up_no_other_streams_copies, 0,
                        (int)GV_LENGTH(backlogs));
    tcase_add_loop_test(company, idle_arrays_do_not_make_a_busy_one_map_in_slivers, 0,
                        (int)GV_LENGTH(idlers));
}
