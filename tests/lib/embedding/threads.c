/* SPDX-License-Identifier: MIT */
/* Tables of several threads on one device, with batches that the CPU divides among more threads. */
#include "tables.h"

#include <pthread.h>

enum {
    THREADS = 3,
    DIM = 256,
    ROWS = 5000
};

struct trainer {
    pthread_t thread;
    gpuvec_embedding *e;
    struct sample sample;
};

/* The vectors of each lookup are the gradients of the next step. */
static void *train(void *argument)
{
    const struct trainer *trainer = argument;

    for (int round = 0; round < 2; round++) {
        OK(insert_sample(trainer->e, &trainer->sample, GPUVEC_STREAM_PER_THREAD));
        OK(step_on_sample(trainer->e, &trainer->sample, GPUVEC_STREAM_PER_THREAD));
    }
    OK(gpuvec_embedding_evict(trainer->e, UINT64_MAX, ROWS / 2, GPUVEC_STREAM_PER_THREAD));
    return NULL;
}

static void expect_the_same_rows(gpuvec_embedding *e, gpuvec_embedding *other)
{
    const size_t bytes = sizeof(float) * ROWS * DIM;
    gpuvec_embedding_key *keys = counting_keys(0, ROWS);
    unsigned char *vectors = zero_bytes(2 * bytes);

    EQUAL(rows_in(e), ROWS / 2);
    OK(gpuvec_embedding_read(e, GPUVEC_EMBEDDING_VECTORS, keys, ROWS, vectors, NULL));
    OK(gpuvec_embedding_read(other, GPUVEC_EMBEDDING_VECTORS, keys, ROWS, vectors + bytes, NULL));
    SAME_BYTES(vectors, vectors + bytes, bytes);
    free(vectors);
    free(keys);
}

START_TEST(tables_that_train_at_once_end_as_those_that_train_alone)
{
    struct trainer trainers[THREADS + 1], *alone = &trainers[THREADS];

    for (size_t i = 0; i < GV_LENGTH(trainers); i++)
        trainers[i] = (struct trainer){.e = new_tables(DIM, GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD, 0),
                                       .sample = counting_sample(0, ROWS, DIM)};
    for (size_t i = 0; i < THREADS; i++)
        TRUE(pthread_create(&trainers[i].thread, NULL, train, &trainers[i]) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(trainers[i].thread, NULL);
    train(alone);
    for (size_t i = 0; i < GV_LENGTH(trainers); i++) {
        /* The fake driver's kernels compute nothing. */
        if (i < THREADS && target != FAKE)
            expect_the_same_rows(trainers[i].e, alone->e);
        destroy_sample(&trainers[i].sample);
        OK(gpuvec_embedding_destroy(trainers[i].e, NULL));
    }
}
END_TEST

void add_table_threads(void)
{
    ADD_TESTS("threads", "threads", tables_that_train_at_once_end_as_those_that_train_alone);
}
