/* SPDX-License-Identifier: MIT */
#include "cuda/gpu.h"

#include <string.h>

static struct gv_grid pattern_grid(const struct gpuvec_pattern *pattern)
{
    return (struct gv_grid){gv_divide_up(pattern->count, (size_t)GV_THREADS * GV_PATTERN_ROUNDS),
                            GV_THREADS, 0};
}

gpuvec_status gv_gpu_pattern_write(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   gpuvec_stream stream)
{
    return gv_gpu_launch(gv_gpu(device), GV_KERNEL_pattern_write, pattern_grid(pattern), pattern,
                         stream);
}

/* The verdict goes to pinned memory: the card may be full, or its memory the thing at fault. */
gpuvec_status gv_gpu_pattern_check(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   struct gpuvec_fault *fault, gpuvec_stream stream)
{
    struct gv_check_arguments arguments = {.pattern = *pattern};
    struct gv_gpu *gpu = gv_gpu(device);
    struct gv_stage *stage;
    struct gv_scope scope;
    gpuvec_status status = gv_gpu_enter(gpu, &scope);

    if (!status)
        status = gv_gpu_leave(gpu, &scope, gv_gpu_take_stage(gpu, &stage), "pin host memory");
    if (status)
        return status;
    arguments.fault = memset(stage->memory, 0, sizeof *fault);
    status = gv_gpu_launch(gpu, GV_KERNEL_pattern_check, pattern_grid(pattern), &arguments, stream);
    if (!status)
        status = gv_gpu_sync(device, stream);
    if (!status)
        *fault = *arguments.fault;
    gv_gpu_return_stage(gpu, stage);
    return status;
}
