/* SPDX-License-Identifier: MIT */
/* The work on embedding tables, as the back ends and the kernels take it. */
#ifndef GV_EMBEDDING_WORK_H
#define GV_EMBEDDING_WORK_H

#include "gpuvec/embedding.h"

#include <stdbool.h>
#include <stdint.h>

/* Rows are numbered with 32 bits, and these two are above the last one. */
#define GV_NO_ROW 0xffffffffU
#define GV_REFUSED_ROW 0xfffffffeU

/* Kernels move four floats at a time, so a vector is stored with a multiple of four. */
#define GV_QUAD 4

/* What never changes in an embedding's life, so that a graph may hold a copy. */
struct gv_columns {
    const struct gpuvec_dict_entry *table;
    const struct gpuvec_dict_entry *nodes;
    uint64_t hash_seed;
    const gpuvec_embedding_key *keys;
    float *vectors;
    uint64_t *changed;
    uint32_t dim;
    uint32_t pitch; /* the floats from one vector to the next */
};

/* What the host may change between two replays of a graph. */
struct gv_setup {
    gpuvec_dict_sink sink;
    bool pushing; /* otherwise the sink is stale */
    gpuvec_optimizer optimizer;
    float *state;
    uint64_t seed;
    float scale;
};

struct gv_steps {
    uint64_t in_all;
    uint64_t of_optimizer;
};

/* What kernels could not do. The counts only rise. */
struct gv_mishaps {
    unsigned long long refused_ids;
    unsigned long long bad_batches;
    unsigned long long outdated_steps; /* of a graph that was captured with another optimizer */
};

/* A GPU has this in its own memory, where its kernels keep all but the setup up to date. */
struct gv_control {
    struct gv_setup setup;
    struct gv_steps steps;
    uint64_t size; /* after the latest lookup */
    struct gv_mishaps mishaps;
    unsigned long long announced_refusals; /* in the news */
};

/* Kernels write this to the host's memory, where the host reads it without waiting for them. */
struct gv_news {
    unsigned long long mishap; /* not 0 after one */
    /* Of the latest lookup that could add rows. */
    unsigned long long size;
    unsigned long long ids;
    unsigned long long added;
    unsigned long long ticket;
};

/* A checked batch, whose counts are below 2^31. */
struct gv_bags {
    const int64_t *ids;
    const int64_t *offsets;
    const int64_t *tables;
    uint32_t id_count;
    uint32_t count;
    uint32_t samples;
    uint32_t features;
    uint32_t length; /* of each bag, if there are no offsets */
    gpuvec_pooling pooling;
    bool has_padding;
    int64_t padding_id;
};

/* Brings a batch's distinct keys into the order of their owners. See struct gpuvec_route. */
struct gv_routing {
    struct gv_bags bags;
    uint32_t owners;
    gpuvec_embedding_key *keys;
    uint32_t *places;
    int64_t *counts;
    uint64_t room;
};

/* Rows that stand in for the tables' own. A batch's ids have been given their places among them. */
struct gv_proxies {
    bool used;
    const uint32_t *places;
    float *rows;
};

struct gv_lookup {
    struct gv_bags bags;
    bool inserts;
    gpuvec_type type;
    void *vectors;
    uint64_t ticket; /* the ids of all inserting lookups so far, or 0 in a graph */
    struct gv_proxies proxies;
};

struct gv_gradient {
    struct gv_bags bags;
    const char *values;
    uint64_t stride; /* in elements */
};

struct gv_step {
    const struct gv_gradient *gradients;
    size_t gradient_count;
    uint32_t id_count; /* of them all */
    gpuvec_type type;
    gpuvec_embedding_settings settings;

    /* With either of these it is no step: it changes no row, and only gives out its sums. */
    struct gv_proxies proxies; /* get them, with no gaps, multiplied by the rate */
    double *squares;           /* gets the square of their norm */
};

/* What one id of a batch adds to its row's gradient. */
struct __attribute__((aligned(16))) gv_term {
    uint32_t row;
    float weight;
    const char *values;
};

/* A step's settings, worked out for its number and the norm of its gradients. */
struct gv_rule {
    gpuvec_optimizer optimizer;
    float rate;
    float clip;
    float epsilon;
    float initial_sum;
    float first_share; /* 1 - beta1 */
    float second_share;
    uint64_t step;
    float *state;
};

/* Copies between rows of a column and values that lie side by side. Sizes are in 32-bit words. */
struct gv_transfer {
    uint32_t *column;
    uint32_t parts; /* of a row; each has `width` words, and starts `pitch` after the one before */
    uint32_t width;
    uint32_t pitch;
    const int64_t *rows; /* where one is -1, reading gives zeros and writing does nothing */
    uint32_t *values;
    uint32_t count;
    bool writes;
    uint64_t *changed; /* unless it is NULL, each written row gets `step` there */
    uint64_t step;
};

/*
 * Chooses rows by their table and by the step of their last change, which counts as `newest` if it
 * is later. That step must be `from` or later, and before `until`. A row that changed in step
 * `until` itself is chosen if the hash of its key is below `tie`.
 */
struct gv_choice {
    bool any_table;
    int64_t table;
    uint64_t from;
    uint64_t until;
    uint64_t tie;
    uint64_t newest;

    uint64_t first_row;
    uint64_t row_count;
    unsigned long long *found;  /* starts as 0, and counts all that are chosen */
    gpuvec_embedding_key *keys; /* takes the first `room` that are found */
    uint64_t room;
};

/* A back end's part. A GPU only queues the work. Only the first three may have nothing to do. */
struct gv_embedding_ops {
    gpuvec_status (*look_up)(gpuvec_embedding *e, const struct gv_lookup *lookup,
                             gpuvec_stream stream);
    gpuvec_status (*step)(gpuvec_embedding *e, const struct gv_step *step, gpuvec_stream stream);
    gpuvec_status (*route)(gpuvec_embedding *e, const struct gv_routing *routing,
                           gpuvec_stream stream);
    /* Gives the rows from `first` up to `end` their first values. */
    gpuvec_status (*start)(gpuvec_embedding *e, size_t first, size_t end, gpuvec_stream stream);
    gpuvec_status (*transfer)(gpuvec_embedding *e, const struct gv_transfer *transfer,
                              gpuvec_stream stream);
    gpuvec_status (*choose)(gpuvec_embedding *e, const struct gv_choice *choice,
                            gpuvec_stream stream);
};

#endif
