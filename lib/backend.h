/* SPDX-License-Identifier: MIT */
/*
 * All that the core asks of a back end. Arguments arrive checked, and no range is empty.
 * What gives memory back cannot fail and does not wait: the core has waited already.
 */
#ifndef GV_BACKEND_H
#define GV_BACKEND_H

#include "gpuvec-private.h"

/* One mapping. It is given back whole, or trimmed. */
struct gv_piece {
    char *address;
    size_t bytes;
    unsigned long long handle; /* the back end's own */
    bool detached;             /* a failed trim left its memory without its address */
};

enum gv_memory {
    GV_MEMORY_DEVICE,
    GV_MEMORY_MANAGED,
    GV_MEMORY_MIGRATING,
    GV_MEMORY_PINNED
};

/* Where a caller's range lies, as the device sees it. */
enum gv_place {
    GV_PLACE_NOWHERE,  /* unmapped, or closed to this device */
    GV_PLACE_PAGEABLE, /* host memory that the driver does not know */
    GV_PLACE_PINNED,
    GV_PLACE_DEVICE /* device or managed memory */
};

struct gv_fill {
    char *to;
    size_t bytes;
    const void *element;
    size_t element_size;
    struct gpuvec_launch launch;
};

/* The most inputs that one pass of a sum takes. */
#define GV_SUM_INPUTS 64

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
    bool untiled; /* for comparison only; `a` is then row-major */
    size_t rows;
    size_t columns;
};

struct gv_backend {
    void (*close)(gpuvec_device *device);
    gpuvec_status (*free_memory)(gpuvec_device *device, size_t *bytes);
    /* Refuses a stream that is being captured. Comes before all but arithmetic and fills. */
    gpuvec_status (*admit)(gpuvec_device *device, gpuvec_stream stream);
    gpuvec_status (*sync)(gpuvec_device *device, gpuvec_stream stream);
    /* Whether nothing queued can run any more, because the context is lost. */
    bool (*lost)(gpuvec_device *device);
    gpuvec_status (*locate)(gpuvec_device *device, const void *const *ranges, size_t count,
                            size_t bytes, enum gv_place *places);

    gpuvec_status (*reserve)(gpuvec_device *device, size_t bytes, char **address);
    void (*unreserve)(gpuvec_device *device, char *address, size_t bytes);
    /* Puts new memory behind a piece, or a detached piece's own. */
    gpuvec_status (*map)(gpuvec_device *device, struct gv_piece *piece);
    void (*unmap)(gpuvec_device *device, const struct gv_piece *piece);
    gpuvec_status (*trim)(gpuvec_device *device, struct gv_piece *piece, size_t bytes,
                          gpuvec_stream stream);

    gpuvec_status (*allocate)(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                              char **address);
    void (*release)(gpuvec_device *device, enum gv_memory kind, char *address, size_t bytes);
    gpuvec_status (*prefetch)(gpuvec_device *device, const char *address, size_t bytes,
                              bool to_device, gpuvec_stream stream);

    /* Returns once a source on the host may be reused. */
    gpuvec_status (*copy_in)(gpuvec_device *device, void *to, const void *from, enum gv_place place,
                             size_t bytes, gpuvec_stream stream);
    /* Returns with the data in place. */
    gpuvec_status (*copy_out)(gpuvec_device *device, void *to, enum gv_place place,
                              const void *from, size_t bytes, gpuvec_stream stream);
    gpuvec_status (*fill)(gpuvec_device *device, const struct gv_fill *fill, gpuvec_stream stream);

    gpuvec_status (*sum)(gpuvec_device *device, const struct gv_sum *sum,
                         const struct gpuvec_launch *launch, gpuvec_stream stream);
    gpuvec_status (*add_transposed)(gpuvec_device *device, const struct gv_matrices *matrices,
                                    gpuvec_stream stream);

    gpuvec_status (*pattern_write)(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   gpuvec_stream stream);
    gpuvec_status (*pattern_check)(gpuvec_device *device, const struct gpuvec_pattern *pattern,
                                   struct gpuvec_fault *fault, gpuvec_stream stream);
    gpuvec_status (*shared_check)(gpuvec_device *device, uint64_t seed,
                                  struct gpuvec_shared_report *report);
};

/* Each returns a device of its own type, with the members above `index` set. */
gpuvec_status gv_cpu_open(gpuvec_device **out);
gpuvec_status gv_cuda_open(gpuvec_device **out, int index);

#endif
