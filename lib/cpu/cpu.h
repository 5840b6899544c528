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

/* memory.c */
gpuvec_status gv_cpu_free_memory(gpuvec_device *device, size_t *bytes);
gpuvec_status gv_cpu_locate(gpuvec_device *device, const void *const *ranges, size_t count,
                            size_t bytes, enum gv_place *places);
bool gv_cpu_affordable(gpuvec_device *device, size_t bytes);
void gv_cpu_touch(char *start, size_t bytes);
gpuvec_status gv_cpu_allocate(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                              char **address);
void gv_cpu_deallocate(gpuvec_device *device, enum gv_memory kind, char *address, size_t bytes);

/* copy.c */
gpuvec_status gv_cpu_copy_in(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream);
gpuvec_status gv_cpu_copy_out(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream);
gpuvec_status gv_cpu_fill(gpuvec_device *device, const struct gv_fill *fill, gpuvec_stream stream);

/* mapping.c */
gpuvec_status gv_cpu_reserve(gpuvec_device *device, struct gv_space *space);
void gv_cpu_unreserve(gpuvec_device *device, const struct gv_space *space);
gpuvec_status gv_cpu_create(gpuvec_device *device, const struct gv_space *space,
                            struct gv_piece *piece);
void gv_cpu_cut(gpuvec_device *device, const struct gv_space *space, const struct gv_piece *piece,
                size_t bytes);
gpuvec_status gv_cpu_attach(gpuvec_device *device, const struct gv_space *space,
                            const struct gv_piece *piece);
void gv_cpu_let_go(gpuvec_device *device, const struct gv_space *space,
                   const struct gv_piece *piece);
gpuvec_status gv_cpu_export(gpuvec_device *device, const struct gv_space *space,
                            const struct gv_piece *piece, struct gv_export *out);
gpuvec_status gv_cpu_import(gpuvec_device *device, const struct gv_space *space,
                            struct gv_piece *piece, const struct gv_export *from);

/* ops.c */
extern const struct gv_ops gv_cpu_ops;

#endif
