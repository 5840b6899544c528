/* SPDX-License-Identifier: MIT */
/* Streams. Work runs as late as it may: when a wait needs it, and no other with it. */
#include "internal.h"

#define QUEUE_LIMIT 1024

/* Work that is asked about this often runs, so that a polling loop ends. */
#define POLL_LIMIT 64

static size_t last_id;
static bool work_held;
static pthread_cond_t hold_changed = PTHREAD_COND_INITIALIZER;

CUstream resolve_stream(CUstream stream)
{
    static _Thread_local struct CUstream_st own[MAX_GPUS];
    struct gpu *gpu = current_gpu();

    if (!stream || stream == CU_STREAM_LEGACY)
        return &gpu->legacy;
    if (stream != CU_STREAM_PER_THREAD)
        return live_object(STREAM, stream);
    if (!own[gpu->number].id)
        own[gpu->number] = (struct CUstream_st){gpu, ++last_id, true};
    return &own[gpu->number];
}

static bool ordered(const struct CUstream_st *a, const struct CUstream_st *b)
{
    return a->id == b->id || (a->blocking && b->blocking && (!a->id || !b->id));
}

static void release_waiters(const struct work *done)
{
    for (size_t i = 0; i < MAX_GPUS; i++) {
        for (struct work *work = gpus[i].queue; work; work = work->next) {
            if (work->awaited == done)
                work->awaited = NULL;
        }
    }
}

static void dequeue(struct gpu *gpu, struct work *work)
{
    struct work **link = &gpu->queue;

    while (*link != work)
        link = &(*link)->next;
    *link = work->next;
    gpu->queued--;
    gpu->queued_kernels -= work->kernel;
    if (work->event)
        work->event->pending = NULL;
    if (work_held)
        pthread_cond_broadcast(&hold_changed);
    if (work->has_waiters)
        release_waiters(work);
    free(work);
    guard_managed(gpu, gpu->queued_kernels);
}

void lose_context(struct gpu *gpu, CUresult cause)
{
    gpu->lost = cause;
    while (gpu->queue)
        dequeue(gpu, gpu->queue);
}

/* The oldest work that must run before `goal`, and that itself waits for nothing. */
static struct work *next_towards(struct work *goal)
{
    struct work *work = goal->stream.gpu->queue;

    while (work != goal || goal->awaited) {
        if (goal->follows_all || ordered(&work->stream, &goal->stream)) {
            goal = work == goal ? goal->awaited : work;
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): dequeue() clears every `awaited`. */
            work = goal->stream.gpu->queue;
        } else {
            work = work->next;
        }
    }
    return goal;
}

static void run(struct work *work)
{
    struct gpu *gpu = work->stream.gpu;

    RULE(!work->module || is_live(MODULE, work->module), "the module of %s is unloaded",
         work->name);
    if (work->kernel && ++gpu->kernels_run == parse_size(settings.lose.detail) &&
        gpu->number == settings.lose.gpu) {
        lose_context(gpu, CUDA_ERROR_ILLEGAL_ADDRESS);
        return;
    }
    guard_managed(gpu, false);
    if (work->run)
        work->run(work);
    if (work->run && gpu->number == settings.slow.gpu)
        delay_caller(parse_size(settings.slow.detail));
    dequeue(gpu, work);
}

static CUresult advance(struct work *goal, bool waiting)
{
    struct gpu *gpu = goal->stream.gpu;

    for (bool done = false; !done && !gpu->lost;) {
        struct work *work = next_towards(goal);

        if (work->endless && !waiting)
            return CUDA_ERROR_NOT_READY;
        done = work == goal;
        run(work);
    }
    return gpu->lost;
}

CUresult finish(struct work *goal)
{
    return advance(goal, true);
}

void finish_all(struct gpu *gpu)
{
    while (gpu->queue)
        run(next_towards(gpu->queue));
}

static struct work *enqueue(CUstream stream, const struct work *model)
{
    struct gpu *gpu = stream->gpu;
    struct work *work = malloc(sizeof *work), **link = &gpu->queue;

    RULE(work, "the host is out of memory");
    *work = *model;
    work->stream = *stream;
    work->next = NULL;
    while (*link)
        link = &(*link)->next;
    *link = work;
    if (work->event)
        work->event->pending = work;
    if (work->awaited)
        work->awaited->has_waiters = true;
    gpu->queued++;
    gpu->queued_kernels += work->kernel;
    guard_managed(gpu, gpu->queued_kernels);
    return work;
}

CUresult submit(CUstream stream, const struct work *work)
{
    struct gpu *gpu = current_gpu();
    bool captured;
    CUresult result;

    stream = resolve_stream(stream);
    if (stream->gpu != gpu)
        return CUDA_ERROR_INVALID_HANDLE;
    result = capture_work(stream, work, &captured);
    if (result || captured)
        return result;
    /* Making room could end the work that this one waits for. */
    if (gpu->queued >= QUEUE_LIMIT && !work->awaited)
        run(next_towards(gpu->queue));
    if (!gpu->lost)
        enqueue(stream, work);
    return gpu->lost;
}

void mark_all_streams(struct gpu *gpu, CUevent event)
{
    enqueue(&(struct CUstream_st){gpu, ++last_id, false},
            &(struct work){.event = event, .follows_all = true});
}

/* A real driver does not wait here, and the work would then fault. */
void require_idle(const char *start, size_t bytes)
{
    for (size_t i = 0; i < MAX_GPUS; i++) {
        for (const struct work *work = gpus[i].queue; work; work = work->next) {
            for (size_t j = 0; j < work->range_count; j++)
                RULE(!work->ranges[j].bytes ||
                         !gv_overlap(start, bytes, work->ranges[j].start, work->ranges[j].bytes),
                     "%s is still queued on the memory at %p", work->name, start);
        }
    }
}

CUresult wait_for(CUstream stream)
{
    stream = resolve_stream(stream);
    return capture_forbids_wait(stream)
               ?: stream->gpu->lost ?: finish(enqueue(stream, &(struct work){0}));
}

CUresult poll_work(struct work *work)
{
    if (!work)
        return CUDA_SUCCESS;
    return work_held || ++work->polls < POLL_LIMIT ? CUDA_ERROR_NOT_READY : advance(work, false);
}

void fake_hold(bool held)
{
    lock();
    work_held = held;
    pthread_cond_broadcast(&hold_changed);
    unlock();
}

void sleep_while_held(CUevent event)
{
    while (work_held && ((CUevent)live_object(EVENT, event))->pending)
        wait_unlocked(&hold_changed);
}

void fake_occupy(CUstream stream)
{
    lock();
    RULE(current_gpu(), "no context is current");
    enqueue(resolve_stream(stream), &(struct work){.name = "a long kernel", .endless = true});
    unlock();
}

size_t fake_occupied(void)
{
    size_t count = 0;

    lock();
    for (size_t i = 0; i < MAX_GPUS; i++) {
        for (const struct work *work = gpus[i].queue; work; work = work->next)
            count += work->endless;
    }
    unlock();
    return count;
}

CUresult serve_StreamCreate(CUstream *stream, unsigned flags)
{
    CALL_OR_FAIL(IN_CONTEXT);
    *stream = new_object(STREAM, sizeof **stream);
    **stream = (struct CUstream_st){current_gpu(), ++last_id, !(flags & CU_STREAM_NON_BLOCKING)};
    return CUDA_SUCCESS;
}

CUresult serve_StreamDestroy(CUstream stream)
{
    CALL(IN_CONTEXT);
    free_object(STREAM, stream);
    return verdict;
}

CUresult serve_StreamSynchronize(CUstream stream)
{
    CALL(IN_CONTEXT | NOT_CAPTURED);
    return wait_for(stream) ?: verdict;
}

CUresult serve_StreamQuery(CUstream stream)
{
    CALL_OR_FAIL(IN_CONTEXT | NOT_CAPTURED);
    struct work *last = NULL;

    stream = resolve_stream(stream);
    for (struct work *work = stream->gpu->queue; work; work = work->next) {
        if (work->stream.id == stream->id)
            last = work;
    }
    return capture_forbids_wait(stream) ?: poll_work(last);
}
