/* SPDX-License-Identifier: MIT */
#include "cuda/ops.h"

static gpuvec_status mark(gpuvec_device *device, const struct gv_marking *marking,
                          gpuvec_stream stream)
{
    struct gv_grid sections = {GV_MARK_SECTIONS(marking->marks.rows), GV_THREADS, 0};
    struct gv_grid one_block = {1, GV_MAX_THREADS, 0};
    gpuvec_status status = gv_gpu_launch(gv_gpu(device), GV_KERNEL_mark, sections, marking, stream);

    if (status)
        return status;
    return gv_gpu_launch(gv_gpu(device), GV_KERNEL_total, one_block, &marking->marks, stream);
}

static gpuvec_status gather(gpuvec_device *device, const struct gv_selection *selection,
                            gpuvec_stream stream)
{
    struct gv_grid tiles = {gv_tile_count(&selection->move), GV_THREADS, 0};

    return gv_gpu_launch(gv_gpu(device), GV_KERNEL_gather, tiles, selection, stream);
}

static gpuvec_status slide(gpuvec_device *device, const struct gv_move *move, gpuvec_stream stream)
{
    struct gv_grid tiles = {gv_tile_count(move), GV_THREADS, 0};

    return gv_gpu_launch(gv_gpu(device), GV_KERNEL_slide, tiles, move, stream);
}

static gpuvec_status work_on_index(gpuvec_device *device, const struct gv_dict_work *work,
                                   gpuvec_stream stream)
{
    static const enum gv_kernel kernels[] = {GV_DICT_STEPS(GV_KERNEL_ENUM)};
    struct gv_grid items = {gv_divide_up(work->count, GV_THREADS), GV_THREADS, 0};

    return gv_gpu_launch(gv_gpu(device), kernels[work->step], items, work, stream);
}

const struct gv_ops gv_gpu_ops = {
    .sum = gv_gpu_sum,
    .add_transposed = gv_gpu_add_transposed,
    .mark = mark,
    .gather = gather,
    .slide = slide,
    .index = work_on_index,
    .embedding = &gv_gpu_embedding_ops,
};
