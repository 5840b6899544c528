/* SPDX-License-Identifier: MIT */
/* Everything about an array but its elements. */
#ifndef FILES_FORM_H
#define FILES_FORM_H

#include "files/array/element.h"

#define MAX_RANK 64 /* as in NumPy 2 */

/* Leaves room to multiply a count by any element's size, and to add a header. */
#define MAX_ELEMENTS ((size_t)1 << 58)

struct form {
    const struct element *type;
    size_t rank;
    size_t shape[MAX_RANK];
    bool fortran; /* the first axis varies fastest */
};

size_t form_count(const struct form *form);
size_t form_bytes(const struct form *form);

/* Whether the lengths that are not 0 multiply to MAX_ELEMENTS at most. */
bool form_is_countable(const struct form *form);

/* Whether Fortran's order and C's differ for this shape. */
bool form_has_layout(const struct form *form);

/* Whether the ranks are the same, and the lengths from `first_axis` on. */
bool form_matches(const struct form *a, const struct form *b, size_t first_axis);

struct shape_text {
    char text[4 * MAX_RANK];
};

/* As Python writes a tuple. The form must be countable. */
struct shape_text shape_text(const struct form *form);

#endif
