/* SPDX-License-Identifier: MIT */
/* A caller's keys and their rows, which the back end takes a part at a time. */
#ifndef GV_DICT_BATCH_H
#define GV_DICT_BATCH_H

#include "dict/dict.h"
#include "ops/scratch.h"

struct gv_batch {
    const gpuvec_dict *d;
    const char *keys;
    size_t count;
    int64_t *rows; /* may be NULL */
    gpuvec_stream stream;

    /* Once it is open. What a GPU should not read where it is passes through a stage. */
    size_t most_in_part;
    enum gv_place key_place, row_place;
    struct gv_scratch *key_stage, *row_stage;
};

/* Whatever it returns, gv_batch_close() follows. */
gpuvec_status gv_batch_open(struct gv_batch *batch);
/* Describes the work of looking at `count` keys from `first` on, and brings them to the device. */
gpuvec_status gv_batch_load(const struct gv_batch *batch, size_t first, size_t count,
                            struct gv_dict_work *work);
/* Gives the caller the rows of that work. */
gpuvec_status gv_batch_store(const struct gv_batch *batch, size_t first,
                             const struct gv_dict_work *work);
/* Gives back a block of the call's, which may be NULL. After a success the stream is idle. */
void gv_batch_release(const struct gv_batch *batch, struct gv_scratch *block, gpuvec_status status);
void gv_batch_close(const struct gv_batch *batch, gpuvec_status status);

#endif
