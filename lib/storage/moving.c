/* SPDX-License-Identifier: MIT */
/* Moving storage: allocate, copy and free. */
#include "storage/storage.h"

#include "error.h"
#include "sizes.h"

static void release(gpuvec *v, char *data, size_t bytes)
{
    if (data)
        v->device->backend->release(v->device, v->options.memory, data, bytes);
}

/* Copies the whole capacity, because kernels may have written past the size. */
static gpuvec_status moving_extend(gpuvec *v, size_t bytes, gpuvec_stream stream)
{
    const struct gv_backend *backend = v->device->backend;
    size_t kept = gv_min(v->held, bytes);
    gpuvec_status status;
    char *data;

    status = backend->allocate(v->device, v->options.memory, bytes, &data);
    if (status)
        return status;
    if (kept)
        status = backend->copy_in(v->device, data, v->data, GV_PLACE_DEVICE, kept, stream);
    if (status) {
        release(v, data, bytes);
        return status;
    }
    v->data = data;
    v->held = bytes;
    return GPUVEC_OK;
}

static gpuvec_status moving_keep(gpuvec *v, const struct gv_extent *before, gpuvec_stream stream)
{
    gpuvec_status status = before->data ? v->device->backend->sync(v->device, stream) : GPUVEC_OK;

    if (!status)
        release(v, before->data, before->held);
    return status;
}

static void moving_revert(gpuvec *v, const struct gv_extent *before)
{
    release(v, v->data, v->held);
    v->data = before->data;
    v->held = before->held;
}

static void moving_close(gpuvec *v)
{
    moving_revert(v, &(struct gv_extent){0});
}

static gpuvec_status moving_shrink(gpuvec *v, size_t bytes, gpuvec_stream stream)
{
    struct gv_extent before = {v->data, v->held};
    gpuvec_status status;

    if (bytes == 0)
        moving_close(v);
    if (bytes == v->held)
        return GPUVEC_OK;
    status = moving_extend(v, bytes, stream);
    if (status)
        return status;
    status = moving_keep(v, &before, stream);
    if (status) {
        v->device->backend->sync(v->device, stream); /* the copy may still be queued */
        moving_revert(v, &before);
    }
    return status;
}

static gpuvec_status moving_open(gpuvec *v)
{
    bool managed =
        v->options.memory == GV_MEMORY_MANAGED || v->options.memory == GV_MEMORY_MIGRATING;

    if (managed && !v->device->facts.managed)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s has no managed memory", v->device->facts.name);
    return GPUVEC_OK;
}

/* No budget here: without its slack, each append would copy the whole array. */
static size_t moving_allow(gpuvec *v, size_t needed, size_t wanted)
{
    (void)v;
    (void)needed;
    return wanted;
}

static void moving_account(gpuvec *v, size_t bytes)
{
    (void)v;
    (void)bytes;
}

const struct gv_storage gv_moving_storage = {
    .open = moving_open,
    .close = moving_close,
    .extend = moving_extend,
    .keep = moving_keep,
    .revert = moving_revert,
    .shrink = moving_shrink,
    .allow = moving_allow,
    .account = moving_account,
};
