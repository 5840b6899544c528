/* SPDX-License-Identifier: MIT */
/* Events: marks in a stream, that the host or another stream can wait for. */
#include "internal.h"

CUresult serve_EventCreate(CUevent *event, unsigned flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    RULE(!(flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)),
         "the flags are not served");
    *event = new_object(EVENT, sizeof **event);
    (*event)->gpu = current_gpu();
    return CUDA_SUCCESS;
}

static void forget_record(CUevent event)
{
    if (event->pending)
        event->pending->event = NULL;
    event->pending = NULL;
}

CUresult serve_EventDestroy(CUevent event)
{
    CALL(IN_CONTEXT);
    forget_record(live_object(EVENT, event));
    free_object(EVENT, event);
    return verdict;
}

CUresult serve_EventRecord(CUevent event, CUstream stream)
{
    CALL_OR_FAIL(IN_CONTEXT);
    live_object(EVENT, event);
    if (event->gpu != resolve_stream(stream)->gpu)
        return CUDA_ERROR_INVALID_HANDLE;
    forget_record(event);
    return submit(stream, &(struct work){.event = event});
}

CUresult serve_CtxRecordEvent(CUcontext context, CUevent event)
{
    CALL_OR_FAIL(IN_CONTEXT);
    live_object(EVENT, event);
    RULE(event->gpu == context->gpu, "the event is another context's");
    verdict = capture_forbids_wait_for_all(context->gpu);
    if (verdict)
        return verdict;
    forget_record(event);
    mark_all_streams(context->gpu, event);
    return CUDA_SUCCESS;
}

CUresult serve_EventQuery(CUevent event)
{
    CALL_OR_FAIL(IN_CONTEXT | NOT_CAPTURED);
    live_object(EVENT, event);
    return poll_work(event->pending);
}

CUresult serve_EventSynchronize(CUevent event)
{
    CALL(IN_CONTEXT | NOT_CAPTURED);
    sleep_while_held(event);
    live_object(EVENT, event);
    return (event->pending ? finish(event->pending) : CUDA_SUCCESS) ?: verdict;
}

CUresult serve_StreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    RULE(flags == 0, "the flags are not served");
    live_object(EVENT, event);
    return submit(stream,
                  &(struct work){.name = "a wait", .waits = true, .awaited = event->pending});
}
