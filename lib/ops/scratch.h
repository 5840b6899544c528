/* SPDX-License-Identifier: MIT */
/* Working memory for one call's kernels. Small blocks are kept for the next call. */
#ifndef GV_SCRATCH_H
#define GV_SCRATCH_H

#include "device.h"

struct gv_scratch {
    char *data;
    size_t bytes;
    bool on_host;           /* pinned */
    struct gv_range *range; /* if it is mapped */
    gv_event used;          /* follows the last work that used it, if `busy` */
    gpuvec_stream stream;   /* that work's */
    bool busy;
    struct gv_scratch *next;
};

/*
 * At least `bytes`, for work that is queued on `stream` from now on. It is in the device's memory,
 * unless there is no room there or `on_host` asks otherwise. This does not wait.
 */
gpuvec_status gv_scratch_take(gpuvec_device *device, size_t bytes, bool on_host,
                              gpuvec_stream stream, struct gv_scratch **out);
/* Once the work is done. */
void gv_scratch_return(gpuvec_device *device, struct gv_scratch *scratch);
/* While it may still be queued. The block is then kept, whatever its size. */
void gv_scratch_return_busy(gpuvec_device *device, struct gv_scratch *scratch,
                            gpuvec_stream stream);

#endif
