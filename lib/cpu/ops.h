/* SPDX-License-Identifier: MIT */
/* The CPU's operations. */
#ifndef GV_CPU_OPS_H
#define GV_CPU_OPS_H

#include "cpu/cpu.h"
#include "ops/ops.h"

/* loops.c: out = a + b on one thread, with the widest vectors that this processor has. */
typedef void gv_cpu_loop(void *out, const void *a, const void *b, size_t count);
gv_cpu_loop *gv_cpu_loop_for(gpuvec_type type);

/* dict.c */
gpuvec_status gv_cpu_index(gpuvec_device *device, const struct gv_dict_work *work,
                           gpuvec_stream stream);

/* embedding/rows.c */
extern const struct gv_embedding_ops gv_cpu_embedding_ops;

/* add.c */
gpuvec_status gv_cpu_sum(gpuvec_device *device, const struct gv_sum *sum, gpuvec_stream stream);
gpuvec_status gv_cpu_add_transposed(gpuvec_device *device, const struct gv_matrices *matrices,
                                    gpuvec_stream stream);

#endif
