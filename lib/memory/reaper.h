/* SPDX-License-Identifier: MIT */
/* The reaper frees the memory of destroyed arrays, once the work that may use it is over. */
#ifndef GV_REAPER_H
#define GV_REAPER_H

#include "memory/range.h"

#include <sys/queue.h>
#include <sys/types.h>

/* The memory of a destroyed array: a range, or else a block from gv_allocate(), or nothing. */
struct gv_old_memory {
    struct gv_range *range;
    bool reusable; /* another array may have the range */
    struct gv_block {
        enum gv_memory kind;
        char *address;
        size_t bytes;
    } block;
};

void gv_old_memory_free(gpuvec_device *device, const struct gv_old_memory *memory);

/* The work that may still be using that memory. */
struct gv_users {
    gpuvec_stream stream;
    bool all_streams;
};

struct gv_pending_free {
    struct gv_old_memory memory;
    gv_event event; /* follows the memory's users */
    size_t serial;  /* rises in the order in which the reaper got them */
    pid_t taken_in; /* the process in which an array has taken the range from the cache, or 0 */
    TAILQ_ENTRY(gv_pending_free) link;
};
TAILQ_HEAD(gv_pending_frees, gv_pending_free);

struct gv_reaper {
    gpuvec_device *device;
    /* Freeing a block waits for every stream, so blocks must not hold up the ranges. */
    struct gv_free_queue {
        struct gv_pending_frees waiting; /* oldest first */
        pid_t swept_in;                  /* the process in which a thread is freeing these, or 0 */
    } ranges, blocks;
    struct gv_pending_frees unused; /* kept for their events */
    size_t serial;
    size_t bytes; /* that wait, or are being freed */
    pthread_t thread;
    pid_t thread_in; /* the process that has the thread, or 0 */
    bool stopping;
};

gpuvec_status gv_reaper_start(struct gv_reaper *reaper, gpuvec_device *device);
/* Waits for all that is pending, and frees it. */
void gv_reaper_stop(struct gv_reaper *reaper);

/* Returns a pending free whose event follows the users. The caller adds its memory. */
gpuvec_status gv_reaper_record(struct gv_reaper *reaper, struct gv_users users,
                               struct gv_pending_free **out);

/* One lock serves all reapers, and the calls below need it. The last two let go of it meanwhile. */
void gv_reaper_lock(void);
void gv_reaper_unlock(void);

/* Keeps a pending free for its event, and leaves its memory alone. */
void gv_reaper_recycle(struct gv_reaper *reaper, struct gv_pending_free *pending);
void gv_reaper_add(struct gv_reaper *reaper, struct gv_pending_free *pending);
/* Has the thread see to what was added. Where there is no thread, the caller does the work. */
void gv_reaper_wake(struct gv_reaper *reaper);
/*
 * Returns once the ranges that nothing uses are free, also those that another thread is freeing.
 * With `wait`, it waits for the users of all that is pending now, and frees the blocks too.
 */
gpuvec_status gv_reaper_collect(struct gv_reaper *reaper, bool wait);

#endif
