/* SPDX-License-Identifier: MIT */
/*
 * The operations on embedding tables, whose handle is that of their keys. The library's structures
 * arrive packed in bytes.
 */
#include "native.h"

static const void *packed(const struct gv_call *call, size_t index)
{
    return call->text[index];
}

static gpuvec_status look_up(struct gv_call *call)
{
    gpuvec_status status = gv_queue_or_capture(call);

    return status ? status
                  : (call->n[0] ? gpuvec_embedding_insert : gpuvec_embedding_find)(
                        call->array->embedding, packed(call, 0), (gpuvec_type)call->n[1],
                        gv_address(call->n[2]), call->stream);
}

static gpuvec_status step(struct gv_call *call)
{
    gpuvec_status status = gv_queue_or_capture(call);

    return status ? status
                  : gpuvec_embedding_step(call->array->embedding, packed(call, 0), call->n[0],
                                          (gpuvec_type)call->n[1], packed(call, 1), call->stream);
}

static gpuvec_status route(struct gv_call *call)
{
    gpuvec_status status = gv_queue_or_capture(call);

    return status ? status
                  : gpuvec_private_embedding_route(call->array->embedding, packed(call, 0),
                                                   packed(call, 1), call->stream);
}

static gpuvec_status gather(struct gv_call *call)
{
    return gpuvec_private_embedding_gather(
        call->array->embedding, packed(call, 0), gv_address(call->n[1]), gv_address(call->n[2]),
        (gpuvec_type)call->n[0], gv_address(call->n[3]), call->stream);
}

static gpuvec_status sum(struct gv_call *call)
{
    return gpuvec_private_embedding_sum(call->array->embedding, packed(call, 0), call->n[0],
                                        (gpuvec_type)call->n[1], gv_address(call->n[2]), call->n[3],
                                        gv_address(call->n[4]), call->stream);
}

static gpuvec_status measure(struct gv_call *call)
{
    return gpuvec_private_embedding_measure(call->array->embedding, packed(call, 0), call->n[0],
                                            gv_address(call->n[1]), call->stream);
}

/* The hash comes in halves, since a number is below 2^63. */
static gpuvec_status count_older(struct gv_call *call)
{
    return gpuvec_private_embedding_count_older(call->array->embedding, call->n[0],
                                                call->n[1] << 32 | call->n[2], &call->result,
                                                call->stream);
}

static gpuvec_status owners(struct gv_call *call)
{
    gpuvec_private_embedding_owners(gv_address(call->n[0]), call->n[1], call->n[2],
                                    gv_address(call->n[3]));
    return GPUVEC_OK;
}

/* The result is the size. The progress goes to an address, which may be 0. */
static gpuvec_status settle(struct gv_call *call)
{
    return gpuvec_embedding_sync(call->array->embedding, &call->result, gv_address(call->n[0]),
                                 call->stream);
}

static gpuvec_status set_progress(struct gv_call *call)
{
    return gpuvec_embedding_set_progress(call->array->embedding, packed(call, 0), call->stream);
}

static gpuvec_status set_optimizer(struct gv_call *call)
{
    return gpuvec_embedding_set_optimizer(call->array->embedding, (gpuvec_optimizer)call->n[0],
                                          call->stream);
}

/* A negative table stands for all of them. */
static gpuvec_status list(struct gv_call *call)
{
    int64_t table = (int64_t)call->n[0];

    return gpuvec_embedding_list(call->array->embedding, table < 0 ? NULL : &table, call->n[1],
                                 gv_address(call->n[2]), call->n[3], &call->result, call->stream);
}

static gpuvec_status read_column(struct gv_call *call)
{
    return gpuvec_embedding_read(call->array->embedding, (gpuvec_embedding_column)call->n[0],
                                 gv_address(call->n[1]), call->n[2], gv_address(call->n[3]),
                                 call->stream);
}

static gpuvec_status write_column(struct gv_call *call)
{
    return gpuvec_embedding_write(call->array->embedding, (gpuvec_embedding_column)call->n[0],
                                  gv_address(call->n[1]), call->n[2], gv_address(call->n[3]),
                                  call->stream);
}

static gpuvec_status remove_rows(struct gv_call *call)
{
    return gpuvec_embedding_remove(call->array->embedding, gv_address(call->n[0]), call->n[1],
                                   call->stream);
}

static gpuvec_status evict(struct gv_call *call)
{
    return gpuvec_embedding_evict(call->array->embedding, call->n[0], call->n[1], call->stream);
}

static gpuvec_status reserve(struct gv_call *call)
{
    return gpuvec_embedding_reserve(call->array->embedding, call->n[0], call->stream);
}

static gpuvec_status shrink(struct gv_call *call)
{
    return gpuvec_embedding_shrink_to_fit(call->array->embedding, call->stream);
}

static gpuvec_status bytes_held(struct gv_call *call)
{
    call->result = gpuvec_embedding_bytes_held(call->array->embedding);
    return GPUVEC_OK;
}

#define WAITS (GV_WAITS_BEFORE | GV_QUEUES_WORK)

const struct gv_operation gv_embedding_operations[] = {
    {"embedding_look_up", "htnnns", GV_NEEDS_STREAMS, look_up},
    {"embedding_step", "htnnts", GV_NEEDS_STREAMS, step},
    {"embedding_route", "htts", GV_NEEDS_STREAMS, route},
    {"embedding_gather", "htnnnns", GV_QUEUES_WORK, gather},
    {"embedding_sum", "htnnnnns", GV_QUEUES_WORK, sum},
    {"embedding_measure", "htnns", GV_QUEUES_WORK, measure},
    {"embedding_count_older", "hnnn", WAITS, count_older},
    {"embedding_owners", "hnnnn", 0, owners},
    {"embedding_sync", "hn", WAITS, settle},
    {"embedding_set_progress", "ht", WAITS, set_progress},
    {"embedding_set_optimizer", "hn", WAITS, set_optimizer},
    {"embedding_list", "hnnnn", WAITS, list},
    {"embedding_read", "hnnnn", WAITS, read_column},
    {"embedding_write", "hnnnn", WAITS, write_column},
    {"embedding_remove", "hnn", WAITS, remove_rows},
    {"embedding_evict", "hnn", WAITS, evict},
    {"embedding_reserve", "hn", WAITS, reserve},
    {"embedding_shrink", "h", WAITS, shrink},
    {"embedding_bytes_held", "h", 0, bytes_held},
    {0},
};
