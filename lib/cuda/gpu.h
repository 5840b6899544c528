/* SPDX-License-Identifier: MIT */
/* The CUDA back end. */
#ifndef GV_GPU_H
#define GV_GPU_H

#include "cuda/driver.h"
#include "cuda/kernels/arguments.h"
#include "device.h"
#include "gpuvec-private.h"
#include "sizes.h"

#include <pthread.h>

#define GV_KERNEL_ENUM(name) GV_KERNEL_##name,

enum gv_kernel {
    GV_KERNELS(GV_KERNEL_ENUM) GV_KERNEL_COUNT
};

/* A pinned buffer that host data passes through. */
struct gv_stage {
    char *memory;
    size_t size;     /* which of the sizes */
    CUevent done;    /* follows the last work that used it */
    bool queued;     /* that work may not be over */
    uintptr_t queue; /* the stream that it is on */
    struct gv_stage *next;
};

#define GV_STAGE_SIZES 3
#define GV_STAGE_BYTES (2 * GV_MIB) /* the largest */

/* An allocation that ends with the context, and the number that the driver never gives again. */
struct gv_canary {
    void *memory;
    unsigned long long id;
};

struct gv_gpu {
    gpuvec_device device;
    CUdevice ordinal;
    CUcontext context;
    struct gv_canary canary;
    CUfunction kernels[GV_KERNEL_COUNT];
    CUstream copy_stream;
    atomic_int fatal; /* the error that lost the context, or 0 */
    atomic_bool reset;
    atomic_size_t managed; /* bytes held */

    bool rdma;
    bool compresses;
    int host_node;
    atomic_bool spills; /* this and the next, once a try has proved it */
    atomic_bool exports;

    pthread_mutex_t stage_lock;
    struct gv_slab *slabs;
    /* The stages that no thread holds: the idle ones, then oldest first. */
    struct gv_stage *shelves[GV_STAGE_SIZES];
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
    bool relaxed;
    CUstreamCaptureMode capture_mode;
};
gpuvec_status gv_gpu_enter(struct gv_gpu *gpu, struct gv_scope *scope);
/* Returns `result` as a status. `doing` completes "cannot ...", or is NULL for no message. */
gpuvec_status gv_gpu_leave(struct gv_gpu *gpu, struct gv_scope *scope, CUresult result,
                           const char *doing);
/* Quicker, for looking up pointers alone. It may not notice a reset. */
gpuvec_status gv_gpu_enter_to_look(struct gv_gpu *gpu, struct gv_scope *scope);
/* For giving back. They work in a lost context too, and set no message. */
bool gv_gpu_enter_to_free(struct gv_gpu *gpu, struct gv_scope *scope);
/* Addresses and pieces belong to no context, so this one works after a reset as well. */
bool gv_gpu_enter_to_unmap(struct gv_gpu *gpu, struct gv_scope *scope);
bool gv_gpu_lost(gpuvec_device *device);
bool gv_gpu_was_reset(gpuvec_device *device);
CUresult gv_gpu_buffer_id(const void *memory, unsigned long long *id);

/* Evaluates `call`, a CUresult, between those two, and gives the status. */
#define GV_IN_CONTEXT(device, call, doing) \
    __extension__({ \
        struct gv_scope scope_; \
        gpuvec_status entered_ = gv_gpu_enter(gv_gpu(device), &scope_); \
        entered_ ? entered_ : gv_gpu_leave(gv_gpu(device), &scope_, (call), (doing)); \
    })

/* driver.c: cuCtxRecordEvent(), or NULL before CUDA 12.5. */
extern CUresult (*gv_record_context)(CUcontext context, CUevent event);

/* graphs.c */
gpuvec_status gv_gpu_dispose_after_graph(gpuvec_device *device, gpuvec_stream stream,
                                         void (*dispose)(void *object), void *object);

/* streams.c */
gpuvec_status gv_gpu_capturing(gpuvec_device *device, gpuvec_stream stream, bool *capturing);
gpuvec_status gv_gpu_admit(gpuvec_device *device, gpuvec_stream stream);
gpuvec_status gv_gpu_sync(gpuvec_device *device, gpuvec_stream stream);
gpuvec_status gv_gpu_sync_all(gpuvec_device *device);
gpuvec_status gv_gpu_event_create(gpuvec_device *device, bool sleeps, gv_event *event);
void gv_gpu_event_destroy(gpuvec_device *device, gv_event event);
gpuvec_status gv_gpu_event_record(gpuvec_device *device, gv_event event, gpuvec_stream stream);
gpuvec_status gv_gpu_event_record_all(gpuvec_device *device, gv_event event);
gpuvec_status gv_gpu_event_query(gpuvec_device *device, gv_event event, bool *passed);
gpuvec_status gv_gpu_event_wait(gpuvec_device *device, gv_event event);
gpuvec_status gv_gpu_stream_wait(gpuvec_device *device, gpuvec_stream stream, gv_event event);

/* module.c */
CUresult gv_gpu_load_kernels(struct gv_gpu *gpu, int index);
gpuvec_status gv_gpu_explain_load(const struct gv_gpu *gpu, CUresult result, gpuvec_status status);

struct gv_grid {
    size_t blocks;
    unsigned threads;
    size_t shared_bytes;
};
/* Each kernel takes one structure from arguments.h. */
gpuvec_status gv_gpu_launch(struct gv_gpu *gpu, enum gv_kernel kernel, struct gv_grid grid,
                            const void *arguments, gpuvec_stream stream);
/* For many launches in one scope. The grid must be one that the GPU takes. */
CUresult gv_gpu_launch_in_scope(const struct gv_gpu *gpu, enum gv_kernel kernel,
                                struct gv_grid grid, const void *arguments, gpuvec_stream stream);

/* mapping.c */
CUresult gv_gpu_probe_mapping(struct gv_gpu *gpu);
gpuvec_status gv_gpu_reserve(gpuvec_device *device, struct gv_space *space);
void gv_gpu_unreserve(gpuvec_device *device, const struct gv_space *space);
gpuvec_status gv_gpu_create(gpuvec_device *device, const struct gv_space *space,
                            struct gv_piece *piece);
gpuvec_status gv_gpu_attach(gpuvec_device *device, const struct gv_space *space,
                            const struct gv_piece *piece);
void gv_gpu_detach(gpuvec_device *device, const struct gv_space *space,
                   const struct gv_piece *piece);
void gv_gpu_release(gpuvec_device *device, const struct gv_space *space,
                    const struct gv_piece *piece);
gpuvec_status gv_gpu_open_to(gpuvec_device *device, const struct gv_space *space,
                             const struct gv_piece *piece, int index, bool open);
gpuvec_status gv_gpu_export(gpuvec_device *device, const struct gv_space *space,
                            const struct gv_piece *piece, struct gv_export *out);
gpuvec_status gv_gpu_import(gpuvec_device *device, const struct gv_space *space,
                            struct gv_piece *piece, const struct gv_export *from);

/* memory.c */
gpuvec_status gv_gpu_free_memory(gpuvec_device *device, size_t *bytes);
gpuvec_status gv_gpu_locate(gpuvec_device *device, const void *const *ranges, size_t count,
                            size_t bytes, enum gv_place *places);
/* Inside a scope: whether this is device memory, and neither managed nor on the host. */
bool gv_gpu_is_resident(const void *address);
gpuvec_status gv_gpu_allocate(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                              char **address);
void gv_gpu_deallocate(gpuvec_device *device, enum gv_memory kind, char *address, size_t bytes);
gpuvec_status gv_gpu_open_window(gpuvec_device *device, size_t bytes, struct gv_window *window);
void gv_gpu_close_window(gpuvec_device *device, const struct gv_window *window);
gpuvec_status gv_gpu_prefetch(gpuvec_device *device, const char *address, size_t bytes,
                              bool to_device, gpuvec_stream stream);

/* stages.c: called inside a scope. */
CUresult gv_gpu_take_stage(struct gv_gpu *gpu, size_t bytes, CUstream stream,
                           struct gv_stage **out);
void gv_gpu_return_stage(struct gv_gpu *gpu, struct gv_stage *stage);
void gv_gpu_free_stages(struct gv_gpu *gpu, bool entered);

/* copy.c */
gpuvec_status gv_gpu_copy_in(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream);
gpuvec_status gv_gpu_copy_out(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream);

/* fill.c */
gpuvec_status gv_gpu_fill(gpuvec_device *device, const struct gv_fill *fill, gpuvec_stream stream);

/* facts.c */
gpuvec_status gv_gpu_reaches(gpuvec_device *device, int index, bool *reaches);

/* ops.c */
extern const struct gv_ops gv_gpu_ops;

/* embedding/rows.c */
extern const struct gv_embedding_ops gv_gpu_embedding_ops;

#endif
