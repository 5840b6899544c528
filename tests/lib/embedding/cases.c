/* SPDX-License-Identifier: MIT */
/* Limits, wrong arguments, and work that takes several parts. */
#include "tables.h"

#include <math.h>

#define REFUSES(call, words) \
    do { \
        FAILS(call, GPUVEC_ERR_INVALID); \
        SAYS(words); \
    } while (0)

/* A GPU reports the error of a lookup or a step in a later call. */
static gpuvec_status sooner_or_later(gpuvec_embedding *e, gpuvec_status status)
{
    return status ? status : gpuvec_embedding_sync(e, NULL, NULL, NULL);
}

START_TEST(ids_past_the_maximum_are_counted_and_fit_after_an_eviction)
{
    gpuvec_embedding *e = new_tables(8, GPUVEC_OPTIMIZER_ADAM, 1000);
    struct sample first = counting_sample(0, 1000, 8), second = counting_sample(900, 400, 8);
    gpuvec_embedding_key *keys = counting_keys(999, 2);
    float vectors[2][8] = {0};

    OK(insert_sample(e, &first, NULL));
    FAILS(sooner_or_later(e, insert_sample(e, &second, NULL)), GPUVEC_ERR_FULL);
    SAYS("300 ids were refused");
    FAILS(gpuvec_embedding_write(e, GPUVEC_EMBEDDING_VECTORS, keys, 2, vectors, NULL),
          GPUVEC_ERR_FULL);
    OK(gpuvec_embedding_read(e, GPUVEC_EMBEDDING_VECTORS, keys, 2, vectors, NULL));
    TRUE(vectors[0][0] != 0 && vectors[1][0] == 0);
    OK(step_on_sample(e, &second, NULL));
    OK(step_on_sample(e, &second, NULL));
    OK(gpuvec_embedding_evict(e, 1, SIZE_MAX, NULL));
    EQUAL(rows_in(e), 100);
    OK(insert_sample(e, &second, NULL));
    EQUAL(rows_in(e), 400);
    free(keys);
    destroy_sample(&first);
    destroy_sample(&second);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

START_TEST(a_step_with_wrong_offsets_in_one_batch_changes_nothing)
{
    gpuvec_embedding *e = new_tables(4, GPUVEC_OPTIMIZER_SGD, 0);
    struct sample sample = counting_sample(0, 2, 4);
    gpuvec *offsets = new_copy((struct recipe){0}, (int64_t[]){0, 3, 2}, 3 * sizeof(int64_t));
    gpuvec_embedding_gradient both[2] = {sample.gradient, sample.gradient};
    gpuvec_embedding_progress progress;
    float before[4], after[4];

    both[1].batch.offsets = gpuvec_data(offsets);
    OK(insert_sample(e, &sample, NULL));
    OK(gpuvec_read(sample.vectors, 0, 4, before, NULL));
    REFUSES(
        sooner_or_later(e, gpuvec_embedding_step(e, both, 2, GPUVEC_F32, &usual_settings, NULL)),
        "never fall");
    OK(gpuvec_embedding_read(e, GPUVEC_EMBEDDING_VECTORS, &(gpuvec_embedding_key){0, 0}, 1, after,
                             NULL));
    SAME_BYTES(after, before, sizeof before);
    OK(gpuvec_embedding_step(e, NULL, 0, GPUVEC_F32, &usual_settings, NULL));
    OK(gpuvec_embedding_sync(e, NULL, &progress, NULL));
    EQUAL(progress.steps, 1);
    destroy(offsets);
    destroy_sample(&sample);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

START_TEST(more_keys_than_a_stage_holds_are_written_listed_and_evicted)
{
    const size_t count = 2200000;
    gpuvec_embedding *e = new_tables(1, GPUVEC_OPTIMIZER_SGD, 0);
    gpuvec_embedding_key *keys = counting_keys(0, count);
    uint64_t *changed = (void *)zero_bytes(count * sizeof *changed);
    size_t listed;

    for (size_t i = 0; i < count; i++)
        changed[i] = i % 100 ? 1 : 9;
    OK(gpuvec_embedding_set_progress(e, &(gpuvec_embedding_progress){.steps = 9}, NULL));
    OK(gpuvec_embedding_write(e, GPUVEC_EMBEDDING_CHANGED, keys, count, changed, NULL));
    OK(gpuvec_embedding_list(e, NULL, 0, keys, count, &listed, NULL));
    EQUAL(listed, count);
    for (size_t i = 0; i < count; i++)
        changed[keys[i].id] = 0;
    TRUE(memcmp(changed, changed + 1, (count - 1) * sizeof *changed) == 0);
    OK(gpuvec_embedding_evict(e, 2, SIZE_MAX, NULL));
    OK(gpuvec_embedding_list(e, NULL, 0, keys, 5000, &listed, NULL));
    EQUAL(listed, count / 100);
    for (size_t i = 0; i < 5000; i++)
        TRUE(keys[i].id % 100 == 0);
    free(changed);
    free(keys);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

static gpuvec_status find_changed(gpuvec_embedding *e, const struct sample *sample,
                                  gpuvec_embedding_batch batch)
{
    batch.ids = batch.ids ? batch.ids : sample->gradient.batch.ids;
    return gpuvec_embedding_find(e, &batch, GPUVEC_F32, gpuvec_data(sample->vectors), NULL);
}

START_TEST(wrong_batches_and_settings_are_refused)
{
    gpuvec_embedding *e = new_tables(4, GPUVEC_OPTIMIZER_ADAM, 0);
    struct sample s = counting_sample(0, 6, 4);
    gpuvec_embedding_gradient wide = s.gradient;
    const gpuvec_embedding_batch *batch = &s.gradient.batch;

    REFUSES(find_changed(e, &s, (gpuvec_embedding_batch){.samples = 1}), "one feature");
    REFUSES(find_changed(e, &s, (gpuvec_embedding_batch){4, 1, .id_count = 6}), "one length");
    REFUSES(find_changed(e, &s, (gpuvec_embedding_batch){1 << 16, 1 << 15, .id_count = 0}), "2^31");
    REFUSES(find_changed(e, &s, (gpuvec_embedding_batch){1, 1, .pooling = 3}), "pooling");
    REFUSES(find_changed(e, &s, (gpuvec_embedding_batch){1, 1, .id_count = 1 << 30}), "reach");
    REFUSES(gpuvec_embedding_find(e, batch, GPUVEC_F64, gpuvec_data(s.vectors), NULL), "bf16");
    REFUSES(gpuvec_embedding_find(e, batch, GPUVEC_F32, at(s.vectors, 1), NULL), "misaligned");
    REFUSES(gpuvec_embedding_find(e, batch, GPUVEC_F32, NULL, NULL), "NULL");
    REFUSES(gpuvec_embedding_insert(e, NULL, GPUVEC_F32, NULL, NULL), "batch is NULL");
    REFUSES(gpuvec_embedding_insert(NULL, batch, GPUVEC_F32, NULL, NULL), "embedding is NULL");
    wide.stride = SIZE_MAX / 2;
    REFUSES(gpuvec_embedding_step(e, &wide, 1, GPUVEC_F32, &usual_settings, NULL), "overflows");
    REFUSES(gpuvec_embedding_step(e, NULL, 1, GPUVEC_F32, &usual_settings, NULL), "NULL");
    REFUSES(gpuvec_embedding_step(e, NULL, 0, GPUVEC_F32, &(gpuvec_embedding_settings){.rate = NAN},
                                  NULL),
            "finite");
    REFUSES(gpuvec_embedding_step(e, NULL, 0, GPUVEC_F32, &(gpuvec_embedding_settings){.beta2 = 1},
                                  NULL),
            "betas");
    EQUAL(rows_in(e), 0);
    destroy_sample(&s);
    OK(gpuvec_embedding_destroy(e, NULL));
}
END_TEST

START_TEST(other_wrong_arguments_are_refused)
{
    gpuvec_embedding *e = new_tables(4, GPUVEC_OPTIMIZER_SGD, 0), *other;
    gpuvec_embedding_key key = {0, 0};
    gpuvec_options *options;
    float vector[4];

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_storage(options, GPUVEC_STORAGE_MOVING));
    REFUSES(gpuvec_embedding_create(&other, device(), 4, options), "cannot move");
    gpuvec_options_destroy(options);
    REFUSES(gpuvec_embedding_create(&other, device(), 0, NULL), "1 to 1024");
    REFUSES(gpuvec_embedding_create(&other, NULL, 4, NULL), "NULL");
    REFUSES(gpuvec_embedding_set_optimizer(e, 4, NULL), "no optimizer");
    REFUSES(gpuvec_embedding_set_progress(e, NULL, NULL), "NULL");
    REFUSES(gpuvec_embedding_set_progress(e, &(gpuvec_embedding_progress){.scale = -1}, NULL),
            "scale");
    REFUSES(gpuvec_embedding_set_progress(e, &(gpuvec_embedding_progress){.steps = ~0UL}, NULL),
            "steps");
    REFUSES(gpuvec_embedding_read(e, 3, &key, 1, vector, NULL), "no column");
    REFUSES(gpuvec_embedding_write(e, GPUVEC_EMBEDDING_VECTORS, &key, 1, NULL, NULL), "NULL");
    REFUSES(gpuvec_embedding_write(e, GPUVEC_EMBEDDING_VECTORS, &key, SIZE_MAX, vector, NULL),
            "overflow");
    REFUSES(gpuvec_embedding_list(e, NULL, 0, NULL, 0, NULL, NULL), "NULL");
    REFUSES(gpuvec_embedding_evict(NULL, 0, 0, NULL), "embedding is NULL");
    REFUSES(gpuvec_embedding_read(NULL, 0, &key, 1, vector, NULL), "embedding is NULL");
    EQUAL(rows_in(e), 0);
    OK(gpuvec_embedding_destroy(e, NULL));
    OK(gpuvec_embedding_destroy(NULL, NULL));
}
END_TEST

void add_table_cases(void)
{
    ADD_TESTS("limits", "live", ids_past_the_maximum_are_counted_and_fit_after_an_eviction,
              a_step_with_wrong_offsets_in_one_batch_changes_nothing);
    ADD_TESTS("parts", "", more_keys_than_a_stage_holds_are_written_listed_and_evicted);
    ADD_TESTS("arguments", "native", wrong_batches_and_settings_are_refused,
              other_wrong_arguments_are_refused);
}
