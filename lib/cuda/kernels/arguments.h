/* SPDX-License-Identifier: MIT */
/* What the host and the kernels agree on. */
#ifndef GV_ARGUMENTS_H
#define GV_ARGUMENTS_H

#include "backend.h"

/* The kernel gv_NAME takes the structure beside it. */
#define GV_KERNELS(X) \
    X(add)                /* gv_add_arguments */ \
    X(staged)             /* gv_add_arguments */ \
    X(classic)            /* gv_add_arguments */ \
    X(classic_staged)     /* gv_add_arguments */ \
    X(add_many)           /* gv_sum_arguments */ \
    X(transposed)         /* gv_matrices */ \
    X(classic_transposed) /* gv_matrices */ \
    X(copy)               /* gv_copy_arguments */ \
    X(fill)               /* gv_fill_arguments */ \
    X(pattern_write)      /* gpuvec_pattern */ \
    X(pattern_check)      /* gv_check_arguments */ \
    X(shared_check)       /* gv_shared_arguments */

#define GV_THREADS 256
#define GV_MAX_THREADS 1024
#define GV_VECTOR 16 /* bytes: the widest load */

/* A block's vectors, and one more for an input that is out of step. */
#define GV_STAGED_BYTES ((size_t)(GV_THREADS + 1) * GV_VECTOR)

/* A tile's rows are padded, so that reading down a column touches every bank. */
#define GV_TILE 64
#define GV_TILE_PITCH(size) (GV_TILE + ((size) < 4 ? 4 / (size) : 1))
#define GV_TILE_BYTES(size) (GV_TILE * GV_TILE_PITCH(size) * (size))

#define GV_FILL_PATTERN 2048
#define GV_COPY_ROUNDS 4
#define GV_PATTERN_ROUNDS 8

#define GV_CHECKED_STATIC (32 << 10) /* bytes; the rest of a block's shared memory is dynamic */
#define GV_SHARED_SEEDS 16
#define GV_MAX_MULTIPROCESSORS 4096

/* An output of `bytes`: `head` bytes of single elements, whole vectors, then elements again. */
struct gv_span {
    char *out;
    uint64_t bytes;
    uint64_t vectors;
    uint32_t head;
    gpuvec_type type;
};

struct gv_add_arguments {
    struct gv_span span;
    const char *a;
    const char *b;
};

struct gv_sum_arguments {
    struct gv_span span;
    uint32_t input_count;
    const char *inputs[GV_SUM_INPUTS];
};

struct gv_copy_arguments {
    void *to;
    const void *from;
    uint64_t vectors;
};

struct gv_fill_arguments {
    char *to;
    uint64_t bytes;
    uint32_t period; /* in vectors; it divides the block's size */
    union {
        unsigned char bytes[GV_FILL_PATTERN]; /* starts at the aligned vector that holds `to` */
        uint32_t words[GV_FILL_PATTERN / 4];
    } pattern;
};

struct gv_check_arguments {
    struct gpuvec_pattern pattern;
    struct gpuvec_fault *fault;
};

struct gv_shared_verdict {
    struct gpuvec_fault fault;
    uint32_t multiprocessor;
    unsigned char reached[GV_MAX_MULTIPROCESSORS]; /* by their numbers, which may have gaps */
};

struct gv_shared_arguments {
    struct gv_shared_verdict *verdict;
    uint64_t seed;
    uint32_t words; /* static and dynamic together */
};

#endif
