/* SPDX-License-Identifier: MIT */
/* What stands above the first row. */
#ifndef TEXT_HEAD_H
#define TEXT_HEAD_H

#include "files/formats/text/trial.h"

struct title {
    size_t line;
    char excerpt[EXCERPT + 1];
    char word[EXCERPT + 1]; /* the first that keeps it from being a row */
    size_t cells;
    bool mixed; /* it has numbers too, or stands where they should */
    bool starts_as_data;
};

struct head {
    struct input *input;
    struct trial trial; /* in the end, of the first row */
    struct title *titles;
    size_t count;
    struct candidates above;
    char *texts[2];    /* of the last two titles */
    size_t first_line; /* of the first row, or SIZE_MAX if there is none */
    size_t comment;    /* the line of the last comment above that, or 0 */
    bool doubted;      /* there is none, and the last title may be mere words */

    /* Whether the first row may be names. */
    enum {
        NAMES_UNLIKELY,
        NAMES_IF_ALONE, /* if no other row has an integer */
        NAMES_LIKELY
    } numbered;
};

/* Leaves the cursor below the last title, which may be above empty rows and comments. */
int head_read(struct head *head, struct lines *lines);
void head_close(struct head *head);

/* Whether the line at `text` is the header again, to the letter. */
bool head_is_repeated(const struct head *head, const char *text);

/* What to do about a first row that is names. */
const char *head_advice(const struct head *head);

#define ABOUT_LABELS "; if its column holds labels, pick the others with --columns"

#endif
