/* SPDX-License-Identifier: MIT */
#ifndef GV_ARRAY_H
#define GV_ARRAY_H

#include "array/options.h"
#include "storage/storage.h"

/* What share/ keeps for an array. It comes first in that layer's own structure. */
struct gv_share {
    /* Runs before the store closes. After gpuvec_destroy_async() the stream may still be busy. */
    void (*close)(gpuvec *v);
};

struct gpuvec {
    gpuvec_device *device;
    struct gv_store *store;
    gpuvec_storage storage;
    struct gv_policy policy;
    size_t element_size;
    size_t size;
    size_t capacity;
    size_t max_size;
    size_t max_in_memory;    /* `max_size`, or less if there can never be memory for that many */
    bool short_of_addresses; /* so `max_size` is lower than the default */
    size_t floor;            /* the elements that are published: the size never falls below it */
    bool read_only;
    bool suspended;
    struct gv_channel *channel; /* while a push is open */
    struct gv_share *share;     /* if it is shared, or attached */
};

static inline char *gv_array_at(const gpuvec *v, size_t index)
{
    return v->store->data + index * v->element_size;
}

/* The elements that there is memory for, which may be more than the capacity. */
static inline size_t gv_array_room(const gpuvec *v)
{
    size_t room = v->store->usable / v->element_size;

    return room < v->max_size ? room : v->max_size;
}

/* Each refuses with a message that names `caller`. */

/* NULL, and an array with an open push. */
gpuvec_status gv_array_at_rest(const gpuvec *v, const char *caller);
/* NULL, and an array whose memory is not there. Comes before any use of that memory. */
gpuvec_status gv_array_usable(const gpuvec *v, const char *caller);
/* Both of those, and an array that is read-only. */
gpuvec_status gv_array_changeable(const gpuvec *v, const char *caller);
/* Taking away or moving the elements from `first` on, if any of them is published. */
gpuvec_status gv_array_removable(const gpuvec *v, size_t first, const char *caller);

gpuvec_status gv_array_check_range(const gpuvec *v, size_t first, size_t count);

/* Comes before any work on the array that needs the driver and cannot be captured. */
static inline gpuvec_status gv_array_admit(const gpuvec *v, gpuvec_stream stream)
{
    return v->device->backend->admit(v->device, stream);
}

/* Destroys an array, which may be NULL, that nothing uses any more. */
void gv_array_dispose(gpuvec *v);

/* gpuvec_fill(), with the grid of struct gv_fill. */
gpuvec_status gv_array_fill(gpuvec *v, size_t first, size_t count, const void *element,
                            unsigned threads, unsigned blocks, gpuvec_stream stream);

#endif
