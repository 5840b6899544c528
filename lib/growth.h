/* SPDX-License-Identifier: MIT */
/* The growth policy, and growth that can be taken back. */
#ifndef GV_GROWTH_H
#define GV_GROWTH_H

#include "storage/storage.h"

struct gv_growth {
    struct gv_extent before;
    size_t needed;
    size_t capacity; /* the array's, once the growth is kept */
};

/* Refuses a size that overflows or passes the array's maximum. */
gpuvec_status gv_growth_check(const gpuvec *v, size_t count);

/* The capacity that the policy wants when a call takes the size to `count`. */
size_t gv_growth_wanted(const gpuvec *v, size_t count);

/*
 * Makes room for `needed` elements, and for up to `wanted` if that can be had. After a success
 * the caller does its work, and passes that work's status to gv_growth_end(), which returns the
 * status of the whole.
 */
gpuvec_status gv_growth_begin(gpuvec *v, size_t needed, size_t wanted, struct gv_growth *growth,
                              gpuvec_stream stream);
gpuvec_status gv_growth_end(gpuvec *v, const struct gv_growth *growth, gpuvec_status status,
                            gpuvec_stream stream);

#endif
