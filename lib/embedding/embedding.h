/* SPDX-License-Identifier: MIT */
/*
 * Embedding tables are one dictionary, whose key is a table and an id, and its columns.
 *
 * On a GPU they keep a push open, so that kernels can add rows and the host need not wait. A call
 * that changes the rows from the host pauses that push, and then does what it would do on the CPU.
 * The next push has another sink, so kernels read theirs from the device's memory, and a captured
 * graph stays valid.
 */
#ifndef GV_EMBEDDING_H
#define GV_EMBEDDING_H

#include "dict/batch.h"
#include "embedding/work.h"
#include "ops/ops.h"
#include "sizes.h"

/* The most memory that a call takes to pass keys or values between the host and the device. */
#define GV_EMBEDDING_STAGE ((size_t)32 << 20)

/* Of a batch's ids and bags, and of the ids in one step. */
#define GV_EMBEDDING_MAX_IDS ((size_t)INT32_MAX)

/* The state comes last, because SGD has none. */
enum {
    GV_VECTORS,
    GV_CHANGED,
    GV_STATE,
    GV_COLUMN_COUNT
};

/* What the host knows of the memory that queued lookups may need: see lookup.c. */
struct gv_outlook {
    uint64_t ticket;
    long long next_look; /* when it may ask again how much memory is free */
    bool pleaded;        /* for the framework's idle memory */
};

struct gpuvec_embedding {
    gpuvec_device *device;
    const struct gv_embedding_ops *ops;
    struct gpuvec_options options;
    gpuvec_dict *dict;
    gpuvec *arrays[GV_COLUMN_COUNT];
    struct gv_columns columns;
    double scale;              /* as the caller gave it */
    struct gv_control control; /* on a GPU, what gv_embedding_settle() last saw */
    gpuvec *workspace;         /* bytes, for one lookup or step at a time */

    /* On a GPU. */
    gpuvec *control_on_device;
    struct gv_window news;
    struct gv_mishaps reported;
    struct gv_outlook outlook;
    bool captured; /* so a graph may use the workspace */
};

static inline size_t gv_embedding_size(const gpuvec_embedding *e)
{
    return e->dict->keys->size;
}

static inline size_t gv_embedding_column_count(const gpuvec_embedding *e)
{
    return e->arrays[GV_STATE] ? GV_COLUMN_COUNT : GV_STATE;
}

/* The columns whose vectors a lookup reads. */
static inline struct gv_columns gv_embedding_source(const gpuvec_embedding *e,
                                                    const struct gv_lookup *lookup)
{
    struct gv_columns columns = e->columns;

    if (lookup->proxies.used)
        columns.vectors = lookup->proxies.rows;
    return columns;
}

/* Gives back a stage, which may be NULL. After a success the stream is idle. */
static inline void gv_embedding_return_stage(const gpuvec_embedding *e, struct gv_scratch *stage,
                                             gpuvec_status status, gpuvec_stream stream)
{
    if (stage)
        gv_batch_release(&(struct gv_batch){.d = e->dict, .stream = stream}, stage, status);
}

/* Arrays that follow each other in the workspace, whose address never changes. */
struct gv_layout {
    char *start;
    size_t bytes;
};

static inline void *gv_lay_out(struct gv_layout *layout, size_t count, size_t element_size)
{
    char *array = layout->start + layout->bytes;

    layout->bytes += gv_round_up(count * element_size, 256);
    return array;
}

/* life.c */

gpuvec_status gv_embedding_check(const gpuvec_embedding *e, const char *caller);
/* Gives the workspace the memory for a layout. It works during a capture too. */
gpuvec_status gv_embedding_back(gpuvec_embedding *e, const struct gv_layout *layout,
                                gpuvec_stream stream);

/* session.c. On the CPU these only check the embedding. */

/* Waits, brings the size and `control` up to date, and reports what kernels could not do. */
gpuvec_status gv_embedding_settle(gpuvec_embedding *e, const char *caller, gpuvec_stream stream);
/* Settles, and ends the push. Whatever it returns, gv_embedding_resume() follows. */
gpuvec_status gv_embedding_pause(gpuvec_embedding *e, const char *caller, gpuvec_stream stream);
/*
 * Returns the status of the work that was done during the pause. That work stands, so if no push
 * can begin, the error is that of the next lookup or step.
 */
gpuvec_status gv_embedding_resume(gpuvec_embedding *e, gpuvec_status status, gpuvec_stream stream);
/* Comes before a lookup or a step. It waits only to report a mishap that kernels have announced. */
gpuvec_status gv_embedding_admit(gpuvec_embedding *e, bool *capturing, gpuvec_stream stream);

/* batch.c */

/* Finds where a range is, which may be empty, and refuses one that the device cannot copy. */
gpuvec_status gv_embedding_locate(const gpuvec_embedding *e, const void *start, size_t count,
                                  size_t element_size, const char *what, enum gv_place *place);
/* Refuses a range, which may be empty, that the device's kernels cannot use. */
gpuvec_status gv_embedding_check_memory(const gpuvec_embedding *e, const void *start, size_t count,
                                        size_t element_size, const char *what);
gpuvec_status gv_embedding_check_batch(const gpuvec_embedding *e,
                                       const gpuvec_embedding_batch *batch, struct gv_bags *bags);
gpuvec_status gv_embedding_check_type(gpuvec_type type);
gpuvec_status gv_embedding_refuse_ids(gpuvec_status status, unsigned long long ids,
                                      const char *cause);
gpuvec_status gv_embedding_refuse_offsets(unsigned long long batches);

/* rows.c */

/* Gives each key a row, with its first values if it is new. No push is open. `rows` may be NULL. */
gpuvec_status gv_embedding_add(gpuvec_embedding *e, const gpuvec_embedding_key *keys, size_t count,
                               int64_t *rows, gpuvec_stream stream);

#endif
