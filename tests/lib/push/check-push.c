/* SPDX-License-Identifier: MIT */
/* Pushing from real kernels: the cases that the shims run too, and those that need a GPU. */
#include "rounds.h"

#include <stdio.h>

const enum target target = GPU;
const struct scale scale = {.numbers = 6 << 20, /* enough for several mappings */
                            .blocks = 600,
                            .threads = 256,
                            .most_threads = 1024,
                            .in_graph = repeat_in_graph};

void prepare_device(void)
{
}

/* A tool may hold mapping back until the kernel ends. Then this is refused, but still exact. */
START_TEST(growth_ends_whether_or_not_memory_comes)
{
    EACH_CALL(call)
    {
        gpuvec *v = new_with_timeout(sizeof(unsigned), 0, 200);
        struct round round = round_for(v, call, 1, 20000);

        round.offer.grid[0] = 8;
        play(&round);
        printf("call %u: %zu kept, %zu refused\n", call, gpuvec_size(v), round.refused);
        destroy(v);
    }
}
END_TEST

static void empty(gpuvec *v)
{
    OK(gpuvec_set_size(v, 0));
    OK(gpuvec_shrink_to_fit(v, NULL));
}

START_TEST(a_full_card_refuses_the_rest)
{
    gpuvec *ballast = new_mapped(1), *v = new_patient(3 * sizeof(unsigned));
    struct round round;

    play((struct round[]){round_for(v, BY_ITEM, 3, 100)}); /* loads the kernels */
    OK(gpuvec_reserve(ballast, free_memory() - 120 * GV_MIB, NULL));
    EACH_CALL(call)
    {
        empty(v);
        round = round_for(v, call, 3, 3 * scale.numbers);
        TRUE(play(&round) > 0);
        FAILS(round.status, GPUVEC_ERR_FULL);
        SAYS("out of memory");
    }

    empty(v);
    round = round_for(v, BY_ORDER, 3, 3 * scale.numbers);
    round.low_bytes = new_patient(1);
    round.squares = new_patient(sizeof(unsigned long long));
    AT_MOST(70 * GV_MIB, 21 * play(&round));
    SAYS("out of memory");
    destroy(ballast);
    play(&round);
    EQUAL(round.refused, 0);
    destroy(round.low_bytes);
    destroy(round.squares);
    destroy(v);
}
END_TEST

START_TEST(a_push_passes_two_to_the_32_items)
{
    const size_t count = ((size_t)1 << 32) + 8192;
    struct offer offer = {.call = PUSH_ONES};
    unsigned char ones[16384];
    gpuvec *v = new_patient(1);

    OK(gpuvec_push_begin(v, &offer.sinks[0], NULL));
    launch_blocks(offer, (unsigned)(count / 4096), 256, NULL);
    OK(gpuvec_push_end(v, NULL, NULL));
    EQUAL(gpuvec_size(v), count);
    AT_MOST(gpuvec_bytes_held(v), count + 384 * GV_MIB);
    OK(gpuvec_read(v, count - sizeof ones, sizeof ones, ones, NULL));
    for (size_t i = 0; i < sizeof ones; i++)
        EQUAL(ones[i], 1);
    destroy(v);
}
END_TEST

START_TEST(ordered_claims_pass_two_to_the_32_rows)
{
    gpuvec *v = new_patient(1), *verdicts = new_verdicts(65536);
    struct offer offer = {
        .call = CLAIM_BYTES_IN_ORDER, .count = 65539, .verdicts = gpuvec_data(verdicts)};

    OK(gpuvec_push_begin(v, &offer.sinks[0], NULL));
    OK(gpuvec_push_order(v, 256, NULL));
    launch_blocks(offer, 256, 256, NULL);
    OK(gpuvec_push_sync(v, NULL, NULL));
    EQUAL(gpuvec_size(v), offer.count * 65536);
    offer = (struct offer){.call = TRUNCATE, .sinks = {offer.sinks[0]}, .count = 4 * GV_GIB + 1};
    launch_blocks(offer, 1, 1, NULL);
    OK(gpuvec_push_end(v, NULL, NULL));
    EQUAL(gpuvec_size(v), offer.count);
    destroy(v);
    destroy(verdicts);
}
END_TEST

START_TEST(kernels_push_on_into_the_hosts_memory)
{
    gpuvec_options *options;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_push_timeout(options, PATIENT_MS));
    OK(gpuvec_options_set_spill(options, 4 * GV_MIB, GV_GIB));
    EACH_CALL(call)
    {
        struct round round = round_for(NULL, call, 1, scale.numbers);
        gpuvec_status status = gpuvec_create(round.arrays, device(), sizeof(unsigned), options);

        if (status == GPUVEC_ERR_UNSUPPORTED)
            break;
        OK(status);
        play(&round);
        EQUAL(round.refused, 0);
        TRUE(gpuvec_bytes_spilled(round.arrays[0]) > 0);
        destroy(round.arrays[0]);
    }
    gpuvec_options_destroy(options);
}
END_TEST

static void *pin_4_gib(void *pinned)
{
    OK(gpuvec_reserve(pinned, 4 * GV_GIB, GPUVEC_STREAM_PER_THREAD));
    return NULL;
}

/* The driver maps nothing meanwhile, for seconds. */
START_TEST(a_push_outlasts_another_threads_pinning)
{
    gpuvec *v = new_mapped(1),
           *pinned = new_array(1, (struct recipe){GPUVEC_STORAGE_MOVING, .pinned = true});
    struct offer offer = {.call = PUSH_ONES};
    pthread_t thread;

    if (device()->facts.watchdog) /* With a display, the default wait has to be short. */
        v->policy.push_timeout_ms = PATIENT_MS;
    OK(gpuvec_push_begin(v, &offer.sinks[0], NULL));
    launch_blocks(offer, 1, 256, NULL); /* loads the kernel */
    OK(gpuvec_push_sync(v, NULL, NULL));
    TRUE(pthread_create(&thread, NULL, pin_4_gib, pinned) == 0);
    for (unsigned i = 0; i < 100; i++)
        launch_blocks(offer, 40000, 256, NULL);
    OK(gpuvec_push_end(v, NULL, NULL));
    EQUAL(gpuvec_size(v), (size_t)4096 * (1 + 100 * 40000));
    pthread_join(thread, NULL);
    destroy(pinned);
    destroy(v);
}
END_TEST

START_TEST(arrays_grow_inside_graphs_and_while_nodes)
{
    for (int while_node = 0; while_node < 2; while_node++) {
        struct doubling doubling = begin_doubling();
        int error = repeat_in_graph(queue_doubling, &doubling, 6, while_node);

        note("while node: %d, error %d", while_node, error);
        if (error != -1) {
            TRUE(error == 0);
            expect_doubled(&doubling, 12);
            TRUE(repeat_in_graph(queue_doubling, &doubling, 7, while_node) == 0);
            expect_doubled(&doubling, 26);
        }
        end_doubling(&doubling);
    }
}
END_TEST

int main(void)
{
    int absent = without_gpu();

    if (absent)
        return absent;
    add_call_tests();
    add_refusal_tests();
    add_order_tests();
    add_insertion_tests();
    add_truncation_tests();
    /* memcheck and initcheck know only the memory that was there at the launch. */
    ADD_TESTS("live", "live", growth_ends_whether_or_not_memory_comes);
    ADD_TESTS("large", "", a_push_passes_two_to_the_32_items,
              ordered_claims_pass_two_to_the_32_rows, kernels_push_on_into_the_hosts_memory);
    ADD_TESTS("graph", "", arrays_grow_inside_graphs_and_while_nodes);
    ADD_TESTS("pinning", "alone", a_push_outlasts_another_threads_pinning);
    ADD_TESTS("full", "alone", a_full_card_refuses_the_rest);
    return run_tests();
}
