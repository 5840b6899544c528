/* SPDX-License-Identifier: MIT */
#include "files/formats/text/layout.h"

#include "files/formats/text/numbers.h"
#include "files/formats/text/words.h"

size_t layout_columns(const struct layout *layout)
{
    const struct picks *picks = &layout->picks;
    size_t columns = 0;

    for (size_t i = 0; i < picks->count; i++)
        columns += MIN(picks->ranges[i].end, layout->width) - picks->ranges[i].first;
    return picks->count ? columns : layout->width - layout->margin - layout->indexed;
}

static void count_integer(struct cell_counts *counts, struct span text, uint64_t *last)
{
    struct number number;

    if (!number_read(text, '\0', &number) || !number.integer || number.negative) {
        counts->rising = counts->counting = false;
        return;
    }
    if (counts->integers++ == 0) {
        counts->first_integer = number.digits;
    } else {
        counts->rising &= number.digits > *last;
        counts->counting &= number.digits == *last + 1;
    }
    *last = number.digits;
}

static void count_cell(struct cell_counts *counts, const struct cell *cell)
{
    struct span text = cell->text;
    size_t *kind = &counts->words;

    if (number_under_any_mark(text))
        kind = &counts->numbers;
    else if (!span_length(text) || word_is_missing(text))
        kind = &counts->missing;
    else if (word_is_touching(text) ||
             (span_length(text) > MAX_NUMBER && word_resembles_number(text)))
        kind = &counts->damaged;
    else
        counts->suspects += word_resembles_number(text);
    counts->marked += kind == &counts->words && word_resembles_number(text) &&
                      strchr("0123456789%)", text.end[-1]);
    ++*kind;
    counts->quoted += cell->quoted;
    if (counts->filled++ == 0)
        counts->starts_as_data = kind != &counts->words || counts->suspects;
    if (kind == &counts->numbers) {
        counts->bare_numbers += !cell->quoted;
        counts->spaced |= span_holds(text, ' ');
    } else if (!counts->first_other.begin) {
        counts->first_other = text;
    }
}

static bool is_label(const struct cell *cell)
{
    struct number number;

    return cell->quoted &&
           (number_read(cell->text, '\0', &number) ? number.integer
                                                   : !number_under_any_mark(cell->text));
}

struct cell_counts count_cells(struct cursor at, const struct layout *layout)
{
    struct cell_counts counts = {.rising = true, .counting = true};
    uint64_t last = 0;

    for (;; counts.cells++) {
        bool skipped = layout && layout_skips(layout, counts.cells);
        struct cell cell;
        bool more = cursor_next_cell(&at, skipped ? EXPECT_ANYTHING : EXPECT_NUMBER, &cell);

        counts.cut = at.done && at.next == at.cut;
        if (!more || (counts.cut && counts.cells))
            return counts;
        /* A lone "" is how CSV tells an empty cell from an empty line. */
        if (!span_length(cell.text) && !(cell.quoted && counts.cells == 0 && at.done))
            continue;
        if (counts.used == 0)
            counts.lead = counts.cells;
        if (counts.cells == 0)
            counts.labelled = is_label(&cell);
        counts.used = counts.cells + 1;
        if (!skipped) {
            count_cell(&counts, &cell);
            count_integer(&counts, cell.text, &last);
        }
    }
}
