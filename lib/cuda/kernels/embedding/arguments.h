/* SPDX-License-Identifier: MIT */
/* What the host and the kernels of embedding tables agree on. */
#ifndef GV_EMBEDDING_ARGUMENTS_H
#define GV_EMBEDDING_ARGUMENTS_H

#include "embedding/work.h"

#define GV_EMBEDDING_KERNELS(X) \
    X(check_offsets) /* gv_bag_arguments */ \
    X(weigh_bags)    /* gv_bag_arguments */ \
    X(find_rows)     /* gv_lookup_arguments */ \
    X(add_rows)      /* gv_lookup_arguments */ \
    X(start_rows)    /* gv_start_arguments */ \
    X(copy_vectors)  /* gv_lookup_arguments */ \
    X(pool_vectors)  /* gv_lookup_arguments */ \
    X(elect_keys)    /* gv_route_arguments */ \
    X(count_keys)    /* gv_route_arguments */ \
    X(place_keys)    /* gv_route_arguments */ \
    X(make_terms)    /* gv_term_arguments */ \
    X(count_digits)  /* gv_sort_arguments */ \
    X(scan_digits)   /* gv_sort_arguments */ \
    X(place_digits)  /* gv_sort_arguments */ \
    X(make_rule)     /* gv_rule_arguments */ \
    X(sum_chunks)    /* gv_chunk_arguments */ \
    X(fold_chunks)   /* gv_chunk_arguments */ \
    X(join_chunks)   /* gv_chunk_arguments */ \
    X(transfer_rows) /* gv_transfer */ \
    X(choose_rows)   /* gv_choice_arguments */

/*
 * A team of threads works on one vector, and each of its lanes on four numbers. Teams of up to a
 * warp share a block. A wider one has a block to itself.
 */
struct gv_teams {
    uint32_t lanes; /* a power of two, or a multiple of 32 */
    uint32_t in_block;
};

#define GV_TEAM_THREADS 128 /* in a block that teams share */
#define GV_AHEAD 4          /* the vectors that a team reads at once */

struct gv_bag_arguments {
    struct gv_bags bags;
    struct gv_control *control;
    struct gv_news *news;
    uint32_t *unsound; /* starts as 0, and is set if some offset is wrong */
    float *weights;    /* of each bag */
};

struct gv_lookup_arguments {
    struct gv_lookup lookup;
    struct gv_columns columns;
    struct gv_teams teams;
    struct gv_control *control;
    struct gv_news *news;
    const uint32_t *unsound; /* if there are offsets */
    uint32_t *rows;          /* of each id */
    bool whole_quads;        /* each four numbers of the output are aligned, and all there */
};

#define GV_IDS_FOR_ADDER 4 /* for each thread */

struct gv_start_arguments {
    struct gv_columns columns;
    struct gv_teams teams;
    struct gv_setup setup;
    uint64_t step;
    uint64_t first;
    uint64_t end;
};

/* A key's owner, and its number among that owner's keys. */
struct __attribute__((aligned(8))) gv_ticket {
    uint32_t owner;
    uint32_t number;
};

struct gv_route_arguments {
    struct gv_routing routing;
    const struct gv_control *control;
    struct gv_mishaps reported;
    const uint32_t *unsound;
    uint32_t *tallies;       /* for each owner; they start as zeros */
    unsigned long long *set; /* starts as zeros */
    uint32_t set_size;
    struct gv_ticket *tickets; /* by the position of an elected id */
};

/* An id's position among all those of a step, and the number by which it is sorted. */
struct __attribute__((aligned(8))) gv_pair {
    uint32_t key;
    uint32_t position;
};

struct gv_term_arguments {
    struct gv_gradient gradient;
    uint32_t first; /* the position of its first id */
    struct gv_columns columns;
    uint32_t element_size;
    const uint32_t *unsound;
    const uint32_t *places; /* NULL unless the rows are proxies */
    const float *weights;   /* NULL unless a mean has to leave padding out */
    struct gv_term *terms;
    struct gv_pair *pairs;
    unsigned long long *set; /* starts as zeros */
    uint32_t set_size;
};

#define GV_SORT_TILE 4096
#define GV_MOST_DIGIT_BITS 11
#define GV_LEAST_DIGIT_BITS 5 /* a warp scans that many digits */

struct gv_sort_arguments {
    struct gv_pair *from;
    struct gv_pair *to;
    uint32_t count;
    uint32_t tiles;
    uint32_t shift;
    uint32_t bits;
    uint32_t *counts;              /* for each tile and digit */
    uint32_t *totals;              /* for each digit */
    const unsigned long long *set; /* in the first pass, whose keys are still slots of it */
};

/* What the kernels of one step tell those after them. */
struct gv_verdict {
    uint32_t unsound;
    bool goes_ahead;
    struct gv_rule rule;
};

struct gv_rule_arguments {
    struct gv_control *control;
    struct gv_news *news;
    struct gv_verdict *verdict;
    gpuvec_optimizer optimizer;
    gpuvec_embedding_settings settings;
    const float *squares;
    uint32_t square_count;
    double *total; /* unless it is NULL, it gets their sum, and there is no step */
};

#define GV_MOST_TERMS_IN_BLOCK (4 * GV_TEAM_THREADS)
#define GV_FOLD 32 /* chunks */

/* sums.cuh explains these. */
struct gv_chunk_arguments {
    struct gv_columns columns;
    struct gv_teams teams;
    const struct gv_verdict *verdict;
    const struct gv_term *terms;
    const struct gv_pair *order;
    uint32_t count;
    uint32_t chunk_size;
    uint32_t chunks;
    gpuvec_type type;
    bool whole_quads;
    bool read_once; /* no two terms share a gradient */
    uint32_t *head_rows;
    uint32_t *tail_rows;
    uint32_t *head_ends; /* by a row's leader: the chunk after the last that has a head of it */
    float *heads;
    float *tails;
    float *folds;
    float *squares; /* unless it is NULL, no row changes, and each warp leaves its squares here */
    float *sums;    /* unless it is NULL, no row changes, and its sum goes here, times `factor` */
    float factor;
    bool whole_sums; /* as whole_quads */
};

#define GV_ROWS_FOR_CHOOSER 16 /* for each thread */

struct gv_choice_arguments {
    struct gv_choice choice;
    struct gv_columns columns;
};

#endif
