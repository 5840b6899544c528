/* SPDX-License-Identifier: MIT */
/* Mapping is all of an array's cost, so the cache keeps whole ranges, still mapped. */
#include "memory/cache.h"

#include "error.h"
#include "gpuvec-private.h"
#include "parallel.h"
#include "sizes.h"

#include <stdlib.h>
#include <string.h>

#define MAX_RANGES 64
#define MAX_BYTES (2 * GV_GIB)
#define DEVICE_SHARE 32

struct cache {
    struct gv_service service;
    struct gv_pending_frees kept; /* oldest first, under the reaper's lock */
    struct gv_reaper reaper;
};

static struct cache *cache_of(const gpuvec_device *device)
{
    return (struct cache *)device->services[GV_SERVICE_CACHE];
}

static void evict(struct cache *cache, struct gv_pending_free *pending)
{
    TAILQ_REMOVE(&cache->kept, pending, link);
    if (!pending->taken_in) {
        gv_reaper_add(&cache->reaper, pending);
        return;
    }
    /* After a fork, a thread that the child does not have may hold the range's lock. */
    if (pending->taken_in == gv_process())
        gv_range_drop_cached(pending->memory.range);
    gv_reaper_recycle(&cache->reaper, pending);
}

/* Keeps the newest ranges that fit within the bounds, and evicts all older ones. */
static void evict_down_to(struct cache *cache, size_t max_ranges, size_t max_bytes)
{
    struct gv_pending_free *pending = TAILQ_LAST(&cache->kept, gv_pending_frees), *older;
    size_t ranges = 0, bytes = 0;

    for (; pending; pending = older) {
        size_t cached = pending->memory.range->cached;

        older = TAILQ_PREV(pending, gv_pending_frees, link);
        bytes += cached;
        if ((pending->taken_in && cached == 0) || ++ranges > max_ranges || bytes > max_bytes)
            evict(cache, pending);
    }
}

static gpuvec_status trim_cache(gpuvec_device *device, struct gv_service *service, bool wait)
{
    struct cache *cache = (struct cache *)service;
    gpuvec_status status;

    (void)device;
    gv_reaper_lock();
    evict_down_to(cache, 0, 0);
    status = gv_reaper_collect(&cache->reaper, wait);
    gv_reaper_unlock();
    return status;
}

/* The device has no array left, so no range is taken. */
static void close_cache(gpuvec_device *device, struct gv_service *service)
{
    struct cache *cache = (struct cache *)service;

    (void)device;
    gv_reaper_lock();
    evict_down_to(cache, 0, 0);
    gv_reaper_unlock();
    gv_reaper_stop(&cache->reaper);
    free(cache);
}

static gpuvec_status open_cache(gpuvec_device *device)
{
    struct cache *cache = calloc(1, sizeof *cache);
    gpuvec_status status = cache ? gv_reaper_start(&cache->reaper, device) : gv_fail_host_memory();

    if (status) {
        free(cache);
        return status;
    }
    cache->service = (struct gv_service){.close = close_cache, .trim = trim_cache};
    TAILQ_INIT(&cache->kept);
    gv_device_install(device, GV_SERVICE_CACHE, &cache->service);
    return GPUVEC_OK;
}

gpuvec_status gv_cache_prepare(gpuvec_device *device, struct gv_users users,
                               struct gv_pending_free **out)
{
    gpuvec_status status = cache_of(device) ? GPUVEC_OK : open_cache(device);

    return status ? status : gv_reaper_record(&cache_of(device)->reaper, users, out);
}

static void forget(struct cache *cache, const struct gv_range *range)
{
    struct gv_pending_free *pending = TAILQ_FIRST(&cache->kept);

    while (pending && pending->memory.range != range)
        pending = TAILQ_NEXT(pending, link);
    if (pending) {
        TAILQ_REMOVE(&cache->kept, pending, link);
        gv_reaper_recycle(&cache->reaper, pending);
    }
}

void gv_cache_bypass(gpuvec_device *device, struct gv_old_memory memory)
{
    if (memory.range && cache_of(device)) {
        gv_range_drop_cached(memory.range); /* first, so that gv_reclaim() can wait for that */
        gv_reaper_lock();
        forget(cache_of(device), memory.range);
        gv_reaper_unlock();
    }
    gv_old_memory_free(device, &memory);
}

void gv_cache_put(gpuvec_device *device, struct gv_pending_free *pending,
                  struct gv_old_memory memory)
{
    size_t max_bytes = gv_min(MAX_BYTES, device->facts.memory / DEVICE_SHARE);
    struct cache *cache = cache_of(device);

    pending->memory = memory;
    pending->taken_in = 0;
    gv_reaper_lock();
    forget(cache, memory.range);
    if (memory.reusable && memory.range->held + memory.range->cached <= max_bytes) {
        gv_range_cache(memory.range);
        TAILQ_INSERT_TAIL(&cache->kept, pending, link);
        evict_down_to(cache, MAX_RANGES, max_bytes);
    } else {
        gv_reaper_add(&cache->reaper, pending);
    }
    device->deferred_frees++;
    gv_reaper_wake(&cache->reaper);
    gv_reaper_unlock();
}

size_t gpuvec_private_bytes_deferred(const gpuvec_device *device)
{
    const struct gv_pending_free *pending;
    size_t bytes;

    if (!cache_of(device))
        return 0;
    gv_reaper_lock();
    bytes = cache_of(device)->reaper.bytes;
    TAILQ_FOREACH (pending, &cache_of(device)->kept, link)
        bytes += pending->memory.range->cached;
    gv_reaper_unlock();
    return bytes;
}

struct gv_range *gv_cache_take(gpuvec_device *device, size_t bytes, struct gv_traits traits)
{
    struct gv_pending_free *pending;
    struct gv_range *range = NULL;

    if (!cache_of(device))
        return NULL;
    gv_reaper_lock();
    /* Any stream may use memory once it is reserved, so the old array's work must be over. */
    TAILQ_FOREACH (pending, &cache_of(device)->kept, link) {
        const struct gv_space *space = &pending->memory.range->space;
        bool passed = false;

        if (pending->taken_in || space->bytes != bytes ||
            memcmp(&space->traits, &traits, sizeof traits) != 0)
            continue;
        if (device->backend->event_query(device, pending->event, &passed) == GPUVEC_OK && passed) {
            pending->taken_in = gv_process();
            range = pending->memory.range;
            break;
        }
    }
    gv_reaper_unlock();
    return range;
}
