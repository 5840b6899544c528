/* SPDX-License-Identifier: MIT */
/* Pushing from real kernels. After every push, the array holds exactly what was told "true". */
#include "../library/harness.h"
#include "kernels.h"

#include <stdio.h>
#include <unistd.h>

const enum target target = GPU;

#define MANY ((unsigned)6 << 20) /* numbers: enough for several mappings */

struct round {
    gpuvec *arrays[2]; /* the second may be NULL */
    struct offer offer;
    unsigned launches; /* that share the numbers; 0 stands for 1 */
    gpuvec_status status;
    size_t refused;
};

static struct round round_for(gpuvec *v, enum push_call call, unsigned words, unsigned numbers)
{
    note("call %d, %u words, %u numbers", call, words, numbers);
    return (struct round){
        .arrays = {v},
        .offer =
            {.call = call, .words = words, .end = numbers, .blocks = 600, .shape = {256, 1, 1}},
    };
}

/* Crosses off each item from `first` on, which must have been accepted and not yet seen. */
static void cross_off(const struct round *round, size_t which, size_t first,
                      unsigned char *verdicts)
{
    const gpuvec *v = round->arrays[which];
    size_t count = gpuvec_size(v) - first, words = round->offer.words;
    unsigned *items = (unsigned *)zero_bytes(count * words * sizeof *items + 1);

    OK(gpuvec_read(v, first, count, items, NULL));
    for (const unsigned *item = items; item < items + count * words; item += words) {
        unsigned n = item[0];

        EXPECT(n < round->offer.end && verdicts[n] == ACCEPTED, "slot %zu holds %u, not accepted",
               (size_t)(item - items) / words, n);
        TRUE(words == 1 || (item[1] == ~n && item[2] == n));
        TRUE(!round->arrays[1] || n % 2 == which);
        if (round->offer.call == BY_CLAIM && n % CLAIM_GROUP)
            EQUAL(*(item - words), n - 1);
        verdicts[n] = NOT_OFFERED;
    }
    free(items);
}

static void launch_all(const struct round *round)
{
    unsigned launches = round->launches ? round->launches : 1;
    unsigned share = (unsigned)gv_round_up(round->offer.end / launches + 1, CLAIM_GROUP);
    struct offer part = round->offer;

    for (part.first = 0; part.first < round->offer.end; part.first += share) {
        part.end = (unsigned)gv_min(part.first + share, round->offer.end);
        TRUE(launch_offer(&part, NULL) == 0);
    }
}

/* Returns the number of items that were accepted. */
static size_t play(struct round *round)
{
    size_t arrays = round->arrays[1] ? 2 : 1, numbers = round->offer.end;
    size_t before[2], accepted = 0, told_refused = 0, refused;
    unsigned char *verdicts = zero_bytes(numbers);
    gpuvec *on_device = new_copy(kinds[0].recipe, verdicts, numbers);

    round->offer.verdicts = gpuvec_data(on_device);
    for (size_t i = 0; i < arrays; i++) {
        before[i] = gpuvec_size(round->arrays[i]);
        OK(gpuvec_push_begin(round->arrays[i], &round->offer.sinks[i], NULL));
    }
    round->offer.sinks[1] = round->offer.sinks[arrays - 1];
    launch_all(round);
    round->refused = 0;
    for (size_t i = 0; i < arrays; i++) {
        round->status = gpuvec_push_end(round->arrays[i], &refused, NULL);
        round->refused += refused;
        FAILS(round->status, refused ? GPUVEC_ERR_FULL : GPUVEC_OK);
        AT_MOST(gpuvec_size(round->arrays[i]), gpuvec_capacity(round->arrays[i]));
    }

    OK(gpuvec_read(on_device, 0, numbers, verdicts, NULL));
    for (size_t i = 0; i < arrays; i++) {
        cross_off(round, i, before[i], verdicts);
        accepted += gpuvec_size(round->arrays[i]) - before[i];
    }
    for (size_t n = 0; n < numbers; n++) {
        EXPECT(verdicts[n] != ACCEPTED, "%zu was accepted and is not in the array", n);
        told_refused += verdicts[n] == REFUSED;
    }
    EQUAL(round->refused, told_refused);
    TRUE(accepted + told_refused >= numbers / 3);
    destroy(on_device);
    free(verdicts);
    return accepted;
}

#define EACH_CALL(call) for (enum push_call call = BY_ITEM; (call) < PUSH_CALLS; (call)++)

static gpuvec *new_with_timeout(size_t element_size, unsigned milliseconds)
{
    gpuvec_options *options;
    gpuvec *v;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_push_timeout(options, milliseconds));
    OK(gpuvec_create(&v, device(), element_size, options));
    gpuvec_options_destroy(options);
    return v;
}

START_TEST(an_empty_array_grows_under_several_kernels_and_rounds)
{
    for (unsigned words = 1; words <= 3; words += 2) {
        EACH_CALL (call) {
            gpuvec *v = new_mapped(words * sizeof(unsigned));
            const void *data = gpuvec_data(v);
            struct round round = round_for(v, call, words, MANY);
            unsigned first[3] = {0}, still[3] = {0};

            play(&round);
            EQUAL(round.refused, 0);
            OK(gpuvec_read(v, 0, 1, first, NULL));
            round.launches = 3;
            play(&round);
            EQUAL(round.refused, 0);
            OK(gpuvec_read(v, 0, 1, still, NULL));
            SAME_BYTES(still, first, sizeof first);
            TRUE(gpuvec_data(v) == data);
            destroy(v);
        }
    }
}
END_TEST

START_TEST(one_warp_pushes_into_two_arrays)
{
    struct round round = round_for(new_mapped(sizeof(unsigned)), BY_ITEM, 1, MANY);

    round.arrays[1] = new_mapped(sizeof(unsigned));
    play(&round);
    EQUAL(round.refused, 0);
    destroy(round.arrays[0]);
    destroy(round.arrays[1]);
}
END_TEST

/* With room reserved, so that it must pass under a sanitizer or profiler too. */
START_TEST(any_block_shape_works_within_the_capacity)
{
    static const unsigned shapes[][3] = {
        {1, 1, 1}, {33, 1, 1}, {5, 7, 3}, {2, 16, 32}, {31, 33, 1}};
    gpuvec *v = new_with_timeout(3 * sizeof(unsigned), 0);

    OK(gpuvec_reserve(v, 20000, NULL));
    for (size_t i = 0; i < GV_LENGTH(shapes); i++) {
        EACH_CALL (call) {
            struct round round = round_for(v, call, 3, 20000);

            note("call %d, shape %zu", call, i);
            round.offer.blocks = 3;
            memcpy(round.offer.shape, shapes[i], sizeof shapes[i]);
            OK(gpuvec_set_size(v, 0));
            play(&round);
            EQUAL(round.refused, 0);
        }
    }
    destroy(v);
}
END_TEST

/* A tool may hold mapping back until the kernel ends. Then this is refused, but still exact. */
START_TEST(growth_ends_whether_or_not_memory_comes)
{
    EACH_CALL (call) {
        gpuvec *v = new_with_timeout(sizeof(unsigned), 200);
        struct round round = round_for(v, call, 1, 20000);

        round.offer.blocks = 8;
        play(&round);
        printf("call %d: %zu kept, %zu refused\n", call, gpuvec_size(v), round.refused);
        destroy(v);
    }
}
END_TEST

/* Single items fill an array to the last slot. A claim or a block is refused whole. */
static void expect_refusal_at(gpuvec *v, enum push_call call, size_t limit, const char *cause)
{
    static const size_t largest[] = {[BY_ITEM] = 1, [BY_CLAIM] = CLAIM_GROUP, [BY_BLOCK] = 768};
    struct round round = round_for(v, call, 1, MANY);

    round.launches = 2;
    play(&round);
    FAILS(round.status, GPUVEC_ERR_FULL);
    SAYS(cause);
    AT_MOST(gpuvec_size(v), limit);
    AT_MOST(limit - gpuvec_size(v), largest[call] - 1);
}

START_TEST(the_maximum_refuses_the_rest)
{
    EACH_CALL (call) {
        gpuvec *v = new_array(sizeof(unsigned), (struct recipe){.max_size = 1000003});

        expect_refusal_at(v, call, 1000003, "maximum");
        destroy(v);
    }
}
END_TEST

START_TEST(without_live_growth_the_capacity_refuses_the_rest)
{
    EACH_CALL (call) {
        gpuvec *arrays[] = {
            new_with_timeout(sizeof(unsigned), 0),
            new_array(sizeof(unsigned), (struct recipe){.storage = GPUVEC_STORAGE_MOVING}),
        };

        for (size_t i = 0; i < GV_LENGTH(arrays); i++) {
            expect_refusal_at(arrays[i], call, 0, "reserve more");
            OK(gpuvec_reserve(arrays[i], 70001, NULL));
            expect_refusal_at(arrays[i], call, 70001, "reserve more");
            EQUAL(gpuvec_capacity(arrays[i]), 70001);
            destroy(arrays[i]);
        }
    }
}
END_TEST

static const struct gv_backend *real_backend;
static useconds_t lateness = 300000;

static gpuvec_status map_late(gpuvec_device *gpu, struct gv_piece *piece)
{
    if (gettid() != getpid())
        usleep(lateness);
    return real_backend->map(gpu, piece);
}

START_TEST(stalled_growth_is_refused_and_the_next_round_works)
{
    struct gv_backend stalled = *(real_backend = device()->backend);

    stalled.map = map_late;
    EACH_CALL (call) {
        gpuvec *v = new_with_timeout(sizeof(unsigned), 50);
        struct round round = round_for(v, call, 1, MANY);

        OK(gpuvec_reserve(v, 1, NULL));
        device()->backend = &stalled;
        expect_refusal_at(v, call, gpuvec_bytes_held(v) / sizeof(unsigned), "not mapped in time");
        device()->backend = real_backend;
        play(&round);
        EQUAL(round.refused, 0);
        destroy(v);
    }
}
END_TEST

/* The threads of a warp drift apart while they wait, and meet again in other groups. */
START_TEST(warps_that_wait_in_many_places_lose_nothing)
{
    struct gv_backend slow = *(real_backend = device()->backend);

    slow.map = map_late;
    device()->backend = &slow;
    for (lateness = 100; lateness <= 6400; lateness += lateness / 2) {
        gpuvec *v = new_mapped(sizeof(unsigned));
        struct round round = round_for(v, BY_ITEM_DENSELY, 1, 3 * MANY);

        play(&round);
        EQUAL(round.refused, 0);
        destroy(v);
    }
    device()->backend = real_backend;
}
END_TEST

START_TEST(a_full_card_refuses_the_rest)
{
    gpuvec *ballast = new_mapped(1), *v = new_mapped(3 * sizeof(unsigned));
    struct round round = round_for(v, BY_BLOCK, 3, 5 * MANY);

    OK(gpuvec_reserve(ballast, free_memory() - 160 * GV_MIB, NULL));
    EACH_CALL (call) {
        round = round_for(v, call, 3, 5 * MANY);
        TRUE(play(&round) > 0);
        FAILS(round.status, GPUVEC_ERR_FULL);
        SAYS("out of memory");
        OK(gpuvec_set_size(v, 0));
        OK(gpuvec_shrink_to_fit(v, NULL));
    }
    destroy(ballast);
    play(&round);
    EQUAL(round.refused, 0);
    destroy(v);
}
END_TEST

START_TEST(an_item_of_another_size_stores_nothing)
{
    gpuvec *v = new_mapped(8), *verdicts = new_mapped(1);
    unsigned char told[1000];
    size_t refused;

    OK(gpuvec_resize(verdicts, sizeof told, NULL));
    EACH_CALL (call) {
        struct offer offer = round_for(v, call, 1, sizeof told).offer;
        size_t told_refused = 0;

        OK(gpuvec_fill(verdicts, 0, sizeof told, "", NULL));
        offer.verdicts = gpuvec_data(verdicts);
        OK(gpuvec_push_begin(v, &offer.sinks[0], NULL));
        offer.sinks[1] = offer.sinks[0];
        TRUE(launch_offer(&offer, NULL) == 0);
        FAILS(gpuvec_push_end(v, &refused, NULL), GPUVEC_ERR_INVALID);
        EQUAL(gpuvec_size(v), 0);
        OK(gpuvec_read(verdicts, 0, sizeof told, told, NULL));
        for (size_t i = 0; i < sizeof told; i++)
            told_refused += told[i] == REFUSED;
        TRUE(!memchr(told, ACCEPTED, sizeof told) && refused > 0);
        EQUAL(refused, told_refused);
    }
    destroy(v);
    destroy(verdicts);
}
END_TEST

START_TEST(a_huge_claim_closes_the_sink_and_wraps_nothing)
{
    const size_t huge = (size_t)1 << 50;
    gpuvec *v = new_mapped(1), *counter = new_mapped(sizeof(unsigned));
    unsigned granted;
    gpuvec_sink sink;
    size_t refused;

    OK(gpuvec_resize(counter, 1, NULL));
    OK(gpuvec_push_begin(v, &sink, NULL));
    TRUE(launch_claims(sink, 10, 1, 100, gpuvec_data(counter)) == 0);
    TRUE(launch_claims(sink, huge, 60, 256, gpuvec_data(counter)) == 0);
    TRUE(launch_claims(sink, 1, 1, 5, gpuvec_data(counter)) == 0);
    FAILS(gpuvec_push_end(v, &refused, NULL), GPUVEC_ERR_FULL);
    OK(gpuvec_read(counter, 0, 1, &granted, NULL));
    EQUAL(granted, 100);
    EQUAL(gpuvec_size(v), 1000);
    EQUAL(refused, huge * 60 * 256 + 5);
    AT_MOST(gpuvec_bytes_held(v), 512 * GV_MIB);
    destroy(v);
    destroy(counter);
}
END_TEST

START_TEST(a_push_passes_two_to_the_32_items)
{
    const size_t count = ((size_t)1 << 32) + 8192;
    unsigned char ones[16384];
    gpuvec *v = new_mapped(1);
    gpuvec_sink sink;

    OK(gpuvec_push_begin(v, &sink, NULL));
    TRUE(launch_ones(sink, count) == 0);
    OK(gpuvec_push_end(v, NULL, NULL));
    EQUAL(gpuvec_size(v), count);
    AT_MOST(gpuvec_bytes_held(v), count + 512 * GV_MIB);
    OK(gpuvec_read(v, count - sizeof ones, sizeof ones, ones, NULL));
    for (size_t i = 0; i < sizeof ones; i++)
        EQUAL(ones[i], 1);
    destroy(v);
}
END_TEST

int main(void)
{
    int absent = without_gpu();

    if (absent)
        return absent;
    ADD_TESTS("reserved", "kernels", any_block_shape_works_within_the_capacity,
              an_item_of_another_size_stores_nothing);
    /* memcheck and initcheck know only the memory that was there at the launch. */
    ADD_TESTS("live", "live", growth_ends_whether_or_not_memory_comes);
    ADD_TESTS("drift", "", warps_that_wait_in_many_places_lose_nothing);
    ADD_TESTS("push", "", an_empty_array_grows_under_several_kernels_and_rounds,
              one_warp_pushes_into_two_arrays, a_push_passes_two_to_the_32_items);
    ADD_TESTS("refusal", "", the_maximum_refuses_the_rest,
              without_live_growth_the_capacity_refuses_the_rest,
              stalled_growth_is_refused_and_the_next_round_works,
              a_huge_claim_closes_the_sink_and_wraps_nothing);
    ADD_TESTS("full", "alone", a_full_card_refuses_the_rest);
    return run_tests();
}
