/* SPDX-License-Identifier: MIT */
/* The memory of gpuvec.torch.Pool. PyTorch asks for large segments, and divides them itself. */
#include "native.h"

#include <stdlib.h>

struct segment {
    struct segment *next;
    gpuvec_device *device;
    gpuvec *array;
};

#define MAX_GPUS 64

/* PyTorch does not say which pool a segment is for, so grants hold for all the pools of a GPU. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct segment *segments;
static uint64_t peers[MAX_GPUS]; /* for each GPU, a bit for each that may use its segments */

/* Needs the lock, so that a grant misses no segment. */
static gpuvec_status grant_to_peers(const struct segment *segment, uint64_t bits)
{
    gpuvec_status status = GPUVEC_OK;
    gpuvec_device *peer;

    for (; bits && !status; bits &= bits - 1) {
        status = gv_open_device(__builtin_ctzll(bits), &peer);
        if (!status)
            status = gpuvec_grant(segment->array, peer);
    }
    return status;
}

static gpuvec_status fill_segment(struct segment *segment, size_t bytes, int index)
{
    gpuvec_options *options = NULL;
    gpuvec_status status = gv_open_device(index, &segment->device);

    if (status)
        return status;
    status = gpuvec_options_create(&options);
    if (!status)
        status = gpuvec_options_set_max_size(options, bytes);
    if (!status)
        status = gpuvec_create(&segment->array, segment->device, 1, options);
    /* Not on PyTorch's stream, which may be capturing. Taking memory queues no work. */
    if (!status)
        status = gpuvec_reserve(segment->array, bytes, NULL);
    if (!status)
        status = gpuvec_set_size(segment->array, bytes);
    if (status)
        gpuvec_destroy_async(segment->array, NULL);
    gpuvec_options_destroy(options);
    return status;
}

void *gpuvec_python_allocate(size_t bytes, int index, gpuvec_stream stream)
{
    struct segment *segment = calloc(1, sizeof *segment);
    gpuvec_status status;
    void *address;

    if (!segment || fill_segment(segment, bytes, index)) {
        free(segment);
        return NULL;
    }
    address = gpuvec_data(segment->array);
    pthread_mutex_lock(&lock);
    segment->next = segments;
    segments = segment;
    status = grant_to_peers(segment, index < MAX_GPUS ? peers[index] : 0);
    pthread_mutex_unlock(&lock);
    if (status)
        gpuvec_python_free(address, bytes, index, stream);
    return status ? NULL : address;
}

/* Needs the lock. The link points at NULL if there is no such segment. */
static struct segment **link_to(const void *address)
{
    struct segment **link = &segments;

    while (*link && gpuvec_data((*link)->array) != address)
        link = &(*link)->next;
    return link;
}

void gpuvec_python_free(void *address, size_t bytes, int index, gpuvec_stream stream)
{
    struct segment **link, *segment;

    (void)bytes;
    (void)index;
    (void)stream;
    pthread_mutex_lock(&lock);
    link = link_to(address);
    segment = *link;
    if (segment)
        *link = segment->next;
    pthread_mutex_unlock(&lock);
    if (!segment)
        return;
    /* PyTorch counts on this to wait for every stream, as cudaFree() does. */
    gpuvec_private_sync_all(segment->device);
    gpuvec_destroy(segment->array, NULL);
    free(segment);
}

/*
 * A Pool's operations take an empty array that stands for the pool, and has its lock and its state,
 * and then the address and length of a table of the pool's segments.
 */
struct row {
    size_t address;
    size_t keep; /* whether the contents matter */
};

static gpuvec *array_at(size_t address)
{
    const struct segment *segment;

    pthread_mutex_lock(&lock);
    segment = *link_to(gv_address(address));
    pthread_mutex_unlock(&lock);
    return segment ? segment->array : NULL;
}

static gpuvec_status bytes_held(struct gv_call *call)
{
    for (const struct row *row = gv_address(call->n[0]), *end = row + call->n[1]; row < end;
         row++) {
        if (!array_at(row->address))
            return gv_refuse(
                call, GPUVEC_ERR_UNSUPPORTED,
                "PyTorch has not taken this pool's memory from gpuvec; take "
                "expandable_segments out of PYTORCH_ALLOC_CONF and PYTORCH_CUDA_ALLOC_CONF");
        call->result += gpuvec_bytes_held(array_at(row->address));
    }
    return GPUVEC_OK;
}

static gpuvec_status switch_one(gpuvec *v, bool wake, bool keep)
{
    return wake ? gpuvec_resume(v, GV_LEGACY)
                : gpuvec_suspend(v, keep ? GPUVEC_KEEP : GPUVEC_DISCARD, GV_LEGACY);
}

/* Wakes all or none, or puts all or none to sleep. Repeating either changes nothing in a segment.
 */
static gpuvec_status switch_all(struct gv_call *call)
{
    const struct row *rows = gv_address(call->n[0]);
    bool wake = call->n[2];
    gpuvec_status status = bytes_held(call);
    size_t done = 0;

    if (status || wake != (gpuvec_state_of(call->array->v) == GPUVEC_STATE_SUSPENDED))
        return status;
    status = gpuvec_private_sync_all(call->array->device);
    for (; done < call->n[1] && !status; done += !status)
        status = switch_one(array_at(rows[done].address), wake, rows[done].keep);
    if (!status)
        status = switch_one(call->array->v, wake, true);
    while (status && done--)
        switch_one(array_at(rows[done].address), !wake, true);
    return status;
}

static gpuvec_status grant(struct gv_call *call)
{
    /* The pool's own array tries it first, and refuses a peer that has no bit. */
    gpuvec_status status = gpuvec_grant(call->array->v, call->device);
    int index = call->array->index;
    uint64_t bit;

    if (status || index >= MAX_GPUS)
        return status;
    bit = UINT64_C(1) << gpuvec_device_index(call->device);
    pthread_mutex_lock(&lock);
    for (const struct segment *segment = segments; segment && !status; segment = segment->next)
        status = gpuvec_device_index(segment->device) == index ? grant_to_peers(segment, bit)
                                                               : GPUVEC_OK;
    peers[index] |= status ? 0 : bit;
    pthread_mutex_unlock(&lock);
    return status;
}

const struct gv_operation gv_pool_operations[] = {
    {"pool_bytes_held", "hnn", 0, bytes_held},
    {"pool_switch", "hnnn", GV_WAITS_BEFORE, switch_all},
    {"pool_grant", "hd", 0, grant},
    {0},
};
