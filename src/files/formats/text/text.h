/* SPDX-License-Identifier: MIT */
/*
 * Reading text: lines.c cuts the file into lines, cells.c a line into cells, and numbers.c reads
 * a cell. titles.c finds the first row and its separator, table.c checks the rows against it,
 * and values.c stores their numbers.
 */
#ifndef FILES_TEXT_H
#define FILES_TEXT_H

#include "files/formats/format.h"

#include <sys/param.h>

#define MAX_NUMBER 512 /* characters; "%f" of the largest double takes 316 */
#define EXCERPT 60     /* how much of a cell or line a message shows */

/* As separators. */
#define BLANKS ' '
#define NO_SEPARATOR '\n'

struct span {
    const char *begin, *end;
};

static inline size_t span_length(struct span span)
{
    return (size_t)(span.end - span.begin);
}

/* The arguments for a "%.*s". */
#define SHOWN(span) (int)MIN(span_length(span), EXCERPT), (span).begin

#define line_fail(input, line, format, ...) \
    input_fail(input, "line %zu: " format, line, ##__VA_ARGS__)

/* lines.c */

struct lines {
    struct input *input;
    char *buffer, *next, *end;
    bool drained;     /* the file has no more for the buffer */
    bool skipping;    /* the rest of this line is of no use */
    size_t number;    /* from 1 */
    struct span text; /* without comment and line end; it begins at NULL after the last line */
    bool whole;       /* else the line goes on, past what the buffer holds */
};

int lines_open(struct lines *lines, struct input *input);
void lines_close(struct lines *lines);
int lines_next(struct lines *lines);

/* Goes on with a line that was not whole, from a place in its text. */
int lines_continue(struct lines *lines, const char *from);

/* cells.c */

struct cells {
    struct span rest;
    char separator;
    bool whole; /* else the last cell may be cut, and is left in `rest` */
    bool done;
};

/* The next cell, without the blanks and quotes around it. After the last it begins at NULL. */
struct span cells_next(struct cells *cells);

/* Whether the text starts with one of a spreadsheet's errors, such as #N/A. */
bool is_spreadsheet_error(const char *text);

/* numbers.c */

struct number {
    double value;    /* rounded correctly */
    uint64_t digits; /* the size is digits * 10^exponent, if `exact` */
    long exponent;
    bool exact;
    bool negative;
    bool integer; /* as written: digits alone */
    bool special; /* nan or inf, by name */
};

/* A `decimal_mark` of 0 is a point that nobody has confirmed, and allows no thousands marks. */
bool number_read(struct span cell, char decimal_mark, struct number *number);

/* Whether a cell is a number under either decimal mark. */
bool number_under_any_mark(struct span cell);

/* The size of a number that is whole, however it is written, and below 2^64. */
bool number_whole(const struct number *number, uint64_t *size);

/* titles.c */

struct titles {
    struct title *list;
    size_t count;
    char *last; /* all of its text */
};

/* Stops at the first row of numbers, or else after the last line. */
int titles_skip(struct titles *titles, struct lines *lines, char *separator);

/* How many cells the last title has, as a header. */
size_t titles_width(const struct titles *titles, char separator);

/* Names the titles, unless the run has failed, and frees them. */
void titles_close(struct titles *titles, const struct input *input);

/* values.c */

#define VALUE_BATCH 8192

struct values {
    struct input *input;
    struct store *store;
    size_t start;     /* in the store */
    bool open_type;   /* i64 so far, but f64 if a fraction comes */
    bool minus_zero;  /* one has been stored, as INT64_MIN */
    bool lowest;      /* INT64_MIN itself has been */
    size_t huge_line; /* of an integer past i64, while there is no fraction to excuse it */
    size_t count;     /* in the batch */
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

/* For text.c, from table.c and write.c */

int text_decode(struct input *input, struct store *store);
char *text_encode(const struct output *output, char *to, size_t first, const void *elements,
                  size_t count);

#endif
