/* SPDX-License-Identifier: MIT */
/* Whatever refuses a push, the count is exact and the message names the cause. */
#include "rounds.h"

#include <stdatomic.h>
#include <unistd.h>

/* Single items fill an array to the last slot. A claim or a block is refused whole. */
static void expect_refusal_at(gpuvec *v, enum push_call call, size_t limit, const char *cause)
{
    struct round round = round_for(v, call, 1, scale.numbers);
    size_t largest = call == BY_BLOCK ? 3 * scale.threads : CLAIM_GROUP;

    round.launches = 2;
    play(&round);
    FAILS(round.status, GPUVEC_ERR_FULL);
    SAYS(cause);
    AT_MOST(gpuvec_size(v), limit);
    AT_MOST(limit - gpuvec_size(v), call == BY_ITEM || call == BY_BUFFER ? 0 : largest - 1);
}

START_TEST(the_maximum_refuses_the_rest)
{
    size_t max_size = scale.numbers / 6 + 3;

    EACH_CALL(call)
    {
        gpuvec *v = new_with_timeout(sizeof(unsigned), max_size, PATIENT_MS);
        struct round round = round_for(v, call, 1, scale.numbers);

        expect_refusal_at(v, call, max_size, "maximum");
        OK(gpuvec_set_size(v, 0));
        round.launches = 4;
        round.syncs = true;
        play(&round);
        FAILS(round.status, GPUVEC_ERR_FULL);
        destroy(v);
    }
}
END_TEST

START_TEST(without_live_growth_the_capacity_refuses_the_rest)
{
    size_t capacity = scale.numbers / 10 + 1;

    EACH_CALL(call)
    {
        gpuvec *arrays[] = {
            new_with_timeout(sizeof(unsigned), 0, 0),
            new_array(sizeof(unsigned), (struct recipe){.storage = GPUVEC_STORAGE_MOVING}),
        };

        expect_refusal_at(arrays[1], call, 0, "reserve more");
        for (size_t i = 0; i < GV_LENGTH(arrays); i++) {
            OK(gpuvec_reserve(arrays[i], capacity, NULL));
            expect_refusal_at(arrays[i], call, capacity, "reserve more");
            EQUAL(gpuvec_capacity(arrays[i]), capacity);
            destroy(arrays[i]);
        }
    }
}
END_TEST

static const struct gv_backend *real_backend;
static const gpuvec *stalled_array;
static atomic_bool kernel_gave_up;

/* As under a profiler, memory comes only once the kernel has ended. */
static gpuvec_status attach_late(gpuvec_device *gpu, const struct gv_space *space,
                                 const struct gv_piece *piece)
{
    while (space->base == gpuvec_data(stalled_array) && !kernel_gave_up)
        usleep(1000);
    return real_backend->attach(gpu, space, piece);
}

START_TEST(stalled_growth_is_refused_until_the_host_has_looked)
{
    struct gv_backend stalled = *(real_backend = device()->backend);
    gpuvec *v = new_with_timeout(1, 0, 300), *verdicts = new_verdicts(64);
    struct offer offer = {.call = CLAIM_BYTES, .count = 5, .verdicts = gpuvec_data(verdicts)};
    size_t refused;

    stalled.attach = attach_late;
    stalled_array = v;
    device()->backend = &stalled;
    OK(gpuvec_push_begin(v, &offer.sinks[0], NULL));
    launch_blocks(offer, 2, 32, NULL);
    OK(gpuvec_sync(device(), NULL));
    kernel_gave_up = true;
    FAILS(gpuvec_push_sync(v, &refused, NULL), GPUVEC_ERR_FULL);
    SAYS("not mapped in time");
    EQUAL(refused, 320);
    EQUAL(count_verdicts(verdicts, REFUSED), 64);

    launch_blocks(offer, 2, 32, NULL);
    OK(gpuvec_push_end(v, &refused, NULL));
    EQUAL(gpuvec_size(v), 320);
    device()->backend = real_backend;
    destroy(v);
    destroy(verdicts);
}
END_TEST

/* The block's one claim waits for over twice the timeout, which is 20 steps. */
START_TEST(a_wait_lasts_for_as_long_as_the_limit_rises)
{
    struct round round = round_for(new_with_timeout(sizeof(unsigned), 0, 0), BY_BLOCK, 1, 90);

    OK(gpuvec_reserve(round.arrays[0], 90, NULL));
    round.step = 1;
    round.step_ms = 10;
    play(&round);
    TRUE(round.refused == 0 || round.longest_pause_ms > 150); /* on a machine that stood still */
    destroy(round.arrays[0]);
}
END_TEST

START_TEST(an_item_of_another_size_stores_nothing)
{
    gpuvec *v = new_patient(8);
    size_t refused;

    EACH_CALL(call)
    {
        struct offer offer = round_for(v, call, 1, 1000).offer;
        gpuvec *verdicts;

        if (offer.call == BY_INDEX || offer.call == BY_ORDER) /* They know no item. */
            continue;
        verdicts = new_verdicts(offer.end);
        offer.verdicts = gpuvec_data(verdicts);
        OK(gpuvec_push_begin(v, &offer.sinks[0], NULL));
        offer.sinks[1] = offer.sinks[0];
        TRUE(launch_offer(&offer, NULL) == 0);
        FAILS(gpuvec_push_end(v, &refused, NULL), GPUVEC_ERR_INVALID);
        EQUAL(gpuvec_size(v), 0);
        TRUE(count_verdicts(verdicts, ACCEPTED) == 0 && refused > 0);
        EQUAL(refused, offer.end - count_verdicts(verdicts, NOT_OFFERED));
        destroy(verdicts);
    }
    destroy(v);
}
END_TEST

static size_t granted_bytes(gpuvec *v, struct offer offer, size_t count, unsigned blocks)
{
    gpuvec *verdicts = new_verdicts((size_t)blocks * scale.threads);
    size_t granted;

    offer.count = count;
    offer.verdicts = gpuvec_data(verdicts);
    OK(gpuvec_push_order(v, blocks, NULL));
    launch_blocks(offer, blocks, scale.threads, NULL);
    granted = count * count_verdicts(verdicts, ACCEPTED);
    destroy(verdicts);
    return granted;
}

START_TEST(a_huge_claim_closes_the_sink_and_wraps_nothing)
{
    const size_t huge = (size_t)1 << 50, threads = scale.threads;
    unsigned blocks = (unsigned)gv_min(scale.blocks, 60);

    for (enum push_call call = CLAIM_BYTES; call <= CLAIM_BYTES_IN_ORDER; call++) {
        struct offer offer = {.call = call};
        gpuvec *v = new_patient(1);
        size_t refused;

        OK(gpuvec_push_begin(v, &offer.sinks[0], NULL));
        EQUAL(granted_bytes(v, offer, 10, 1), 10 * threads);
        EQUAL(granted_bytes(v, offer, huge, blocks), 0);
        EQUAL(granted_bytes(v, offer, 1, 1), 0);
        FAILS(gpuvec_push_end(v, &refused, NULL), GPUVEC_ERR_FULL);
        EQUAL(gpuvec_size(v), 10 * threads);
        EQUAL(refused, (huge * blocks + 1) * threads);
        AT_MOST(gpuvec_bytes_held(v), 4 * GV_MIB);
        destroy(v);
    }
}
END_TEST

/* As when a graph that holds the old sink is replayed. That is forbidden, but easily done. */
START_TEST(a_sink_whose_push_has_ended_reaches_no_other_array)
{
    gpuvec *old = new_patient(1), *v = new_patient(1), *verdicts = new_verdicts(64);
    struct offer stray = {.call = CLAIM_BYTES, .count = 5, .verdicts = gpuvec_data(verdicts)};
    gpuvec_sink sink;

    OK(gpuvec_push_begin(old, &stray.sinks[0], NULL));
    launch_blocks(stray, 2, 32, NULL);
    OK(gpuvec_push_end(old, NULL, NULL));
    for (size_t round = 0; round < 256; round++) {
        OK(gpuvec_push_begin(v, &sink, NULL));
        if (round % 51 == 0)
            launch_blocks(stray, 2, 32, NULL);
        OK(gpuvec_push_end(v, NULL, NULL));
        EQUAL(gpuvec_size(v), 0);
    }
    EQUAL(gpuvec_size(old), 320);
    destroy(old);
    destroy(v);
    destroy(verdicts);
}
END_TEST

void add_refusal_tests(void)
{
    ADD_PUSH_TESTS("mismatch", "kernels threads", an_item_of_another_size_stores_nothing);
    ADD_PUSH_TESTS("refusal", "threads", the_maximum_refuses_the_rest,
                   without_live_growth_the_capacity_refuses_the_rest,
                   a_huge_claim_closes_the_sink_and_wraps_nothing,
                   a_sink_whose_push_has_ended_reaches_no_other_array);
    ADD_PUSH_TESTS("timeout", "threads", stalled_growth_is_refused_until_the_host_has_looked,
                   a_wait_lasts_for_as_long_as_the_limit_rises);
}
