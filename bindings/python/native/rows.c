/* SPDX-License-Identifier: MIT */
/* The operations on an array that exists. */
#include "native.h"

#include "share/private.h"
#include "sizes.h"

static gpuvec_status replacing(struct gv_call *call, bool any, gpuvec_status status)
{
    call->replaced_rows = any && !status;
    return status;
}

/* Keeps the source's owner until the copy is done, if there is one to keep. */
static gpuvec_status append(struct gv_call *call, gpuvec *v, const void *source, size_t count)
{
    gpuvec_status status = gpuvec_append(v, source, count, call->stream);

    if (!status && call->object &&
        gpuvec_private_mark(call->array->device, call->stream, &call->mark))
        return gv_wait(call->array);
    return status;
}

static gpuvec_status resize(struct gv_call *call, gpuvec *v, size_t rows)
{
    size_t before = gpuvec_size(v);
    gpuvec_status status;

    if (rows <= before)
        return replacing(call, rows < before, gpuvec_set_size(v, rows));
    status = gv_switch_stream(call);
    return status ? status : gpuvec_resize(v, rows, call->stream);
}

/* For the calls that take memory and queue no work, and so may come during a capture. */
static gpuvec_status grow(struct gv_call *call,
                          gpuvec_status (*how)(gpuvec *, size_t, gpuvec_stream))
{
    const struct gv_array *array = call->array;
    bool captured = array->stream != call->stream && (gv_captured(array->device, call->stream) ||
                                                      gv_captured(array->device, array->stream));
    gpuvec_status status = captured ? GPUVEC_OK : gv_switch_stream(call);

    return status ? status : how(array->v, call->n[0], call->stream);
}

static gpuvec_status keep(struct gv_call *call, gpuvec *v, const void *mask, size_t count)
{
    if (count != gpuvec_size(v))
        return gv_reject(call, "another thread has changed the number of rows");
    return replacing(call, true, gpuvec_keep_if(v, mask, call->stream));
}

/* Gives the number of rows read, which is less if another thread has taken some away. */
static gpuvec_status read_rows(struct gv_call *call, gpuvec *v, void *host, size_t first,
                               size_t count)
{
    first = gv_min(first, gpuvec_size(v));
    call->result = gv_min(count, gpuvec_size(v) - first);
    return gpuvec_read(v, first, call->result, host, GV_LEGACY);
}

size_t gv_rows_viewed(const struct gv_array *array)
{
    const struct gv_handle *handle;
    size_t rows = 0;

    gv_guard();
    LIST_FOREACH (handle, &array->open, link)
        rows = gv_max(rows, handle->rows);
    gv_unguard();
    return rows;
}

/* Keeps the memory of the rows that views show, by raising the size to them during the shrink. */
static gpuvec_status shrink(const struct gv_array *array, gpuvec *v)
{
    size_t size = gpuvec_size(v), kept = gv_min(gv_rows_viewed(array), gpuvec_capacity(v));
    gpuvec_status status = kept > size ? gpuvec_set_size(v, kept) : GPUVEC_OK;

    if (!status)
        status = gpuvec_shrink_to_fit(v, GV_LEGACY);
    if (gpuvec_size(v) != size)
        gpuvec_set_size(v, size);
    return status;
}

static gpuvec_status suspend(struct gv_call *call, gpuvec *v, bool keeps)
{
    bool discards = !keeps && gpuvec_state_of(v) != GPUVEC_STATE_SUSPENDED;

    return replacing(call, discards,
                     gpuvec_suspend(v, keeps ? GPUVEC_KEEP : GPUVEC_DISCARD, GV_LEGACY));
}

/* It waits without the array's lock. The handle is a view's, so the array outlasts the wait. */
static gpuvec_status follow(struct gv_call *call, gpuvec *v, size_t rows, size_t milliseconds)
{
    gpuvec_status status = gpuvec_private_await(v, rows, (unsigned)milliseconds, &rows);

    if (!status)
        status = gv_lock_take(&call->array->lock, call);
    if (status)
        return status;
    status = gpuvec_follow(v, rows, 0);
    gv_lock_give(&call->array->lock);
    return status;
}

/* Lets a view be used on a stream, or with NULL on one that the borrower orders itself. */
static gpuvec_status lend(struct gv_call *call, gpuvec_stream stream)
{
    call->array->lent = true;
    /* What is captured runs later, in the order of the stream that replays it. */
    if (!stream || gv_captured(call->array->device, stream))
        return GPUVEC_OK;
    return gv_order(call, call->array->stream, stream);
}

static gpuvec_state state_of(const struct gv_array *array)
{
    return array->dict ? GPUVEC_STATE_READING : gpuvec_state_of(array->v);
}

#define GIVE(value) (call->result = (size_t)(value), GPUVEC_OK)
#define V (call->array->v)
#define N(i) (call->n[i])
#define AT(i) gv_address(call->n[i])
#define STREAM (call->stream)
#define REWRITES (GV_WAITS_BEFORE | GV_QUEUES_WORK | GV_WAITS_AFTER | GV_REFUSES_DICT)

/* clang-format off */
#define OPERATIONS(X) \
    X(size, "h", 0, GIVE(gpuvec_size(V))) \
    X(capacity, "h", 0, GIVE(gpuvec_capacity(V))) \
    X(bytes_held, "h", 0, GIVE(gpuvec_bytes_held(V))) \
    X(bytes_spilled, "h", 0, GIVE(gpuvec_bytes_spilled(V))) \
    X(row_bytes, "h", 0, GIVE(gpuvec_element_size(V))) \
    X(bytes_reserved, "h", 0, GIVE(gpuvec_private_bytes_reserved(V))) \
    X(address, "h", 0, GIVE(gpuvec_data(V))) \
    X(rows_viewed, "h", 0, GIVE(call->handles[0]->rows)) \
    X(closed, "h", GV_ALLOWS_CLOSED, GIVE(call->handles[0]->closed)) \
    X(state, "h", GV_ALLOWS_CLOSED, GIVE(call->handles[0]->closed ? 0 : state_of(call->array))) \
    X(capturing, "hs", 0, GIVE(gv_capturing(call->array->device, NULL, &call->given))) \
    X(append, "hnnso", GV_QUEUES_WORK | GV_REFUSES_DICT, append(call, V, AT(0), N(1))) \
    X(append_and_wait, "hnns", GV_QUEUES_WORK | GV_WAITS_AFTER | GV_REFUSES_DICT, \
      append(call, V, AT(0), N(1))) \
    X(append_if, "hnnns", GV_QUEUES_WORK | GV_WAITS_AFTER | GV_REFUSES_DICT, \
      gpuvec_append_if(V, AT(0), AT(1), N(2), STREAM)) \
    X(extend, "hn", GV_NEEDS_STREAMS | GV_REFUSES_DICT, grow(call, gpuvec_private_extend)) \
    X(reserve, "hn", GV_NEEDS_STREAMS | GV_REFUSES_DICT, grow(call, gpuvec_reserve)) \
    X(grow_exactly, "hn", GV_NEEDS_STREAMS | GV_REFUSES_DICT, \
      grow(call, gpuvec_private_grow_exactly)) \
    X(resize, "hn", GV_NEEDS_STREAMS | GV_REFUSES_DICT, resize(call, V, N(0))) \
    X(truncate, "hn", GV_REFUSES_DICT, resize(call, V, gv_min(N(0), gpuvec_size(V)))) \
    X(keep, "hnns", REWRITES, keep(call, V, AT(0), N(1))) \
    X(erase, "hnn", GV_QUEUES_WORK | GV_REFUSES_DICT, \
      replacing(call, true, gpuvec_erase(V, N(0), N(1), STREAM))) \
    X(write, "hnnns", REWRITES, replacing(call, true, gpuvec_write(V, N(0), N(1), AT(2), STREAM))) \
    X(read, "hnnn", GV_WAITS_BEFORE, read_rows(call, V, AT(0), N(1), N(2))) \
    X(shrink, "h", GV_WAITS_BEFORE | GV_REFUSES_DICT, shrink(call->array, V)) \
    X(suspend, "hn", GV_WAITS_BEFORE | GV_REFUSES_DICT, suspend(call, V, N(0))) \
    X(resume, "h", GV_QUEUES_WORK, gpuvec_resume(V, STREAM)) \
    X(publish, "h", GV_QUEUES_WORK, gpuvec_publish(V, STREAM)) \
    X(publish_and_wait, "h", GV_QUEUES_WORK | GV_WAITS_AFTER, gpuvec_publish(V, STREAM)) \
    X(follow, "hnn", GV_TAKES_READER_LOCK, follow(call, V, N(0), N(1))) \
    X(grant, "hd", 0, gpuvec_grant(V, call->device)) \
    X(lend, "hn", 0, lend(call, AT(0))) \
    X(lend_and_wait, "h", GV_WAITS_AFTER, lend(call, NULL)) \
    X(use, "hs", GV_QUEUES_WORK, GIVE(0)) \
    X(sync, "h", GV_WAITS_BEFORE, GIVE(0))

#define DEFINE(name, arguments, flags, work) \
    static gpuvec_status run_##name(struct gv_call *call) { return work; }
#define LIST(name, arguments, flags, work) {#name, arguments, flags, run_##name},
/* clang-format on */

OPERATIONS(DEFINE)
const struct gv_operation gv_row_operations[] = {OPERATIONS(LIST){0}};
