/* SPDX-License-Identifier: MIT */
/* Moving storage: allocate, copy and free. */
#include "storage/storage.h"

#include "error.h"
#include "sizes.h"

#include <stdlib.h>

struct moving {
    struct gv_store store;
    enum gv_memory memory;
};

static enum gv_memory memory_of(const struct gv_store *store)
{
    return ((const struct moving *)store)->memory;
}

static void deallocate(const struct gv_store *store, char *data, size_t bytes)
{
    if (data)
        store->device->backend->deallocate(store->device, memory_of(store), data, bytes);
}

/* Copies the whole capacity, because kernels may have written past the size. */
static gpuvec_status moving_extend(struct gv_store *store, struct gv_request request,
                                   gpuvec_stream stream)
{
    gpuvec_device *device = store->device;
    size_t bytes = request.bytes, kept = gv_min(store->usable, bytes);
    char *data;
    gpuvec_status status = gv_allocate(device, memory_of(store), bytes, request.need, &data);

    if (status)
        return status;
    if (kept)
        status = device->backend->copy_in(device, data, store->data, GV_PLACE_DEVICE, kept, stream);
    if (status) {
        deallocate(store, data, bytes);
        return status;
    }
    store->data = data;
    store->usable = bytes;
    return GPUVEC_OK;
}

static gpuvec_status moving_keep(struct gv_store *store, const struct gv_extent *before,
                                 gpuvec_stream stream)
{
    gpuvec_status status =
        before->data ? store->device->backend->sync(store->device, stream) : GPUVEC_OK;

    if (!status)
        deallocate(store, before->data, before->usable);
    return status;
}

static void moving_revert(struct gv_store *store, const struct gv_extent *before)
{
    deallocate(store, store->data, store->usable);
    store->data = before->data;
    store->usable = before->usable;
}

static gpuvec_status moving_shrink(struct gv_store *store, size_t bytes, size_t shared,
                                   gpuvec_stream stream)
{
    struct gv_extent before = {store->data, store->usable};
    gpuvec_status status;

    (void)shared;
    if (bytes == 0)
        moving_revert(store, &(struct gv_extent){0});
    if (bytes == store->usable)
        return GPUVEC_OK;
    status = moving_extend(store, (struct gv_request){bytes, bytes, GV_NEED_MAY_WAIT}, stream);
    if (status)
        return status;
    status = moving_keep(store, &before, stream);
    if (status) {
        store->device->backend->sync(store->device, stream); /* the copy may still be queued */
        moving_revert(store, &before);
    }
    return status;
}

static struct gv_usage moving_usage(const struct gv_store *store)
{
    return (struct gv_usage){.held = store->usable, .addresses = store->usable};
}

static struct gv_old_memory moving_close(struct gv_store *store)
{
    struct gv_old_memory memory = {.block = {memory_of(store), store->data, store->usable}};

    free(store);
    return memory;
}

static const struct gv_storage moving_storage = {
    .close = moving_close,
    .usage = moving_usage,
    .extend = moving_extend,
    .keep = moving_keep,
    .revert = moving_revert,
    .shrink = moving_shrink,
};

gpuvec_status gv_moving_open(gpuvec_device *device, enum gv_memory memory, struct gv_store **out)
{
    struct moving *moving;

    if ((memory == GV_MEMORY_MANAGED || memory == GV_MEMORY_MIGRATING) && !device->facts.managed)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s has no managed memory", device->facts.name);
    moving = calloc(1, sizeof *moving);
    if (!moving)
        return gv_fail_host_memory();
    moving->store.kind = &moving_storage;
    moving->store.device = device;
    moving->memory = memory;
    *out = &moving->store;
    return GPUVEC_OK;
}
