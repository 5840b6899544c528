/* SPDX-License-Identifier: MIT */
/*
 * A device's pinned buffers. Pinning is slow, so they are made on demand and kept. Each copy has a
 * stage and an event to itself, and waits only for the stages of its own stream.
 */
#include "cuda/gpu.h"

#include <stdlib.h>

/* Of each size. A stream with this much queued waits for its oldest, and makes no more. */
#define STREAM_BYTES (32 * GV_MIB)

/* So many busy streams are told apart when looking for a free stage; more only cost time. */
#define KNOWN_STREAMS 32

static const size_t stage_bytes[GV_STAGE_SIZES] = {16 * GV_KIB, 128 * GV_KIB, GV_STAGE_BYTES};

/* One allocation, cut into stages of one size. */
struct gv_slab {
    struct gv_slab *next;
    size_t count;
    struct gv_stage stages[];
};

static void shelve(struct gv_stage **shelf, struct gv_stage *stage, bool first)
{
    struct gv_stage **link = shelf;

    while (!first && *link)
        link = &(*link)->next;
    stage->next = *link;
    *link = stage;
}

/* Returns the first stage, and shelves the others. */
static CUresult make_slab(struct gv_gpu *gpu, size_t size, struct gv_stage **out)
{
    size_t count = GV_STAGE_BYTES / stage_bytes[size];
    struct gv_slab *slab = calloc(1, sizeof *slab + count * sizeof *slab->stages);
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    char *memory;

    if (slab)
        result = gv_cu.MemHostAlloc((void **)&memory, GV_STAGE_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
    if (result) {
        free(slab);
        return result;
    }
    slab->count = count;
    pthread_mutex_lock(&gpu->stage_lock);
    for (size_t i = 0; i < count; i++) {
        slab->stages[i] = (struct gv_stage){.memory = memory + i * stage_bytes[size], .size = size};
        if (i > 0)
            shelve(&gpu->shelves[size], &slab->stages[i], true);
    }
    slab->next = gpu->slabs;
    gpu->slabs = slab;
    pthread_mutex_unlock(&gpu->stage_lock);
    *out = slab->stages;
    return CUDA_SUCCESS;
}

/* The handle of a per-thread stream is the same in every thread, so the thread stands for it. */
static uintptr_t queue_of(CUstream stream)
{
    static _Thread_local char thread;

    return stream == CU_STREAM_PER_THREAD ? (uintptr_t)&thread : (uintptr_t)stream;
}

/* A stream frees its stages in order, so it is enough to ask about the oldest of each. */
static struct gv_stage **find_stage(struct gv_stage **shelf, uintptr_t queue)
{
    struct gv_stage **own = NULL;
    uintptr_t busy[KNOWN_STREAMS];
    size_t busy_count = 0, queued = 0;

    for (struct gv_stage **link = shelf, *stage; (stage = *link); link = &stage->next) {
        size_t i = 0;

        while (i < busy_count && busy[i] != stage->queue)
            i++;
        if (!stage->queued ||
            (i == busy_count && gv_cu.EventQuery(stage->done) != CUDA_ERROR_NOT_READY))
            return link;
        if (i == busy_count && busy_count < KNOWN_STREAMS)
            busy[busy_count++] = stage->queue;
        if (stage->queue == queue) {
            own = own ? own : link;
            queued += stage_bytes[stage->size];
        }
    }
    return queued >= STREAM_BYTES ? own : NULL;
}

CUresult gv_gpu_take_stage(struct gv_gpu *gpu, size_t bytes, CUstream stream, struct gv_stage **out)
{
    struct gv_stage **link, *stage = NULL;
    CUresult result = CUDA_SUCCESS;
    size_t size = 0;

    while (size + 1 < GV_STAGE_SIZES && stage_bytes[size] < bytes)
        size++;
    pthread_mutex_lock(&gpu->stage_lock);
    link = find_stage(&gpu->shelves[size], queue_of(stream));
    if (link) {
        stage = *link;
        *link = stage->next;
    }
    pthread_mutex_unlock(&gpu->stage_lock);
    if (!stage)
        result = make_slab(gpu, size, &stage);
    if (result)
        return result;

    if (stage->queued) {
        result = gv_cu.EventSynchronize(stage->done);
    } else if (!stage->done) {
        CUevent done;

        result = gv_cu.EventCreate(&done, CU_EVENT_DISABLE_TIMING);
        stage->done = result ? NULL : done;
    }
    if (result) {
        gv_gpu_return_stage(gpu, stage);
        return result;
    }
    stage->queued = false;
    stage->queue = queue_of(stream);
    *out = stage;
    return CUDA_SUCCESS;
}

void gv_gpu_return_stage(struct gv_gpu *gpu, struct gv_stage *stage)
{
    pthread_mutex_lock(&gpu->stage_lock);
    shelve(&gpu->shelves[stage->size], stage, !stage->queued);
    pthread_mutex_unlock(&gpu->stage_lock);
}

void gv_gpu_free_stages(struct gv_gpu *gpu, bool entered)
{
    for (struct gv_slab *slab; (slab = gpu->slabs); free(slab)) {
        gpu->slabs = slab->next;
        for (size_t i = 0; i < slab->count && entered; i++) {
            if (slab->stages[i].queued)
                gv_cu.EventSynchronize(slab->stages[i].done);
            if (slab->stages[i].done)
                gv_cu.EventDestroy(slab->stages[i].done);
        }
        if (entered)
            gv_cu.MemFreeHost(slab->stages->memory);
    }
}
