/* SPDX-License-Identifier: MIT */
/* The launches of a step. kernels/embedding/terms.cuh and sums.cuh explain the method. */
#include "cuda/embedding/embedding.h"

#define LARGEST_CHUNK 32

/* Where everything lies in the workspace. */
struct plan {
    struct gv_verdict *verdict;
    size_t zeroed_bytes; /* the verdict and the set */
    struct gv_term_arguments terms;
    float *weights;
    struct gv_sort_arguments sort;
    unsigned passes;
    struct gv_chunk_arguments chunks;
    float *squares; /* of the chunks' launch, and then of the joining one */
    size_t warps;   /* in each of those */
};

static bool needs_weights(const struct gv_bags *bags)
{
    return bags->pooling == GPUVEC_POOLING_MEAN && bags->has_padding;
}

static void plan_terms(const gpuvec_embedding *e, const struct gv_step *step, struct plan *plan,
                       struct gv_layout *layout)
{
    struct gv_term_arguments *a = &plan->terms;
    size_t weights = 0;

    for (size_t i = 0; i < step->gradient_count; i++) {
        if (needs_weights(&step->gradients[i].bags))
            weights = gv_max(weights, step->gradients[i].bags.count);
    }
    plan->verdict = gv_lay_out(layout, 1, sizeof *plan->verdict);
    a->set_size = step->id_count + step->id_count / 2 + 1;
    a->set = gv_lay_out(layout, a->set_size, sizeof *a->set);
    plan->zeroed_bytes = layout->bytes;
    plan->weights = gv_lay_out(layout, weights, sizeof *plan->weights);
    a->terms = gv_lay_out(layout, step->id_count, sizeof *a->terms);
    a->pairs = gv_lay_out(layout, step->id_count, sizeof *a->pairs);
    a->columns = e->columns;
    a->element_size = (uint32_t)gv_type_size(step->type);
    a->places = step->proxies.places;
    a->unsound = &plan->verdict->unsound;
}

/* As few passes as the positions need, with their bits shared evenly. */
static void plan_sort(uint32_t count, struct plan *plan, struct gv_layout *layout)
{
    struct gv_sort_arguments *a = &plan->sort;
    unsigned bits = GV_LEAST_DIGIT_BITS;

    while ((size_t)1 << bits < count)
        bits++;
    plan->passes = (unsigned)gv_divide_up(bits, GV_MOST_DIGIT_BITS);
    a->bits = (uint32_t)gv_divide_up(bits, plan->passes);
    a->count = count;
    a->tiles = (uint32_t)gv_divide_up(count, GV_SORT_TILE);
    a->set = plan->terms.set;
    a->from = plan->terms.pairs;
    a->to = gv_lay_out(layout, count, sizeof *a->to);
    a->counts = gv_lay_out(layout, (size_t)a->tiles << a->bits, sizeof *a->counts);
    a->totals = gv_lay_out(layout, (size_t)1 << a->bits, sizeof *a->totals);
}

static void plan_chunks(const gpuvec_embedding *e, const struct gv_step *step, struct plan *plan,
                        struct gv_layout *layout)
{
    struct gv_chunk_arguments *a = &plan->chunks;
    size_t vector_bytes = e->columns.pitch * sizeof(float);
    struct gv_grid grid;

    *a = (struct gv_chunk_arguments){e->columns,        gv_gpu_teams(e),    plan->verdict,
                                     plan->terms.terms, .type = step->type, .whole_quads = true,
                                     .read_once = true};
    for (size_t i = 0; i < step->gradient_count; i++) {
        const struct gv_gradient *gradient = &step->gradients[i];

        a->whole_quads &= gv_gpu_has_whole_quads(e, gradient->values, gradient->stride, step->type);
        a->read_once &= !gradient->bags.pooling;
    }
    a->sums = step->proxies.rows;
    a->factor = (float)step->settings.rate;
    a->whole_sums = gv_gpu_has_whole_quads(e, a->sums, 0, GPUVEC_F32);
    a->count = step->id_count;
    a->chunk_size = (uint32_t)gv_min(GV_MOST_TERMS_IN_BLOCK / a->teams.in_block, LARGEST_CHUNK);
    a->chunks = (uint32_t)gv_divide_up(a->count, a->chunk_size);
    a->head_rows = gv_lay_out(layout, a->chunks, sizeof *a->head_rows);
    a->tail_rows = gv_lay_out(layout, a->chunks, sizeof *a->tail_rows);
    a->heads = gv_lay_out(layout, a->chunks, vector_bytes);
    a->tails = gv_lay_out(layout, a->chunks, vector_bytes);
    a->folds = gv_lay_out(layout, a->chunks / GV_FOLD, vector_bytes);
    grid = gv_gpu_team_grid(a->teams, a->chunks);
    plan->warps = grid.blocks * grid.threads / GV_WARP;
    plan->squares = gv_lay_out(layout, 2 * plan->warps, sizeof *plan->squares);
}

static void make_terms(struct gv_launches *l, const struct gv_step *step, const struct plan *plan)
{
    struct gv_term_arguments a = plan->terms;

    for (size_t i = 0; i < step->gradient_count; i++) {
        const struct gv_bags *bags = &step->gradients[i].bags;
        float *weights = needs_weights(bags) ? plan->weights : NULL;

        gv_gpu_check_bags(l, bags, &plan->verdict->unsound, weights);
        a.gradient = step->gradients[i];
        a.weights = weights;
        gv_gpu_then(l, GV_KERNEL_make_terms, gv_gpu_item_grid(bags->id_count), &a);
        a.first += bags->id_count;
    }
}

static void sort(struct gv_launches *l, struct plan *plan)
{
    struct gv_sort_arguments a = plan->sort;
    size_t digits = (size_t)1 << a.bits;

    for (unsigned pass = 0; pass < plan->passes && a.count; pass++) {
        struct gv_pair *sorted = a.to;

        gv_gpu_then(l, GV_KERNEL_count_digits, (struct gv_grid){a.tiles, GV_MAX_THREADS, 0}, &a);
        gv_gpu_then(l, GV_KERNEL_scan_digits, (struct gv_grid){digits / GV_WARP, GV_MAX_THREADS, 0},
                    &a);
        gv_gpu_then(l, GV_KERNEL_place_digits, (struct gv_grid){a.tiles, GV_THREADS, 0}, &a);
        a.to = a.from;
        a.from = sorted;
        a.shift += a.bits;
        a.set = NULL;
    }
    plan->chunks.order = a.from;
    plan->chunks.head_ends = (void *)a.to; /* which the sort has no more use for */
}

/* With a place for the squares, it only measures the gradients. */
static void sum_terms(struct gv_launches *l, const struct plan *plan, float *squares)
{
    struct gv_chunk_arguments a = plan->chunks;
    struct gv_grid grid = gv_gpu_team_grid(a.teams, a.chunks);

    a.squares = squares;
    gv_gpu_then(l, GV_KERNEL_sum_chunks, grid, &a);
    if (a.chunks > GV_FOLD)
        gv_gpu_then(l, GV_KERNEL_fold_chunks, gv_gpu_team_grid(a.teams, a.chunks / GV_FOLD), &a);
    a.squares = squares ? squares + plan->warps : NULL;
    gv_gpu_then(l, GV_KERNEL_join_chunks, grid, &a);
}

static void make_rule(struct gv_launches *l, const struct gv_step *step, const struct plan *plan)
{
    const gpuvec_embedding *e = l->e;
    struct gv_rule_arguments a = {gpuvec_data(e->control_on_device),
                                  e->news.for_kernels,
                                  plan->verdict,
                                  e->control.setup.optimizer,
                                  step->settings,
                                  plan->squares,
                                  .total = step->squares};

    if (step->settings.max_norm > 0 || step->squares) {
        sum_terms(l, plan, plan->squares);
        a.square_count = (uint32_t)(2 * plan->warps);
    }
    gv_gpu_then(l, GV_KERNEL_make_rule, (struct gv_grid){1, a.square_count ? GV_MAX_THREADS : 1, 0},
                &a);
}

gpuvec_status gv_gpu_step(gpuvec_embedding *e, const struct gv_step *step, gpuvec_stream stream)
{
    struct gv_layout layout = {gpuvec_data(e->workspace), 0};
    struct gv_launches l = {e, stream, .result = CUDA_SUCCESS};
    gpuvec_status status;
    struct plan plan = {0};

    plan_terms(e, step, &plan, &layout);
    plan_sort(step->id_count, &plan, &layout);
    plan_chunks(e, step, &plan, &layout);
    status = gv_gpu_begin_launches(&l, &layout, plan.zeroed_bytes);
    if (status)
        return status;
    make_terms(&l, step, &plan);
    sort(&l, &plan);
    if (!step->proxies.used)
        make_rule(&l, step, &plan);
    if (!step->squares)
        sum_terms(&l, &plan, NULL);
    return gv_gpu_end_launches(&l);
}
