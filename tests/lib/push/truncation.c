/* SPDX-License-Identifier: MIT */
/* Kernels read and lower the size. */
#include "rounds.h"

static void expect_truncation(gpuvec_sink sink, size_t before, size_t count, size_t after)
{
    gpuvec *sizes = new_verdicts(2 * sizeof(size_t));

    launch_blocks(
        (struct offer){
            .call = TRUNCATE, .sinks = {sink}, .count = count, .verdicts = gpuvec_data(sizes)},
        1, 1, NULL);
    HOLDS(sizes, ((size_t[]){before, after}), 2 * sizeof(size_t));
    destroy(sizes);
}

/* Each thread claims 10 bytes. */
static void claim(gpuvec_sink sink, unsigned threads, size_t granted)
{
    gpuvec *verdicts = new_verdicts(threads);

    launch_blocks(
        (struct offer){
            .call = CLAIM_BYTES, .sinks = {sink}, .count = 10, .verdicts = gpuvec_data(verdicts)},
        1, threads, NULL);
    EQUAL(count_verdicts(verdicts, ACCEPTED), granted);
    destroy(verdicts);
}

START_TEST(truncating_hides_no_refusal)
{
    gpuvec *v = new_with_timeout(1, 305, PATIENT_MS);
    gpuvec_sink sink;
    size_t refused;

    OK(gpuvec_resize(v, 100, NULL));
    OK(gpuvec_push_begin(v, &sink, NULL));
    expect_truncation(sink, 100, 101, 100);
    claim(sink, 25, 20);
    expect_truncation(sink, 300, 302, 300);
    expect_truncation(sink, 300, 4, 4);
    claim(sink, 3, 3);
    expect_truncation(sink, 34, 0, 0);
    claim(sink, 33, 30);
    expect_truncation(sink, 300, 50, 50);
    FAILS(gpuvec_push_sync(v, &refused, NULL), GPUVEC_ERR_FULL);
    SAYS("maximum");
    EQUAL(refused, 80);
    EQUAL(gpuvec_size(v), 50);

    OK(gpuvec_push_sync(v, &refused, NULL));
    claim(sink, 26, 25);
    expect_truncation(sink, 300, 7, 7);
    FAILS(gpuvec_push_end(v, &refused, NULL), GPUVEC_ERR_FULL);
    EQUAL(refused, 10);
    EQUAL(gpuvec_size(v), 7);
    destroy(v);
}
END_TEST

struct doubling begin_doubling(void)
{
    struct doubling d;

    for (size_t i = 0; i < 2; i++) {
        d.arrays[i] = new_patient(sizeof(unsigned));
        OK(gpuvec_resize(d.arrays[i], i == 0, NULL));
        OK(gpuvec_push_begin(d.arrays[i], &d.sinks[i], NULL));
    }
    OK(gpuvec_sync(device(), NULL));
    return d;
}

void queue_doubling(void *doubling, gpuvec_stream stream)
{
    const struct doubling *d = doubling;

    for (size_t from = 0; from < 2; from++) {
        /* The second launch needs a larger table, while a graph may hold the first's. */
        unsigned blocks = scale.blocks * (from ? 2 : 1);

        OK(gpuvec_push_order(d->arrays[!from], blocks, stream));
        launch_blocks((struct offer){.call = SPLIT, .sinks = {d->sinks[!from], d->sinks[from]}},
                      blocks, scale.threads, stream);
        launch_blocks((struct offer){.call = TRUNCATE, .sinks = {d->sinks[from]}}, 1, 1, stream);
    }
}

void expect_doubled(struct doubling *d, unsigned times)
{
    size_t count = (size_t)1 << times;
    unsigned *words = (unsigned *)zero_bytes(count * sizeof *words);

    for (unsigned i = 0; i < count; i++)
        words[i] = i;
    for (size_t i = 0; i < 2; i++)
        OK(gpuvec_push_sync(d->arrays[i], NULL, NULL));
    HOLDS(d->arrays[0], words, count);
    EQUAL(gpuvec_size(d->arrays[1]), 0);
    free(words);
}

void end_doubling(struct doubling *d)
{
    for (size_t i = 0; i < 2; i++) {
        OK(gpuvec_push_end(d->arrays[i], NULL, NULL));
        destroy(d->arrays[i]);
    }
}

START_TEST(two_arrays_feed_each_other_without_the_host)
{
    struct doubling doubling = begin_doubling();

    for (unsigned i = 0; i < 4; i++)
        queue_doubling(&doubling, NULL);
    expect_doubled(&doubling, 8);
    end_doubling(&doubling);
}
END_TEST

void add_truncation_tests(void)
{
    ADD_PUSH_TESTS("truncation", "threads", truncating_hides_no_refusal,
                   two_arrays_feed_each_other_without_the_host);
}
