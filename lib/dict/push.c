/* SPDX-License-Identifier: MIT */
/* Kernels insert through an ordinary push, whose columns are the keys, the nodes and the caller's.
 */
#include "dict/dict.h"

#include "error.h"
#include "push/channel.h"

#include <stdio.h>
#include <stdlib.h>

static gpuvec_status prepare_table(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_device *device = d->keys->device;
    gpuvec_status status = gv_array_admit(d->keys, stream);

    if (status || !device->runs_kernels)
        return status;
    return gv_dict_widen(d, gv_dict_pushing_keys(device), stream);
}

gpuvec_status gpuvec_dict_push_begin(gpuvec_dict *d, gpuvec *const *columns, size_t count,
                                     gpuvec_dict_sink *sink, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_at_rest(d, __func__);
    gpuvec **all;

    if (!sink)
        return gv_fail_null("the sink");
    if (!status)
        status = gv_dict_check_columns(d, columns, count, __func__);
    if (!status)
        status = prepare_table(d, stream);
    if (status)
        return status;
    all = calloc(2 + count, sizeof(gpuvec *));
    if (!all)
        return gv_fail_host_memory();
    all[0] = d->keys;
    all[1] = d->nodes;
    for (size_t i = 0; i < count; i++)
        all[2 + i] = columns[i];
    status = gpuvec_push_begin_columns(all, 2 + count, &d->sink, stream);
    free(all);
    if (!status)
        *sink = gv_dict_describe(d);
    return status;
}

static gpuvec_status check_open(const gpuvec_dict *d, size_t *refused, const char *caller)
{
    if (refused)
        *refused = 0;
    if (d && !d->keys->channel)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: no push has begun on this dictionary", caller);
    return gv_dict_check(d, caller);
}

/*
 * Widens the table for the keys that kernels have added, unless the push has failed to count them.
 * Kernels may follow on any stream, so it waits. The push's status and message outlast a success.
 */
static gpuvec_status retune(gpuvec_dict *d, gpuvec_status pushed, gpuvec_stream stream)
{
    size_t entries = d->table->size;
    bool was_stale = d->stale;
    gpuvec_status status;
    char message[GV_MESSAGE_BYTES];

    if (pushed && pushed != GPUVEC_ERR_FULL && pushed != GPUVEC_ERR_INVALID)
        return pushed;
    snprintf(message, sizeof message, "%s", gpuvec_last_error());
    status = gv_dict_widen(d, d->keys->size, stream);
    if (!status && (was_stale || d->table->size != entries))
        status = d->keys->device->backend->sync(d->keys->device, stream);
    if (status && d->keys->channel)
        return status;
    gv_explain("%s", message);
    return pushed;
}

gpuvec_status gpuvec_dict_push_sync(gpuvec_dict *d, size_t *refused, gpuvec_stream stream)
{
    gpuvec_status status = check_open(d, refused, __func__);

    return status ? status : retune(d, gpuvec_push_sync(d->keys, refused, stream), stream);
}

gpuvec_status gpuvec_dict_push_end(gpuvec_dict *d, size_t *refused, gpuvec_stream stream)
{
    gpuvec_status status = check_open(d, refused, __func__);

    if (status)
        return status;
    status = gpuvec_push_end(d->keys, refused, stream);
    if (!d->keys->channel) {
        gv_array_dispose(d->graph_scratch);
        d->graph_scratch = NULL;
    }
    return retune(d, status, stream);
}
