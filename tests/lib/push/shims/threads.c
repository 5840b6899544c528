/* SPDX-License-Identifier: MIT */
#include "threads.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define MOST_THREADS 64 /* in a block */

struct warp {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned awaited[32]; /* the mask of the exchange that each lane waits in, or 0 */
    unsigned long long given[32], received[32][32];
    int site;            /* at which lanes are gathering, or 0 */
    unsigned gathering;  /* those lanes */
    unsigned active[32]; /* the result, for each of them */
};

struct multiprocessor {
    void (*kernel)(struct offer);
    const struct offer *offer;
    unsigned block;
    pthread_barrier_t barrier;
    atomic_bool vetoed;
    struct warp warps[MOST_THREADS / 32];
    struct member {
        struct multiprocessor *home; /* NULL until the thread runs */
        unsigned rank;
        sem_t started, finished;
    } members[MOST_THREADS];
};

/* Starting a thread is slow under a sanitizer, so they stay for the next launch. */
static struct multiprocessor multiprocessors[MULTIPROCESSORS];
static atomic_uint next_block;

static _Thread_local struct shim_thread self = {.shape = {1, 1, 1}, .grid = {1, 1, 1}};
static _Thread_local struct member *member;

const struct shim_thread *shim_self(void)
{
    return &self;
}

static bool all_await(const struct warp *warp, unsigned mask)
{
    for (unsigned lane = 0; lane < 32; lane++) {
        if (mask >> lane & 1 && warp->awaited[lane] != mask)
            return false;
    }
    return true;
}

const unsigned long long *shim_exchange(unsigned mask, unsigned long long value)
{
    static _Thread_local unsigned long long alone[32];
    struct warp *warp;

    assert(mask >> self.lane & 1);
    if (mask == 1U << self.lane) {
        alone[self.lane] = value;
        return alone;
    }
    warp = &member->home->warps[member->rank / 32];
    pthread_mutex_lock(&warp->lock);
    warp->given[self.lane] = value;
    warp->awaited[self.lane] = mask;
    if (all_await(warp, mask)) {
        for (unsigned lane = 0; lane < 32; lane++) {
            if (mask >> lane & 1) {
                memcpy(warp->received[lane], warp->given, sizeof warp->given);
                warp->awaited[lane] = 0;
            }
        }
        pthread_cond_broadcast(&warp->changed);
    }
    while (warp->awaited[self.lane])
        pthread_cond_wait(&warp->changed, &warp->lock);
    pthread_mutex_unlock(&warp->lock);
    return warp->received[self.lane];
}

/* The first lane at a site lets the others run for a moment, and takes along those that came. */
static void lead_gathering(struct warp *warp, int site)
{
    warp->site = site;
    pthread_mutex_unlock(&warp->lock);
    sched_yield();
    pthread_mutex_lock(&warp->lock);
    for (unsigned lane = 0; lane < 32; lane++) {
        if (warp->gathering >> lane & 1)
            warp->active[lane] = warp->gathering;
    }
    warp->site = 0;
    warp->gathering = 0;
    pthread_cond_broadcast(&warp->changed);
}

unsigned shim_gather(int site)
{
    unsigned mask = 1U << self.lane;
    struct warp *warp;

    if (!member)
        return mask;
    warp = &member->home->warps[member->rank / 32];
    pthread_mutex_lock(&warp->lock);
    if (warp->site == 0 || warp->site == site) {
        warp->gathering |= mask;
        warp->active[self.lane] = 0;
        if (warp->site == 0)
            lead_gathering(warp, site);
        while (!warp->active[self.lane])
            pthread_cond_wait(&warp->changed, &warp->lock);
        mask = warp->active[self.lane];
    }
    pthread_mutex_unlock(&warp->lock);
    return mask;
}

bool shim_barrier(bool value)
{
    struct multiprocessor *home = member->home;

    if (!value)
        home->vetoed = true;
    pthread_barrier_wait(&home->barrier);
    value = !home->vetoed;
    pthread_barrier_wait(&home->barrier);
    if (!value) {
        home->vetoed = false;
        pthread_barrier_wait(&home->barrier);
    }
    return value;
}

static struct triple place_in(struct triple size, unsigned rank)
{
    return (struct triple){rank % size.x, rank / size.x % size.y, rank / size.x / size.y};
}

/* Blocks start in the order of the grid, as on a GPU. */
static void run_blocks(void)
{
    struct multiprocessor *home = member->home;
    const struct offer *offer = home->offer;

    self.shape = (struct triple){offer->shape[0], offer->shape[1], offer->shape[2]};
    self.grid = (struct triple){offer->grid[0], offer->grid[1], offer->grid[2]};
    self.thread = place_in(self.shape, member->rank);
    self.lane = member->rank % 32;
    for (;;) {
        if (member->rank == 0)
            home->block = atomic_fetch_add_explicit(&next_block, 1, memory_order_relaxed);
        pthread_barrier_wait(&home->barrier);
        self.block = place_in(self.grid, home->block);
        if (self.block.z >= self.grid.z)
            return;
        home->kernel(*offer);
        pthread_barrier_wait(&home->barrier);
    }
}

static void *run_member(void *argument)
{
    member = argument;
    while (sem_wait(&member->started) == 0) {
        run_blocks();
        sem_post(&member->finished);
    }
    abort();
}

static void add_member(struct multiprocessor *home, unsigned rank)
{
    struct member *added = &home->members[rank];
    pthread_t thread;

    if (rank % 32 == 0) {
        pthread_mutex_init(&home->warps[rank / 32].lock, NULL);
        pthread_cond_init(&home->warps[rank / 32].changed, NULL);
    }
    added->home = home;
    added->rank = rank;
    sem_init(&added->started, 0, 0);
    sem_init(&added->finished, 0, 0);
    if (pthread_create(&thread, NULL, run_member, added))
        abort();
    pthread_detach(thread);
}

void shim_launch(void (*const kernels[MULTIPROCESSORS])(struct offer), const struct offer *offer)
{
    unsigned threads = offer->shape[0] * offer->shape[1] * offer->shape[2];
    unsigned blocks = offer->grid[0] * offer->grid[1] * offer->grid[2];
    unsigned used = blocks < MULTIPROCESSORS ? blocks : MULTIPROCESSORS;

    assert(threads <= MOST_THREADS);
    next_block = 0;
    for (struct multiprocessor *home = multiprocessors; home < multiprocessors + used; home++) {
        home->kernel = kernels[home - multiprocessors];
        home->offer = offer;
        pthread_barrier_init(&home->barrier, NULL, threads);
        for (unsigned rank = 0; rank < threads; rank++) {
            if (!home->members[rank].home)
                add_member(home, rank);
            sem_post(&home->members[rank].started);
        }
    }
    for (struct multiprocessor *home = multiprocessors; home < multiprocessors + used; home++) {
        for (unsigned rank = 0; rank < threads; rank++)
            sem_wait(&home->members[rank].finished);
        pthread_barrier_destroy(&home->barrier);
    }
}
