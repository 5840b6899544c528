/* SPDX-License-Identifier: MIT */
/* The host's work on rows, and the table of all the operations. */
#include "cuda/embedding/embedding.h"

static gpuvec_status start_rows(gpuvec_embedding *e, size_t first, size_t end, gpuvec_stream stream)
{
    struct gv_start_arguments a = {
        e->columns, gv_gpu_teams(e), e->control.setup, e->control.steps.in_all + 1, first, end};

    return gv_gpu_launch(gv_gpu(e->device), GV_KERNEL_start_rows,
                         gv_gpu_team_grid(a.teams, end - first), &a, stream);
}

static gpuvec_status transfer_rows(gpuvec_embedding *e, const struct gv_transfer *transfer,
                                   gpuvec_stream stream)
{
    size_t words = (size_t)transfer->count * transfer->parts * transfer->width;

    return gv_gpu_launch(gv_gpu(e->device), GV_KERNEL_transfer_rows, gv_gpu_item_grid(words),
                         transfer, stream);
}

static gpuvec_status choose_rows(gpuvec_embedding *e, const struct gv_choice *choice,
                                 gpuvec_stream stream)
{
    struct gv_choice_arguments a = {*choice, e->columns};
    size_t threads = gv_divide_up(choice->row_count, GV_ROWS_FOR_CHOOSER);

    return gv_gpu_launch(gv_gpu(e->device), GV_KERNEL_choose_rows, gv_gpu_item_grid(threads), &a,
                         stream);
}

const struct gv_embedding_ops gv_gpu_embedding_ops = {
    .look_up = gv_gpu_look_up,
    .step = gv_gpu_step,
    .route = gv_gpu_route,
    .start = start_rows,
    .transfer = transfer_rows,
    .choose = choose_rows,
};
