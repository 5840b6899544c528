/* SPDX-License-Identifier: MIT */
#include "cpu/embedding/embedding.h"

#include "error.h"
#include "half.h"

/* Lists the keys of the ids that are looked up, in order, and returns their number. */
static size_t list_keys(const struct gv_bags *bags, gpuvec_embedding_key *keys)
{
    size_t count = 0;

    for (uint32_t index = 0; index < bags->count; index++) {
        struct gv_bag bag = gv_bag_at(bags, index);

        for (uint32_t position = bag.begin; position < bag.end; position++) {
            if (!gv_is_padding(bags, position))
                keys[count++] = gv_key_at(bags, bag.feature, position);
        }
    }
    return count;
}

static gpuvec_status insert_keys(gpuvec_embedding *e, const gpuvec_embedding_key *keys,
                                 size_t count, int64_t *rows)
{
    gpuvec_status status = gv_embedding_add(e, keys, count, rows, NULL);
    size_t refused = 0;

    if ((status != GPUVEC_ERR_NO_MEMORY && status != GPUVEC_ERR_FULL) ||
        gpuvec_dict_find(e->dict, keys, count, rows, NULL))
        return status;
    for (size_t i = 0; i < count; i++)
        refused += rows[i] < 0;
    return gv_embedding_refuse_ids(status, refused, gpuvec_last_error());
}

gpuvec_status gv_cpu_check_offsets(const struct gv_bags *bags)
{
    for (uint32_t index = 0; bags->offsets && index <= bags->count; index++) {
        if (!gv_offset_is_sound(bags, index))
            return gv_embedding_refuse_offsets(1);
    }
    return GPUVEC_OK;
}

gpuvec_status gv_cpu_find_rows(gpuvec_embedding *e, const struct gv_bags *bags,
                               const struct gv_proxies *proxies, bool inserts,
                               gpuvec_embedding_key *keys, int64_t *rows)
{
    size_t count, end = bags->offsets ? (size_t)bags->offsets[bags->count] : bags->id_count;
    gpuvec_status status = gv_cpu_check_offsets(bags);

    for (size_t position = 0; proxies->used && position < bags->id_count; position++)
        rows[position] =
            proxies->places[position] == GV_NO_ROW ? -1 : (int64_t)proxies->places[position];
    if (status || proxies->used)
        return status;
    count = list_keys(bags, keys);
    status = inserts ? insert_keys(e, keys, count, rows)
                     : gpuvec_dict_find(e->dict, keys, count, rows, NULL);
    /* The rows move to their ids' positions, from the last one on. */
    for (uint32_t position = bags->id_count; !status && position-- > count;) {
        bool listed = position < end && !gv_is_padding(bags, position);

        rows[position] = listed ? rows[--count] : -1;
    }
    return status;
}

struct reading {
    const struct gv_lookup *lookup;
    const struct gv_columns *columns;
    const int64_t *rows;
};

static void put_vector(const struct reading *r, size_t index, const float *restrict vector)
{
    size_t dim = r->columns->dim;
    uint16_t *halves = (uint16_t *)r->lookup->vectors + index * dim;

    if (r->lookup->type == GPUVEC_F32) {
        memcpy((float *)r->lookup->vectors + index * dim, vector, dim * sizeof *vector);
    } else if (r->lookup->type == GPUVEC_F16) {
#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            halves[i] = gv_narrow_f16(vector[i]);
    } else {
#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            halves[i] = gv_narrow_bf16(isnan(vector[i]) ? NAN : vector[i]);
    }
}

static const float *vector_at(const struct reading *r, size_t position)
{
    static const float zeros[GPUVEC_EMBEDDING_MAX_DIM];
    int64_t row = r->rows[position];

    if (position + GV_FORESIGHT < r->lookup->bags.id_count)
        gv_cpu_prefetch_row(r->columns->vectors, r->rows[position + GV_FORESIGHT],
                            r->columns->pitch);
    return row < 0 ? zeros : r->columns->vectors + (size_t)row * r->columns->pitch;
}

static void copy_run(const void *job, size_t first, size_t end)
{
    for (size_t position = first; position < end; position++)
        put_vector(job, position, vector_at(job, position));
}

static void pool_run(const void *job, size_t first, size_t end)
{
    const struct reading *r = job;
    const struct gv_bags *bags = &r->lookup->bags;
    size_t dim = r->columns->dim;
    float sum[GPUVEC_EMBEDDING_MAX_DIM];

    for (size_t index = first; index < end; index++) {
        struct gv_bag bag = gv_bag_at(bags, (uint32_t)index);
        float weight = gv_bag_weight(bags, bag);

        memset(sum, 0, dim * sizeof *sum);
        for (size_t position = bag.begin; position < bag.end; position++)
            gv_cpu_add_scaled(sum, vector_at(r, position), weight, dim);
        put_vector(r, (size_t)bag.sample * bags->features + bag.feature, sum);
    }
}

gpuvec_status gv_cpu_look_up(gpuvec_embedding *e, const struct gv_lookup *lookup,
                             gpuvec_stream stream)
{
    const struct gv_bags *bags = &lookup->bags;
    struct gv_layout layout = {gpuvec_data(e->workspace), 0};
    gpuvec_embedding_key *keys = gv_lay_out(&layout, bags->id_count, sizeof *keys);
    int64_t *rows = gv_lay_out(&layout, bags->id_count, sizeof *rows);
    gpuvec_status status = gv_embedding_back(e, &layout, stream);
    struct gv_columns columns = gv_embedding_source(e, lookup);
    struct reading reading = {lookup, &columns, rows};

    if (!status)
        status = gv_cpu_find_rows(e, bags, &lookup->proxies, lookup->inserts, keys, rows);
    if (!status)
        gv_cpu_in_runs(e, bags->pooling ? bags->count : bags->id_count, bags->id_count,
                       bags->pooling ? pool_run : copy_run, &reading);
    return status;
}
