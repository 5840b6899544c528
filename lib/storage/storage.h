/* SPDX-License-Identifier: MIT */
/* A store is the memory of one array. Each kind keeps its own state behind this head. In bytes. */
#ifndef GV_STORAGE_H
#define GV_STORAGE_H

#include "memory/cache.h"
#include "memory/reclaim.h"

struct gv_store {
    const struct gv_storage *kind;
    gpuvec_device *device;
    char *data;
    atomic_size_t usable; /* from `data` on; another thread raises it for a push or a reader */
};

/* What a store was before it was extended. */
struct gv_extent {
    char *data;
    size_t usable;
};

struct gv_request {
    size_t bytes; /* that are to be usable. A store may give less where they are only spare. */
    size_t limit; /* how far a piece from the cache may reach beyond them */
    enum gv_need need;
};

/* The memory that a store owns now. */
struct gv_usage {
    size_t held;
    size_t spilled;
    size_t addresses;
};

struct gv_storage {
    /* Whether `data` is fixed, so that the store can grow under a kernel. */
    bool grows_in_place;

    /* Closes the store, and returns its memory for gv_cache_put() or gv_cache_bypass(). */
    struct gv_old_memory (*close)(struct gv_store *store);
    struct gv_usage (*usage)(const struct gv_store *store);

    /*
     * Growth takes two steps, so that a call whose own work fails can take it back. extend()
     * leaves the old memory valid, and then either keep() or, after a wait, revert() follows.
     * Storage that grows in place has no old memory to free, and so no keep().
     */
    gpuvec_status (*extend)(struct gv_store *store, struct gv_request request,
                            gpuvec_stream stream);
    gpuvec_status (*keep)(struct gv_store *store, const struct gv_extent *before,
                          gpuvec_stream stream);
    void (*revert)(struct gv_store *store, const struct gv_extent *before);

    /* The stream is idle. The memory behind the first `shared` bytes must stay the same memory. */
    gpuvec_status (*shrink)(struct gv_store *store, size_t bytes, size_t shared,
                            gpuvec_stream stream);

    /* The rest is only for storage that grows in place. */

    /* Comes before any use of the memory. It finishes what a failed call had to leave undone. */
    gpuvec_status (*ready)(struct gv_store *store);
    /* Frees the pieces that reach past `limit`, except those that hold any of the first `kept`. */
    void (*give_back)(struct gv_store *store, size_t kept, size_t limit);

    /* The stream is idle. The first `bytes` are kept, or with GPUVEC_DISCARD come back as zeros. */
    gpuvec_status (*suspend)(struct gv_store *store, gpuvec_contents contents, size_t bytes,
                             gpuvec_stream stream);
    gpuvec_status (*resume)(struct gv_store *store, gpuvec_stream stream);

    /* Any one thread may call these two beside the array's own. An import raises `usable`. */
    gpuvec_status (*export_piece)(struct gv_store *store, size_t offset, struct gv_export *out);
    gpuvec_status (*import_piece)(struct gv_store *store, const struct gv_export *from);
    gpuvec_status (*grant)(struct gv_store *store, int index);
};

struct gv_mapped_plan {
    size_t max_bytes;
    struct gv_traits traits;
    size_t device_bytes; /* if it spills: the most on each side, in whole granules */
    size_t host_bytes;
};

gpuvec_status gv_mapped_open(gpuvec_device *device, const struct gv_mapped_plan *plan,
                             struct gv_store **out);
gpuvec_status gv_moving_open(gpuvec_device *device, enum gv_memory memory, struct gv_store **out);

#endif
