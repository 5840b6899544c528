/* SPDX-License-Identifier: MIT */
#ifndef GV_ARRAY_H
#define GV_ARRAY_H

#include "device.h"
#include "options.h"

struct gpuvec {
    gpuvec_device *device;
    const struct gv_storage *storage;
    struct gpuvec_options options;
    size_t element_size;
    size_t size;
    size_t capacity;
    size_t max_size;
    char *data;
    atomic_size_t held;         /* the grower raises it during a push */
    struct gv_channel *channel; /* while a push is open */

    /* Mapped storage only. */
    size_t reserved; /* bytes of addresses */
    size_t asked;    /* the most bytes that the caller has used or reserved since shrinking */
    size_t slack;    /* this array's part of the device's slack */
    struct gv_piece *pieces;
    size_t piece_count;
    size_t piece_room;
    bool torn; /* a piece is detached */
};

/* Refuses NULL, and an array that may not change now. `caller` is for the message. */
gpuvec_status gv_array_changeable(const gpuvec *v, const char *caller);

/* Comes before any work on the array that needs the driver and cannot be captured. */
gpuvec_status gv_array_admit(const gpuvec *v, gpuvec_stream stream);

#endif
