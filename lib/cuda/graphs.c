/* SPDX-License-Identifier: MIT */
/*
 * Freeing what was destroyed during a capture. The graph may use it, so the graph keeps it, as a
 * user object. The driver reports the graph's end in a callback that may make no call of its own,
 * so a short-lived thread does the freeing.
 */
#include "cuda/gpu.h"

#include "error.h"
#include "parallel.h"

#include <stdlib.h>

struct remains {
    gpuvec_device *device;
    void (*dispose)(void *object); /* NULL if the graph did not take it after all */
    void *object;
};

/* A program often destroys its graphs just before it exits, and the threads need the driver. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static size_t running;
static bool exiting;

static void await_threads(void)
{
    if (gv_cu.forked)
        return;
    pthread_mutex_lock(&lock);
    exiting = true;
    while (running)
        pthread_cond_wait(&finished, &lock);
    pthread_mutex_unlock(&lock);
}

static void watch_exit(void)
{
    atexit(await_threads);
}

/*
 * Work from before the capture may still be running, on a stream that may be gone. A wait for the
 * whole context would spoil any capture that is under way. Freeing a block waits for every stream
 * too, and spoils none. The block is the host's if the card is full.
 */
static void await_every_stream(gpuvec_device *device)
{
    char *block;

    if (gv_gpu_allocate(device, GV_MEMORY_DEVICE, 1, &block) == GPUVEC_OK)
        gv_gpu_deallocate(device, GV_MEMORY_DEVICE, block, 1);
    else if (gv_gpu_allocate(device, GV_MEMORY_PINNED, 1, &block) == GPUVEC_OK)
        gv_gpu_deallocate(device, GV_MEMORY_PINNED, block, 1);
}

static void *free_remains(void *argument)
{
    struct remains *remains = argument;

    await_every_stream(remains->device);
    remains->dispose(remains->object);
    free(remains);
    pthread_mutex_lock(&lock);
    running--;
    pthread_cond_broadcast(&finished);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Takes the remains over in any case, and returns whether a thread frees their object. */
static bool start_freeing(struct remains *remains)
{
    pthread_t thread;
    bool started;

    pthread_mutex_lock(&lock);
    started = remains->dispose && !exiting && gv_thread_start(&thread, free_remains, remains) == 0;
    running += started;
    pthread_mutex_unlock(&lock);
    if (started)
        pthread_detach(thread);
    else
        free(remains);
    return started;
}

static void graph_ended(void *remains)
{
    start_freeing(remains);
}

/* Once `taken`, the remains are the callback's to free, also after a failure. */
static CUresult give_to_graph(CUgraph graph, struct remains *remains, bool *taken)
{
    CUuserObject owner;
    CUresult result =
        gv_cu.UserObjectCreate(&owner, remains, graph_ended, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);

    *taken = !result;
    if (result)
        return result;
    result = gv_cu.GraphRetainUserObject(graph, owner, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (result) {
        remains->dispose = NULL;
        gv_cu.UserObjectRelease(owner, 1);
    }
    return result;
}

/* A spoilt capture has no graph. Nor has the legacy stream, while it would wait for a capture. */
static CUresult find_graph(gpuvec_stream stream, CUgraph *graph)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult result = gv_cu.StreamIsCapturing(stream, &capture);

    if (result || capture != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ? CUDA_SUCCESS : result;
    return gv_cu.StreamGetCaptureInfo(stream, &capture, NULL, graph, NULL, NULL);
}

gpuvec_status gv_gpu_dispose_after_graph(gpuvec_device *device, gpuvec_stream stream,
                                         void (*dispose)(void *object), void *object)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CUgraph graph = NULL;
    gpuvec_status status = GV_IN_CONTEXT(device, find_graph(stream, &graph), "use the stream");
    struct remains *remains;
    bool taken = false;

    if (status)
        return status;
    remains = malloc(sizeof *remains);
    if (!remains)
        return gv_fail_host_memory();
    *remains = (struct remains){device, dispose, object};
    pthread_once(&once, watch_exit);
    if (!graph)
        return start_freeing(remains)
                   ? GPUVEC_OK
                   : gv_fail(
                         GPUVEC_ERR_NO_MEMORY,
                         "cannot start the thread that frees memory; raise the limit on threads");
    status = GV_IN_CONTEXT(device, give_to_graph(graph, remains, &taken), "give a graph an array");
    if (!taken)
        free(remains);
    return status;
}
