/* SPDX-License-Identifier: MIT */
/* Capturing a stream's work in a graph. One capture can be under way at a time. */
#include "internal.h"

#define MAX_OWNED 16

struct CUuserObject_st {
    CUhostFn destroy;
    void *argument;
    unsigned references;
};

struct CUgraph_st {
    struct work *works;
    size_t count;
    CUuserObject owned[MAX_OWNED];
    size_t owned_count;
};

static struct {
    CUstream stream;
    CUgraph graph;
    bool spoilt;
} capture;

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUresult spoil(CUresult result)
{
    capture.spoilt = true;
    return result;
}

static bool waits_for_capture(CUstream stream)
{
    return capture.stream && capture.stream->blocking && stream == &capture.stream->gpu->legacy;
}

CUresult capture_forbids_call(void)
{
    if (capture.stream && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        return spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

CUresult capture_forbids_wait(CUstream stream)
{
    if (stream == capture.stream)
        return spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return waits_for_capture(stream) ? spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) : CUDA_SUCCESS;
}

/* No mode of the thread allows this. */
CUresult capture_forbids_wait_for_all(const struct gpu *gpu)
{
    if (capture.stream && capture.stream->gpu == gpu)
        return spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

static void append(CUgraph graph, const struct work *work)
{
    struct work *works = reallocarray(graph->works, graph->count + 1, sizeof *work);

    RULE(works, "the host is out of memory");
    graph->works = works;
    works[graph->count++] = *work;
}

CUresult capture_work(CUstream stream, const struct work *work, bool *captured)
{
    *captured = stream == capture.stream;
    if (!*captured)
        return capture_forbids_wait(stream);
    RULE(!work->event, "an event in a capture is not served");
    if (work->waits)
        return spoil(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    append(capture.graph, work);
    return CUDA_SUCCESS;
}

CUresult serve_ThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    bool entering = *mode == CU_STREAM_CAPTURE_MODE_RELAXED && thread_mode != *mode;
    CUstreamCaptureMode before = thread_mode;

    CALL(ENTRY);
    if (!verdict || !entering) {
        thread_mode = *mode;
        *mode = before;
    }
    return verdict;
}

CUresult serve_StreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    CALL_OR_FAIL(IN_CONTEXT);
    stream = resolve_stream(stream);
    if (waits_for_capture(stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = stream != capture.stream ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture.spoilt         ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                       : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult serve_StreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                    CUgraph *graph, const CUgraphNode **nodes, size_t *node_count)
{
    CALL_OR_FAIL(IN_CONTEXT);
    RULE(resolve_stream(stream) == capture.stream && !capture.spoilt && !id && !nodes &&
             !node_count,
         "only the graph of an active capture is served");
    *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    *graph = capture.graph;
    return CUDA_SUCCESS;
}

CUresult serve_UserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy,
                                unsigned references, unsigned flags)
{
    CALL_OR_FAIL(0);
    RULE(references && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC,
         "the count or the flags are wrong");
    *object = new_object(USER_OBJECT, sizeof **object);
    **object = (struct CUuserObject_st){destroy, argument, references};
    return CUDA_SUCCESS;
}

/* The lock is held, so a destructor that calls the driver hangs, as it may with a real one. */
static void release(CUuserObject object, unsigned count)
{
    live_object(USER_OBJECT, object);
    object->references -= count;
    if (object->references)
        return;
    object->destroy(object->argument);
    free_object(USER_OBJECT, object);
}

CUresult serve_UserObjectRelease(CUuserObject object, unsigned count)
{
    CALL(0);
    release(object, count);
    return verdict;
}

CUresult serve_GraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count,
                                     unsigned flags)
{
    CALL_OR_FAIL(0);
    live_object(GRAPH, graph);
    RULE(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE && graph->owned_count < MAX_OWNED,
         "only moving one reference to a few objects is served");
    graph->owned[graph->owned_count++] = live_object(USER_OBJECT, object);
    return CUDA_SUCCESS;
}

CUresult serve_StreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    CALL_OR_FAIL(IN_CONTEXT);
    (void)mode; /* Every capture gets the rules of the global mode, which are the strictest. */
    RULE(!capture.stream, "two captures at once are not served");
    capture.stream = live_object(STREAM, stream);
    capture.graph = new_object(GRAPH, sizeof *capture.graph);
    capture.spoilt = false;
    return CUDA_SUCCESS;
}

CUresult serve_StreamEndCapture(CUstream stream, CUgraph *graph)
{
    CALL_OR_FAIL(IN_CONTEXT);
    RULE(stream == capture.stream, "the stream is not being captured");
    RULE(!capture.spoilt, "a call has spoilt the capture");
    capture.stream = NULL;
    *graph = capture.graph;
    return CUDA_SUCCESS;
}

CUresult serve_GraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph,
                                         unsigned long long flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    CUgraph copy = new_object(GRAPH, sizeof *copy);

    (void)flags;
    live_object(GRAPH, graph);
    for (size_t i = 0; i < graph->count; i++)
        append(copy, &graph->works[i]);
    for (; copy->owned_count < graph->owned_count; copy->owned_count++) {
        copy->owned[copy->owned_count] = graph->owned[copy->owned_count];
        copy->owned[copy->owned_count]->references++;
    }
    *runnable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult serve_GraphLaunch(CUgraphExec runnable, CUstream stream)
{
    CALL_OR_FAIL(IN_CONTEXT);
    CUgraph graph = live_object(GRAPH, runnable);

    for (size_t i = 0; i < graph->count && !verdict; i++)
        verdict = submit(stream, &graph->works[i]);
    return verdict;
}

CUresult serve_GraphDestroy(CUgraph graph)
{
    CALL(0);
    live_object(GRAPH, graph);
    for (size_t i = 0; i < graph->owned_count; i++)
        release(graph->owned[i], 1);
    free(graph->works);
    free_object(GRAPH, graph);
    return verdict;
}

CUresult serve_GraphExecDestroy(CUgraphExec runnable)
{
    return serve_GraphDestroy((CUgraph)runnable);
}
