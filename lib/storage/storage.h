/* SPDX-License-Identifier: MIT */
/* A kind of storage owns an array's `data` and `held`. Sizes here are in bytes. */
#ifndef GV_STORAGE_H
#define GV_STORAGE_H

#include "array.h"

/* What an array held before it was extended. */
struct gv_extent {
    char *data;
    size_t held;
};

struct gv_storage {
    gpuvec_status (*open)(gpuvec *v);
    void (*close)(gpuvec *v);

    /*
     * Growth takes two steps, so that a call whose own work fails can take it back. extend()
     * leaves the old memory valid, and then either keep() or, after a wait, revert() follows.
     */
    gpuvec_status (*extend)(gpuvec *v, size_t bytes, gpuvec_stream stream);
    gpuvec_status (*keep)(gpuvec *v, const struct gv_extent *before, gpuvec_stream stream);
    void (*revert)(gpuvec *v, const struct gv_extent *before);

    /* The stream is idle. */
    gpuvec_status (*shrink)(gpuvec *v, size_t bytes, gpuvec_stream stream);

    /* How much to hold when the caller needs `needed` and the policy wants `wanted`. */
    size_t (*allow)(gpuvec *v, size_t needed, size_t wanted);
    /* Notes that the caller uses or has reserved `bytes`. Follows every allow(). */
    void (*account)(gpuvec *v, size_t bytes);
};

extern const struct gv_storage gv_mapped_storage;
extern const struct gv_storage gv_moving_storage;

/* Gives a torn array its detached piece back. */
gpuvec_status gv_mapped_mend(gpuvec *v);

#endif
