/* SPDX-License-Identifier: MIT */
/* What the host and the kernels agree on. */
#ifndef GV_ARGUMENTS_H
#define GV_ARGUMENTS_H

#include "cuda/kernels/embedding/arguments.h"
#include "dict/work.h"
#include "ops/ops.h"

/* The kernel gv_NAME takes the structure beside it. Those of the probes are in their own folder. */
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
    X(mark)               /* gv_marking */ \
    X(total)              /* gv_marks */ \
    X(gather)             /* gv_selection */ \
    X(slide)              /* gv_move */ \
    GV_DICT_STEPS(X)      /* gv_dict_work */ \
    GV_EMBEDDING_KERNELS(X) \
    X(pattern_write) /* gpuvec_pattern */ \
    X(pattern_check) /* gv_check_arguments */ \
    X(shared_check)  /* gv_shared_arguments */

#define GV_THREADS 256
#define GV_MAX_THREADS 1024
#define GV_VECTOR 16 /* bytes: the widest load */

/* A tile's rows are padded, so that reading down a column touches every bank. */
#define GV_TILE 64
#define GV_TILE_PITCH(size) (GV_TILE + ((size) < 4 ? 4 / (size) : 1))
#define GV_TILE_BYTES(size) (GV_TILE * GV_TILE_PITCH(size) * (size))

#define GV_FILL_PATTERN 2048
#define GV_COPY_ROUNDS 4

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

#endif
