/* SPDX-License-Identifier: MIT */
/* The one list of element types. Names, sizes, kernels and CPU loops all come from it. */
#ifndef GV_TYPES_H
#define GV_TYPES_H

#include "gpuvec.h"

/* X(enum suffix, name, bytes, lane). Signed integers wrap, so they add in unsigned lanes. */
#define GV_TYPES(X) \
    X(I8, i8, 1, u8) \
    X(I16, i16, 2, u16) \
    X(I32, i32, 4, u32) \
    X(I64, i64, 8, u64) \
    X(U8, u8, 1, u8) \
    X(U16, u16, 2, u16) \
    X(U32, u32, 4, u32) \
    X(U64, u64, 8, u64) \
    X(F16, f16, 2, f16) \
    X(BF16, bf16, 2, bf16) \
    X(F32, f32, 4, f32) \
    X(F64, f64, 8, f64)

#define GV_TYPE_COUNTED(NAME, name, bytes, lane) GV_COUNTED_##NAME,
#define GV_TYPE_SIZE(NAME, name, bytes, lane) bytes,
#define GV_TYPE_NAME(NAME, name, bytes, lane) #name,

enum {
    GV_TYPES(GV_TYPE_COUNTED) GV_TYPE_COUNT
};

static inline size_t gv_type_size(gpuvec_type type)
{
    static const unsigned char sizes[] = {GV_TYPES(GV_TYPE_SIZE)};

    return sizes[type];
}

static inline const char *gv_type_name(gpuvec_type type)
{
    static const char *const names[] = {GV_TYPES(GV_TYPE_NAME)};

    return names[type];
}

#endif
