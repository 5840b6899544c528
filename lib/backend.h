/* SPDX-License-Identifier: MIT */
/*
 * All that the core asks of a back end. Arguments arrive checked, and no range is empty.
 * What gives memory back cannot fail and does not wait: the core has waited already.
 */
#ifndef GV_BACKEND_H
#define GV_BACKEND_H

#include "gpuvec.h"

#include <stdbool.h>
#include <stdint.h>

/* What the pieces of one space must be fit for. */
struct gv_traits {
    bool spills;       /* some may be in the host's memory */
    bool compressible; /* a hint */
    bool exportable;
    bool read_only; /* they are all imported */
};

/* Reserved addresses. */
struct gv_space {
    char *base;
    size_t bytes;
    struct gv_traits traits;
    uint64_t peers; /* a bit for the index of each other GPU that may use it */
    int file;       /* the back end's own */
};

/* Memory that is created, attached at `offset` in a space, detached and released as a whole. */
struct gv_piece {
    size_t offset;
    size_t bytes;
    bool on_host;
    unsigned long long handle; /* the back end's own */
};

/* A piece as another process receives it. */
struct gv_export {
    int descriptor;
    size_t offset; /* in what the descriptor stands for */
    size_t bytes;
};

enum gv_memory {
    GV_MEMORY_DEVICE,
    GV_MEMORY_MANAGED,
    GV_MEMORY_MIGRATING,
    GV_MEMORY_PINNED
};

/* Host memory that kernels reach. Unlike pinned memory, it stays readable if the GPU is reset. */
struct gv_window {
    void *for_host;
    void *for_kernels;
};

/* Where a caller's range lies, as the device sees it. */
enum gv_place {
    GV_PLACE_NOWHERE,  /* unmapped, or closed to this device */
    GV_PLACE_PAGEABLE, /* host memory that the driver does not know */
    GV_PLACE_PINNED,
    GV_PLACE_DEVICE /* device or managed memory, or spilled pieces */
};

/* The most ranges that one call locates. */
#define GV_LOCATE_RANGES 65

struct gv_fill {
    char *to;
    size_t bytes;
    const void *element;
    size_t element_size;
    unsigned threads; /* with `blocks`, the grid; 0 leaves it to the back end */
    unsigned blocks;
};

/* A point in a stream's work. It may be recorded again, and used from any thread. */
typedef struct CUevent_st *gv_event;

struct gv_backend {
    void (*close)(gpuvec_device *device);
    gpuvec_status (*free_memory)(gpuvec_device *device, size_t *bytes);
    gpuvec_status (*capturing)(gpuvec_device *device, gpuvec_stream stream, bool *capturing);
    /* Refuses a stream that is being captured. Comes before all but arithmetic and fills. */
    gpuvec_status (*admit)(gpuvec_device *device, gpuvec_stream stream);
    gpuvec_status (*sync)(gpuvec_device *device, gpuvec_stream stream);
    gpuvec_status (*sync_all)(gpuvec_device *device);
    /*
     * For a stream that admit() refuses as captured: has another thread call dispose(), once the
     * graph and all earlier work are gone. NULL where nothing is captured.
     */
    gpuvec_status (*dispose_after_graph)(gpuvec_device *device, gpuvec_stream stream,
                                         void (*dispose)(void *object), void *object);
    /* Whether nothing queued can run any more, because the context is lost or was reset. */
    bool (*lost)(gpuvec_device *device);
    /* Whether it was reset, so that opening the device anew would work. */
    bool (*was_reset)(gpuvec_device *device);
    gpuvec_status (*locate)(gpuvec_device *device, const void *const *ranges, size_t count,
                            size_t bytes, enum gv_place *places);
    /* Whether this device's kernels can use the memory of the GPU `index`. */
    gpuvec_status (*reaches)(gpuvec_device *device, int index, bool *reaches);

    /* A thread that waits for an event that `sleeps` takes no processor, and wakes later. */
    gpuvec_status (*event_create)(gpuvec_device *device, bool sleeps, gv_event *event);
    void (*event_destroy)(gpuvec_device *device, gv_event event);
    gpuvec_status (*event_record)(gpuvec_device *device, gv_event event, gpuvec_stream stream);
    /* After the earlier work of every stream. An old driver does that by waiting for it. */
    gpuvec_status (*event_record_all)(gpuvec_device *device, gv_event event);
    gpuvec_status (*event_query)(gpuvec_device *device, gv_event event, bool *passed);
    gpuvec_status (*event_wait)(gpuvec_device *device, gv_event event);
    gpuvec_status (*stream_wait)(gpuvec_device *device, gpuvec_stream stream, gv_event event);

    /* Given `bytes` and `traits`. */
    gpuvec_status (*reserve)(gpuvec_device *device, struct gv_space *space);
    void (*unreserve)(gpuvec_device *device, const struct gv_space *space);
    gpuvec_status (*create)(gpuvec_device *device, const struct gv_space *space,
                            struct gv_piece *piece);
    gpuvec_status (*attach)(gpuvec_device *device, const struct gv_space *space,
                            const struct gv_piece *piece);
    void (*detach)(gpuvec_device *device, const struct gv_space *space,
                   const struct gv_piece *piece);
    void (*release)(gpuvec_device *device, const struct gv_space *space,
                    const struct gv_piece *piece);
    /* Frees all of an attached piece but its first `bytes`. NULL where that cannot be done. */
    void (*cut)(gpuvec_device *device, const struct gv_space *space, const struct gv_piece *piece,
                size_t bytes);
    /* Opens an attached piece to the GPU `index`, or closes it. NULL where there are no peers. */
    gpuvec_status (*open_to)(gpuvec_device *device, const struct gv_space *space,
                             const struct gv_piece *piece, int index, bool open);
    /* The caller closes the descriptor after both. Importing attaches the piece too. */
    gpuvec_status (*export_piece)(gpuvec_device *device, const struct gv_space *space,
                                  const struct gv_piece *piece, struct gv_export *out);
    gpuvec_status (*import_piece)(gpuvec_device *device, const struct gv_space *space,
                                  struct gv_piece *piece, const struct gv_export *from);

    /* The core calls gv_allocate(), which gets memory back before it gives up. */
    gpuvec_status (*allocate)(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                              char **address);
    void (*deallocate)(gpuvec_device *device, enum gv_memory kind, char *address, size_t bytes);
    /* Zeroed. NULL where no kernels run. */
    gpuvec_status (*open_window)(gpuvec_device *device, size_t bytes, struct gv_window *window);
    void (*close_window)(gpuvec_device *device, const struct gv_window *window);
    gpuvec_status (*prefetch)(gpuvec_device *device, const char *address, size_t bytes,
                              bool to_device, gpuvec_stream stream);

    /*
     * Returns once a source on the host may be reused. With GV_PLACE_DEVICE it only queues the
     * copy, between any memory that kernels reach.
     */
    gpuvec_status (*copy_in)(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream);
    /* Returns with the data in place. */
    gpuvec_status (*copy_out)(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream);
    gpuvec_status (*fill)(gpuvec_device *device, const struct gv_fill *fill, gpuvec_stream stream);
};

/* Each returns a device of its own type, with the members above `index` set. */
gpuvec_status gv_cpu_open(gpuvec_device **out);
gpuvec_status gv_cuda_open(gpuvec_device **out, int index);

#endif
