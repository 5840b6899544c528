/* SPDX-License-Identifier: MIT */
#include "array/mark.h"

struct gv_array_mark gv_array_mark(const gpuvec *v)
{
    return (struct gv_array_mark){v->size, v->capacity, {v->store->data, v->store->usable}};
}

void gv_array_roll_back(gpuvec *v, const struct gv_array_mark *mark)
{
    v->size = mark->size;
    v->capacity = mark->capacity;
    v->store->kind->revert(v->store, &mark->extent);
}

void gv_array_truncate(gpuvec *v, size_t size)
{
    v->size = size;
}
