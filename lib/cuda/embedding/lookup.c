/* SPDX-License-Identifier: MIT */
#include "cuda/embedding/embedding.h"

void gv_gpu_check_bags(struct gv_launches *l, const struct gv_bags *bags, uint32_t *unsound,
                       float *weights)
{
    struct gv_bag_arguments a = {*bags, gpuvec_data(l->e->control_on_device),
                                 l->e->news.for_kernels, unsound, weights};

    if (bags->offsets)
        gv_gpu_then(l, GV_KERNEL_check_offsets, gv_gpu_item_grid((size_t)bags->count + 1), &a);
    if (weights)
        gv_gpu_then(l, GV_KERNEL_weigh_bags, gv_gpu_item_grid(bags->count), &a);
}

gpuvec_status gv_gpu_look_up(gpuvec_embedding *e, const struct gv_lookup *lookup,
                             gpuvec_stream stream)
{
    const struct gv_bags *bags = &lookup->bags;
    struct gv_lookup_arguments a = {
        *lookup,
        gv_embedding_source(e, lookup),
        gv_gpu_teams(e),
        gpuvec_data(e->control_on_device),
        e->news.for_kernels,
        .whole_quads = gv_gpu_has_whole_quads(e, lookup->vectors, 0, lookup->type)};
    struct gv_layout layout = {gpuvec_data(e->workspace), 0};
    uint32_t *unsound = gv_lay_out(&layout, 1, sizeof *unsound);
    struct gv_launches l = {e, stream, .result = CUDA_SUCCESS};
    gpuvec_status status;

    a.unsound = unsound;
    a.rows = lookup->proxies.used ? (uint32_t *)lookup->proxies.places
                                  : gv_lay_out(&layout, bags->id_count, sizeof *a.rows);
    status = gv_gpu_begin_launches(&l, &layout, bags->offsets ? sizeof *unsound : 0);
    if (status)
        return status;
    gv_gpu_check_bags(&l, bags, unsound, NULL);
    if (!lookup->proxies.used)
        gv_gpu_then(&l, GV_KERNEL_find_rows, gv_gpu_item_grid(bags->id_count), &a);
    if (lookup->inserts)
        gv_gpu_then(&l, GV_KERNEL_add_rows,
                    gv_gpu_item_grid(gv_divide_up(bags->id_count, GV_IDS_FOR_ADDER)), &a);
    if (bags->pooling)
        gv_gpu_then(&l, GV_KERNEL_pool_vectors, gv_gpu_team_grid(a.teams, bags->count), &a);
    else
        gv_gpu_then(&l, GV_KERNEL_copy_vectors,
                    gv_gpu_team_grid(a.teams, gv_divide_up(bags->id_count, GV_AHEAD)), &a);
    return gv_gpu_end_launches(&l);
}
