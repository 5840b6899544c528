/* SPDX-License-Identifier: MIT */
/*
 * gpuvec: arrays in GPU memory that grow in place. Start with gpuvec(7).
 *
 * A call that fails changes nothing, and gpuvec_last_error() says why it failed. Threads may
 * share a device; an array needs the caller's lock.
 *
 * Parameters end in an underscore, so that a program may have macros such as `blocks` or `mask`.
 */
#ifndef GPUVEC_H
#define GPUVEC_H

#include "gpuvec/dict.h"
#include "gpuvec/sink.h"

#include <stddef.h>
#include <stdint.h>

/* Of this header. gpuvec_version() gives that of the library in use. */
#define GPUVEC_VERSION_MAJOR 0
#define GPUVEC_VERSION_MINOR 4
#define GPUVEC_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuvec gpuvec;
typedef struct gpuvec_device gpuvec_device;
typedef struct gpuvec_dict gpuvec_dict;
typedef struct gpuvec_options gpuvec_options;

/* A cudaStream_t or CUstream as it is. NULL is the legacy stream. The CPU ignores it. */
typedef struct CUstream_st *gpuvec_stream;

/* The calling thread's own stream, cudaStreamPerThread, for programs without CUDA's headers. */
#define GPUVEC_STREAM_PER_THREAD ((gpuvec_stream)0x2)

typedef enum gpuvec_status {
    GPUVEC_OK = 0,
    GPUVEC_ERR_INVALID = 1,     /* a bad argument, or a call that the array's state forbids */
    GPUVEC_ERR_NO_MEMORY = 2,   /* no memory or no addresses are left */
    GPUVEC_ERR_NO_DEVICE = 3,   /* no such GPU, or none that this library can use */
    GPUVEC_ERR_DRIVER = 4,      /* the driver failed, or the context is lost */
    GPUVEC_ERR_UNSUPPORTED = 5, /* not on this device, or not on a capturing stream */
    GPUVEC_ERR_FULL = 6,        /* past the maximum set for the array, or pushes were refused */
    GPUVEC_ERR_ENDED = 7        /* a shared array's writer is gone, and all is taken in */
} gpuvec_status;

typedef enum gpuvec_type {
    GPUVEC_I8 = 0,
    GPUVEC_I16 = 1,
    GPUVEC_I32 = 2,
    GPUVEC_I64 = 3,
    GPUVEC_U8 = 4,
    GPUVEC_U16 = 5,
    GPUVEC_U32 = 6,
    GPUVEC_U64 = 7,
    GPUVEC_F16 = 8,
    GPUVEC_BF16 = 9,
    GPUVEC_F32 = 10,
    GPUVEC_F64 = 11
} gpuvec_type;

typedef enum gpuvec_layout {
    GPUVEC_ROW_MAJOR = 0,
    GPUVEC_COLUMN_MAJOR = 1
} gpuvec_layout;

/* Only mapped storage keeps its pointer. The other kinds allocate, copy and free. */
typedef enum gpuvec_storage {
    GPUVEC_STORAGE_MAPPED = 0,           /* device memory behind fixed addresses: the default */
    GPUVEC_STORAGE_MOVING = 1,           /* device memory, without the rounding to 2 MiB */
    GPUVEC_STORAGE_MAPPED_OR_MOVING = 2, /* mapped where the device can, else moving */
    GPUVEC_STORAGE_MANAGED = 3,          /* managed memory that the GPU uses over the bus */
    GPUVEC_STORAGE_MANAGED_MIGRATING = 4 /* managed memory that follows whoever touches it */
} gpuvec_storage;

typedef enum gpuvec_contents {
    GPUVEC_KEEP = 0,   /* a suspended array's contents wait in the host's memory */
    GPUVEC_DISCARD = 1 /* it resumes as zeros */
} gpuvec_contents;

/* What an array is doing, which decides the calls that it takes. */
typedef enum gpuvec_state {
    GPUVEC_STATE_READY = 0,     /* it takes every call */
    GPUVEC_STATE_PUSHING = 1,   /* a push is open on it */
    GPUVEC_STATE_SUSPENDED = 2, /* it has to resume before its memory is used */
    GPUVEC_STATE_READING = 3    /* it is attached to another's shared array, and read-only */
} gpuvec_state;

/* Errors and versions. The strings belong to the library. */

const char *gpuvec_strerror(gpuvec_status status_);
const char *gpuvec_last_error(void); /* this thread's last failure, in full */
const char *gpuvec_version(void);

/* Devices. Close each one as often as it was opened; its arrays keep it alive. */

#define GPUVEC_DEVICE_CPU (-1)
#define GPUVEC_DEVICE_AUTO (-2) /* GPU 0, or the CPU if there is no usable GPU */

gpuvec_status gpuvec_device_count(int *count_); /* GPUs; GPUVEC_ERR_NO_DEVICE rather than 0 */
gpuvec_status gpuvec_device_open(gpuvec_device **out_, int index_);
void gpuvec_device_close(gpuvec_device *device_);
int gpuvec_device_index(const gpuvec_device *device_); /* 0.., or GPUVEC_DEVICE_CPU */
const char *gpuvec_device_name(const gpuvec_device *device_);
gpuvec_status gpuvec_device_memory(gpuvec_device *device_, size_t *free_bytes_,
                                   size_t *total_bytes_);
gpuvec_status gpuvec_device_trim(gpuvec_device *device_); /* waits; frees what is cached */
gpuvec_status gpuvec_sync(gpuvec_device *device_, gpuvec_stream stream_);

/* Options. gpuvec_create() copies them, so the caller may reuse or destroy them at once. */

gpuvec_status gpuvec_options_create(gpuvec_options **out_);
void gpuvec_options_destroy(gpuvec_options *options_);
gpuvec_status gpuvec_options_set_storage(gpuvec_options *options_, gpuvec_storage storage_);
gpuvec_status gpuvec_options_set_max_size(gpuvec_options *options_, size_t count_);
gpuvec_status gpuvec_options_set_factor(gpuvec_options *options_, double factor_);
gpuvec_status gpuvec_options_set_threshold(gpuvec_options *options_, double threshold_);
/* The longest that a push waits for memory: 10 s, or 1 s with a display. 0 turns growth off. */
gpuvec_status gpuvec_options_set_push_timeout(gpuvec_options *options_, unsigned int milliseconds_);
/* Past `device_bytes` (SIZE_MAX: a full card), grow on into `host_bytes` of the host's. */
gpuvec_status gpuvec_options_set_spill(gpuvec_options *options_, size_t device_bytes_,
                                       size_t host_bytes_);
gpuvec_status gpuvec_options_set_compressible(gpuvec_options *options_, int on_); /* a hint */
/* Lets other processes attach by a Unix socket at `path`, which is copied. NULL: not shared. */
gpuvec_status gpuvec_options_set_shared(gpuvec_options *options_, const char *path_);

/* Arrays. Counts and positions are in elements. */

gpuvec_status gpuvec_create(gpuvec **out_, gpuvec_device *device_, size_t element_size_,
                            const gpuvec_options *options_); /* NULL: the defaults */
gpuvec_status gpuvec_destroy(gpuvec *v_, gpuvec_stream stream_);
/* Returns at once. The memory is reused or freed after the stream's earlier work. */
gpuvec_status gpuvec_destroy_async(gpuvec *v_, gpuvec_stream stream_);

gpuvec_status gpuvec_reserve(gpuvec *v_, size_t count_, gpuvec_stream stream_);
gpuvec_status gpuvec_resize(gpuvec *v_, size_t count_, gpuvec_stream stream_); /* zeroes new ones */
gpuvec_status gpuvec_set_size(gpuvec *v_, size_t count_); /* within capacity; touches no element */
gpuvec_status gpuvec_shrink_to_fit(gpuvec *v_, gpuvec_stream stream_);

/*
 * A source in host memory may be reused on return. One in device or managed memory must outlive
 * the queued copy. The element of a fill is in host memory.
 */
gpuvec_status gpuvec_append(gpuvec *v_, const void *source_, size_t count_, gpuvec_stream stream_);
gpuvec_status gpuvec_write(gpuvec *v_, size_t first_, size_t count_, const void *source_,
                           gpuvec_stream stream_);
gpuvec_status gpuvec_fill(gpuvec *v_, size_t first_, size_t count_, const void *element_,
                          gpuvec_stream stream_);
gpuvec_status gpuvec_read(const gpuvec *v_, size_t first_, size_t count_, void *host_,
                          gpuvec_stream stream_); /* waits */

/*
 * A mask has a byte for each element, and keeps those where it is not 0, in order. Source and mask
 * may be any memory that gpuvec_append() takes. The first two wait, as they must learn the size.
 */
gpuvec_status gpuvec_append_if(gpuvec *v_, const void *source_, const unsigned char *mask_,
                               size_t count_, gpuvec_stream stream_);
gpuvec_status gpuvec_keep_if(gpuvec *v_, const unsigned char *mask_, gpuvec_stream stream_);
gpuvec_status gpuvec_erase(gpuvec *v_, size_t first_, size_t count_, gpuvec_stream stream_);

/*
 * Suspending gives the device's memory back, and keeps the addresses and the size. Until the array
 * has resumed, calls that need its memory are GPUVEC_ERR_INVALID. Both wait.
 */
gpuvec_status gpuvec_suspend(gpuvec *v_, gpuvec_contents contents_, gpuvec_stream stream_);
gpuvec_status gpuvec_resume(gpuvec *v_, gpuvec_stream stream_);

void *gpuvec_data(const gpuvec *v_);
size_t gpuvec_size(const gpuvec *v_);
size_t gpuvec_element_size(const gpuvec *v_);         /* bytes */
size_t gpuvec_capacity(const gpuvec *v_);             /* elements, all writable */
size_t gpuvec_bytes_held(const gpuvec *v_);           /* memory, after rounding */
size_t gpuvec_bytes_spilled(const gpuvec *v_);        /* the part of that on the host */
gpuvec_storage gpuvec_storage_kind(const gpuvec *v_); /* never GPUVEC_STORAGE_MAPPED_OR_MOVING */
gpuvec_state gpuvec_state_of(const gpuvec *v_);

/*
 * Between these two, kernels take the sink by value and append through gpuvec.cuh, and the array
 * takes no other change. The end waits for the stream. It keeps what was accepted, also when it
 * returns GPUVEC_ERR_FULL because the rest was refused. `refused` may be NULL.
 */
gpuvec_status gpuvec_push_begin(gpuvec *v_, gpuvec_sink *sink_, gpuvec_stream stream_);
gpuvec_status gpuvec_push_end(gpuvec *v_, size_t *refused_, gpuvec_stream stream_);
/* Arrays of one size grow in step behind one sink. Ending the push on one ends it for all. */
gpuvec_status gpuvec_push_begin_columns(gpuvec *const *columns_, size_t count_, gpuvec_sink *sink_,
                                        gpuvec_stream stream_);
/* Before each launch of `blocks` blocks that claims in order. It may be captured. */
gpuvec_status gpuvec_push_order(gpuvec *v_, size_t blocks_, gpuvec_stream stream_);
/* Waits and brings the size up to date, for gpuvec_read(). The push and its sink stay valid. */
gpuvec_status gpuvec_push_sync(gpuvec *v_, size_t *refused_, gpuvec_stream stream_);

/*
 * Dictionaries. Each distinct key gets a row: 0, 1, 2 and so on. Keys are compared as bytes, and no
 * value is reserved. Keys, rows and masks may be in the host's memory or the device's.
 */

gpuvec_status gpuvec_dict_create(gpuvec_dict **out_, gpuvec_device *device_, size_t key_size_,
                                 const gpuvec_options *options_);
gpuvec_status gpuvec_dict_destroy(gpuvec_dict *d_, gpuvec_stream stream_);
const gpuvec *gpuvec_dict_keys(const gpuvec_dict *d_); /* by row; its size is the dictionary's */
size_t gpuvec_dict_bytes_held(const gpuvec_dict *d_);

/* New keys get their rows in the order in which they first appear. `rows` may be NULL. It waits. */
gpuvec_status gpuvec_dict_insert(gpuvec_dict *d_, const void *keys_, size_t count_, int64_t *rows_,
                                 gpuvec_stream stream_);
/* -1 for a key that is not there. With device memory it does not wait, and may be captured. */
gpuvec_status gpuvec_dict_find(const gpuvec_dict *d_, const void *keys_, size_t count_,
                               int64_t *rows_, gpuvec_stream stream_);
/* For gpuvec_find() in kernels. It needs no push, and stays valid for the dictionary's life. */
gpuvec_status gpuvec_dict_get_view(const gpuvec_dict *d_, gpuvec_dict_view *view_,
                                   gpuvec_stream stream_);

/*
 * Keys that are not there, or come twice, are passed over. The last rows move into the holes, in
 * `columns` too. Within a push it takes no columns and moves those of the push, does not wait, and
 * may be captured.
 */
gpuvec_status gpuvec_dict_remove(gpuvec_dict *d_, const void *keys_, size_t count_,
                                 gpuvec *const *columns_, size_t column_count_,
                                 gpuvec_stream stream_);
/* Renumbers as gpuvec_keep_if() moves rows, so one mask serves the dictionary and its values. */
gpuvec_status gpuvec_dict_keep_if(gpuvec_dict *d_, const unsigned char *mask_,
                                  gpuvec_stream stream_);
/* Within a push it empties the columns too, and may be captured. */
gpuvec_status gpuvec_dict_clear(gpuvec_dict *d_, gpuvec_stream stream_);

/* Makes room for `count` keys in all. Within a push it only widens the table. It does not wait. */
gpuvec_status gpuvec_dict_reserve(gpuvec_dict *d_, size_t count_, gpuvec_stream stream_);
/* Waits, and frees what the keys do not need. Within a push it does so for the columns too. */
gpuvec_status gpuvec_dict_shrink_to_fit(gpuvec_dict *d_, gpuvec_stream stream_);

/* As for an array. Kernels insert, and the columns, which may be none, grow in step. */
gpuvec_status gpuvec_dict_push_begin(gpuvec_dict *d_, gpuvec *const *columns_, size_t count_,
                                     gpuvec_dict_sink *sink_, gpuvec_stream stream_);
gpuvec_status gpuvec_dict_push_sync(gpuvec_dict *d_, size_t *refused_, gpuvec_stream stream_);
gpuvec_status gpuvec_dict_push_end(gpuvec_dict *d_, size_t *refused_, gpuvec_stream stream_);

/* Sharing. One process writes, and others read the same memory as it grows. */

/* Publishes today's size, once the stream's earlier work is done. */
gpuvec_status gpuvec_publish(gpuvec *v_, gpuvec_stream stream_);
gpuvec_status gpuvec_attach(gpuvec **out_, gpuvec_device *device_,
                            const char *path_); /* read-only */
/*
 * Waits at most that long for `count` published elements, and then takes in all that there are.
 * Running out of time is no error: compare gpuvec_size().
 */
gpuvec_status gpuvec_follow(gpuvec *v_, size_t count_, unsigned int milliseconds_);
/* Opens the array, and its later growth, to another GPU of this process. */
gpuvec_status gpuvec_grant(gpuvec *v_, gpuvec_device *peer_);

/*
 * Arithmetic, on any memory that the device can reach. The output may be an input, but may not
 * overlap one in part.
 */

gpuvec_status gpuvec_add(gpuvec_device *device_, gpuvec_type type_, void *out_, const void *a_,
                         const void *b_, size_t count_, gpuvec_stream stream_);

/* inputs[0] + inputs[1] + ..., from the left. Only the first 64 inputs may be the output. */
gpuvec_status gpuvec_sum(gpuvec_device *device_, gpuvec_type type_, void *out_,
                         const void *const *inputs_, size_t input_count_, size_t count_,
                         gpuvec_stream stream_);

/* Dense matrices of one shape. An input may be the output only if it has the same layout. */
gpuvec_status gpuvec_add_2d(gpuvec_device *device_, gpuvec_type type_, void *out_,
                            gpuvec_layout out_layout_, const void *a_, gpuvec_layout a_layout_,
                            const void *b_, gpuvec_layout b_layout_, size_t rows_, size_t columns_,
                            gpuvec_stream stream_);

#ifdef __cplusplus
}
#endif

#endif
