/* SPDX-License-Identifier: MIT */
/* Changing a piece's size or home. A GPU can do neither, so there a copy takes its place. */
#include "memory/range.h"

#include "clock.h"
#include "error.h"

/* If mapping fails just after an unmapping, the shortage, of page tables say, is likely to pass. */
#define MEND_TRIES 5
#define MEND_PAUSE GV_MILLISECOND

gpuvec_status gv_range_mend(struct gv_range *range)
{
    gpuvec_device *device = range->device;
    gpuvec_status status;

    if (!range->loose)
        return GPUVEC_OK;
    for (int i = 1; (status = device->backend->attach(device, &range->space, range->loose)); i++) {
        if (i == MEND_TRIES || device->backend->lost(device))
            return gv_fail(status,
                           "%s; the elements are safe, but launch no kernel on them until a call "
                           "on the array has succeeded",
                           gpuvec_last_error());
        gv_nap(MEND_PAUSE);
    }
    range->loose = NULL;
    return GPUVEC_OK;
}

/* Creates `copy` with the contents at `from`. It is attached elsewhere only to be filled. */
static gpuvec_status make_copy(const struct gv_range *range, struct gv_piece *copy,
                               const char *from, gpuvec_stream stream)
{
    struct gv_space aside = {.bytes = copy->bytes, .traits = range->space.traits};
    gpuvec_device *device = range->device;
    const struct gv_backend *backend = device->backend;
    gpuvec_status status = backend->reserve(device, &aside);

    if (status)
        return status;
    status = backend->create(device, &aside, copy);
    if (status)
        goto unreserve;
    status = backend->attach(device, &aside, copy);
    if (!status) {
        status = backend->copy_out(device, aside.base, GV_PLACE_DEVICE, from, copy->bytes, stream);
        backend->detach(device, &aside, copy);
    }
    if (status)
        backend->release(device, &aside, copy);
unreserve:
    backend->unreserve(device, &aside);
    return status;
}

static gpuvec_status exchange(struct gv_range *range, struct gv_piece *piece, struct gv_piece *copy,
                              gpuvec_stream stream)
{
    gpuvec_device *device = range->device;
    gpuvec_status status = make_copy(range, copy, range->space.base + piece->offset, stream),
                  mended;

    if (status)
        return status;
    copy->offset = piece->offset;
    device->backend->detach(device, &range->space, piece);
    status = device->backend->attach(device, &range->space, copy);
    device->backend->release(device, &range->space, status ? copy : piece);
    range->loose = status ? piece : NULL;
    mended = gv_range_mend(range);
    return mended ? mended : status;
}

gpuvec_status gv_range_replace(struct gv_range *range, struct gv_piece *piece, size_t bytes,
                               bool to_device, gpuvec_stream stream)
{
    struct gv_piece after = {.bytes = bytes, .on_host = piece->on_host && !to_device};
    gpuvec_status status = GPUVEC_OK;

    if (!range->device->backend->cut)
        status = exchange(range, piece, &after, stream);
    else if (bytes < piece->bytes)
        range->device->backend->cut(range->device, &range->space, piece, bytes);
    if (status)
        return status;
    pthread_mutex_lock(&range->lock);
    range->held -= piece->bytes - bytes;
    range->spilled -= (piece->on_host ? piece->bytes : 0) - (after.on_host ? bytes : 0);
    after.offset = piece->offset;
    *piece = after;
    pthread_mutex_unlock(&range->lock);
    return GPUVEC_OK;
}
