/* SPDX-License-Identifier: MIT */
/* Each way to push keeps every item, once. */
#include "rounds.h"

START_TEST(an_empty_array_grows_under_several_kernels_and_rounds)
{
    EACH_CALL(call)
    {
        gpuvec *v = new_patient(sizeof(unsigned)), *wide = new_patient(3 * sizeof(unsigned));
        struct round round = round_for(v, call, 1, scale.numbers);
        const void *data = gpuvec_data(v);
        unsigned first, still;

        play(&round);
        EQUAL(round.refused, 0);
        OK(gpuvec_read(v, 0, 1, &first, NULL));
        round.launches = 3;
        round.syncs = true;
        play(&round);
        EQUAL(round.refused, 0);
        OK(gpuvec_read(v, 0, 1, &still, NULL));
        EQUAL(still, first);
        TRUE(gpuvec_data(v) == data);

        round = round_for(wide, call, 3, scale.numbers);
        round.launches = 2;
        play(&round);
        EQUAL(round.refused, 0);
        destroy(v);
        destroy(wide);
    }
}
END_TEST

START_TEST(one_warp_pushes_into_two_arrays)
{
    struct round round = round_for(new_patient(sizeof(unsigned)), BY_ITEM, 1, scale.numbers);

    round.arrays[1] = new_patient(sizeof(unsigned));
    play(&round);
    EQUAL(round.refused, 0);
    destroy(round.arrays[0]);
    destroy(round.arrays[1]);
}
END_TEST

/* With room reserved, so that it must pass under a sanitizer or profiler too. */
START_TEST(any_shape_works_within_the_capacity)
{
    static const unsigned shapes[][3] = {{1, 1, 1}, {33, 1, 1},  {3, 4, 2},
                                         {5, 7, 3}, {2, 16, 32}, {31, 33, 1}};
    unsigned numbers = (unsigned)gv_min(scale.numbers, 20000);
    gpuvec *v = new_with_timeout(3 * sizeof(unsigned), 0, 0);

    OK(gpuvec_reserve(v, numbers, NULL));
    for (size_t i = 0; i < GV_LENGTH(shapes); i++) {
        if (shapes[i][0] * shapes[i][1] * shapes[i][2] > scale.most_threads)
            continue;
        EACH_CALL(call)
        {
            struct round round = round_for(v, call, 3, numbers);

            note("call %u, shape %zu", call, i);
            round.offer.grid[0] = round.offer.grid[1] = 2;
            memcpy(round.offer.shape, shapes[i], sizeof shapes[i]);
            OK(gpuvec_set_size(v, 0));
            play(&round);
            EQUAL(round.refused, 0);
        }
    }
    destroy(v);
}
END_TEST

/* Whether the round's kernel writes the other columns too. */
static bool add_columns(struct round *round, size_t max_size)
{
    enum push_call call = round->offer.call;

    if (call != BY_CLAIM && call != BY_INDEX && call != BY_ORDER)
        return false;
    round->arrays[0] = new_patient(3 * sizeof(unsigned));
    round->low_bytes = new_with_timeout(1, max_size, PATIENT_MS);
    round->squares = new_patient(sizeof(unsigned long long));
    return true;
}

START_TEST(columns_grow_in_step_up_to_the_least_maximum)
{
    EACH_CALL(call)
    {
        struct round round = round_for(NULL, call, 3, scale.numbers);
        size_t max_size = scale.numbers * 3 / 4;

        if (!add_columns(&round, max_size))
            continue;
        play(&round);
        EQUAL(round.refused, 0);
        play(&round);
        SAYS("maximum");
        AT_MOST(max_size - gpuvec_size(round.squares), CLAIM_GROUP - 1);
        destroy(round.arrays[0]);
        destroy(round.low_bytes);
        destroy(round.squares);
    }
}
END_TEST

static void play_under_tiny_steps(struct round *round)
{
    round->arrays[0] = new_with_timeout(sizeof(unsigned), 0, 0);
    round->step = round->offer.end / (size_t)(target == GPU ? 400 : 40);
    OK(gpuvec_reserve(round->arrays[0], round->offer.end, NULL));
    play(round);
    EQUAL(round->refused, 0);
    destroy(round->arrays[0]);
}

/* The threads of a warp drift apart while they wait, and meet again in other groups. */
START_TEST(warps_that_wait_all_the_time_lose_nothing)
{
    struct round round;

    EACH_CALL(call)
    {
        round = round_for(NULL, call, 1, scale.numbers);
        play_under_tiny_steps(&round);
    }
    for (enum push_call call = BY_ITEM_DENSELY; call <= BY_GROUP_DENSELY; call++) {
        round = round_for(NULL, call, 1, 2 * scale.numbers);
        play_under_tiny_steps(&round);
    }
}
END_TEST

void add_call_tests(void)
{
    ADD_PUSH_TESTS("reserved", "kernels threads", any_shape_works_within_the_capacity);
    ADD_PUSH_TESTS("push", "threads", an_empty_array_grows_under_several_kernels_and_rounds,
                   one_warp_pushes_into_two_arrays, columns_grow_in_step_up_to_the_least_maximum);
    ADD_PUSH_TESTS("drift", "threads", warps_that_wait_all_the_time_lose_nothing);
}
