/* SPDX-License-Identifier: MIT */
/* The CPU back end. Its work is done on return, so it ignores streams. */
#ifndef GV_CPU_H
#define GV_CPU_H

#include "device.h"
#include "sizes.h"

/* Threads share work in parts of this size. Starting one pays only for two parts or more. */
#define GV_CPU_PART (2 * GV_MIB)

struct gv_cpu {
    gpuvec_device device;
    atomic_size_t credit; /* bytes that may be committed before looking at free memory again */
};

/* Calls work() on each part of [0, bytes), with threads if that pays. */
void gv_cpu_spread(size_t bytes, void (*work)(void *job, size_t offset, size_t bytes), void *job);

/* limits.c: what this process may use, with /proc and /sys under `root` ("" outside tests). */
struct gv_cpu_limits {
    size_t total;
    size_t free;
};
struct gv_cpu_limits gv_cpu_limits(const char *root);

/* memory.c */
gpuvec_status gv_cpu_free_memory(gpuvec_device *device, size_t *bytes);
gpuvec_status gv_cpu_locate(gpuvec_device *device, const void *const *ranges, size_t count,
                            size_t bytes, enum gv_place *places);
gpuvec_status gv_cpu_reserve(gpuvec_device *device, size_t bytes, char **address);
void gv_cpu_unreserve(gpuvec_device *device, char *address, size_t bytes);
gpuvec_status gv_cpu_map(gpuvec_device *device, struct gv_piece *piece);
void gv_cpu_unmap(gpuvec_device *device, const struct gv_piece *piece);
gpuvec_status gv_cpu_trim(gpuvec_device *device, struct gv_piece *piece, size_t bytes,
                          gpuvec_stream stream);
gpuvec_status gv_cpu_allocate(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                              char **address);
void gv_cpu_release(gpuvec_device *device, enum gv_memory kind, char *address, size_t bytes);

/* copy.c */
gpuvec_status gv_cpu_copy_in(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream);
gpuvec_status gv_cpu_copy_out(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream);
gpuvec_status gv_cpu_fill(gpuvec_device *device, const struct gv_fill *fill, gpuvec_stream stream);

/* loops.c: out = a + b on one thread, with the widest vectors that this processor has. */
typedef void gv_cpu_loop(void *out, const void *a, const void *b, size_t count);
gv_cpu_loop *gv_cpu_loop_for(gpuvec_type type);

/* add.c */
gpuvec_status gv_cpu_sum(gpuvec_device *device, const struct gv_sum *sum,
                         const struct gpuvec_launch *launch, gpuvec_stream stream);
gpuvec_status gv_cpu_add_transposed(gpuvec_device *device, const struct gv_matrices *matrices,
                                    gpuvec_stream stream);

/* pattern.c */
gpuvec_status gv_cpu_pattern_write(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   gpuvec_stream stream);
gpuvec_status gv_cpu_pattern_check(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   struct gpuvec_fault *fault, gpuvec_stream stream);

#endif
