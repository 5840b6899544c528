/* SPDX-License-Identifier: MIT */
#include "tables.h"

const gpuvec_embedding_settings usual_settings = {
    .rate = 0.125, .epsilon = 1e-3, .beta1 = 0.75, .beta2 = 0.875};

gpuvec_embedding *new_tables(size_t dim, gpuvec_optimizer optimizer, size_t max_size)
{
    gpuvec_options *options;
    gpuvec_embedding *e;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_max_size(options, max_size));
    OK(gpuvec_embedding_create(&e, device(), dim, options));
    OK(gpuvec_embedding_set_optimizer(e, optimizer, NULL));
    gpuvec_options_destroy(options);
    return e;
}

size_t rows_in(gpuvec_embedding *e)
{
    size_t size;

    OK(gpuvec_embedding_sync(e, &size, NULL, NULL));
    return size;
}

struct sample counting_sample(int64_t first, size_t count, size_t dim)
{
    int64_t *ids = (void *)zero_bytes(count * sizeof *ids);
    struct sample sample = {.vectors = new_mapped(sizeof(float))};

    for (size_t i = 0; i < count; i++)
        ids[i] = first + (int64_t)i;
    sample.ids = new_copy((struct recipe){0}, ids, count * sizeof *ids);
    free(ids);
    OK(gpuvec_resize(sample.vectors, count * dim, NULL));
    OK(gpuvec_fill(sample.vectors, 0, count * dim, &(float){1}, NULL));
    OK(gpuvec_sync(device(), NULL));
    sample.gradient = (gpuvec_embedding_gradient){
        {.samples = count, .features = 1, .ids = gpuvec_data(sample.ids), .id_count = count},
        .values = gpuvec_data(sample.vectors)};
    return sample;
}

void destroy_sample(const struct sample *sample)
{
    destroy(sample->ids);
    destroy(sample->vectors);
}

gpuvec_status insert_sample(gpuvec_embedding *e, const struct sample *sample, gpuvec_stream stream)
{
    return gpuvec_embedding_insert(e, &sample->gradient.batch, GPUVEC_F32,
                                   gpuvec_data(sample->vectors), stream);
}

gpuvec_status step_on_sample(gpuvec_embedding *e, const struct sample *sample, gpuvec_stream stream)
{
    return gpuvec_embedding_step(e, &sample->gradient, 1, GPUVEC_F32, &usual_settings, stream);
}

gpuvec_embedding_key *counting_keys(int64_t first, size_t count)
{
    gpuvec_embedding_key *keys = (void *)zero_bytes(count * sizeof *keys);

    for (size_t i = 0; i < count; i++)
        keys[i].id = first + (int64_t)i;
    return keys;
}
