/* SPDX-License-Identifier: MIT */
/* A device's pinned buffers. Pinning is slow, so they are made on demand and kept. */
#include "cuda/gpu.h"

#include <stdlib.h>

/* With this many, a thread waits for the oldest instead of making another. */
#define ENOUGH_STAGES 16

static CUresult make_stage(struct gv_stage **out)
{
    struct gv_stage *stage = calloc(1, sizeof *stage);
    CUresult result;

    if (!stage)
        return CUDA_ERROR_OUT_OF_MEMORY;
    result = gv_cu.EventCreate(&stage->done, CU_EVENT_DISABLE_TIMING);
    if (result)
        goto free_stage;
    result = gv_cu.MemHostAlloc((void **)&stage->memory, GV_STAGE_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
    if (result)
        goto destroy_event;
    *out = stage;
    return CUDA_SUCCESS;

destroy_event:
    gv_cu.EventDestroy(stage->done);
free_stage:
    free(stage);
    return result;
}

CUresult gv_gpu_take_stage(struct gv_gpu *gpu, struct gv_stage **stage)
{
    struct gv_stage *oldest;
    CUresult result;

    pthread_mutex_lock(&gpu->stage_lock);
    oldest = gpu->stages;
    if (oldest && gpu->stage_count < ENOUGH_STAGES &&
        gv_cu.EventQuery(oldest->done) == CUDA_ERROR_NOT_READY)
        oldest = NULL;
    if (oldest)
        gpu->stages = oldest->next;
    else
        gpu->stage_count++;
    pthread_mutex_unlock(&gpu->stage_lock);

    *stage = oldest;
    result = oldest ? gv_cu.EventSynchronize(oldest->done) : make_stage(stage);
    if (result && oldest)
        gv_gpu_return_stage(gpu, oldest);
    if (result && !oldest) {
        pthread_mutex_lock(&gpu->stage_lock);
        gpu->stage_count--;
        pthread_mutex_unlock(&gpu->stage_lock);
    }
    return result;
}

void gv_gpu_return_stage(struct gv_gpu *gpu, struct gv_stage *stage)
{
    struct gv_stage **link = &gpu->stages;

    pthread_mutex_lock(&gpu->stage_lock);
    while (*link)
        link = &(*link)->next;
    stage->next = NULL;
    *link = stage;
    pthread_mutex_unlock(&gpu->stage_lock);
}

void gv_gpu_free_stages(struct gv_gpu *gpu, bool entered)
{
    while (gpu->stages) {
        struct gv_stage *stage = gpu->stages;

        gpu->stages = stage->next;
        if (entered) {
            gv_cu.EventSynchronize(stage->done);
            gv_cu.EventDestroy(stage->done);
            gv_cu.MemFreeHost(stage->memory);
        }
        free(stage);
    }
}
