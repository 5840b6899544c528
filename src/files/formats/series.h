/* SPDX-License-Identifier: MIT */
/* What the inputs of one run have in common. */
#ifndef FILES_SERIES_H
#define FILES_SERIES_H

#include "files/array/form.h"
#include "files/array/names.h"
#include "files/io/notes.h"

struct header {
    struct names names;
    const struct source *source; /* NULL if there is no header */
    size_t line;
    bool stacked; /* the line above fits too, so this one may be units */
};

struct series {
    struct notes notes;
    struct header model;   /* the first above any rows, which gives the columns their order */
    struct header other;   /* the last above rows whose names are not the model's */
    struct header rowless; /* the first above none, which serves where there is no model */
    struct header doubted; /* above no rows, and mere words unless the model is the same */
};

/* May take over the names. */
int series_add_rowless(struct series *series, struct header *header, bool doubted);

/* After the last input has been read: refuses a header that is still in doubt. */
int series_check(const struct series *series);

/* Does that too, prints the notes, and sets the names to write above the columns, or NULL. */
int series_settle(struct series *series, struct run *run, const struct form *form,
                  const struct names **names);

void series_close(struct series *series, struct run *run);

#endif
