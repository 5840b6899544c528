/* SPDX-License-Identifier: MIT */
/* The host's part on a GPU: failures of the driver, waits and captures. */
#include "../../support/caller.h"
#include "../../support/fake/fake.h"
#include "embedding/embedding.h"
#include "tables.h"

const enum target target = FAKE;

START_TEST(every_driver_call_may_fail)
{
    bool exhausts = _i / 2 == 1, fatal = _i == 4;
    CUresult result = exhausts ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;

    sweep_tables(&(struct fault){fake_fail, fake_failed_call, fake_objects, _i % 2,
                                 fatal ? CUDA_ERROR_ILLEGAL_ADDRESS : (int)result, fatal,
                                 exhausts ? GPUVEC_ERR_NO_MEMORY : GPUVEC_ERR_DRIVER, "GPU"});
}
END_TEST

static unsigned pleas;

static void count_plea(int index)
{
    pleas += index == 0;
}

/* The test plays the kernels, which tell the host that the tables have grown. */
START_TEST(training_does_not_wait_while_the_index_widens)
{
    gpuvec_embedding *e = new_tables(8, GPUVEC_OPTIMIZER_ADAM, 0);
    struct sample sample = counting_sample(0, 5000, 8);
    size_t slots = gv_dict_slots(e->dict);

    enter_context();
    fake_occupy(NULL);
    ((struct gv_news *)e->news.for_host)->size = slots;
    OK(insert_sample(e, &sample, NULL));
    OK(step_on_sample(e, &sample, NULL));
    EQUAL(fake_occupied(), 1);
    TRUE(gv_dict_slots(e->dict) > slots);
    leave_context();
    destroy_sample(&sample);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

START_TEST(the_framework_is_asked_for_memory_once_when_the_card_runs_short)
{
    gpuvec_embedding *e = new_tables(1024, GPUVEC_OPTIMIZER_ADAM, 0);
    struct sample sample = counting_sample(0, 2000, 1024);
    gpuvec *hog = new_mapped(1);

    gpuvec_private_on_shortage(count_plea);
    for (int round = 0; round < 3; round++) {
        if (round == 1)
            OK(gpuvec_reserve(hog, free_memory() - 40 * GV_MIB, NULL));
        e->outlook.next_look = 0;
        OK(insert_sample(e, &sample, NULL));
        EQUAL(pleas, round > 0);
    }
    destroy(hog);
    destroy_sample(&sample);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

START_TEST(tables_that_can_spill_never_ask_again)
{
    struct sample sample = counting_sample(0, 9000, 1024);
    gpuvec *hog = new_mapped(1);
    gpuvec_options *options;
    gpuvec_embedding *e;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_spill(options, SIZE_MAX, GV_GIB));
    OK(gpuvec_embedding_create(&e, device(), 1024, options));
    gpuvec_private_on_shortage(count_plea);
    for (size_t left = 40; left >= 10; left /= 4) {
        OK(gpuvec_reserve(hog, gpuvec_bytes_held(hog) + free_memory() - left * GV_MIB, NULL));
        e->outlook.next_look = 0;
        OK(insert_sample(e, &sample, NULL));
        OK(gpuvec_embedding_evict(e, 0, 0, NULL));
        EQUAL(pleas, 1);
    }
    destroy(hog);
    destroy_sample(&sample);
    gpuvec_options_destroy(options);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

START_TEST(only_lookups_and_steps_can_be_captured)
{
    gpuvec_embedding *e = new_tables(8, GPUVEC_OPTIMIZER_SGD, 0);
    struct sample sample = counting_sample(0, 5000, 8);
    CUstream stream;
    CUgraph graph;

    enter_context();
    stream = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(insert_sample(e, &sample, stream));
    OK(step_on_sample(e, &sample, stream));
    FAILS(gpuvec_embedding_sync(e, NULL, NULL, stream), GPUVEC_ERR_UNSUPPORTED);
    FAILS(gpuvec_embedding_evict(e, 0, 0, stream), GPUVEC_ERR_UNSUPPORTED);
    CU(cu.StreamEndCapture(stream, &graph));
    OK(gpuvec_embedding_shrink_to_fit(e, stream));
    TRUE(gpuvec_bytes_held(e->workspace) > 0);
    CU(cu.GraphDestroy(graph));
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    destroy_sample(&sample);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

int main(void)
{
    unsetenv("CUDA_VISIBLE_DEVICES"); /* It speaks of the machine's real GPUs. */
    ADD_TESTS("host", "", training_does_not_wait_while_the_index_widens,
              the_framework_is_asked_for_memory_once_when_the_card_runs_short,
              tables_that_can_spill_never_ask_again, only_lookups_and_steps_can_be_captured);
    add_table_threads();
    add_table_host_faults();
    tcase_add_loop_test(ADD_TESTS("driver-faults", "", NULL), every_driver_call_may_fail, 0, 5);
    return run_tests();
}
