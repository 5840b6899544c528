/* SPDX-License-Identifier: MIT */
/* A space, and the pieces that are attached in it. One thread at a time changes a range. */
#ifndef GV_RANGE_H
#define GV_RANGE_H

#include "device.h"

#include <pthread.h>

struct gv_range {
    gpuvec_device *device;
    struct gv_space space;
    atomic_size_t held;    /* the bytes of the pieces in use, wherever they lie */
    atomic_size_t spilled; /* those of them on the host */
    atomic_size_t cached;  /* the bytes of an earlier array's pieces, which lie behind those */

    /* The lock is for those who export pieces, or free cached ones, from another thread. */
    pthread_mutex_t lock;
    struct gv_piece *pieces; /* by offset: `used` of them, and then the cached ones */
    size_t used;
    size_t count;
    size_t room;
    struct gv_piece *loose; /* one that a failed replacement left without its address */
};

/* The addresses, `bytes` or fewer, for an array whose maximum the caller has left open. */
size_t gv_range_default_bytes(size_t bytes);

gpuvec_status gv_range_open(gpuvec_device *device, size_t bytes, struct gv_traits traits,
                            struct gv_range **out);
void gv_range_close(struct gv_range *range);

/* Attaches new memory, given all of the piece but its handle. No cached piece may be left. */
gpuvec_status gv_range_add(struct gv_range *range, struct gv_piece piece);
/* Frees the pieces that lie wholly within [from, to), and the cached ones. */
void gv_range_drop(struct gv_range *range, size_t from, size_t to);
/* The piece in use that holds this byte, or NULL. */
struct gv_piece *gv_range_find(const struct gv_range *range, size_t offset);
/* Where the last piece in use ends. */
size_t gv_range_end(const struct gv_range *range);

/* Makes every piece a cached one. */
void gv_range_cache(struct gv_range *range);
/* Puts cached pieces to use until they reach `wanted`, but none that ends past `limit`. */
void gv_range_reuse(struct gv_range *range, size_t wanted, size_t limit);
void gv_range_drop_cached(struct gv_range *range);

/* replace.c: keeps a piece's first `bytes`, in the device's memory if `to_device`. It waits. */
gpuvec_status gv_range_replace(struct gv_range *range, struct gv_piece *piece, size_t bytes,
                               bool to_device, gpuvec_stream stream);
/* Gives the loose piece, if there is one, its address back. */
gpuvec_status gv_range_mend(struct gv_range *range);

/* lend.c: any thread may export the piece that starts at `offset`. Imports go to the end. */
gpuvec_status gv_range_export(struct gv_range *range, size_t offset, struct gv_export *out);
gpuvec_status gv_range_import(struct gv_range *range, const struct gv_export *from);
gpuvec_status gv_range_grant(struct gv_range *range, int index);

/* For lend.c, under the lock. */
gpuvec_status gv_range_make_room(struct gv_range *range);
void gv_range_insert(struct gv_range *range, const struct gv_piece *piece);

#endif
