/* SPDX-License-Identifier: MIT */
/* For a call that grows several arrays in several steps, and must undo them all if one fails. */
#ifndef GV_MARK_H
#define GV_MARK_H

#include "array/array.h"

struct gv_array_mark {
    size_t size;
    size_t capacity;
    struct gv_extent extent;
};

/* Notes the size and the memory of an array that grows in place. */
struct gv_array_mark gv_array_mark(const gpuvec *v);

/* Puts both back, for an array that has not shrunk since. No kernel uses the added memory. */
void gv_array_roll_back(gpuvec *v, const struct gv_array_mark *mark);

/* Lowers the size alone. The caller has checked that the array allows it, so this cannot fail. */
void gv_array_truncate(gpuvec *v, size_t size);

#endif
