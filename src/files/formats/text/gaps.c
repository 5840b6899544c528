/* SPDX-License-Identifier: MIT */
#include "files/formats/text/gaps.h"

#include "files/formats/text/numbers.h"

#include <ctype.h>

static void add(struct tally *tally, size_t line, size_t count)
{
    tally->line = tally->count ? tally->line : line;
    tally->count += count;
}

/* Whether a # that would start a comment is in a column that is left out, as #ff0000 may be. */
static bool hides_row(const struct layout *layout, struct cursor line, const char *hash)
{
    struct cell_counts counts;

    if (is_blank(hash[1]) || line.line == layout->header_line ||
        !(layout->picks.count || layout->indexed))
        return false;
    counts = count_cells(line, layout);
    return counts.cells == layout->width && counts.numbers && !counts.words;
}

/* Whether a comment is a row, apart from its first cell, which may be an unknown error. */
static bool resembles_row(const struct head *head, struct cursor at)
{
    const struct layout *layout = &head->trial.layout;
    bool prose = false;
    struct cell_counts counts;
    struct cursor ahead;
    struct cell cell;

    at.next++;
    ahead = at;
    if (at.line == layout->header_line || is_blank(*at.next) ||
        !cursor_next_cell(&ahead, EXPECT_ANYTHING, &cell) ||
        (number_under_any_mark(cell.text) && !layout_skips(layout, 0))) /* put aside on purpose */
        return false;
    for (const char *next = cell.text.begin; next < cell.text.end; next++)
        prose |= islower((unsigned char)*next) || *next == '-' || *next == '=';
    if (prose && !layout_skips(layout, 0))
        return false;
    if (layout->width == 1)
        return ahead.done && (at.line > head->first_line || layout->names.count);
    counts = count_cells(ahead, &(struct layout){.width = UNBOUNDED});
    if (layout->picks.count)
        return counts.numbers && counts.cells + 1 >= layout->width;
    return counts.numbers && !counts.words && counts.used + 1 == layout->width;
}

void gaps_judge_tail(struct gaps *gaps, const struct cursor *at)
{
    /* It may be part of a cell, as in 12#4 or 1,#ff0000. */
    if (!is_blank(at->next[-1]) && !is_blank(at->next[1]) && !ends_line(at->next[1]))
        add(&gaps->comments, at->line, 1);
}

enum gap gaps_judge(struct gaps *gaps, struct cursor line)
{
    struct cursor at = line;
    const struct head *head = gaps->head;
    const struct layout *layout = &head->trial.layout;
    const char *first = at.next + strspn(at.next, " ");
    bool above = at.line < head->first_line;
    size_t cells;

    if (!cursor_pass_empty(&at, &cells)) {
        if (above) /* It is void only under another separator. */
            add(&gaps->empty, at.line, 1);
        else if (*first == '#' && count_cells(at, layout).cells < MIN(layout->width, 2))
            add(&gaps->comments, at.line, 1); /* a word such as #CHECK! */
        else
            return GAP_NONE;
    } else if (*at.next == '#' && hides_row(layout, line, at.next)) {
        add(&gaps->hashed, at.line, cells <= 1);
        return GAP_NONE;
    } else if (*at.next == '#' && cells > 1) {
        gaps_judge_tail(gaps, &at);
    } else if (*at.next == '#') {
        at.done = false;
        add(&gaps->comments, at.line, resembles_row(head, at));
    } else if (cells <= 1) {
        add(&gaps->blank, at.line, layout->width == 1 && (!above || layout->names.count));
    } else if (head->trial.files->missing && layout->width && cells >= layout->width) {
        return GAP_MISSING;
    } else {
        add(&gaps->empty, at.line, 1);
    }
    return GAP_SKIPPED;
}

size_t gaps_end_blank(struct gaps *gaps, size_t line)
{
    const struct file_settings *files = gaps->head->trial.files;
    struct tally blank = gaps->blank;

    gaps->blank.count = 0;
    /* Below a title, an empty line is more often just that. */
    if (files->missing && (files->header || line > gaps->head->first_line))
        return blank.count;
    add(&gaps->empty, blank.line, blank.count);
    return 0;
}

static int note(const struct gaps *gaps, const struct tally *tally, const char *what)
{
    struct input *input = gaps->head->input;

    if (tally->count > 1)
        return input_note(input, "line %zu and %zu more: %s", tally->line, tally->count - 1, what);
    return tally->count ? line_note(input, tally->line, "%s", what) : EXIT_DONE;
}

int gaps_settle(const struct gaps *gaps)
{
    const struct trial *trial = &gaps->head->trial;

    if (gaps->comments.count)
        return line_fail(gaps->head->input, gaps->comments.line,
                         "what follows # may be data; if it is a comment, put a blank after the #");
    note(gaps, &gaps->empty,
         trial->files->missing
             ? "skipped as an empty row"
             : "skipped as an empty row; --missing would read it as one of missing values");
    note(gaps, &gaps->hashed, "read as a row; a blank after its # would make it a comment");
    return trial->run->status;
}
