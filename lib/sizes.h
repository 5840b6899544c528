/* SPDX-License-Identifier: MIT */
#ifndef GV_SIZES_H
#define GV_SIZES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GV_KIB ((size_t)1 << 10)
#define GV_MIB ((size_t)1 << 20)
#define GV_GIB ((size_t)1 << 30)

#define GV_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t gv_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t gv_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0 if b is larger. */
static inline size_t gv_excess(size_t a, size_t b)
{
    return a > b ? a - b : 0;
}

static inline size_t gv_divide_up(size_t n, size_t unit)
{
    return n / unit + (n % unit != 0);
}

static inline size_t gv_round_up(size_t n, size_t unit)
{
    return gv_divide_up(n, unit) * unit;
}

/* Whether two ranges, neither empty, share a byte. */
static inline bool gv_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes)
{
    return (uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes;
}

#endif
