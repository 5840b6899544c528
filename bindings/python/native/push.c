/* SPDX-License-Identifier: MIT */
/* A push into arrays, or into a dictionary and its columns. Python provides the record. */
#include "native.h"

#include <stdlib.h>

struct record {
    union {
        gpuvec_sink of_arrays;
        gpuvec_dict_sink of_dict;
    } sink;
    size_t words; /* of the sink that Python has asked for */
    size_t refused;
};
#define RECORD ((struct record *)gv_address(call->n[0]))

static gpuvec_status open_push(struct gv_call *call, gpuvec **columns)
{
    bool into_dict = RECORD->words * sizeof(uint64_t) == sizeof(gpuvec_dict_sink);

    for (size_t i = 0; i < call->handle_count; i++) {
        struct gv_array *array = call->handles[i]->array;

        if (array->dict && (i || !into_dict))
            return gv_refuse_keys(call);
        columns[i] = array->v;
        array->lent = true;
    }
    if (into_dict)
        return gpuvec_dict_push_begin(call->array->dict, columns + 1, call->handle_count - 1,
                                      &RECORD->sink.of_dict, GV_LEGACY);
    return gpuvec_push_begin_columns(columns, call->handle_count, &RECORD->sink.of_arrays,
                                     GV_LEGACY);
}

static gpuvec_status begin(struct gv_call *call)
{
    gpuvec **columns = calloc(call->handle_count, sizeof(gpuvec *));
    gpuvec_status status = columns ? open_push(call, columns) : gv_out_of_memory(call);

    free(columns);
    if (status)
        return status;
    status = gpuvec_sync(call->array->device, GV_LEGACY); /* Then kernels may use any stream. */
    /* A `with` block that is not entered is never left. */
    if (status || call->interrupted)
        gpuvec_push_end(call->array->v, NULL, GV_LEGACY);
    else
        call->array->sink = call->n[0];
    return status;
}

static gpuvec_status check_open(struct gv_call *call)
{
    return call->array->sink == call->n[0] ? GPUVEC_OK : gv_reject(call, "the push has ended");
}

static gpuvec_status order(struct gv_call *call)
{
    gpuvec_status status = check_open(call);

    return status ? status : gpuvec_push_order(call->array->v, call->n[1], call->stream);
}

static gpuvec_status take_in(struct gv_call *call, bool ends)
{
    struct gv_array *array = call->array;
    gpuvec_status status = check_open(call);

    if (!status)
        status = gv_refuse_in_capture(call, array->device, NULL);
    if (status)
        return status;
    /* Kernels may push on any stream. If this fails, so does the next call, and says why. */
    gpuvec_private_sync_all(array->device);
    if (array->dict)
        status = (ends ? gpuvec_dict_push_end : gpuvec_dict_push_sync)(array->dict,
                                                                       &RECORD->refused, GV_LEGACY);
    else
        status = (ends ? gpuvec_push_end : gpuvec_push_sync)(array->v, &RECORD->refused, GV_LEGACY);
    if (gpuvec_state_of(array->v) != GPUVEC_STATE_PUSHING)
        array->sink = 0;
    return status;
}

static gpuvec_status sync_push(struct gv_call *call)
{
    gpuvec_status status = take_in(call, false);

    return status == GPUVEC_ERR_FULL ? GPUVEC_OK : status;
}

/* `object` is the exception that is leaving the block, if any. A refusal must not replace it. */
static gpuvec_status end(struct gv_call *call)
{
    gpuvec_status status = take_in(call, true);

    return call->object && !call->array->sink ? GPUVEC_OK : status;
}

const struct gv_operation gv_push_operations[] = {
    {"push_begin", "Hno", GV_WAITS_BEFORE | GV_RETURNS_OBJECT, begin},
    {"push_order", "Hnn", GV_NEEDS_STREAMS | GV_ALLOWS_CLOSED, order},
    {"push_sync", "Hn", GV_NEEDS_STREAMS | GV_ALLOWS_CLOSED, sync_push},
    {"push_end", "Hno", GV_NEEDS_STREAMS | GV_ALLOWS_CLOSED | GV_RUNS_DESPITE_EXCEPTION, end},
    {"push_abandon", "Hno", GV_ALLOWS_CLOSED, end},
    {0},
};
