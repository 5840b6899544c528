/* SPDX-License-Identifier: MIT */
/* Mapped storage's own state. Nothing outside this folder includes it. */
#ifndef GV_MAPPED_H
#define GV_MAPPED_H

#include "storage/storage.h"

struct gv_mapped {
    struct gv_store store;
    struct gv_range *range;
    struct gv_mapped_plan plan;

    /* While suspended. */
    size_t missing; /* the bytes from the start that have no memory */
    size_t restore; /* how many of them get contents on resuming */
    char *saved;    /* those contents, or NULL for zeros */
};

static inline struct gv_mapped *gv_mapped(struct gv_store *store)
{
    return (struct gv_mapped *)store;
}

/* place.c: puts memory behind all of [from, to) or none. Spare memory stops where it would spill.
 */
gpuvec_status gv_mapped_place(struct gv_mapped *mapped, size_t from, size_t to, enum gv_need need);
/* Moves spilled pieces to the device for as long as it has room. The stream is idle. */
gpuvec_status gv_mapped_bring_home(struct gv_mapped *mapped, gpuvec_stream stream);

/* sleep.c */
gpuvec_status gv_mapped_suspend(struct gv_store *store, gpuvec_contents contents, size_t bytes,
                                gpuvec_stream stream);
gpuvec_status gv_mapped_resume(struct gv_store *store, gpuvec_stream stream);
void gv_mapped_free_saved(struct gv_mapped *mapped);

#endif
