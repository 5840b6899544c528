/* SPDX-License-Identifier: MIT */
/* The CPU back end's peer. The makefile builds it with -O3 -march=native. */
#include "gpuvec.h"

#include <stdint.h>

int openmp_add(gpuvec_type type, void *out, const void *a, const void *b, size_t count);

#define LOOP(T) \
    _Pragma("omp parallel for simd") for (size_t i = 0; i < count; i++)((T *)out)[i] = \
        (T)(((const T *)a)[i] + ((const T *)b)[i]); \
    return 1

static inline uint16_t add_bf16(uint32_t a, uint32_t b)
{
    union {
        uint32_t bits;
        float value;
    } x = {a << 16}, y = {b << 16};

    x.value += y.value;
    return (uint16_t)((x.bits + 0x7fff + (x.bits >> 16 & 1)) >> 16);
}

/* Returns 0 for a type that is not compared. */
int openmp_add(gpuvec_type type, void *out, const void *a, const void *b, size_t count)
{
    switch (type) {
    case GPUVEC_U8:
        LOOP(uint8_t);
    case GPUVEC_U32:
        LOOP(uint32_t);
#ifdef __FLT16_MAX__
    case GPUVEC_F16:
        LOOP(_Float16);
#endif
    case GPUVEC_BF16:
#pragma omp parallel for simd
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)out)[i] = add_bf16(((const uint16_t *)a)[i], ((const uint16_t *)b)[i]);
        return 1;
    case GPUVEC_F32:
        LOOP(float);
    case GPUVEC_F64:
        LOOP(double);
    default:
        return 0;
    }
}
