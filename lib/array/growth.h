/* SPDX-License-Identifier: MIT */
/* The growth policy, and growth that can be taken back. Counts are in elements. */
#ifndef GV_GROWTH_H
#define GV_GROWTH_H

#include "array/array.h"

struct gv_growth {
    struct gv_extent before;
    size_t capacity; /* the array's, once the growth is kept */
};

/* Refuses a size that overflows or passes the array's maximum. */
gpuvec_status gv_growth_check(const gpuvec *v, size_t count);
/* The same for `count` more than there are, which it puts in `size`. */
gpuvec_status gv_growth_add(const gpuvec *v, size_t count, size_t *size);

/* The capacity that the policy wants when a call takes the size to `count`. */
size_t gv_growth_wanted(const gpuvec *v, size_t count);

/* The most bytes that the rule for spare memory lets the array hold, at a size of `count`. */
size_t gv_growth_limit(const gpuvec *v, size_t count);
/* The spare bytes that it may take at that size now, which are fewer as the device fills. */
size_t gv_growth_spare(const gpuvec *v, size_t count);

/* Gives the store memory for `needed` elements, and for `spare` bytes more if they come easily. */
gpuvec_status gv_growth_extend(gpuvec *v, size_t needed, size_t spare, enum gv_need need,
                               gpuvec_stream stream);

/*
 * Makes room for `needed` elements, and for up to `wanted` if that can be had. After a success
 * the caller does its work, and passes that work's status to gv_growth_end(), which returns the
 * status of the whole.
 */
gpuvec_status gv_growth_begin(gpuvec *v, size_t needed, size_t wanted, struct gv_growth *growth,
                              gpuvec_stream stream);
gpuvec_status gv_growth_end(gpuvec *v, const struct gv_growth *growth, gpuvec_status status,
                            gpuvec_stream stream);

/*
 * All those steps, with no work between. `ahead` adds what the policy wants. With mapped storage
 * the stream may be one that is being captured.
 */
gpuvec_status gv_growth_make_room(gpuvec *v, size_t count, bool ahead, gpuvec_stream stream);

#endif
