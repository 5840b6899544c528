/* SPDX-License-Identifier: MIT */
/* The work on a dictionary's index, as the back ends and the kernels take it. */
#ifndef GV_DICT_WORK_H
#define GV_DICT_WORK_H

#include "gpuvec/dict.h"
#include "ops/moves.h"

#include <stdbool.h>
#include <stdint.h>

/* Each step is done for `count` items, in any order and at once, by gv_dict_NAME() in steps/. */
#define GV_DICT_STEPS(X) \
    X(look)    /* gives keys their rows, and flags those that are missing */ \
    X(sift)    /* leaves only the first of each missing key flagged */ \
    X(review)  /* looks again for the keys that were missing */ \
    X(link)    /* puts rows into the index */ \
    X(guess)   /* does so for keys that may not be new, and counts those that are not */ \
    X(retract) /* undoes a guess */ \
    X(clear)   /* empties the table */ \
    X(split)   /* turns each pair of slots into two */ \
    X(seek)    /* this and the rest remove keys, in this order */ \
    X(enlist) \
    X(unlink) \
    X(trace) \
    X(refill)

#define GV_DICT_GROUP 16 /* positions */

#define GV_DICT_STEP_ENUM(name) GV_DICT_##name,

enum gv_dict_step {
    GV_DICT_STEPS(GV_DICT_STEP_ENUM)
};

struct gv_dict_column {
    char *data;
    uint64_t element_size;
};

/* Where the index refers to a row that is about to move. */
struct gv_dict_referrer {
    uint32_t *link;
    uint32_t parent;  /* the link to the node that holds `link`, or 0 if a slot does */
    uint32_t is_node; /* the row's key is in a tree, and not in a slot */
};

struct gv_removal_counts {
    unsigned long long size; /* before the removal */
    unsigned long long removed;
};

/* The working memory for removing `given` keys, which steps/removal.h explains. */
struct gv_removal {
    uint64_t given;
    struct gv_removal_counts *counts;
    const struct gv_dict_column *columns; /* the keys' own among them */
    uint32_t column_count;
    uint32_t lanes; /* the items that share the copying of a row */

    /* By the position of a key. */
    uint32_t *links; /* 1 + its row, or 0 */
    uint32_t *pairs; /* the index of its pair of slots */
    uint32_t *next;  /* 1 + the position of another key of that pair, or 0 */

    /* Hash sets of 1 + positions, with 2 * `given` places each. */
    uint32_t *by_row, *by_pair;

    /* One for each position, and then one for each of the last `given` rows, from the end. */
    unsigned char *flags;
    struct gv_marks marks;

    /* These reuse the memory of `pairs` and `next`, and that of the sets. */
    uint32_t *moves; /* the links to the holes, then to the rows that fill them */
    struct gv_dict_referrer *referrers; /* one for each row that fills a hole */
};

struct gv_dict_work {
    enum gv_dict_step step;
    uint64_t count;
    gpuvec_dict_sink dict;     /* without counters, unless a push is open */
    uint64_t size;             /* the dictionary's, unless a push is open */
    uint64_t first;            /* the row, pair or position of item 0, where that can vary */
    unsigned long long *tally; /* counts the items whose step returns true; may be NULL */

    const char *keys;
    int64_t *rows;          /* may be NULL */
    bool all_new;           /* a review need not look, as the rows are those from `first` on */
    unsigned char *missing; /* a flag for each key; may be NULL */
    uint32_t *firsts;       /* for sifting: a hash set of 1 + positions, which starts as zeros */
    uint64_t first_count;

    /*
     * Where few keys are missing, each item takes a group of positions, and this has a bit for
     * each position whose key was. Sifting writes it, and the review reads it.
     */
    uint16_t *groups;
    uint64_t positions; /* in all the groups */

    struct gv_removal removal;
};

#endif
