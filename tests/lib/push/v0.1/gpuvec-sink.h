/* SPDX-License-Identifier: MIT */
/*
 * What a pushing kernel shares with the library. Include gpuvec.h or gpuvec.cuh, pass the sink by
 * value, and touch nothing in it. Kernels inline these layouts and their meaning, so neither will
 * ever change.
 *
 * Slots are claimed in order from one counter. A claim is accepted if it ends within the limit,
 * which only rises until it is closed. So the accepted slots are a prefix, without gaps.
 */
#ifndef GPUVEC_SINK_H
#define GPUVEC_SINK_H

/* Set in a limit that will rise no more. As the top bit, it also survives an atomic maximum. */
#define GPUVEC_SINK_CLOSED (1ULL << 63)

/* In device memory, and zero when a push begins. */
struct gpuvec_sink_counters {
    unsigned long long claimed;    /* slots, accepted or not */
    unsigned long long cut;        /* 1 + the index of the first refused slot, or 0 */
    unsigned long long excess;     /* slots of huge claims, kept out of `claimed` lest it wrap */
    unsigned long long mismatched; /* items of the wrong size */
    unsigned long long padding[12];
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
    unsigned int timeout_ms;  /* the longest that one claim waits */
    unsigned int report_bits; /* a claim that crosses a multiple of 2^this visits the mailbox */
} gpuvec_sink;

#endif
