/* SPDX-License-Identifier: MIT */
/* Chooses the kernel and the grid for an addition. */
#include "cuda/gpu.h"

#include <limits.h>
#include <string.h>

#define CACHE_LINE 128
#define CLASSIC_THREADS 128

/*
 * The vectors start on a line of the output. An input that is out of step with them is read one
 * aligned vector further on each side, so they leave a margin and nothing is read out of bounds.
 */
static struct gv_span plan_span(const struct gv_sum *sum)
{
    size_t bytes = sum->count * gv_type_size(sum->type), margin = 0, head;

    for (size_t i = 0; i < sum->input_count; i++) {
        if (((uintptr_t)sum->inputs[i] - (uintptr_t)sum->out) % GV_VECTOR)
            margin = GV_VECTOR;
    }
    head = gv_round_up((uintptr_t)sum->out + margin, CACHE_LINE) - (uintptr_t)sum->out;
    return (struct gv_span){
        .out = sum->out,
        .bytes = bytes,
        .vectors = gv_excess(bytes, head + margin) / GV_VECTOR,
        .head = (uint32_t)gv_min(head, bytes),
        .type = sum->type,
    };
}

static struct gv_grid vector_grid(const struct gv_span *span, size_t shared_bytes)
{
    return (struct gv_grid){gv_max(gv_divide_up(span->vectors, GV_THREADS), 1), GV_THREADS,
                            shared_bytes};
}

static struct gv_grid hand_set_grid(const struct gv_sum *sum, const struct gpuvec_launch *launch)
{
    struct gv_grid grid = {launch->blocks, launch->threads ? launch->threads : CLASSIC_THREADS, 0};

    if (grid.blocks == 0)
        grid.blocks = gv_min(gv_divide_up(sum->count, grid.threads), INT_MAX);
    if (launch->staged)
        grid.shared_bytes = grid.threads * gv_type_size(sum->type);
    return grid;
}

static gpuvec_status sum_many(struct gv_gpu *gpu, const struct gv_sum *sum, gpuvec_stream stream)
{
    struct gv_sum_arguments arguments = {plan_span(sum), (uint32_t)sum->input_count, {0}};

    memcpy(arguments.inputs, sum->inputs, sum->input_count * sizeof *sum->inputs);
    return gv_gpu_launch(gpu, GV_KERNEL_add_many, vector_grid(&arguments.span, 0), &arguments,
                         stream);
}

gpuvec_status gv_gpu_sum(gpuvec_device *device, const struct gv_sum *sum,
                         const struct gpuvec_launch *launch, gpuvec_stream stream)
{
    struct gv_add_arguments arguments;
    enum gv_kernel kernel;
    struct gv_grid grid;

    if (sum->input_count > 2)
        return sum_many(gv_gpu(device), sum, stream);
    arguments = (struct gv_add_arguments){plan_span(sum), sum->inputs[0], sum->inputs[1]};
    if (launch->threads || launch->blocks) {
        kernel = launch->staged ? GV_KERNEL_classic_staged : GV_KERNEL_classic;
        grid = hand_set_grid(sum, launch);
    } else {
        kernel = launch->staged ? GV_KERNEL_staged : GV_KERNEL_add;
        grid = vector_grid(&arguments.span, launch->staged ? GV_STAGED_BYTES : 0);
    }
    grid.shared_bytes = gv_max(grid.shared_bytes, launch->shared_bytes);
    return gv_gpu_launch(gv_gpu(device), kernel, grid, &arguments, stream);
}

gpuvec_status gv_gpu_add_transposed(gpuvec_device *device, const struct gv_matrices *matrices,
                                    gpuvec_stream stream)
{
    struct gv_grid tiles = {
        gv_divide_up(matrices->rows, GV_TILE) * gv_divide_up(matrices->columns, GV_TILE),
        GV_MAX_THREADS,
        GV_TILE_BYTES(gv_type_size(matrices->type)),
    };
    struct gv_grid elements = {gv_divide_up(matrices->rows * matrices->columns, GV_THREADS),
                               GV_THREADS, 0};

    if (matrices->untiled)
        return gv_gpu_launch(gv_gpu(device), GV_KERNEL_classic_transposed, elements, matrices,
                             stream);
    return gv_gpu_launch(gv_gpu(device), GV_KERNEL_transposed, tiles, matrices, stream);
}
