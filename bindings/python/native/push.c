/* SPDX-License-Identifier: MIT */
/* A push. Python provides its memory: the sink, and behind that the count of refusals. */
#include "native.h"

#include <stdlib.h>

struct record {
    gpuvec_sink sink;
    size_t refused;
};
#define RECORD ((struct record *)gv_address(call->n[0]))

static gpuvec_status begin(struct gv_call *call)
{
    gpuvec **columns = calloc(call->handle_count, sizeof(gpuvec *));
    gpuvec_status status;

    if (!columns)
        return gv_out_of_memory(call);
    for (size_t i = 0; i < call->handle_count; i++) {
        columns[i] = call->handles[i]->array->v;
        call->handles[i]->array->lent = true;
    }
    status = gpuvec_push_begin_columns(columns, call->handle_count, &RECORD->sink, GV_LEGACY);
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

static gpuvec_status take_in(struct gv_call *call,
                             gpuvec_status (*count)(gpuvec *, size_t *, gpuvec_stream))
{
    struct gv_array *array = call->array;
    gpuvec_status status = check_open(call);

    if (status || (status = gv_refuse_in_capture(call, array->device, NULL)))
        return status;
    /* Kernels may push on any stream. If this fails, so does the next call, and says why. */
    gpuvec_private_sync_all(array->device);
    status = count(array->v, &RECORD->refused, GV_LEGACY);
    if (gpuvec_state_of(array->v) != GPUVEC_STATE_PUSHING)
        array->sink = 0;
    return status;
}

static gpuvec_status sync_push(struct gv_call *call)
{
    gpuvec_status status = take_in(call, gpuvec_push_sync);

    return status == GPUVEC_ERR_FULL ? GPUVEC_OK : status;
}

/* The object is an exception that is leaving the block. It stays, if the push has ended. */
static gpuvec_status end(struct gv_call *call)
{
    gpuvec_status status = take_in(call, gpuvec_push_end);

    return call->object && !call->array->sink ? GPUVEC_OK : status;
}

const struct gv_operation gv_push_operations[] = {
    {"push_begin", "Hno", GV_SETTLES | GV_ECHOES, begin},
    {"push_order", "Hnn", GV_STREAMS | GV_CLOSED_TOO, order},
    {"push_sync", "Hn", GV_STREAMS | GV_CLOSED_TOO, sync_push},
    {"push_end", "Hno", GV_STREAMS | GV_CLOSED_TOO | GV_INSISTS, end},
    {"push_abandon", "Hno", GV_CLOSED_TOO, end},
    {0},
};
