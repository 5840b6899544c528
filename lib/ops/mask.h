/* SPDX-License-Identifier: MIT */
/* A caller's mask, and its marks in the memory of whoever will move the rows. */
#ifndef GV_MASK_H
#define GV_MASK_H

#include "ops/moves.h"
#include "ops/scratch.h"

/* The memory that the marks of that many rows take, and their parts in it. */
size_t gv_marks_bytes(size_t rows);
struct gv_marks gv_marks_at(char *memory, size_t rows);

struct gv_mask {
    gpuvec_device *device;
    gpuvec_stream stream;
    const unsigned char *flags;
    size_t rows;
    bool pageable;      /* a GPU cannot read the flags */
    bool for_host;      /* nor the rows, so the host will gather them */
    bool spares_device; /* the device's memory is needed for something else */
    size_t extra_bytes; /* that the caller wants at the start of the scratch memory */

    /* Once it is read. */
    struct gv_marks marks;
    size_t kept;
    struct gv_scratch *scratch; /* NULL if only the host has work to do */
    char *host;
};

/* Leaves the stream idle. After a success, one of the others follows. */
gpuvec_status gv_mask_read(struct gv_mask *mask);
/* If the stream is still idle. */
void gv_mask_free(struct gv_mask *mask);
/* If it may not be. */
void gv_mask_free_busy(struct gv_mask *mask);
/* Waits for the stream first, and returns how that went. It frees either way. */
gpuvec_status gv_mask_finish(struct gv_mask *mask);

#endif
