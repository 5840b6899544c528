/* SPDX-License-Identifier: MIT */
/*
 * What a pushing kernel shares with the library. Include gpuvec.h or gpuvec.cuh, pass the sink by
 * value, and touch nothing in it. Kernels inline these layouts and their meaning, so neither will
 * ever change. Only padding can get a use, and one in which zero means what it did before.
 *
 * Slots are claimed in order from one counter. A claim is accepted if it ends within the limit,
 * which only rises until it is closed. So the accepted slots are a prefix, without gaps.
 */
#ifndef GPUVEC_SINK_H
#define GPUVEC_SINK_H

/* Set in a limit that will rise no more. As the top bit, it also survives an atomic maximum. */
#define GPUVEC_SINK_CLOSED (1ULL << 63)

/* Why kernels gave up or were held back: the bits of `troubles`. */
#define GPUVEC_SINK_TIMED_OUT 1ULL   /* the limit stood still for too long */
#define GPUVEC_SINK_BLOCK_LATE 2ULL  /* a block did not make its ordered claim in time */
#define GPUVEC_SINK_UNPREPARED 4ULL  /* an ordered claim had no fresh turn in the table */
#define GPUVEC_SINK_BELOW_FLOOR 8ULL /* a truncation stopped at the floor */
#define GPUVEC_SINK_KEY_LATE 16ULL   /* a thread did not finish a dictionary's new row in time */
#define GPUVEC_SINK_OVERLAPPED 32ULL /* the host sets this when it finds an `overlap` */

/* In device memory. When a push begins, all but the floor is zero. */
struct gpuvec_sink_counters {
    unsigned long long claimed;    /* slots, accepted or not; a truncation may wrap it below 0 */
    unsigned long long cut;        /* 1 + the index of the first refused slot, or 0 */
    unsigned long long excess;     /* refused slots that are not in `claimed` */
    unsigned long long mismatched; /* items of the wrong size */
    unsigned long long troubles;
    unsigned long long least_size; /* the floor, below which nothing is truncated */
    struct gpuvec_sink_order {
        unsigned long long *turns; /* a word for each block, zero before a launch */
        unsigned long long turn_count;
    } order;
    unsigned long long overlap; /* not 0 after a launch if ordered and other claims share rows */
    unsigned long long padding[7];
    unsigned long long limit; /* the mailbox's, copied; on a cache line of its own */
};

/* In pinned host memory. All are indices. */
struct gpuvec_sink_mailbox {
    unsigned long long needed;  /* from the GPU: the end of the first claim that has to wait */
    unsigned long long reached; /* from the GPU: about how far the claims have come */
    unsigned long long padding[14];
    unsigned long long limit; /* from the host: the end of the memory */
};

typedef struct gpuvec_sink {
    void *data;
    unsigned long long element_size;
    unsigned long long first;    /* the index of the first slot */
    unsigned long long capacity; /* the limit is never below this */
    unsigned long long max_size; /* nor above this */
    struct gpuvec_sink_counters *counters;
    struct gpuvec_sink_mailbox *mailbox;
    unsigned int timeout_ms;  /* the longest that a claim waits for the limit to rise */
    unsigned int report_bits; /* a claim that crosses a multiple of 2^this visits the mailbox */
} gpuvec_sink;

#endif
