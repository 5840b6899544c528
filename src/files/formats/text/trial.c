/* SPDX-License-Identifier: MIT */
#include "files/formats/text/trial.h"

#include <stdlib.h>

int trial_open(struct trial *trial, struct run *run)
{
    const struct file_settings *files = file_settings(run);
    struct picks *picks = &trial->layout.picks;

    *trial = (struct trial){.files = files, .run = run, .layout.separator = BLANKS};
    if (!files->columns)
        return EXIT_DONE;
    if (!names_read(&trial->items, (struct cursor){.next = files->columns, .separator = ','},
                    EXPECT_ANYTHING, false, 1))
        return fail_host_memory(run);
    picks->ranges = calloc(trial->items.count, sizeof *picks->ranges);
    picks->count = trial->items.count;
    return picks->ranges ? EXIT_DONE : fail_host_memory(run);
}

void trial_close(struct trial *trial)
{
    names_free(&trial->items);
    names_free(&trial->layout.names);
    free(trial->layout.picks.ranges);
}

static const char *separators(const struct file_settings *files)
{
    return files->separator ? "" : files->decimal_mark == ',' ? ";\t" : ";\t,";
}

static char last_separator(const struct file_settings *files)
{
    return (char)(files->separator ? files->separator : BLANKS);
}

static bool parts(const struct file_settings *files, struct cursor at, char separator)
{
    bool labelled = files->columns && at.next[strspn(at.next, " \t")] != '#';
    struct cell cell;

    at.separator = separator;
    if (!cursor_next_cell(&at, labelled ? EXPECT_ANYTHING : EXPECT_NUMBER, &cell) || at.done)
        return false;
    /* A tab after a comma only lines the columns up. */
    return separator != '\t' || files->decimal_mark == ',' || cell.quoted ||
           !span_length(cell.text) || cell.text.end[-1] != ',';
}

struct cursor likeliest(const struct file_settings *files, struct cursor at)
{
    for (const char *choice = separators(files); *choice; choice++) {
        if (parts(files, at, *choice))
            return cursor_parted(at, *choice);
    }
    return cursor_parted(at, last_separator(files));
}

bool pass_void(const struct file_settings *files, struct cursor *at)
{
    size_t cells;

    *at = likeliest(files, *at);
    return cursor_pass_empty(at, &cells);
}

struct cell_counts trial_look_below(const struct trial *trial, struct cursor at)
{
    const char *start = at.next;
    struct cell cell;

    at.separator = trial->layout.separator;
    while (cursor_next_cell(&at, EXPECT_ANYTHING, &cell))
        continue;
    while (cursor_next_line(&at) && (size_t)(at.next - start) < 2 * MAX_HEADER) {
        if (!pass_void(trial->files, &at))
            return count_cells(cursor_parted(at, trial->layout.separator), &trial->layout);
    }
    return (struct cell_counts){0};
}

static bool is_good(struct trial *trial, struct bad_pick pick)
{
    struct bad_pick *worst = &trial->bad_pick;

    if (pick.cause &&
        (pick.item != worst->item ? pick.item > worst->item : pick.cause > worst->cause))
        *worst = pick;
    return pick.cause == PICK_GOOD;
}

static void begin_layout(struct trial *trial, char separator)
{
    struct layout *layout = &trial->layout;

    names_free(&layout->names);
    *layout = (struct layout){.separator = separator, .width = UNBOUNDED, .picks = layout->picks};
}

static bool fit_without_header(struct trial *trial, struct cursor at)
{
    struct layout *layout = &trial->layout;
    const struct cell_counts *counts = &trial->counts;
    /* Unless empty cells can have a meaning, those at the edges are margins. */
    bool margins = !trial->files->missing && !layout->picks.count;

    begin_layout(trial, at.separator);
    if (!is_good(trial, picks_resolve(&layout->picks, &trial->items, &layout->names)))
        return false;
    trial->counts = count_cells(at, layout);
    layout->margin = margins ? counts->lead : 0;
    if (!counts->cut)
        layout->width = margins ? counts->used : counts->cells;
    return is_good(trial, picks_check_width(&layout->picks, layout->width));
}

/* R's write.table() quotes the names of columns and rows, and has no cell above the rows' names. */
static bool omits_corner(struct cursor header, const struct cell_counts *row)
{
    struct cell_counts counts;

    if (!row->labelled || row->quoted == row->filled)
        return false;
    counts = count_cells(header, NULL);
    return counts.quoted == counts.cells && counts.cells + 1 == row->cells;
}

/* The `row` holds the counts of all the cells of the first. */
static bool take_header(struct trial *trial, struct cursor header, const struct cell_counts *row)
{
    struct layout *layout = &trial->layout;
    const struct names *names = &layout->names;
    size_t unnamed = 0;

    begin_layout(trial, header.separator);
    if (!names_read(&layout->names, header, trial->files->header ? EXPECT_ANYTHING : EXPECT_NAME,
                    omits_corner(header, row), trial->files->header ? row->used : 0)) {
        fail_host_memory(trial->run);
        return false;
    }
    layout->width = names->count;
    layout->header_line = header.line;
    while (unnamed < names->count && !**names->sorted[unnamed])
        unnamed++;
    if (!layout->picks.count) {
        while (layout->margin < MIN(row->lead, names->count) && !*names->list[layout->margin])
            layout->margin++;
        layout->indexed = unnamed == 1 && names->count > 1 && !**names->list && !layout->margin;
    }
    return names->count && is_good(trial, picks_resolve(&layout->picks, &trial->items, names)) &&
           is_good(trial, picks_check_width(&layout->picks, layout->width));
}

/* A header fits if it names all the row's values, and nothing past the row's end. */
static bool fit_header(struct trial *trial, struct cursor at, struct cursor header,
                       const struct cell_counts *row)
{
    const struct cell_counts *counts = &trial->counts;

    if (!header.next || !take_header(trial, cursor_parted(header, at.separator), row))
        return false;
    trial->counts = count_cells(at, &trial->layout);
    return counts->used <= trial->layout.width &&
           (counts->cut || trial->layout.width <= counts->cells);
}

static bool fit_comment(struct trial *trial, struct cursor at, struct cursor comment,
                        const struct cell_counts *row)
{
    struct layout *layout = &trial->layout;
    bool asked = trial->files->header;
    struct cell_counts counts;
    struct span text;

    /* As one cell, any comment would fit a line such as 2020,2021. */
    if (!comment.next ||
        (row->cells == 1 && likeliest(trial->files, at).separator != last_separator(trial->files)))
        return false;
    comment.separator = at.separator;
    /* A column may be named #. */
    if (!asked || comment.next[1] != at.separator || !fit_header(trial, at, comment, row)) {
        comment.next += strspn(comment.next, "# \t");
        if (!fit_header(trial, at, comment, row))
            return false;
    }
    text = rest_of_line(comment.next);
    counts = count_cells(comment, NULL);
    layout->commented = true;
    layout->spaced = memmem(text.begin, span_length(text), ", ", 2);
    /* A comment that nobody has called a header must not get a row refused. */
    return asked ||
           (counts.words == layout->width && names_are_distinct(&layout->names) &&
            (trial->files->missing || trial->counts.used - trial->counts.lead == layout->width));
}

static bool fit(struct trial *trial, struct cursor at, const struct candidates *above)
{
    const struct names *names = &trial->layout.names;
    struct cell_counts row = count_cells(at, NULL);

    if (trial->files->header)
        return fit_header(trial, at, above->last, &row) ||
               fit_comment(trial, at, above->first_comment, &row) ||
               fit_comment(trial, at, above->comment, &row);
    if (fit_header(trial, at, above->last, &row) && names_are_distinct(names))
        return true;
    /* The last title may be the units, below the names. */
    if (!row.lead && fit_header(trial, at, above->previous, &row) && names_are_distinct(names) &&
        count_cells(cursor_parted(above->last, at.separator), NULL).used == names->count)
        return true;
    return fit_header(trial, at, above->last, &row) ||
           fit_comment(trial, at, above->comment, &row) || fit_without_header(trial, at);
}

static bool is_row(const struct trial *trial, struct cursor at)
{
    const struct cell_counts *counts = &trial->counts;
    bool headed = trial->layout.names.count > (trial->files->header ? 0 : 1);
    struct cell_counts below;

    if (counts->words || headed)
        return !counts->words;
    if (!counts->missing && !counts->damaged)
        return counts->numbers;
    below = trial_look_below(trial, at); /* A title may be "None" or "2020 - 2024". */
    return !below.words && (!below.cells || below.cells == counts->cells || counts->damaged);
}

/* 10 200,5 is two numbers either way, but a decimal comma is likelier than thousands marks. */
static bool blanks_are_likelier(const struct trial *trial, struct cursor at)
{
    return at.separator == ',' && trial->counts.spaced && !trial->files->separator &&
           !trial->files->decimal_mark && !count_cells(cursor_parted(at, BLANKS), NULL).words;
}

enum verdict trial_run(struct trial *trial, struct cursor at, const struct candidates *above)
{
    const struct file_settings *files = trial->files;
    char choices[8], *end = choices, first_fit = '\0';

    for (const char *choice = separators(files); *choice; choice++) {
        if (parts(files, at, *choice))
            *end++ = *choice;
    }
    *end++ = last_separator(files);
    if (files->header && !files->separator) /* The name of a lone column may have blanks. */
        *end++ = NO_SEPARATOR;
    for (const char *choice = choices; choice < end; choice++) {
        at.separator = *choice;
        if (!fit(trial, at, above))
            continue;
        trial->picked = true;
        if (is_row(trial, at) && !blanks_are_likelier(trial, at))
            return VERDICT_ROW;
        /* Any header fits any line as one cell. */
        if (!first_fit && (choice == choices || trial->layout.width > 1 || !files->header))
            first_fit = *choice;
    }
    return first_fit && fit(trial, cursor_parted(at, first_fit), above) ? VERDICT_WORDS
                                                                        : VERDICT_MISFIT;
}

bool trial_run_rowless(struct trial *trial, struct cursor header)
{
    return take_header(trial, likeliest(trial->files, header), &(struct cell_counts){0});
}
