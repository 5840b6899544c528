/* SPDX-License-Identifier: MIT */
/*
 * Channels and posts are kept for reuse. Pinning and allocating are slow, so posts are made a bank
 * at a time, and last as long as their device. A graph may still hold the sink of a push that has
 * ended. So that replaying it by mistake harms no other array, its post rests for RESTING pushes.
 */
#include "push/channel.h"

#include "error.h"
#include "parallel.h"

#include <stdlib.h>

#define POSTS 512
#define RESTING 256
#define COUNTER_BYTES ((size_t)256) /* whole lines of the cache */

struct bank {
    struct gv_post posts[POSTS];
    struct bank *next;
};

struct pool {
    struct gv_service service;
    pid_t process; /* in a child of that process, a thread that is gone may hold the lock */
    pthread_mutex_t lock;
    TAILQ_HEAD(, gv_channel) channels;
    STAILQ_HEAD(, gv_post) posts; /* the one that has rested longest is first */
    size_t post_count;
    struct bank *banks;
};

static struct pool *pool_of(const gpuvec_device *device)
{
    return (struct pool *)device->services[GV_SERVICE_CHANNELS];
}

static void free_channel(struct gv_channel *channel)
{
    gv_channel_drop_turns(channel, 0);
    channel->device->backend->event_destroy(channel->device, channel->copied);
    free(channel->columns);
    free(channel);
}

static struct gv_channel *take_unused(struct pool *pool)
{
    struct gv_channel *channel;

    if (pool->process != gv_process())
        return NULL;
    pthread_mutex_lock(&pool->lock);
    channel = TAILQ_FIRST(&pool->channels);
    if (channel)
        TAILQ_REMOVE(&pool->channels, channel, link);
    pthread_mutex_unlock(&pool->lock);
    return channel;
}

/* A channel's tables are allocations, and freeing one waits for every stream. */
static gpuvec_status trim_pool(gpuvec_device *device, struct gv_service *service, bool wait)
{
    (void)device;
    for (struct gv_channel *channel; wait && (channel = take_unused((struct pool *)service));)
        free_channel(channel);
    return GPUVEC_OK;
}

static void close_pool(gpuvec_device *device, struct gv_service *service)
{
    trim_pool(device, service, true);
    for (struct bank *bank = ((struct pool *)service)->banks, *next; bank; bank = next) {
        next = bank->next;
        device->backend->deallocate(device, GV_MEMORY_DEVICE, (char *)bank->posts->counters,
                                    POSTS * COUNTER_BYTES);
        device->backend->close_window(device, &(struct gv_window){bank, bank->posts->for_kernels});
    }
    free(service);
}

static gpuvec_status open_pool(gpuvec_device *device)
{
    struct pool *pool = calloc(1, sizeof *pool);

    if (!pool)
        return gv_fail_host_memory();
    pool->service = (struct gv_service){.close = close_pool, .trim = trim_pool};
    pool->process = gv_process();
    pthread_mutex_init(&pool->lock, NULL);
    TAILQ_INIT(&pool->channels);
    STAILQ_INIT(&pool->posts);
    gv_device_install(device, GV_SERVICE_CHANNELS, &pool->service);
    return GPUVEC_OK;
}

static gpuvec_status add_bank(gpuvec_device *device, struct pool *pool)
{
    struct gv_window window;
    struct bank *bank;
    char *counters;
    gpuvec_status status = device->backend->open_window(device, sizeof *bank, &window);

    if (status)
        return status;
    status =
        gv_allocate(device, GV_MEMORY_DEVICE, POSTS * COUNTER_BYTES, GV_NEED_MAY_WAIT, &counters);
    if (status) {
        device->backend->close_window(device, &window);
        return status;
    }
    bank = window.for_host;
    pthread_mutex_lock(&pool->lock);
    for (size_t i = 0; i < POSTS; i++) {
        bank->posts[i].counters = (void *)(counters + i * COUNTER_BYTES);
        bank->posts[i].for_kernels = (struct gv_post *)window.for_kernels + i;
        STAILQ_INSERT_HEAD(&pool->posts, &bank->posts[i], link);
    }
    pool->post_count += POSTS;
    bank->next = pool->banks;
    pool->banks = bank;
    pthread_mutex_unlock(&pool->lock);
    return GPUVEC_OK;
}

static struct gv_post *take_post(struct pool *pool)
{
    struct gv_post *post = NULL;

    pthread_mutex_lock(&pool->lock);
    if (pool->post_count > RESTING) {
        post = STAILQ_FIRST(&pool->posts);
        STAILQ_REMOVE_HEAD(&pool->posts, link);
        pool->post_count--;
    }
    pthread_mutex_unlock(&pool->lock);
    return post;
}

gpuvec_status gv_channel_take(gpuvec_device *device, struct gv_channel **out)
{
    gpuvec_status status = pool_of(device) ? GPUVEC_OK : open_pool(device);
    struct gv_channel *channel = status ? NULL : take_unused(pool_of(device));

    if (!status && !channel) {
        channel = calloc(1, sizeof *channel);
        status = channel ? device->backend->event_create(device, true, &channel->copied)
                         : gv_fail_host_memory();
    }
    if (status) {
        free(channel);
        return status;
    }
    channel->device = device;
    while (!status && !(channel->post = take_post(pool_of(device))))
        status = add_bank(device, pool_of(device));
    if (status)
        free_channel(channel);
    else
        *out = channel;
    return status;
}

void gv_channel_return(struct gv_channel *channel)
{
    struct pool *pool = pool_of(channel->device);

    if (pool->process != gv_process()) {
        free_channel(channel);
        return;
    }
    channel->post->mailbox.limit = GPUVEC_SINK_CLOSED; /* so a stray kernel waits for nothing */
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->posts, channel->post, link);
    pool->post_count++;
    TAILQ_INSERT_HEAD(&pool->channels, channel, link);
    pthread_mutex_unlock(&pool->lock);
}
