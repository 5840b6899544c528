/* SPDX-License-Identifier: MIT */
/* What an array allows in its present state, and the calls that change that. */
#include "array/array.h"

#include "error.h"

#define PEER_LIMIT 64 /* the bits in a space's `peers` */

static gpuvec_status refuse_null(const char *caller)
{
    return gv_fail(GPUVEC_ERR_INVALID, "%s: the array is NULL", caller);
}

gpuvec_state gpuvec_state_of(const gpuvec *v)
{
    if (v->channel)
        return GPUVEC_STATE_PUSHING;
    if (v->suspended)
        return GPUVEC_STATE_SUSPENDED;
    return v->read_only ? GPUVEC_STATE_READING : GPUVEC_STATE_READY;
}

gpuvec_status gv_array_at_rest(const gpuvec *v, const char *caller)
{
    if (!v)
        return refuse_null(caller);
    if (v->channel)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: a push is open; end it first", caller);
    return GPUVEC_OK;
}

gpuvec_status gv_array_usable(const gpuvec *v, const char *caller)
{
    if (!v)
        return refuse_null(caller);
    if (v->suspended)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: the array is suspended; resume it first", caller);
    return v->store->kind->grows_in_place ? v->store->kind->ready(v->store) : GPUVEC_OK;
}

gpuvec_status gv_array_changeable(const gpuvec *v, const char *caller)
{
    gpuvec_status status = gv_array_at_rest(v, caller);

    if (!status && v->read_only)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%s: the array is attached read-only, and only its writer can change it",
                       caller);
    return status ? status : gv_array_usable(v, caller);
}

gpuvec_status gv_array_removable(const gpuvec *v, size_t first, const char *caller)
{
    if (first >= v->floor)
        return GPUVEC_OK;
    return gv_fail(GPUVEC_ERR_INVALID,
                   "%s: the first %zu rows are published, and readers may be using them", caller,
                   v->floor);
}

gpuvec_status gpuvec_suspend(gpuvec *v, gpuvec_contents contents, gpuvec_stream stream)
{
    gpuvec_status status;

    if (contents != GPUVEC_KEEP && contents != GPUVEC_DISCARD)
        return gv_fail(GPUVEC_ERR_INVALID, "%d is neither GPUVEC_KEEP nor GPUVEC_DISCARD",
                       (int)contents);
    if (v && v->suspended)
        return GPUVEC_OK;
    status = gv_array_changeable(v, __func__);
    if (!status)
        status = gv_array_removable(v, 0, __func__);
    if (status)
        return status;
    if (!v->store->kind->grows_in_place)
        return gv_fail(
            GPUVEC_ERR_UNSUPPORTED,
            "an array that moves cannot keep its addresses without its memory; use mapped storage");
    status = gpuvec_sync(v->device, stream);
    if (!status)
        status = v->store->kind->suspend(v->store, contents, v->capacity * v->element_size, stream);
    v->suspended = !status;
    return status;
}

gpuvec_status gpuvec_resume(gpuvec *v, gpuvec_stream stream)
{
    gpuvec_status status;

    if (!v || !v->suspended)
        return gv_array_usable(v, __func__);
    status = gv_array_admit(v, stream);
    if (!status)
        status = v->store->kind->resume(v->store, stream);
    v->suspended = status != GPUVEC_OK;
    return status;
}

gpuvec_status gpuvec_grant(gpuvec *v, gpuvec_device *peer)
{
    gpuvec_status status = gv_array_at_rest(v, __func__);
    bool reaches = false;

    if (status || !peer)
        return status ? status : gv_fail_null("the peer");
    if (peer->index == v->device->index)
        return GPUVEC_OK;
    if (!v->device->runs_kernels || !peer->runs_kernels)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "only one GPU can grant memory to another; "
                                               "read the array to bring it to the CPU");
    if (!v->store->kind->grows_in_place)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                       "an array that moves takes no grant; cudaDeviceEnablePeerAccess() serves");
    status = v->store->kind->ready(v->store);
    if (!status && peer->index < PEER_LIMIT)
        status = peer->backend->reaches(peer, v->device->index, &reaches);
    if (!status && !reaches)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                       "GPU %d has no path to the memory of GPU %d; copy the array with "
                       "cudaMemcpyPeer() instead",
                       peer->index, v->device->index);
    return status ? status : v->store->kind->grant(v->store, peer->index);
}
