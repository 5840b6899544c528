/* SPDX-License-Identifier: MIT */
/* One push's link to its kernels. */
#ifndef GV_CHANNEL_H
#define GV_CHANNEL_H

#include "array/array.h"

/* What a push shares with its kernels. It lies in the host's memory, where they reach it. */
struct gv_post {
    _Alignas(128) struct gpuvec_sink_mailbox mailbox;
    struct gpuvec_sink_counters copy;      /* of the counters, whenever the host looks */
    struct gpuvec_sink_counters *counters; /* in the device's memory */
    struct gv_post *for_kernels;           /* the address at which they see this post */
    STAILQ_ENTRY(gv_post) link;
};

/* How the arrays keep ahead of the kernels, in rows. It is the grower's while that watches. */
struct gv_pace {
    size_t limit;
    size_t first_limit; /* the limit when the host last looked */
    size_t reached;     /* the furthest claim that kernels have reported */
    char cause[256];    /* why the limit was closed, or empty */

    /* In nanoseconds, to tell who was late if a kernel gives up. */
    long long last_look;
    long long longest_absence;
    long long longest_growth;
};

struct gv_channel {
    gpuvec_device *device;
    gv_event copied;        /* follows the copy of the counters to the post */
    struct gv_turns *turns; /* the tables for ordered claims, the largest first */

    /* Fixed while a push is open. */
    struct gv_post *post;
    gpuvec **columns; /* the widest first */
    size_t column_count;
    size_t column_room;
    size_t item_bytes; /* of the column that the caller named first */
    size_t row_bytes;
    size_t first;
    size_t least_limit; /* the sink's capacity, below which kernels take memory for granted */
    size_t max_size;
    unsigned timeout_ms;
    bool live; /* some column can grow under a kernel */
    bool shared;

    /* The device's counts only rise. This much of them has been reported. */
    size_t reported;
    size_t reported_mismatches;
    unsigned long long troubles; /* those that were read, and not yet reported */

    struct gv_pace pace;

    /* Under the grower's lock while that watches, and the pool's while it is unused. */
    TAILQ_ENTRY(gv_channel) link;
    bool busy;    /* being served, outside the lock */
    bool leaving; /* The grower must not serve it again, or it might never be seen idle. */
};

static inline bool gv_column_is_live(const gpuvec *v)
{
    return v->policy.push_timeout_ms && v->store->kind->grows_in_place;
}

/* The rows that a column can ever take in this push. */
static inline size_t gv_column_ceiling(const gpuvec *v)
{
    return gv_column_is_live(v) ? v->max_in_memory : v->capacity;
}

/* Makes the arrays the channel's columns, without a change to any of them. */
gpuvec_status gv_channel_set_columns(struct gv_channel *channel, gpuvec *const *columns,
                                     size_t count);

/* Refuses NULL, and an array without an open push. */
gpuvec_status gv_channel_check_open(const gpuvec *v, const char *caller);

/* pool.c: a channel with a post. */
gpuvec_status gv_channel_take(gpuvec_device *device, struct gv_channel **out);
void gv_channel_return(struct gv_channel *channel);

/* end.c */

/* Closes a push under which no kernel runs. The columns keep the sizes that the host last knew. */
void gv_channel_abandon(struct gv_channel *channel);
/*
 * Waits, brings the columns' sizes up to date, and frees their spare memory. The sink stays
 * valid, and refusals stay for the next report.
 */
gpuvec_status gv_channel_shrink(struct gv_channel *channel, gpuvec_stream stream);

/* lead.c */

/* Opens the limit at the memory that there is. No kernel runs, and the grower does not watch. */
void gv_channel_open_limit(struct gv_channel *channel);
/* Likewise: gives up the memory that is not needed for `size` rows, or for the sink's capacity. */
gpuvec_status gv_channel_trim(struct gv_channel *channel, size_t size, gpuvec_stream stream);
/* Likewise: frees the pieces that the rule for spare memory does not allow at that size. */
void gv_channel_give_back(const struct gv_channel *channel, size_t size);
/* Whether the kernels have reported anything new, and the growth that answers it. */
bool gv_channel_has_news(const struct gv_channel *channel);
void gv_channel_serve(struct gv_channel *channel);

/* turns.c: frees the tables, unless they have at most `kept_bytes` together. */
void gv_channel_drop_turns(struct gv_channel *channel, size_t kept_bytes);

#endif
