/* SPDX-License-Identifier: MIT */
/* The operations on a dictionary, whose handle is that of its keys, and on columns of one length.
 */
#include "native.h"

#include <stdlib.h>

static gpuvec_status insert(struct gv_call *call)
{
    return gpuvec_dict_insert(call->array->dict, gv_address(call->n[0]), call->n[1],
                              gv_address(call->n[2]), call->stream);
}

/* What is captured runs later, on whatever stream replays it, as work on a view does. */
static gpuvec_status queue_or_capture(struct gv_call *call)
{
    if (!gv_captured(call->array->device, call->stream))
        return gv_switch_stream(call);
    call->array->lent = true;
    return GPUVEC_OK;
}

static gpuvec_status find(struct gv_call *call)
{
    gpuvec_status status = queue_or_capture(call);

    return status ? status
                  : gpuvec_dict_find(call->array->dict, gv_address(call->n[0]), call->n[1],
                                     gv_address(call->n[2]), call->stream);
}

static gpuvec_status keep(struct gv_call *call)
{
    if (call->n[1] != gpuvec_size(call->array->v))
        return gv_reject(call, "another thread has changed the number of keys");
    return gpuvec_dict_keep_if(call->array->dict, gv_address(call->n[0]), call->stream);
}

/* The last handle may be a dictionary's. */
static gpuvec_status keep_columns(struct gv_call *call)
{
    gpuvec_dict *dict = call->handles[call->handle_count - 1]->array->dict;
    gpuvec **columns = calloc(call->handle_count, sizeof(gpuvec *));
    gpuvec_status status = columns ? GPUVEC_OK : gv_out_of_memory(call);
    const unsigned char *mask = gv_address(call->n[0]);

    for (size_t i = 0; i < call->handle_count && !status; i++) {
        struct gv_array *array = call->handles[i]->array;

        columns[i] = array->v;
        if (gpuvec_size(array->v) != call->n[1])
            status = gv_reject(call, "another thread has changed the number of rows");
        else
            status = gv_order(call, array->stream, call->stream);
        if (!status)
            array->stream = call->stream;
    }
    if (!status)
        status = gpuvec_private_keep_columns(columns, call->handle_count - (dict != NULL), mask,
                                             call->stream);
    free(columns);
    return status || !dict ? status : gpuvec_dict_keep_if(dict, mask, call->stream);
}

static gpuvec_status clear(struct gv_call *call)
{
    gpuvec_status status = queue_or_capture(call);

    return status ? status : gpuvec_dict_clear(call->array->dict, call->stream);
}

static gpuvec_status bytes_held(struct gv_call *call)
{
    call->result = gpuvec_dict_bytes_held(call->array->dict);
    return GPUVEC_OK;
}

const struct gv_operation gv_dict_operations[] = {
    {"dict_insert", "hnnns", GV_QUEUES_WORK, insert},
    {"dict_find", "hnnns", GV_NEEDS_STREAMS, find},
    {"dict_keep", "hnns", GV_WAITS_BEFORE | GV_QUEUES_WORK | GV_WAITS_AFTER, keep},
    {"keep_columns", "Hnns", GV_NEEDS_STREAMS, keep_columns},
    {"dict_clear", "h", GV_NEEDS_STREAMS, clear},
    {"dict_bytes_held", "h", 0, bytes_held},
    {0},
};
