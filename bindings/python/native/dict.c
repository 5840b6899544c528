/* SPDX-License-Identifier: MIT */
/* The operations on a dictionary, whose handle is that of its keys, and on columns of one length.
 */
#include "native.h"

#include <stdlib.h>

/* A graph or a kernel on any stream may be searching an index that this call is about to change. */
static gpuvec_status wait_for_searches(struct gv_call *call, struct gv_array *keys)
{
    return keys->lent ? gv_wait_for_views_too(call, keys) : GPUVEC_OK;
}

static bool is_pushing(const struct gv_call *call)
{
    return gpuvec_state_of(call->array->v) == GPUVEC_STATE_PUSHING;
}

static gpuvec_status insert(struct gv_call *call)
{
    gpuvec_status status = wait_for_searches(call, call->array);

    return status ? status
                  : gpuvec_dict_insert(call->array->dict, gv_address(call->n[0]), call->n[1],
                                       gv_address(call->n[2]), call->stream);
}

static gpuvec_status find(struct gv_call *call)
{
    gpuvec_status status = gv_queue_or_capture(call);

    return status ? status
                  : gpuvec_dict_find(call->array->dict, gv_address(call->n[0]), call->n[1],
                                     gv_address(call->n[2]), call->stream);
}

static gpuvec_status get_view(struct gv_call *call)
{
    call->array->lent = true;
    return gpuvec_dict_get_view(call->array->dict, gv_address(call->n[0]), call->stream);
}

static gpuvec_status keep(struct gv_call *call)
{
    gpuvec_status status;

    if (call->n[1] != gpuvec_size(call->array->v))
        return gv_reject(call, "another thread has changed the number of keys");
    status = gpuvec_dict_keep_if(call->array->dict, gv_address(call->n[0]), call->stream);
    call->replaced_rows = !status;
    return status;
}

/* Runs `work` on the arrays of all the call's handles. Only the one at `keys` may be a dictionary.
 */
static gpuvec_status with_columns(struct gv_call *call, size_t keys,
                                  gpuvec_status (*work)(struct gv_call *, gpuvec *const *))
{
    gpuvec **columns = calloc(call->handle_count, sizeof(gpuvec *));
    gpuvec_status status = columns ? GPUVEC_OK : gv_out_of_memory(call);

    for (size_t i = 0; i < call->handle_count && !status; i++) {
        columns[i] = call->handles[i]->array->v;
        if (call->handles[i]->array->dict && i != keys)
            status = gv_refuse_keys(call);
    }
    if (!status)
        status = work(call, columns);
    free(columns);
    return status;
}

static gpuvec_status keep_together(struct gv_call *call, gpuvec *const *columns)
{
    struct gv_array *last = call->handles[call->handle_count - 1]->array;
    gpuvec_status status = last->dict ? wait_for_searches(call, last) : GPUVEC_OK;
    const unsigned char *mask = gv_address(call->n[0]);

    for (size_t i = 0; i < call->handle_count && !status; i++) {
        struct gv_array *array = call->handles[i]->array;

        if (gpuvec_size(array->v) != call->n[1])
            status = gv_reject(call, "another thread has changed the number of rows");
        else
            status = gv_order(call, array->stream, call->stream);
        if (!status)
            array->stream = call->stream;
    }
    if (status)
        return status;
    if (!last->dict)
        return gpuvec_private_keep_columns(columns, call->handle_count, mask, call->stream);
    return gpuvec_private_dict_keep_columns(last->dict, columns, call->handle_count, mask,
                                            call->stream);
}

/* The last handle may be a dictionary's. */
static gpuvec_status keep_columns(struct gv_call *call)
{
    return with_columns(call, call->handle_count - 1, keep_together);
}

/* In a push, this is ordered with the kernels by the program, and so waits for nothing. */
static gpuvec_status remove_together(struct gv_call *call, gpuvec *const *columns)
{
    bool at_rest = !is_pushing(call);
    gpuvec_status status = GPUVEC_OK;

    for (size_t i = 0; i < call->handle_count && at_rest && !status; i++)
        status = gv_wait_for_views_too(call, call->handles[i]->array);
    if (!status)
        status = gv_queue_or_capture(call);
    if (!status)
        status = gpuvec_dict_remove(call->array->dict, gv_address(call->n[0]), call->n[1],
                                    columns + 1, call->handle_count - 1, call->stream);
    call->replaced_rows = at_rest && !status;
    return status;
}

/* The first handle is the dictionary's. */
static gpuvec_status remove_keys(struct gv_call *call)
{
    return with_columns(call, 0, remove_together);
}

static gpuvec_status clear(struct gv_call *call)
{
    gpuvec_status status = is_pushing(call) ? GPUVEC_OK : wait_for_searches(call, call->array);

    if (!status)
        status = gv_queue_or_capture(call);
    return status ? status : gpuvec_dict_clear(call->array->dict, call->stream);
}

static gpuvec_status reserve(struct gv_call *call)
{
    return gpuvec_dict_reserve(call->array->dict, call->n[0], call->stream);
}

static gpuvec_status shrink(struct gv_call *call)
{
    return gpuvec_private_dict_shrink(call->array->dict, gv_rows_viewed(call->array), GV_LEGACY);
}

static gpuvec_status bytes_held(struct gv_call *call)
{
    call->result = gpuvec_dict_bytes_held(call->array->dict);
    return GPUVEC_OK;
}

/* Kernels and graphs on any stream may follow these at once. */
#define STANDS_ALONE (GV_WAITS_BEFORE | GV_QUEUES_WORK | GV_WAITS_AFTER)

const struct gv_operation gv_dict_operations[] = {
    {"dict_insert", "hnnns", GV_QUEUES_WORK, insert},
    {"dict_find", "hnnns", GV_NEEDS_STREAMS, find},
    {"dict_view", "hn", GV_QUEUES_WORK | GV_WAITS_AFTER, get_view},
    {"dict_keep", "hnns", STANDS_ALONE, keep},
    {"keep_columns", "Hnns", GV_NEEDS_STREAMS, keep_columns},
    {"dict_remove", "Hnns", GV_NEEDS_STREAMS, remove_keys},
    {"dict_clear", "h", GV_NEEDS_STREAMS, clear},
    {"dict_reserve", "hn", STANDS_ALONE, reserve},
    {"dict_shrink", "h", GV_WAITS_BEFORE, shrink},
    {"dict_bytes_held", "h", 0, bytes_held},
    {0},
};
