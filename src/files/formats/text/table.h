/* SPDX-License-Identifier: MIT */
/* The state of reading the rows, and what can be said against them. */
#ifndef TEXT_TABLE_H
#define TEXT_TABLE_H

#include "files/formats/text/gaps.h"
#include "files/formats/text/values.h"

struct table {
    struct input *input;
    const struct file_settings *files;
    struct lines *lines;
    const struct head *head;
    struct layout *layout;
    struct values *values;
    struct gaps gaps;
    struct number missing;
    struct span missing_text;
    size_t rows;
    size_t line;     /* where this row starts */
    size_t integers; /* how many numbers were digits alone */
    size_t repeat;   /* the first line that may be the header again, or 0 */
    bool ambiguous;  /* so far, each row could also be one number */
    char plain_mark; /* the decimal mark, unless it is the separator too */
    char first_row[EXCERPT + 1];
};

int fail_cell(const struct table *table, struct span cell);
int fail_empty(const struct table *table, size_t line, size_t cell);
int fail_ragged(const struct table *table, size_t cells);

/* For a cell that is not empty, where the first row has a margin or has ended. */
int fail_stray(const struct table *table, size_t index, struct span cell);

/* For a row of numbers that is the header's line again, as when tables are appended to one file. */
int judge_repeated_header(struct table *table);

/* For `ambiguous`: before the rows, and of each. */
bool starts_ambiguous(const struct table *table);
bool could_be_one_number(struct cursor at);

/* After the last row: refuses an ambiguous table, and notes what else is in doubt. */
int table_settle_doubts(const struct table *table);

#endif
