/* SPDX-License-Identifier: MIT */
/* A dictionary is three arrays. gpuvec/dict.h draws them. */
#ifndef GV_DICT_H
#define GV_DICT_H

#include "array/array.h"
#include "dict/work.h"

struct gpuvec_dict {
    gpuvec *keys;
    gpuvec *nodes; /* as many as there are keys */
    gpuvec *table; /* its size is the heading and the slots */
    uint64_t seed;
    bool stale;       /* a failure has left the index to be rebuilt before its next use */
    gpuvec_sink sink; /* of the keys, while they have a push open */
};

/* Each refuses with a message that names `caller`: NULL, and then a dictionary with an open push.
 */
gpuvec_status gv_dict_check(const gpuvec_dict *d, const char *caller);
gpuvec_status gv_dict_at_rest(const gpuvec_dict *d, const char *caller);

/* index.c */

gpuvec_dict_sink gv_dict_describe(const gpuvec_dict *d);
/* Queues a step. The work needs no `dict`, and may be empty. */
gpuvec_status gv_dict_queue(const gpuvec_dict *d, struct gv_dict_work work, gpuvec_stream stream);
/* Rebuilds the index if it is stale. */
gpuvec_status gv_dict_mend(gpuvec_dict *d, gpuvec_stream stream);
/* Gives the table at least that many slots, or as many as fit with ease. The index is then stale.
 */
gpuvec_status gv_dict_widen(gpuvec_dict *d, size_t slots, gpuvec_stream stream);
/*
 * Puts the rows from `first` on into the index. If they crowd the table it is widened, and then
 * also for the `likely` number of keys that the caller expects in the end.
 */
gpuvec_status gv_dict_take_in(gpuvec_dict *d, size_t first, size_t likely, gpuvec_stream stream);
/* Whether the table is far wider than its keys need. */
bool gv_dict_is_sparse(const gpuvec_dict *d);

#endif
