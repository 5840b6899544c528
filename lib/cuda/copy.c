/* SPDX-License-Identifier: MIT */
/*
 * Copies. Pageable memory passes through pinned stages: a small source, so that it can be reused at
 * once without waiting for the stream, and a large one, so that several threads can feed
 * the bus where the driver would use one.
 */
#include "cuda/gpu.h"

#include "parallel.h"

#include <string.h>

#define INWARD_THREADS 8
#define OUTWARD_THREADS 16 /* they often have to fault the pages in as well */

struct transfer {
    struct gv_gpu *gpu;
    char *to;
    const char *from;
    size_t bytes;
    bool inward;
    CUstream stream;
    atomic_int result; /* of any part that failed */
};

static CUresult copy_and_wait(void *to, const void *from, size_t bytes, CUstream stream)
{
    CUresult result = gv_cu.MemcpyAsync(gv_address(to), gv_address(from), bytes, stream);

    return result ? result : gv_cu.StreamSynchronize(stream);
}

static CUresult stage_in(struct gv_stage *stage, void *to, const void *from, size_t bytes,
                         CUstream stream)
{
    CUresult result;

    memcpy(stage->memory, from, bytes);
    result = gv_cu.MemcpyAsync(gv_address(to), gv_address(stage->memory), bytes, stream);
    /* Without the event, nothing would tell the stage's next user to wait. */
    stage->queued = !result && gv_cu.EventRecord(stage->done, stream) == CUDA_SUCCESS;
    return result || stage->queued ? result : gv_cu.StreamSynchronize(stream);
}

static CUresult stage_out(struct gv_stage *stage, void *to, const void *from, size_t bytes,
                          CUstream stream)
{
    CUresult result = gv_cu.MemcpyAsync(gv_address(stage->memory), gv_address(from), bytes, stream);

    if (!result)
        result = gv_cu.EventRecord(stage->done, stream) ? gv_cu.StreamSynchronize(stream)
                                                        : gv_cu.EventSynchronize(stage->done);
    if (!result)
        memcpy(to, stage->memory, bytes);
    return result;
}

static CUresult through_stage(const struct transfer *transfer, size_t offset)
{
    size_t bytes = gv_min(transfer->bytes - offset, GV_STAGE_BYTES);
    char *to = transfer->to + offset;
    const char *from = transfer->from + offset;
    struct gv_stage *stage;
    CUresult result;

    /* The driver's own way is only slower. */
    if (gv_gpu_take_stage(transfer->gpu, bytes, transfer->stream, &stage))
        return copy_and_wait(to, from, bytes, transfer->stream);
    result = (transfer->inward ? stage_in : stage_out)(stage, to, from, bytes, transfer->stream);
    gv_gpu_return_stage(transfer->gpu, stage);
    return result;
}

static void transfer_part(void *job, size_t part)
{
    struct transfer *transfer = job;
    CUresult result = CUDA_ERROR_INVALID_CONTEXT;
    struct gv_scope scope;

    if (atomic_load(&transfer->result))
        return;
    if (gv_gpu_enter(transfer->gpu, &scope) == GPUVEC_OK) {
        result = through_stage(transfer, part * GV_STAGE_BYTES);
        gv_gpu_leave(transfer->gpu, &scope, result, NULL);
    }
    if (result)
        atomic_store(&transfer->result, (int)result);
}

/* The threads use the device's own stream, because the caller's may be a per-thread one. */
static CUresult transfer_with_threads(struct transfer *transfer)
{
    size_t parts = gv_divide_up(transfer->bytes, GV_STAGE_BYTES);
    CUresult result = gv_cu.StreamSynchronize(transfer->stream);

    if (result)
        return result;
    transfer->stream = transfer->gpu->copy_stream;
    gv_parallel(parts, transfer->inward ? gv_min(parts / 2, INWARD_THREADS) : OUTWARD_THREADS,
                transfer_part, transfer);
    result = gv_cu.StreamSynchronize(transfer->stream);
    return result ? result : (CUresult)transfer->result;
}

static CUresult transfer_small(const struct transfer *transfer)
{
    CUresult result = CUDA_SUCCESS;

    /* Where kernels reach pageable memory, earlier ones may still be writing the source. */
    if (transfer->inward && transfer->gpu->device.facts.pageable)
        result = gv_cu.StreamSynchronize(transfer->stream);
    return result ? result : through_stage(transfer, 0);
}

static CUresult choose_way(struct transfer *t, enum gv_place place)
{
    if (t->inward && place == GV_PLACE_DEVICE)
        return gv_cu.MemcpyAsync(gv_address(t->to), gv_address(t->from), t->bytes, t->stream);
    if (place == GV_PLACE_PAGEABLE)
        return t->bytes <= GV_STAGE_BYTES ? transfer_small(t) : transfer_with_threads(t);
    /* Earlier work on the stream may still be writing a pinned source, so it is not staged. */
    return copy_and_wait(t->to, t->from, t->bytes, t->stream);
}

/* On pieces of some MiB, our kernel is faster than the driver's copy. */
static bool suits_kernel(const struct transfer *t, enum gv_place place)
{
    return t->inward && place == GV_PLACE_DEVICE && t->bytes >= GV_MIB &&
           ((uintptr_t)t->to | (uintptr_t)t->from | t->bytes) % GV_VECTOR == 0 &&
           gv_gpu_is_resident(t->to) && gv_gpu_is_resident(t->from);
}

static gpuvec_status copy_by_kernel(const struct transfer *t)
{
    struct gv_copy_arguments copy = {t->to, t->from, t->bytes / GV_VECTOR};
    struct gv_grid grid = {gv_divide_up(copy.vectors, (size_t)GV_THREADS * GV_COPY_ROUNDS),
                           GV_THREADS, 0};

    return gv_gpu_launch(t->gpu, GV_KERNEL_copy, grid, &copy, t->stream);
}

static gpuvec_status run(struct transfer *transfer, enum gv_place place)
{
    struct gv_scope scope;
    gpuvec_status status = gv_gpu_enter(transfer->gpu, &scope);

    if (status)
        return status;
    if (!suits_kernel(transfer, place))
        return gv_gpu_leave(transfer->gpu, &scope, choose_way(transfer, place), "copy");
    gv_gpu_leave(transfer->gpu, &scope, CUDA_SUCCESS, NULL);
    return copy_by_kernel(transfer);
}

gpuvec_status gv_gpu_copy_in(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream)
{
    return run(&(struct transfer){gv_gpu(device), to, from, bytes, true, stream, 0}, place);
}

gpuvec_status gv_gpu_copy_out(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream)
{
    return run(&(struct transfer){gv_gpu(device), to, from, bytes, false, stream, 0}, place);
}
