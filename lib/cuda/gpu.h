/* SPDX-License-Identifier: MIT */
/* The CUDA back end. */
#ifndef GV_GPU_H
#define GV_GPU_H

#include "cuda/driver.h"
#include "cuda/kernels/arguments.h"
#include "device.h"
#include "sizes.h"

#include <pthread.h>

#define GV_KERNEL_ENUM(name) GV_KERNEL_##name,

enum gv_kernel {
    GV_KERNELS(GV_KERNEL_ENUM) GV_KERNEL_COUNT
};

/* A pinned buffer that host data passes through. */
struct gv_stage {
    char *memory;
    CUevent done; /* follows the last work that used it */
    struct gv_stage *next;
};

#define GV_STAGE_BYTES (2 * GV_MIB)

struct gv_gpu {
    gpuvec_device device;
    CUdevice ordinal;
    CUcontext context;
    CUmodule module;
    CUfunction kernels[GV_KERNEL_COUNT];
    CUstream copy_stream;
    atomic_int fatal;      /* the error that lost the context, or 0 */
    atomic_size_t managed; /* bytes held */

    pthread_mutex_t stage_lock;
    struct gv_stage *stages; /* those that no thread holds, oldest first */
    size_t stage_count;
};

static inline struct gv_gpu *gv_gpu(gpuvec_device *device)
{
    return (struct gv_gpu *)device;
}

static inline CUdeviceptr gv_address(const void *pointer)
{
    return (uintptr_t)pointer;
}

static inline char *gv_pointer(CUdeviceptr address)
{
    return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* context.c: every driver call stands between gv_gpu_enter() and gv_gpu_leave(). */
struct gv_scope {
    bool pushed;
    CUstreamCaptureMode capture_mode;
};
gpuvec_status gv_gpu_enter(struct gv_gpu *gpu, struct gv_scope *scope);
/* Returns `result` as a status. `doing` completes "cannot ...", or is NULL for no message. */
gpuvec_status gv_gpu_leave(struct gv_gpu *gpu, struct gv_scope *scope, CUresult result,
                           const char *doing);
/* For giving back: works in a lost context too, and sets no message. */
bool gv_gpu_enter_to_free(struct gv_gpu *gpu, struct gv_scope *scope);
gpuvec_status gv_gpu_admit(gpuvec_device *device, gpuvec_stream stream);
gpuvec_status gv_gpu_sync(gpuvec_device *device, gpuvec_stream stream);
bool gv_gpu_lost(gpuvec_device *device);

/* module.c */
CUresult gv_gpu_load_kernels(struct gv_gpu *gpu);
gpuvec_status gv_gpu_explain_load(const struct gv_gpu *gpu, CUresult result, gpuvec_status status);

struct gv_grid {
    size_t blocks;
    unsigned threads;
    size_t shared_bytes;
};
/* Each kernel takes one structure from arguments.h. */
gpuvec_status gv_gpu_launch(struct gv_gpu *gpu, enum gv_kernel kernel, struct gv_grid grid,
                            const void *arguments, gpuvec_stream stream);

/* mapping.c */
CUresult gv_gpu_probe_mapping(struct gv_gpu *gpu);
gpuvec_status gv_gpu_reserve(gpuvec_device *device, size_t bytes, char **address);
void gv_gpu_unreserve(gpuvec_device *device, char *address, size_t bytes);
gpuvec_status gv_gpu_map(gpuvec_device *device, struct gv_piece *piece);
void gv_gpu_unmap(gpuvec_device *device, const struct gv_piece *piece);
gpuvec_status gv_gpu_trim(gpuvec_device *device, struct gv_piece *piece, size_t bytes,
                          gpuvec_stream stream);

/* memory.c */
gpuvec_status gv_gpu_free_memory(gpuvec_device *device, size_t *bytes);
gpuvec_status gv_gpu_locate(gpuvec_device *device, const void *const *ranges, size_t count,
                            size_t bytes, enum gv_place *places);
/* Inside a scope: whether this is device memory, and neither managed nor on the host. */
bool gv_gpu_is_resident(const void *address);
gpuvec_status gv_gpu_allocate(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                              char **address);
void gv_gpu_release(gpuvec_device *device, enum gv_memory kind, char *address, size_t bytes);
gpuvec_status gv_gpu_prefetch(gpuvec_device *device, const char *address, size_t bytes,
                              bool to_device, gpuvec_stream stream);

/* stages.c: called inside a scope. */
CUresult gv_gpu_take_stage(struct gv_gpu *gpu, struct gv_stage **stage);
void gv_gpu_return_stage(struct gv_gpu *gpu, struct gv_stage *stage);
void gv_gpu_free_stages(struct gv_gpu *gpu, bool entered);

/* copy.c */
gpuvec_status gv_gpu_copy_in(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream);
gpuvec_status gv_gpu_copy_out(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream);

/* fill.c */
gpuvec_status gv_gpu_fill(gpuvec_device *device, const struct gv_fill *fill, gpuvec_stream stream);

/* add.c */
gpuvec_status gv_gpu_sum(gpuvec_device *device, const struct gv_sum *sum,
                         const struct gpuvec_launch *launch, gpuvec_stream stream);
gpuvec_status gv_gpu_add_transposed(gpuvec_device *device, const struct gv_matrices *matrices,
                                    gpuvec_stream stream);

/* pattern.c */
gpuvec_status gv_gpu_pattern_write(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   gpuvec_stream stream);
gpuvec_status gv_gpu_pattern_check(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   struct gpuvec_fault *fault, gpuvec_stream stream);
gpuvec_status gv_gpu_shared_check(gpuvec_device *device, uint64_t seed,
                                  struct gpuvec_shared_report *report);

#endif
