/* SPDX-License-Identifier: MIT */
#include "push/grower.h"

#include "clock.h"
#include "error.h"
#include "parallel.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>

/*
 * A kernel cannot wake a thread, so the grower polls. It naps for a part of the time since anything
 * happened, so an idle push costs next to nothing. It never spins: a thread that wakes gets the
 * core, and one that yields loses it to whoever spins in the driver.
 */
#define IDLE_PER_NAP 16
#define SHORTEST_NAP (50 * GV_MICROSECOND)
#define LONGEST_NAP (10 * GV_MILLISECOND)

/* A look at thousands of open pushes takes long, so a nap lasts at least this many looks. */
#define NAP_PER_LOOK 4

/*
 * Waking the thread would slow a loop of short pushes. So it goes on napping for LINGER after the
 * last push, and a new push wakes it only from a nap that is longer than WORTH_A_CALL.
 */
#define LINGER (3 * GV_MILLISECOND)
#define WORTH_A_CALL (LINGER / IDLE_PER_NAP)

/* A caller that waits is awake for this long after the last news, as waking takes time too. */
#define WATCHFUL (10 * GV_MILLISECOND)
#define BEFORE_YIELDING (50 * GV_MICROSECOND)

static long long longer(long long a, long long b)
{
    return a > b ? a : b;
}

static long long shorter(long long a, long long b)
{
    return a < b ? a : b;
}

/* Whether the channel has news that nobody is seeing to. */
static bool look_at(struct gv_channel *channel, long long now)
{
    struct gv_pace *pace = &channel->pace;

    if (channel->busy)
        return false;
    pace->longest_absence = longer(pace->longest_absence, now - pace->last_look);
    pace->last_look = now;
    return gv_channel_has_news(channel);
}

static void serve_unlocked(struct gv_grower *grower, struct gv_channel *channel)
{
    struct gv_pace *pace = &channel->pace;

    channel->busy = true;
    pthread_mutex_unlock(&grower->lock);
    gv_channel_serve(channel);
    pthread_mutex_lock(&grower->lock);
    grower->active = gv_now();
    pace->longest_growth = longer(pace->longest_growth, grower->active - pace->last_look);
    pace->last_look = grower->active;
    channel->busy = false;
    pthread_cond_broadcast(&grower->served);
}

/* Serves each channel that has news. Returns the longest nap that all can bear, or 0 after news. */
static long long serve_all(struct gv_grower *grower, long long now)
{
    long long nap = LONGEST_NAP;
    struct gv_channel *channel;

    /* A channel stays in the list while it is being served, so the walk can go on from there. */
    TAILQ_FOREACH (channel, &grower->open, link) {
        nap = shorter(nap, channel->timeout_ms * GV_MILLISECOND / 4);
        if (!channel->leaving && look_at(channel, now)) {
            serve_unlocked(grower, channel);
            now = grower->active;
            nap = 0;
        }
    }
    return nap;
}

static void take_nap(struct gv_grower *grower, long long longest, long long looking)
{
    long long now = gv_now(), idle = now - grower->active;
    long long shortest = longer(SHORTEST_NAP, shorter(NAP_PER_LOOK * looking, longest));
    long long nap = longer(shorter(idle / IDLE_PER_NAP, longest), shortest);
    struct timespec end = gv_timespec(now + nap);

    if (TAILQ_EMPTY(&grower->open) && idle > LINGER) {
        grower->nap = LLONG_MAX;
        pthread_cond_wait(&grower->called, &grower->lock);
    } else {
        grower->nap = nap > shortest ? nap : 0;
        pthread_cond_clockwait(&grower->called, &grower->lock, CLOCK_MONOTONIC, &end);
    }
    grower->nap = 0;
}

static void *grow(void *argument)
{
    struct gv_grower *grower = argument;

    prctl(PR_SET_NAME, "gpuvec-grower");
    prctl(PR_SET_TIMERSLACK, 1000L); /* the default would double a short nap */
    pthread_mutex_lock(&grower->lock);
    while (!grower->stopping) {
        long long start = gv_now(), nap = serve_all(grower, start);

        if (nap)
            take_nap(grower, nap, gv_now() - start);
    }
    pthread_mutex_unlock(&grower->lock);
    return NULL;
}

static void close_grower(gpuvec_device *device, struct gv_service *service)
{
    struct gv_grower *grower = (struct gv_grower *)service;

    (void)device;
    if (grower->process == gv_process()) {
        pthread_mutex_lock(&grower->lock);
        grower->stopping = true;
        pthread_cond_signal(&grower->called);
        pthread_mutex_unlock(&grower->lock);
        pthread_join(grower->thread, NULL);
    }
    free(grower);
}

gpuvec_status gv_grower_start(gpuvec_device *device)
{
    struct gv_grower *grower;

    if (gv_grower(device))
        return GPUVEC_OK;
    grower = calloc(1, sizeof *grower);
    if (!grower)
        return gv_fail_host_memory();
    grower->service.close = close_grower;
    grower->process = gv_process();
    TAILQ_INIT(&grower->open);
    pthread_mutex_init(&grower->lock, NULL);
    pthread_cond_init(&grower->called, NULL);
    pthread_cond_init(&grower->served, NULL);
    if (gv_thread_start(&grower->thread, grow, grower) != 0) {
        free(grower);
        return gv_fail(GPUVEC_ERR_NO_MEMORY, "cannot start the thread that grows arrays; raise the "
                                             "limit on threads, or turn live growth off");
    }
    gv_device_install(device, GV_SERVICE_GROWER, &grower->service);
    return GPUVEC_OK;
}

void gv_grower_watch(struct gv_channel *channel)
{
    struct gv_grower *grower = gv_grower(channel->device);

    if (!channel->live)
        return;
    pthread_mutex_lock(&grower->lock);
    TAILQ_INSERT_TAIL(&grower->open, channel, link);
    channel->pace.last_look = grower->active = gv_now();
    if (grower->nap > WORTH_A_CALL)
        pthread_cond_signal(&grower->called);
    pthread_mutex_unlock(&grower->lock);
}

void gv_grower_unwatch(struct gv_channel *channel)
{
    struct gv_grower *grower = gv_grower(channel->device);

    if (!channel->live || grower->process != gv_process())
        return;
    pthread_mutex_lock(&grower->lock);
    channel->leaving = true;
    while (channel->busy)
        pthread_cond_wait(&grower->served, &grower->lock);
    channel->leaving = false;
    TAILQ_REMOVE(&grower->open, channel, link);
    look_at(channel, gv_now());
    pthread_mutex_unlock(&grower->lock);
}

/* Returns whether there was any growing to do, by this thread or by the grower's. */
static bool lend_a_hand(struct gv_grower *grower, struct gv_channel *channel)
{
    bool needed;

    pthread_mutex_lock(&grower->lock);
    needed = channel->busy || look_at(channel, gv_now());
    /* Only once: the grower may be busy with it again before this thread has the lock. */
    if (channel->busy)
        pthread_cond_wait(&grower->served, &grower->lock);
    else if (needed)
        serve_unlocked(grower, channel);
    pthread_mutex_unlock(&grower->lock);
    return needed;
}

/* Waiting in the driver would spin, and on one core starve the thread that the kernels wait for. */
gpuvec_status gv_grower_await(struct gv_channel *channel)
{
    gpuvec_device *device = channel->device;
    long long active = gv_now();

    for (long long idle = 0; idle < WATCHFUL; idle = gv_now() - active) {
        bool passed = false;
        gpuvec_status status = device->backend->event_query(device, channel->copied, &passed);

        if (status || passed)
            return status;
        if (channel->live && lend_a_hand(gv_grower(device), channel))
            active = gv_now();
        else if (idle > BEFORE_YIELDING)
            sched_yield();
    }
    return device->backend->event_wait(device, channel->copied);
}
