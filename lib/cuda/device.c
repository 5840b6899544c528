/* SPDX-License-Identifier: MIT */
/* Opens and closes a GPU. */
#include "cuda/gpu.h"

#include "error.h"

#include <stdlib.h>

static void gpu_close(gpuvec_device *device)
{
    struct gv_gpu *gpu = gv_gpu(device);
    struct gv_scope scope;
    bool entered = gpu->context && gv_gpu_enter_to_free(gpu, &scope);

    gv_gpu_free_stages(gpu, entered);
    if (entered) {
        if (gpu->copy_stream)
            gv_cu.StreamDestroy(gpu->copy_stream);
        gv_gpu_leave(gpu, &scope, CUDA_SUCCESS, NULL);
    }
    if (gpu->context && !gv_cu.forked)
        gv_cu.DevicePrimaryCtxRelease(gpu->ordinal);
    pthread_mutex_destroy(&gpu->stage_lock);
    free(gpu);
}

static const struct gv_backend gpu_backend = {
    .close = gpu_close,
    .free_memory = gv_gpu_free_memory,
    .capturing = gv_gpu_capturing,
    .admit = gv_gpu_admit,
    .sync = gv_gpu_sync,
    .sync_all = gv_gpu_sync_all,
    .dispose_after_graph = gv_gpu_dispose_after_graph,
    .lost = gv_gpu_lost,
    .was_reset = gv_gpu_was_reset,
    .locate = gv_gpu_locate,
    .reaches = gv_gpu_reaches,
    .event_create = gv_gpu_event_create,
    .event_destroy = gv_gpu_event_destroy,
    .event_record = gv_gpu_event_record,
    .event_record_all = gv_gpu_event_record_all,
    .event_query = gv_gpu_event_query,
    .event_wait = gv_gpu_event_wait,
    .stream_wait = gv_gpu_stream_wait,
    .reserve = gv_gpu_reserve,
    .unreserve = gv_gpu_unreserve,
    .create = gv_gpu_create,
    .attach = gv_gpu_attach,
    .detach = gv_gpu_detach,
    .release = gv_gpu_release,
    .open_to = gv_gpu_open_to,
    .export_piece = gv_gpu_export,
    .import_piece = gv_gpu_import,
    .allocate = gv_gpu_allocate,
    .deallocate = gv_gpu_deallocate,
    .open_window = gv_gpu_open_window,
    .close_window = gv_gpu_close_window,
    .prefetch = gv_gpu_prefetch,
    .copy_in = gv_gpu_copy_in,
    .copy_out = gv_gpu_copy_out,
    .fill = gv_gpu_fill,
};

static gpuvec_status start_context(struct gv_gpu *gpu, int index)
{
    struct gv_scope scope;
    gpuvec_status status;
    CUcontext context;
    CUresult result = gv_cu.DeviceGet(&gpu->ordinal, index);

    if (!result)
        result = gv_cu.DevicePrimaryCtxRetain(&context, gpu->ordinal);
    if (result)
        return gv_driver_fail(result, gpu->device.facts.name, "start a context");
    gpu->context = context;
    status = gv_gpu_enter(gpu, &scope);
    if (status)
        return status;
    result = gv_gpu_load_kernels(gpu, index);
    if (result)
        return gv_gpu_explain_load(gpu, result,
                                   gv_gpu_leave(gpu, &scope, result, "load gpuvec's kernels"));
    result = gv_cu.StreamCreate(&gpu->copy_stream, CU_STREAM_NON_BLOCKING);
    if (!result)
        result = gv_gpu_probe_mapping(gpu);
    return gv_gpu_leave(gpu, &scope, result, "be prepared");
}

gpuvec_status gv_cuda_open(gpuvec_device **out, int index)
{
    struct gv_gpu *gpu = calloc(1, sizeof *gpu);
    gpuvec_status status;

    if (!gpu)
        return gv_fail_host_memory();
    gpu->device.backend = &gpu_backend;
    gpu->device.ops = &gv_gpu_ops;
    gpu->device.runs_kernels = true;
    pthread_mutex_init(&gpu->stage_lock, NULL);
    status = gpuvec_private_describe(index, &gpu->device.facts);
    if (!status)
        status = start_context(gpu, index);
    if (status) {
        gpu_close(&gpu->device);
        return status;
    }
    *out = &gpu->device;
    return GPUVEC_OK;
}
