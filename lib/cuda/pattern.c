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

/* Verdicts go to pinned memory: the card may be full, or its memory the thing at fault. */
static gpuvec_status take_verdict(struct gv_gpu *gpu, size_t bytes, struct gv_stage **stage)
{
    struct gv_scope scope;
    gpuvec_status status = gv_gpu_enter(gpu, &scope);

    if (!status)
        status = gv_gpu_leave(gpu, &scope, gv_gpu_take_stage(gpu, stage), "pin host memory");
    if (!status)
        memset((*stage)->memory, 0, bytes);
    return status;
}

gpuvec_status gv_gpu_pattern_check(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   struct gpuvec_fault *fault, gpuvec_stream stream)
{
    struct gv_check_arguments arguments = {.pattern = *pattern};
    struct gv_gpu *gpu = gv_gpu(device);
    struct gv_stage *stage;
    gpuvec_status status = take_verdict(gpu, sizeof *fault, &stage);

    if (status)
        return status;
    arguments.fault = (void *)stage->memory;
    status = gv_gpu_launch(gpu, GV_KERNEL_pattern_check, pattern_grid(pattern), &arguments, stream);
    if (!status)
        status = gv_gpu_sync(device, stream);
    if (!status)
        *fault = *arguments.fault;
    gv_gpu_return_stage(gpu, stage);
    return status;
}

/* Nothing assigns blocks to multiprocessors, so launch plenty, and count where they ran. */
#define BLOCKS_EACH 8

gpuvec_status gv_gpu_shared_check(gpuvec_device *device, uint64_t seed,
                                  struct gpuvec_shared_report *report)
{
    size_t bytes = device->facts.shared_memory;
    struct gv_shared_arguments arguments = {.seed = seed,
                                            .words = (uint32_t)(bytes / sizeof(uint64_t))};
    struct gv_grid grid = {(size_t)device->facts.multiprocessors * BLOCKS_EACH, GV_MAX_THREADS,
                           bytes - GV_CHECKED_STATIC};
    struct gv_gpu *gpu = gv_gpu(device);
    struct gv_stage *stage;
    gpuvec_status status = take_verdict(gpu, sizeof *arguments.verdict, &stage);

    if (status)
        return status;
    arguments.verdict = (void *)stage->memory;
    status = gv_gpu_launch(gpu, GV_KERNEL_shared_check, grid, &arguments, NULL);
    if (!status)
        status = gv_gpu_sync(device, NULL);
    if (!status) {
        report->fault = arguments.verdict->fault;
        report->multiprocessor = arguments.verdict->multiprocessor;
        report->static_bytes = GV_CHECKED_STATIC;
        for (size_t i = 0; i < GV_MAX_MULTIPROCESSORS; i++)
            report->reached += arguments.verdict->reached[i];
        report->bytes_tested = (size_t)report->reached * bytes;
    }
    gv_gpu_return_stage(gpu, stage);
    return status;
}
