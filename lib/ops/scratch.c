/* SPDX-License-Identifier: MIT */
#include "ops/scratch.h"

#include "error.h"
#include "memory/range.h"
#include "memory/reclaim.h"
#include "sizes.h"

#include <stdlib.h>

#define KEPT_BYTES (2 * GV_MIB)
/* With this many in use by other streams, a stream queues behind the oldest. */
#define ENOUGH_BLOCKS 8

struct shelf {
    struct gv_service service;
    pthread_mutex_t lock;
    struct gv_scratch *blocks; /* those that no call holds, oldest first */
};

static enum gv_memory kind_of(const struct gv_scratch *block)
{
    return block->on_host ? GV_MEMORY_PINNED : GV_MEMORY_DEVICE;
}

static void free_block(gpuvec_device *device, struct gv_scratch *block)
{
    if (block->busy)
        device->backend->event_wait(device, block->used);
    if (block->used)
        device->backend->event_destroy(device, block->used);
    if (block->range)
        gv_range_close(block->range);
    else if (block->data)
        device->backend->deallocate(device, kind_of(block), block->data, block->bytes);
    free(block);
}

/* Mapped where it can be, because freeing an allocation waits for every stream of the GPU. */
static gpuvec_status add_memory(gpuvec_device *device, struct gv_scratch *block)
{
    struct gv_range *range;
    gpuvec_status status;
    char *data;

    if (block->on_host || !device->runs_kernels || !device->facts.mapping) {
        status = device->backend->allocate(device, kind_of(block), block->bytes, &data);
        block->data = status ? NULL : data;
        return status;
    }
    block->bytes = gv_round_up(block->bytes, device->granularity);
    status = gv_range_open(device, block->bytes, (struct gv_traits){0}, &range);
    if (status)
        return status;
    block->range = range;
    block->data = range->space.base;
    return gv_range_add(range, (struct gv_piece){.bytes = block->bytes});
}

static gpuvec_status make_block(gpuvec_device *device, size_t bytes, bool on_host,
                                struct gv_scratch **out)
{
    struct gv_scratch *block = calloc(1, sizeof *block);
    gpuvec_status status;

    if (!block)
        return gv_fail_host_memory();
    block->bytes = device->runs_kernels ? gv_round_up(bytes, KEPT_BYTES) : bytes;
    block->on_host = on_host;
    status = add_memory(device, block);
    if (!status && device->runs_kernels)
        status = device->backend->event_create(device, false, &block->used);
    if (status)
        free_block(device, block);
    else
        *out = block;
    return status;
}

static gpuvec_status empty_shelf(gpuvec_device *device, struct gv_service *service, bool wait)
{
    struct shelf *shelf = (struct shelf *)service;
    struct gv_scratch *block, *next;

    if (!wait)
        return GPUVEC_OK;
    pthread_mutex_lock(&shelf->lock);
    block = shelf->blocks;
    shelf->blocks = NULL;
    pthread_mutex_unlock(&shelf->lock);
    for (; block; block = next) {
        next = block->next;
        free_block(device, block);
    }
    return GPUVEC_OK;
}

static void close_shelf(gpuvec_device *device, struct gv_service *service)
{
    empty_shelf(device, service, true);
    pthread_mutex_destroy(&((struct shelf *)service)->lock);
    free(service);
}

/* NULL on the CPU, where malloc() is quick enough. */
static struct shelf *shelf_of(gpuvec_device *device)
{
    return (struct shelf *)atomic_load(&device->services[GV_SERVICE_OPS]);
}

static gpuvec_status open_shelf(gpuvec_device *device)
{
    struct shelf *shelf = calloc(1, sizeof *shelf);

    if (!shelf)
        return gv_fail_host_memory();
    shelf->service = (struct gv_service){.close = close_shelf, .trim = empty_shelf};
    pthread_mutex_init(&shelf->lock, NULL);
    gv_device_install(device, GV_SERVICE_OPS, &shelf->service);
    return GPUVEC_OK;
}

/* Whether using the block would not hold the stream up. */
static bool is_ready(gpuvec_device *device, struct gv_scratch *block, gpuvec_stream stream)
{
    bool passed = false;

    if (!block->busy || (block->stream == stream && stream != GPUVEC_STREAM_PER_THREAD))
        return true;
    if (device->backend->event_query(device, block->used, &passed) == GPUVEC_OK && passed)
        block->busy = false;
    return !block->busy;
}

static struct gv_scratch *take_kept(gpuvec_device *device, size_t bytes, bool on_host,
                                    gpuvec_stream stream)
{
    struct shelf *shelf = shelf_of(device);
    struct gv_scratch **link, **oldest = NULL, *block;
    size_t in_use = 0;

    pthread_mutex_lock(&shelf->lock);
    for (link = &shelf->blocks; *link; link = &(*link)->next) {
        if ((*link)->on_host != on_host || (*link)->bytes < bytes)
            continue;
        if (is_ready(device, *link, stream))
            break;
        if (in_use++ == 0)
            oldest = link;
    }
    if (!*link && in_use >= ENOUGH_BLOCKS)
        link = oldest;
    block = *link;
    if (block)
        *link = block->next;
    pthread_mutex_unlock(&shelf->lock);
    return block;
}

static void shelve(gpuvec_device *device, struct gv_scratch *block)
{
    struct shelf *shelf = shelf_of(device);
    struct gv_scratch **link = &shelf->blocks;

    pthread_mutex_lock(&shelf->lock);
    while (*link)
        link = &(*link)->next;
    block->next = NULL;
    *link = block;
    pthread_mutex_unlock(&shelf->lock);
}

static gpuvec_status take(gpuvec_device *device, size_t bytes, bool on_host, gpuvec_stream stream,
                          struct gv_scratch **out)
{
    struct gv_scratch *block = shelf_of(device) ? take_kept(device, bytes, on_host, stream) : NULL;
    gpuvec_status status = GPUVEC_OK;

    if (!block)
        return make_block(device, bytes, on_host, out);
    /* Even on what looks like the same stream: a destroyed stream's handle may be used again. */
    if (block->busy)
        status = device->backend->stream_wait(device, stream, block->used);
    if (status)
        shelve(device, block);
    else
        *out = block;
    return status;
}

gpuvec_status gv_scratch_take(gpuvec_device *device, size_t bytes, bool on_host,
                              gpuvec_stream stream, struct gv_scratch **out)
{
    struct gv_shortage shortage = {.device = device, .need = GV_NEED_NO_WAIT};
    gpuvec_status status = GPUVEC_OK;

    if (device->runs_kernels && !shelf_of(device))
        status = open_shelf(device);
    if (status)
        return status;
    do
        status = take(device, bytes, on_host, stream, out);
    while (gv_reclaim(&shortage, status));
    if (status == GPUVEC_ERR_NO_MEMORY && !on_host && device->runs_kernels)
        status = take(device, bytes, true, stream, out);
    return status;
}

void gv_scratch_return(gpuvec_device *device, struct gv_scratch *scratch)
{
    scratch->busy = false;
    if (shelf_of(device) && scratch->bytes <= KEPT_BYTES)
        shelve(device, scratch);
    else
        free_block(device, scratch);
}

void gv_scratch_return_busy(gpuvec_device *device, struct gv_scratch *scratch, gpuvec_stream stream)
{
    if (shelf_of(device) && !device->backend->event_record(device, scratch->used, stream)) {
        scratch->busy = true;
        scratch->stream = stream;
        shelve(device, scratch);
        return;
    }
    /* Without the event, nothing would tell the block's next user to wait. */
    device->backend->sync(device, stream);
    gv_scratch_return(device, scratch);
}
