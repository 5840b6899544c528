/* SPDX-License-Identifier: MIT */
/*
 * A step. Each id becomes a term, and the terms of one row are chained in their order. Then the
 * rows are independent, and threads share them.
 */
#include "cpu/embedding/embedding.h"

#include "half.h"

#define END_OF_CHAIN UINT32_MAX

struct job {
    const struct gv_columns *columns;
    const struct gv_step *step;
    struct gv_term *terms;
    uint32_t *next;    /* for each term, the next of its row */
    uint32_t *leaders; /* for each row, its first term */
    size_t leader_count;
    double *squares; /* for each run of the leaders */
    struct gv_rule rule;

    /* Working memory. */
    gpuvec_embedding_key *keys;
    int64_t *rows;
    uint32_t *set; /* 1 + the latest term of a row, or 0 */
    size_t set_size;
};

static gpuvec_status make_terms(gpuvec_embedding *e, const struct job *job,
                                const struct gv_gradient *gradient, struct gv_term *terms)
{
    const struct gv_bags *bags = &gradient->bags;
    gpuvec_status status =
        gv_cpu_find_rows(e, bags, &job->step->proxies, false, job->keys, job->rows);
    size_t element_size = gv_type_size(job->step->type);

    for (size_t position = 0; position < bags->id_count && !status; position++)
        terms[position].row = (uint32_t)job->rows[position];
    for (uint32_t index = 0; index < bags->count && !status; index++) {
        struct gv_bag bag = gv_bag_at(bags, index);
        float weight = gv_bag_weight(bags, bag);

        for (uint32_t position = bag.begin; position < bag.end; position++) {
            size_t start = gv_gradient_start(gradient, bag, position, e->columns.dim);

            terms[position].weight = weight;
            terms[position].values = gradient->values + start * element_size;
        }
    }
    return status;
}

static void chain_terms(struct job *job, uint32_t count)
{
    memset(job->set, 0, job->set_size * sizeof *job->set);
    for (uint32_t position = 0; position < count; position++) {
        uint32_t row = job->terms[position].row;
        size_t slot = (gpuvec_hash_more(0, row) >> 32) * job->set_size >> 32;

        if (row == GV_NO_ROW)
            continue;
        while (job->set[slot] && job->terms[job->set[slot] - 1].row != row)
            slot = slot + 1 < job->set_size ? slot + 1 : 0;
        if (job->set[slot])
            job->next[job->set[slot] - 1] = position;
        else
            job->leaders[job->leader_count++] = position;
        job->next[position] = END_OF_CHAIN;
        job->set[slot] = position + 1;
    }
}

static void add_term(const struct job *job, const struct gv_term *term, float *restrict sum)
{
    const uint16_t *halves = (const void *)term->values;
    size_t dim = job->columns->dim;
    float weight = term->weight;

    if (job->step->type == GPUVEC_F32) {
        gv_cpu_add_scaled(sum, (const void *)term->values, weight, dim);
    } else if (job->step->type == GPUVEC_F16) {
#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            sum[i] += weight * gv_widen_f16(halves[i]);
    } else {
#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            sum[i] += weight * gv_widen_bf16(halves[i]);
    }
}

static void sum_chain(const struct job *job, uint32_t position, float *sum)
{
    memset(sum, 0, job->columns->dim * sizeof *sum);
    for (; position != END_OF_CHAIN; position = job->next[position])
        add_term(job, &job->terms[position], sum);
}

static float sum_of_squares(const float *vector, size_t dim)
{
    float squares = 0;

#pragma omp simd reduction(+ : squares)
    for (size_t i = 0; i < dim; i++)
        squares += vector[i] * vector[i];
    return squares;
}

static void measure_run(const void *argument, size_t first, size_t end)
{
    const struct job *job = argument;
    float sum[GPUVEC_EMBEDDING_MAX_DIM];
    double squares = 0;

    for (size_t i = first; i < end; i++) {
        sum_chain(job, job->leaders[i], sum);
        squares += sum_of_squares(sum, job->columns->dim);
    }
    job->squares[first / GV_RUN] = squares;
}

static void give_out_run(const void *argument, size_t first, size_t end)
{
    const struct job *job = argument;
    size_t dim = job->columns->dim;

    for (size_t i = first; i < end; i++) {
        float *sum = job->step->proxies.rows + job->terms[job->leaders[i]].row * dim;

        sum_chain(job, job->leaders[i], sum);
        for (size_t place = 0; place < dim; place++)
            sum[place] *= (float)job->step->settings.rate;
    }
}

static void update_row(const struct gv_columns *columns, struct gv_rule rule, size_t row,
                       const float *restrict sum)
{
    size_t dim = columns->dim, pitch = columns->pitch;
    float *vector = columns->vectors + row * pitch, rate = rule.rate, clip = rule.clip;

    if (rule.optimizer == GPUVEC_OPTIMIZER_ADAM) {
        float *first = rule.state + 2 * row * pitch, *second = first + pitch;

#pragma omp simd
        for (size_t i = 0; i < dim; i++)
            vector[i] -= gv_adam_change(&rule, &first[i], &second[i], clip * sum[i]);
    } else if (rule.optimizer == GPUVEC_OPTIMIZER_ADAGRAD) {
#pragma omp simd
        for (size_t i = 0; i < dim; i++) {
            float g = clip * sum[i];

            vector[i] -= gv_adagrad_rate(&rule, &rule.state[row * pitch + i], g * g) * g;
        }
    } else {
        if (rule.optimizer == GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD)
            rate = gv_adagrad_rate(&rule, &rule.state[row],
                                   clip * clip * sum_of_squares(sum, dim) / (float)dim);
        gv_cpu_add_scaled(vector, sum, -rate * clip, dim);
    }
    columns->changed[row] = rule.step;
}

static void update_run(const void *argument, size_t first, size_t end)
{
    const struct job *job = argument;
    float sum[GPUVEC_EMBEDDING_MAX_DIM];

    for (size_t i = first; i < end; i++) {
        if (i + GV_FORESIGHT < end)
            gv_cpu_prefetch_row(job->columns->vectors,
                                job->terms[job->leaders[i + GV_FORESIGHT]].row,
                                job->columns->pitch);
        sum_chain(job, job->leaders[i], sum);
        update_row(job->columns, job->rule, job->terms[job->leaders[i]].row, sum);
    }
}

static gpuvec_status take_memory(gpuvec_embedding *e, struct job *job, size_t count)
{
    struct gv_layout layout = {gpuvec_data(e->workspace), 0};

    job->set_size = count + count / 2 + 1;
    job->terms = gv_lay_out(&layout, count, sizeof *job->terms);
    job->next = gv_lay_out(&layout, count, sizeof *job->next);
    job->leaders = gv_lay_out(&layout, count, sizeof *job->leaders);
    job->squares = gv_lay_out(&layout, gv_divide_up(count, GV_RUN), sizeof *job->squares);
    job->keys = gv_lay_out(&layout, count, sizeof *job->keys);
    job->rows = gv_lay_out(&layout, count, sizeof *job->rows);
    job->set = gv_lay_out(&layout, job->set_size, sizeof *job->set);
    return gv_embedding_back(e, &layout, NULL);
}

gpuvec_status gv_cpu_step(gpuvec_embedding *e, const struct gv_step *step, gpuvec_stream stream)
{
    struct job job = {&e->columns, step, .leader_count = 0};
    gpuvec_status status = take_memory(e, &job, step->id_count);
    double squares = 0;

    (void)stream;
    for (size_t i = 0, first = 0; i < step->gradient_count && !status; i++) {
        status = make_terms(e, &job, &step->gradients[i], job.terms + first);
        first += step->gradients[i].bags.id_count;
    }
    if (status)
        return status;
    chain_terms(&job, step->id_count);
    if (step->settings.max_norm > 0 || step->squares) {
        gv_cpu_in_runs(e, job.leader_count, step->id_count, measure_run, &job);
        for (size_t run = 0; run < gv_divide_up(job.leader_count, GV_RUN); run++)
            squares += job.squares[run];
    }
    if (step->squares) {
        *step->squares = squares;
    } else if (step->proxies.used) {
        gv_cpu_in_runs(e, job.leader_count, step->id_count, give_out_run, &job);
    } else {
        job.rule = gv_begin_step(&e->control, &step->settings, squares);
        gv_cpu_in_runs(e, job.leader_count, step->id_count, update_run, &job);
    }
    return GPUVEC_OK;
}
