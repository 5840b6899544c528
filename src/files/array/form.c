/* SPDX-License-Identifier: MIT */
#include "files/array/form.h"

#include <stdio.h>
#include <string.h>

size_t form_count(const struct form *form)
{
    size_t count = 1;

    for (size_t axis = 0; axis < form->rank; axis++)
        count *= form->shape[axis];
    return count;
}

size_t form_bytes(const struct form *form)
{
    return form_count(form) * form->type->size;
}

bool form_is_countable(const struct form *form)
{
    size_t room = MAX_ELEMENTS;

    for (size_t axis = 0; axis < form->rank; axis++)
        room /= form->shape[axis] ? form->shape[axis] : 1;
    return room > 0;
}

bool form_has_layout(const struct form *form)
{
    size_t long_axes = 0;

    for (size_t axis = 0; axis < form->rank; axis++)
        long_axes += form->shape[axis] > 1;
    return long_axes > 1 && form_count(form) > 0;
}

bool form_matches(const struct form *a, const struct form *b, size_t first_axis)
{
    return a->rank == b->rank && memcmp(a->shape + first_axis, b->shape + first_axis,
                                        (a->rank - first_axis) * sizeof *a->shape) == 0;
}

struct shape_text shape_text(const struct form *form)
{
    struct shape_text result = {"("};
    char *end = result.text + 1;

    for (size_t axis = 0; axis < form->rank; axis++)
        end += sprintf(end, "%s%zu", axis ? ", " : "", form->shape[axis]);
    sprintf(end, "%s)", form->rank == 1 ? "," : "");
    return result;
}
