/* SPDX-License-Identifier: MIT */
/* Comments and empty lines among the rows. A comment that may be data is refused. */
#ifndef TEXT_GAPS_H
#define TEXT_GAPS_H

#include "files/formats/text/head.h"

struct tally {
    size_t count;
    size_t line; /* of the first */
};

struct gaps {
    const struct head *head;
    struct tally blank;    /* lines in a lone column, which are cells only if a row follows */
    struct tally empty;    /* rows that were skipped */
    struct tally comments; /* that may be data */
    struct tally hashed;   /* rows that may be comments */
};

enum gap {
    GAP_NONE, /* the line is a row */
    GAP_SKIPPED,
    GAP_MISSING /* it is a row of missing values */
};

/* Judges the line that starts at the cursor. */
enum gap gaps_judge(struct gaps *gaps, struct cursor line);

/* Before a row, which is in this line. Returns how many missing values come before it. */
size_t gaps_end_blank(struct gaps *gaps, size_t line);

/* For a comment that ends a line with cells. */
void gaps_judge_tail(struct gaps *gaps, const struct cursor *at);

int gaps_settle(const struct gaps *gaps);

#endif
