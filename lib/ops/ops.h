/* SPDX-License-Identifier: MIT */
/* The operations that a back end computes. Arguments arrive checked, and no range is empty. */
#ifndef GV_OPS_H
#define GV_OPS_H

#include "backend.h"
#include "ops/moves.h"
#include "types.h"

/* The most inputs that one pass of a sum takes. */
#define GV_SUM_INPUTS (GV_LOCATE_RANGES - 1)

struct gv_sum {
    gpuvec_type type;
    void *out;
    const void *const *inputs;
    size_t input_count; /* 2 to GV_SUM_INPUTS */
    size_t count;
};

/* `out` is row-major and `b` column-major. */
struct gv_matrices {
    gpuvec_type type;
    void *out;
    const void *a;
    const void *b;
    bool a_column_major;
    size_t rows;
    size_t columns;
};

struct gv_dict_work;
struct gv_embedding_ops;

struct gv_ops {
    gpuvec_status (*sum)(gpuvec_device *device, const struct gv_sum *sum, gpuvec_stream stream);
    gpuvec_status (*add_transposed)(gpuvec_device *device, const struct gv_matrices *matrices,
                                    gpuvec_stream stream);

    /* Each only queues its work. The last two do so in one step, so a failure moves nothing. */
    gpuvec_status (*mark)(gpuvec_device *device, const struct gv_marking *marking,
                          gpuvec_stream stream);
    gpuvec_status (*gather)(gpuvec_device *device, const struct gv_selection *selection,
                            gpuvec_stream stream);
    gpuvec_status (*slide)(gpuvec_device *device, const struct gv_move *move, gpuvec_stream stream);

    /* Queues a step of work on a dictionary's index. */
    gpuvec_status (*index)(gpuvec_device *device, const struct gv_dict_work *work,
                           gpuvec_stream stream);

    const struct gv_embedding_ops *embedding;
};

/* Checks a sum of one pass, which may be empty. */
gpuvec_status gv_sum_check(gpuvec_device *device, const struct gv_sum *sum);

#endif
