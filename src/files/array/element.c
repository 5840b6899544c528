/* SPDX-License-Identifier: MIT */
#include "files/array/element.h"

#include <string.h>
#include <sys/param.h>

#define KIND(type) ((type) <= GPUVEC_I64 ? 'i' : (type) <= GPUVEC_U64 ? 'u' : 'f')
#define ENTRY(NAME, name, bytes, lane) {#name, bytes, GPUVEC_##NAME, KIND(GPUVEC_##NAME)},

static const struct element elements[] = {
    GV_TYPES(ENTRY) /* first, so that a gpuvec_type is an index */
    {"bool", 1, GPUVEC_U8, 'b'},
    {"c64", 8, GPUVEC_F32, 'c'},
    {"c128", 16, GPUVEC_F64, 'c'},
};

const struct element *element_of(gpuvec_type type)
{
    return &elements[type];
}

const struct element *element_named(const char *name)
{
    for (size_t i = 0; i < GV_TYPE_COUNT; i++) {
        if (strcmp(elements[i].name, name) == 0)
            return &elements[i];
    }
    return NULL;
}

const struct element *element_find(char kind, size_t size)
{
    for (size_t i = 0; i < sizeof elements / sizeof *elements; i++) {
        if (elements[i].kind == kind && elements[i].size == size && i != GPUVEC_BF16)
            return &elements[i];
    }
    return NULL;
}

static bool stands_alone(const struct element *type)
{
    return type->kind == 'c' || type->lane == GPUVEC_BF16;
}

const struct element *element_promote(const struct element *a, const struct element *b)
{
    static const char ranks[] = "buif";
    const struct element *low, *high;
    size_t size;

    if (a == b || stands_alone(a) || stands_alone(b))
        return a == b ? a : NULL;
    low = strchr(ranks, a->kind) < strchr(ranks, b->kind) ? a : b;
    high = low == a ? b : a;
    if (low->kind == 'b')
        return high;
    /* To hold every value of a lower kind takes twice its size. */
    size = MAX(high->size, low->kind == high->kind ? low->size : 2 * low->size);
    return size > sizeof(double) ? element_of(GPUVEC_F64) : element_find(high->kind, size);
}
