/* SPDX-License-Identifier: MIT */
#include "memory/reaper.h"

#include "clock.h"
#include "error.h"
#include "parallel.h"

#include <stdlib.h>
#include <sys/prctl.h>

/*
 * The thread polls, because waiting for one event would let a busy stream hold back the memory of
 * all the others. Its pause grows with the events that it polls, so its share of a core does not.
 */
#define PAUSE GV_MILLISECOND
#define PAUSE_PER_EVENT (10 * GV_MICROSECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void gv_reaper_lock(void)
{
    pthread_mutex_lock(&lock);
}

void gv_reaper_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void forget_other_threads(void)
{
    pthread_cond_init(&changed, NULL);
    gv_reaper_unlock();
}

__attribute__((constructor)) static void guard_lock(void)
{
    pthread_atfork(gv_reaper_lock, gv_reaper_unlock, forget_other_threads);
}

void gv_old_memory_free(gpuvec_device *device, const struct gv_old_memory *memory)
{
    const struct gv_block *block = &memory->block;

    if (memory->range)
        gv_range_close(memory->range);
    else if (block->address)
        device->backend->deallocate(device, block->kind, block->address, block->bytes);
}

static size_t bytes_of(const struct gv_old_memory *memory)
{
    return memory->range ? memory->range->held + memory->range->cached : memory->block.bytes;
}

/*
 * Frees what is idle, and returns how many are left. Sweeps of one queue take turns, so when this
 * returns, all the memory that an earlier sweep took from the queue is free too.
 */
static long long sweep(struct gv_reaper *reaper, struct gv_free_queue *queue)
{
    struct gv_pending_frees all = TAILQ_HEAD_INITIALIZER(all), busy = TAILQ_HEAD_INITIALIZER(busy);
    struct gv_pending_free *pending;
    long long left = 0;

    while (queue->swept_in == gv_process())
        pthread_cond_wait(&changed, &lock);
    queue->swept_in = gv_process();
    TAILQ_CONCAT(&all, &queue->waiting, link);
    while ((pending = TAILQ_FIRST(&all))) {
        size_t bytes = bytes_of(&pending->memory);
        bool freed;

        TAILQ_REMOVE(&all, pending, link);
        gv_reaper_unlock();
        freed = gv_device_passed(reaper->device, pending->event);
        if (freed)
            gv_old_memory_free(reaper->device, &pending->memory);
        gv_reaper_lock();
        reaper->bytes -= freed ? bytes : 0;
        TAILQ_INSERT_TAIL(freed ? &reaper->unused : &busy, pending, link);
        left += !freed;
    }
    TAILQ_CONCAT(&busy, &queue->waiting, link);
    TAILQ_CONCAT(&queue->waiting, &busy, link);
    queue->swept_in = 0;
    pthread_cond_broadcast(&changed);
    return left;
}

/* The lock is let go during a wait. That is safe, as an event lives as long as its reaper. */
static gpuvec_status drain(struct gv_reaper *reaper, struct gv_free_queue *queue, size_t last)
{
    gpuvec_device *device = reaper->device;
    gpuvec_status status = GPUVEC_OK;

    while (!status && sweep(reaper, queue) && TAILQ_FIRST(&queue->waiting)->serial <= last) {
        gv_event event = TAILQ_FIRST(&queue->waiting)->event;
        bool passed;

        gv_reaper_unlock();
        status = device->backend->event_wait(device, event);
        if (!status) /* If only queries fail, the sweep would never free it. */
            status = device->backend->event_query(device, event, &passed);
        if (status && device->backend->lost(device))
            status = GPUVEC_OK;
        gv_reaper_lock();
    }
    return status;
}

gpuvec_status gv_reaper_collect(struct gv_reaper *reaper, bool wait)
{
    size_t last = reaper->serial;
    gpuvec_status status = drain(reaper, &reaper->ranges, wait ? last : 0);

    return status || !wait ? status : drain(reaper, &reaper->blocks, last);
}

static bool has_work(const struct gv_reaper *reaper)
{
    return !TAILQ_EMPTY(&reaper->ranges.waiting) || !TAILQ_EMPTY(&reaper->blocks.waiting);
}

static void *reap(void *argument)
{
    struct gv_reaper *reaper = argument;

    prctl(PR_SET_NAME, "gpuvec-reaper");
    gv_reaper_lock();
    while (!reaper->stopping) {
        if (has_work(reaper)) {
            long long left = sweep(reaper, &reaper->ranges);

            left += sweep(reaper, &reaper->blocks);
            gv_reaper_unlock();
            gv_nap(PAUSE + left * PAUSE_PER_EVENT);
            gv_reaper_lock();
        } else {
            pthread_cond_wait(&changed, &lock);
        }
    }
    gv_reaper_unlock();
    return NULL;
}

void gv_reaper_recycle(struct gv_reaper *reaper, struct gv_pending_free *pending)
{
    TAILQ_INSERT_HEAD(&reaper->unused, pending, link);
}

void gv_reaper_add(struct gv_reaper *reaper, struct gv_pending_free *pending)
{
    struct gv_free_queue *queue = pending->memory.range ? &reaper->ranges : &reaper->blocks;

    pending->serial = ++reaper->serial;
    reaper->bytes += bytes_of(&pending->memory);
    TAILQ_INSERT_TAIL(&queue->waiting, pending, link);
}

void gv_reaper_wake(struct gv_reaper *reaper)
{
    if (reaper->thread_in != gv_process())
        gv_reaper_collect(reaper, true);
    else if (has_work(reaper))
        pthread_cond_broadcast(&changed);
}

gpuvec_status gv_reaper_record(struct gv_reaper *reaper, struct gv_users users,
                               struct gv_pending_free **out)
{
    gpuvec_device *device = reaper->device;
    struct gv_pending_free *pending;
    gpuvec_status status;

    gv_reaper_lock();
    pending = TAILQ_FIRST(&reaper->unused);
    if (pending)
        TAILQ_REMOVE(&reaper->unused, pending, link);
    gv_reaper_unlock();
    if (!pending) {
        pending = calloc(1, sizeof *pending);
        status = pending ? device->backend->event_create(device, false, &pending->event)
                         : gv_fail_host_memory();
        if (status) {
            free(pending);
            return status;
        }
    }
    status = users.all_streams
                 ? device->backend->event_record_all(device, pending->event)
                 : device->backend->event_record(device, pending->event, users.stream);
    if (status) {
        gv_reaper_lock();
        gv_reaper_recycle(reaper, pending);
        gv_reaper_unlock();
    }
    *out = pending;
    return status;
}

gpuvec_status gv_reaper_start(struct gv_reaper *reaper, gpuvec_device *device)
{
    reaper->device = device;
    TAILQ_INIT(&reaper->ranges.waiting);
    TAILQ_INIT(&reaper->blocks.waiting);
    TAILQ_INIT(&reaper->unused);
    /* The CPU's work is over when a call returns, so nothing has to wait there. */
    reaper->thread_in = device->runs_kernels ? gv_process() : 0;
    if (reaper->thread_in && gv_thread_start(&reaper->thread, reap, reaper) != 0)
        return gv_fail(GPUVEC_ERR_NO_MEMORY,
                       "cannot start the thread that frees memory; raise the limit on threads");
    return GPUVEC_OK;
}

void gv_reaper_stop(struct gv_reaper *reaper)
{
    gpuvec_device *device = reaper->device;
    struct gv_pending_free *pending;

    gv_reaper_lock();
    reaper->stopping = true;
    pthread_cond_broadcast(&changed);
    gv_reaper_unlock();
    if (reaper->thread_in == gv_process())
        pthread_join(reaper->thread, NULL);
    TAILQ_CONCAT(&reaper->ranges.waiting, &reaper->blocks.waiting, link);
    TAILQ_FOREACH (pending, &reaper->ranges.waiting, link) {
        device->backend->event_wait(device, pending->event);
        gv_old_memory_free(device, &pending->memory);
    }
    TAILQ_CONCAT(&reaper->unused, &reaper->ranges.waiting, link);
    while ((pending = TAILQ_FIRST(&reaper->unused))) {
        TAILQ_REMOVE(&reaper->unused, pending, link);
        device->backend->event_destroy(device, pending->event);
        free(pending);
    }
}
