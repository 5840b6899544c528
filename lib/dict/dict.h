/* SPDX-License-Identifier: MIT */
/* A dictionary is three arrays. gpuvec/dict.h draws them. */
#ifndef GV_DICT_H
#define GV_DICT_H

#include "array/mark.h"
#include "dict/work.h"

struct gpuvec_dict {
    gpuvec *keys;
    gpuvec *nodes; /* as many as there are keys */
    gpuvec *table; /* its size is the heading and the slots */
    uint64_t seed;
    bool stale; /* the index has to be rebuilt before its next use */

    /* While a push is open. */
    gpuvec_sink sink;      /* of the keys */
    gpuvec *graph_scratch; /* the working memory of captured removals, or NULL */
};

/* life.c */

/* gpuvec_dict_create(), but the options may let the keys and the nodes spill. */
gpuvec_status gv_dict_create(gpuvec_dict **out, gpuvec_device *device, size_t key_size,
                             const gpuvec_options *options);
/* Frees a dictionary that no kernel uses any more, and closes its push if one is open. */
void gv_dict_dispose(gpuvec_dict *d);
/* Forgets the rows from `size` on, in a dictionary at rest. The index is then stale. */
void gv_dict_truncate(gpuvec_dict *d, size_t size);

/* Each refuses with a message that names `caller`. */

/* NULL. */
gpuvec_status gv_dict_check(const gpuvec_dict *d, const char *caller);
/* That, and a dictionary with an open push. */
gpuvec_status gv_dict_at_rest(const gpuvec_dict *d, const char *caller);
/* NULL, and an open push with a shared column, whose rows must stay. */
gpuvec_status gv_dict_removable(const gpuvec_dict *d, const char *caller);
/* Arrays that cannot have a row for each key of a dictionary at rest. */
gpuvec_status gv_dict_check_columns(const gpuvec_dict *d, gpuvec *const *columns, size_t count,
                                    const char *caller);

/* index.c */

static inline size_t gv_dict_slots(const gpuvec_dict *d)
{
    return d->table->size - GPUVEC_DICT_HEADING;
}

gpuvec_dict_view gv_dict_view(const gpuvec_dict *d);
/* The view, with the push's part if one is open. */
gpuvec_dict_sink gv_dict_describe(const gpuvec_dict *d);
/* Queues a step. The work needs no `dict` or `size`, and may be empty. */
gpuvec_status gv_dict_queue(const gpuvec_dict *d, struct gv_dict_work work, gpuvec_stream stream);
/* Tells kernels the table's size. */
gpuvec_status gv_dict_write_heading(const gpuvec_dict *d, gpuvec_stream stream);
/* Comes before any use of the dictionary's memory. It rebuilds the index if that is stale. */
gpuvec_status gv_dict_mend(gpuvec_dict *d, gpuvec_stream stream);

/* capacity.c */

/* Whether that many keys would leave the table uncrowded. */
bool gv_dict_suits(const gpuvec_dict *d, size_t keys);
/* The size of the smallest table that suits that many keys, in whole granules. */
size_t gv_dict_least_entries(const gpuvec_device *device, size_t keys);
/* The keys that a table must suit for as long as a push is open. */
size_t gv_dict_pushing_keys(const gpuvec_device *device);

/*
 * Makes the table suit that many keys, at rest or in a push, and does not wait. A crowded table is
 * only slower, so a lack of memory is no error. After a failure the index may be stale.
 */
gpuvec_status gv_dict_widen(gpuvec_dict *d, size_t keys, gpuvec_stream stream);
/* The same, and then links the rows from `first` on, which are not yet in the index. */
gpuvec_status gv_dict_take_in(gpuvec_dict *d, size_t first, size_t keys, gpuvec_stream stream);

/* What a call that adds keys or memory has to put back if it fails. */
struct gv_dict_mark {
    struct gv_array_mark keys, nodes, table;
};
struct gv_dict_mark gv_dict_mark(const gpuvec_dict *d);

/* These two are for a dictionary at rest, and may wait for the stream. */

/* Undoes as much of the table's widening since the mark as was for keys that never came. */
gpuvec_status gv_dict_narrow(gpuvec_dict *d, const struct gv_dict_mark *mark, gpuvec_stream stream);
void gv_dict_roll_back(gpuvec_dict *d, const struct gv_dict_mark *mark, gpuvec_stream stream);

#endif
