/* SPDX-License-Identifier: MIT */
/* The work on a dictionary's index, as the back ends and the kernels take it. */
#ifndef GV_DICT_WORK_H
#define GV_DICT_WORK_H

#include "gpuvec/dict.h"

#include <stdbool.h>
#include <stdint.h>

/* Each step is done for `count` items, in any order and at once: see steps.h. */
enum gv_dict_step {
    GV_DICT_LOOK, /* gives keys their rows, and notes those that are missing */
    GV_DICT_SIFT, /* leaves only the first of each missing key noted */
    GV_DICT_LINK, /* puts rows into the index */
    GV_DICT_CLEAR /* empties the table; its items share the slots, however many there are */
};

struct gv_dict_work {
    enum gv_dict_step step;
    uint64_t count;
    gpuvec_dict_sink dict; /* without counters, unless a push is open */

    const char *keys;
    int64_t *rows;              /* may be NULL */
    bool only_unknown;          /* it looks only where the row is -1 */
    bool all_new;               /* or need not look, as the rows are those from `first_row` on */
    unsigned char *missing;     /* a flag for each key; may be NULL */
    unsigned long long *misses; /* with that, counts the flags that are set */
    uint32_t *firsts; /* for sifting: a hash set of 1 + positions, which starts as zeros */
    uint64_t first_count;

    uint64_t first_row; /* of the new ones */
};

#endif
