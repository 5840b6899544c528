/* SPDX-License-Identifier: MIT */
/* The launches that route a batch. kernels/embedding/route.cuh explains the method. */
#include "cuda/embedding/embedding.h"

gpuvec_status gv_gpu_route(gpuvec_embedding *e, const struct gv_routing *routing,
                           gpuvec_stream stream)
{
    size_t ids = routing->bags.id_count, zeroed_bytes;
    struct gv_route_arguments a = {*routing, gpuvec_data(e->control_on_device), e->reported,
                                   .set_size = (uint32_t)(ids + ids / 2 + 1)};
    struct gv_layout layout = {gpuvec_data(e->workspace), 0};
    uint32_t *unsound = gv_lay_out(&layout, 1, sizeof *unsound);
    struct gv_launches l = {e, stream, .result = CUDA_SUCCESS};
    gpuvec_status status;

    a.unsound = unsound;
    a.tallies = gv_lay_out(&layout, routing->owners, sizeof *a.tallies);
    a.set = gv_lay_out(&layout, a.set_size, sizeof *a.set);
    zeroed_bytes = layout.bytes;
    /* A lookup takes less for each key, so it fits here afterwards. */
    a.tickets = gv_lay_out(&layout, gv_max(ids, routing->room), sizeof *a.tickets);
    status = gv_gpu_begin_launches(&l, &layout, zeroed_bytes);
    if (status)
        return status;
    gv_gpu_check_bags(&l, &routing->bags, unsound, NULL);
    gv_gpu_then(&l, GV_KERNEL_elect_keys, gv_gpu_item_grid(ids), &a);
    gv_gpu_then(&l, GV_KERNEL_count_keys, (struct gv_grid){1, 1, 0}, &a);
    gv_gpu_then(&l, GV_KERNEL_place_keys, gv_gpu_item_grid(ids), &a);
    return gv_gpu_end_launches(&l);
}
