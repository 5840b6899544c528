/* SPDX-License-Identifier: MIT */
/*
 * Learns how users rate items, with embedding tables on a GPU or else the CPU. Each day half of the
 * users are new, and the idle ones are evicted. At the end the rows are copied to other tables, as
 * a server would get them. The model is a dot product, which the host computes to keep this short.
 *
 *     cc ratings.c $(pkg-config --cflags --libs gpuvec) -o ratings
 */
#include "example.h"

#include <gpuvec/embedding.h>
#include <stdbool.h>

enum {
    DIM = 8,
    BATCH = 1024,
    USERS = 400,
    ITEMS = 100,
    DAYS = 4,
    STEPS = 40 /* in a day */
};

/* Feature 0 is the user and feature 1 the item. Each has a table of its own. */
static int64_t ids[BATCH][2];
static float ratings[BATCH], vectors[BATCH][2][DIM];
static gpuvec *ids_on_device, *vectors_on_device;
static gpuvec_embedding_batch batch = {BATCH, 2, .id_count = (size_t)2 * BATCH};

static void draw_batch(int day)
{
    static uint64_t random = 1;

    for (int i = 0; i < BATCH; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        int64_t user = (int64_t)(random >> 48) % USERS + day * USERS / 2;
        int64_t item = (int64_t)(random >> 32 & 0xffff) % ITEMS;

        ids[i][0] = user << 40;
        ids[i][1] = -item;
        ratings[i] = (user + item) % 4 < 2 ? 1 : -1;
    }
    check(gpuvec_write(ids_on_device, 0, 1, ids, NULL));
}

/* Returns the mean squared error, and puts the gradient of each vector in its place. */
static float differentiate(void)
{
    float squares = 0;

    check(gpuvec_read(vectors_on_device, 0, 1, vectors, NULL));
    for (int i = 0; i < BATCH; i++) {
        float *user = vectors[i][0], *item = vectors[i][1], error = -ratings[i];

        for (int j = 0; j < DIM; j++)
            error += user[j] * item[j];
        for (int j = 0; j < DIM; j++) {
            float for_item = error * user[j];

            user[j] = error * item[j];
            item[j] = for_item;
        }
        squares += error * error;
    }
    check(gpuvec_write(vectors_on_device, 0, 1, vectors, NULL));
    return squares / BATCH;
}

static void train_for_a_day(gpuvec_embedding *tables, int day)
{
    gpuvec_embedding_settings settings = {.rate = 0.3, .epsilon = 1e-8};
    gpuvec_embedding_gradient gradient = {batch, gpuvec_data(vectors_on_device), 0};
    float error = 0;
    size_t rows;

    for (int step = 0; step < STEPS; step++) {
        draw_batch(day);
        check(gpuvec_embedding_insert(tables, &batch, GPUVEC_F32, gpuvec_data(vectors_on_device),
                                      NULL));
        error = differentiate();
        check(gpuvec_embedding_step(tables, &gradient, 1, GPUVEC_F32, &settings, NULL));
    }
    check(gpuvec_embedding_evict(tables, STEPS, SIZE_MAX, NULL));
    check(gpuvec_embedding_sync(tables, &rows, NULL, NULL));
    printf("day %d: %zu rows, and an error of %.3f\n", day, rows, error);
}

/* With the step of an earlier copy in place of 0, it would send only what has changed since. */
static size_t copy_rows(gpuvec_embedding *from, gpuvec_embedding *to)
{
    gpuvec_embedding_key *keys;
    float *values;
    size_t count;

    check(gpuvec_embedding_list(from, NULL, 0, NULL, 0, &count, NULL));
    keys = calloc(count, sizeof *keys);
    values = calloc(count, DIM * sizeof *values);
    check(gpuvec_embedding_list(from, NULL, 0, keys, count, &count, NULL));
    check(gpuvec_embedding_read(from, GPUVEC_EMBEDDING_VECTORS, keys, count, values, NULL));
    check(gpuvec_embedding_write(to, GPUVEC_EMBEDDING_VECTORS, keys, count, values, NULL));
    free(values);
    free(keys);
    return count;
}

static gpuvec *one_element(gpuvec_device *device, size_t bytes)
{
    gpuvec *v;

    check(gpuvec_create(&v, device, bytes, NULL));
    check(gpuvec_resize(v, 1, NULL));
    return v;
}

int main(void)
{
    gpuvec_embedding *tables, *served;
    gpuvec_device *device;
    size_t rows;
    bool right;

    check(gpuvec_device_open(&device, GPUVEC_DEVICE_AUTO));
    ids_on_device = one_element(device, sizeof ids);
    vectors_on_device = one_element(device, sizeof vectors);
    batch.ids = gpuvec_data(ids_on_device);

    check(gpuvec_embedding_create(&tables, device, DIM, NULL));
    check(gpuvec_embedding_set_optimizer(tables, GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD, NULL));
    for (int day = 0; day < DAYS; day++)
        train_for_a_day(tables, day);

    check(gpuvec_embedding_create(&served, device, DIM, NULL));
    rows = copy_rows(tables, served);
    draw_batch(DAYS - 1);
    check(gpuvec_embedding_find(served, &batch, GPUVEC_F32, gpuvec_data(vectors_on_device), NULL));
    right = differentiate() < 0.05F && rows == USERS + ITEMS;
    printf("%zu rows are served: %s\n", rows, right ? "right" : "WRONG");

    check(gpuvec_embedding_destroy(served, NULL));
    check(gpuvec_embedding_destroy(tables, NULL));
    check(gpuvec_destroy(vectors_on_device, NULL));
    check(gpuvec_destroy(ids_on_device, NULL));
    gpuvec_device_close(device);
    return right ? 0 : 1;
}
