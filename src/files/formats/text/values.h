/* SPDX-License-Identifier: MIT */
/* Stores numbers as elements. */
#ifndef TEXT_VALUES_H
#define TEXT_VALUES_H

#include "files/formats/text/lines.h"
#include "files/formats/text/numbers.h"

#define VALUE_BATCH 8192

struct values {
    struct input *input;
    struct store *store;
    size_t start;    /* in the store */
    bool open_type;  /* i64 so far, but f64 if a fraction comes */
    bool minus_zero; /* one has been stored, as INT64_MIN */
    bool lowest;     /* INT64_MIN itself has been */
    bool past_u64;   /* the huge one is */

    /* The lines of the first of each, or 0. */
    size_t huge_line;     /* an integer past i64, while there is no fraction to excuse it */
    size_t rounded_line;  /* an integer that the float type does not hold */
    size_t vanished_line; /* a number that it holds only as 0 */
    size_t grouped_line;  /* one like 1.250; SIZE_MAX after a fraction that is not like it */

    size_t count; /* in the batch */
    union {
        uint64_t integers[VALUE_BATCH];
        double doubles[VALUE_BATCH];
    };
    void *packed;
};

int values_open(struct values *values, struct input *input, struct store *store);
int values_add(struct values *values, const struct number *number, struct span cell, size_t line);
int values_finish(struct values *values);
void values_close(struct values *values);

/* After they are finished: gives column i of each row the value that column order[i] had. */
int values_reorder(const struct values *values, const size_t *order, size_t columns);

#endif
