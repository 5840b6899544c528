/* SPDX-License-Identifier: MIT */
/* Tries a line as a table's first row, with each separator and each possible header. */
#ifndef TEXT_TRIAL_H
#define TEXT_TRIAL_H

#include "files/formats/text/layout.h"
#include "files/formats/text/lines.h"

/* The lines above, each at NULL if there is none. */
struct candidates {
    struct cursor last, previous; /* titles */
    struct cursor comment,
        first_comment; /* since the last title; the second only on the first line */
};

struct trial {
    const struct file_settings *files;
    struct run *run;
    struct names items; /* of --columns */
    struct bad_pick bad_pick;
    bool picked; /* the items have fitted some line, so `bad_pick` is not to blame */

    /* Of the last line that was tried, or of its likeliest reading if it is no row. */
    struct layout layout;
    struct cell_counts counts;
};

int trial_open(struct trial *trial, struct run *run);
void trial_close(struct trial *trial);

enum verdict {
    VERDICT_MISFIT, /* no layout fits, or there was no memory */
    VERDICT_WORDS,
    VERDICT_ROW
};

enum verdict trial_run(struct trial *trial, struct cursor at, const struct candidates *above);

/* Lays out a table that has this header and no row. */
bool trial_run_rowless(struct trial *trial, struct cursor header);

/* The cursor with the first separator that parts the line. */
struct cursor likeliest(const struct file_settings *files, struct cursor at);

/* Passes over a line that holds only separators and a comment, up to that comment. */
bool pass_void(const struct file_settings *files, struct cursor *at);

/* The counts for the next line that is not void, with no cells if there is none. */
struct cell_counts trial_look_below(const struct trial *trial, struct cursor at);

#endif
