/* SPDX-License-Identifier: MIT */
/* Kernels insert through an ordinary push, whose columns are the keys, the nodes and the caller's.
 */
#include "dict/dict.h"

#include "error.h"
#include "push/channel.h"
#include "sizes.h"

#include <stdio.h>
#include <stdlib.h>

/* The table cannot grow under a kernel, so a push begins with at least this much of one. */
#define PUSHING_BYTES (32 * GV_MIB)
#define PUSHING_SHARE 2048 /* of a smaller device */

static gpuvec_status check_columns(const gpuvec_dict *d, gpuvec *const *columns, size_t count)
{
    const char *caller = "gpuvec_dict_push_begin";

    if (count && !columns)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: columns is NULL", caller);
    for (size_t i = 0; i < count; i++) {
        gpuvec_status status = gv_array_changeable(columns[i], caller);

        if (status)
            return status;
        if (columns[i]->device != d->keys->device)
            return gv_fail(GPUVEC_ERR_INVALID,
                           "%s: column %zu is on another device than the dictionary", caller, i);
        if (columns[i]->size != d->keys->size)
            return gv_fail(GPUVEC_ERR_INVALID,
                           "%s: column %zu has %zu rows, and the dictionary has %zu", caller, i,
                           columns[i]->size, d->keys->size);
    }
    return GPUVEC_OK;
}

static gpuvec_status prepare_table(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_device *device = d->keys->device;
    size_t bytes = gv_min(PUSHING_BYTES, device->facts.memory / PUSHING_SHARE);
    size_t slots = gv_excess(bytes / sizeof(struct gpuvec_dict_entry), GPUVEC_DICT_HEADING);
    gpuvec_status status = gv_array_admit(d->keys, stream);

    if (!status && device->runs_kernels)
        status = gv_dict_widen(d, slots, stream);
    return status ? status : gv_dict_mend(d, stream);
}

gpuvec_status gpuvec_dict_push_begin(gpuvec_dict *d, gpuvec *const *columns, size_t count,
                                     gpuvec_dict_sink *sink, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_at_rest(d, __func__);
    gpuvec **all;

    if (!sink)
        return gv_fail_null("the sink");
    if (!status)
        status = check_columns(d, columns, count);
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
    status = gv_dict_take_in(d, d->keys->size, 0, stream);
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

    return status ? status : retune(d, gpuvec_push_end(d->keys, refused, stream), stream);
}
