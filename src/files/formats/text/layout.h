/* SPDX-License-Identifier: MIT */
/* Where a table's numbers stand in its lines, and what a line holds there. */
#ifndef TEXT_LAYOUT_H
#define TEXT_LAYOUT_H

#include "files/formats/text/picks.h"

struct layout {
    char separator;
    size_t margin; /* cells at the left that must be empty */
    size_t width;  /* cells from here on must be empty; UNBOUNDED until it is known */
    bool indexed;  /* the first cell names its row */
    struct picks picks;

    struct names names; /* the header's, if there is one */
    size_t header_line;
    bool commented; /* the header is a comment */
    bool spaced;    /* and has a blank after a comma, as a sentence does */
};

/* Whether a cell is left out, and may hold anything. */
static inline bool layout_skips(const struct layout *layout, size_t cell)
{
    if (!layout->picks.count)
        return layout->indexed && cell == 0;
    return cell < layout->width && !picks_hold(&layout->picks, cell);
}

/* How many numbers a row gives. */
size_t layout_columns(const struct layout *layout);

struct cell_counts {
    size_t cells;
    size_t lead, used; /* the cells from `lead` up to `used` include all that are not empty */
    bool cut;          /* there are more, past what is in memory */
    bool labelled;     /* the first is quoted, and is a whole number or a word */

    /* The rest are among the cells that are neither empty nor left out. */
    size_t filled, quoted;
    size_t numbers, missing, damaged, words; /* each is one of these */
    size_t suspects;                         /* words that start as numbers do */
    size_t marked;                           /* words that end so too, such as >250 */
    size_t bare_numbers;                     /* without quotes */
    size_t integers;                         /* digits alone */
    bool rising, counting;                   /* all are integers: each greater, or greater by one */
    uint64_t first_integer;
    bool spaced; /* a number has a space in it */
    bool starts_as_data;
    struct span first_other; /* that is no number */
};

/* Without a layout, no cell is left out. */
struct cell_counts count_cells(struct cursor at, const struct layout *layout);

#endif
