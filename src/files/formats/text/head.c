/* SPDX-License-Identifier: MIT */
#include "files/formats/text/head.h"

#include <stdlib.h>

#define MAX_TITLES 1000

static int status_of(const struct head *head)
{
    return head->trial.run->status;
}

/* Also finds the comments among them. Returns false if they go on too long. */
static bool pass_voids(struct head *head, struct cursor *at)
{
    struct candidates *above = &head->above;
    const char *start = at->next;

    above->comment.next = above->first_comment.next = NULL;
    for (; *at->next && pass_void(head->trial.files, at); cursor_next_line(at)) {
        if ((size_t)(rest_of_line(at->next).end - start) >= MAX_HEADER)
            return false;
        if (*at->next != '#' || (head->trial.files->header && head->count))
            continue;
        above->comment = (struct cursor){.next = at->next, .line = at->line};
        head->comment = at->line;
        if (!above->first_comment.next)
            above->first_comment = above->comment;
    }
    return true;
}

/* Finds the next line that is not void. Those before it are kept for gaps.c, if they fit. */
static int find_line(struct head *head, struct lines *lines, struct cursor *at)
{
    for (*at = lines->at; !pass_voids(head, at); *at = lines->at) {
        if (line_note(head->input, lines->at.line,
                      "skipped up to line %zu, as comments and empty rows", at->line))
            return status_of(head);
        lines->at = *at;
        if (lines_next(lines, HEAD_AHEAD))
            return EXIT_FILE;
    }
    return EXIT_DONE;
}

static int add_title(struct head *head, struct lines *lines, struct cursor at, enum verdict verdict)
{
    const struct trial *trial = &head->trial;
    bool fitted = verdict != VERDICT_MISFIT;
    struct cell_counts counts = fitted ? trial->counts : count_cells(at, NULL);
    struct span text = rest_of_line(at.next);
    struct span word = counts.first_other.begin ? counts.first_other : text;
    struct title *title;
    struct cell cell;

    if (!head->titles)
        head->titles = malloc(MAX_TITLES * sizeof *head->titles);
    if (!head->titles)
        return fail_host_memory(trial->run);
    title = &head->titles[head->count++];
    *title = (struct title){.line = at.line, .cells = counts.cells};
    title->mixed = counts.numbers || (fitted && trial->items.count && trial->layout.names.count);
    title->starts_as_data = counts.starts_as_data;
    snprintf(title->excerpt, sizeof title->excerpt, "%.*s", SHOWN(text));
    snprintf(title->word, sizeof title->word, "%.*s", SHOWN(word));

    for (lines->at = at; cursor_next_cell(&lines->at, EXPECT_ANYTHING, &cell);)
        continue;
    text.end = lines->at.next;
    if (span_length(text) > MAX_HEADER && trial->files->header)
        return line_fail(head->input, at.line, "the header is longer than the limit of %s",
                         size_text(MAX_HEADER).text);
    free(head->texts[1]);
    head->texts[1] = head->texts[0];
    head->texts[0] = strndup(text.begin, span_length(text) > MAX_HEADER ? 0 : span_length(text));
    head->above.previous = head->above.last;
    head->above.last = (struct cursor){.next = head->texts[0], .line = at.line};
    return head->texts[0] ? lines_next(lines, HEAD_AHEAD) : fail_host_memory(trial->run);
}

/* Whether a line of numbers is a header all the same. If that is only likely, sets `numbered`. */
static bool numbers_name_columns(struct head *head, struct cursor at)
{
    const struct cell_counts *counts = &head->trial.counts;
    uint64_t first = counts->first_integer;
    bool enumerates = counts->counting && (first == 0 || (first >= 1900 && first <= 2100));
    struct cell_counts below;
    bool set_off;

    if (head->trial.layout.names.count || counts->numbers < counts->filled)
        return false;
    below = trial_look_below(&head->trial, at);
    set_off = counts->quoted == counts->filled && below.bare_numbers;
    /* R and spreadsheets quote names. pandas numbers its columns, and puts an index before them. */
    if ((set_off && counts->integers == counts->filled) ||
        (enumerates && counts->lead == 1 && below.lead == 0 && below.cells == counts->cells))
        return true;
    if (set_off || (enumerates && counts->filled > 1))
        head->numbered = NAMES_LIKELY;
    else if (enumerates || (counts->rising && counts->filled > 1))
        head->numbered = NAMES_IF_ALONE;
    return false;
}

bool head_is_repeated(const struct head *head, const char *text)
{
    const struct layout *layout = &head->trial.layout;
    const struct cursor *header =
        head->above.last.line == layout->header_line ? &head->above.last : &head->above.previous;
    const char *next = header->next;

    if (!layout->names.count || layout->commented || !next)
        return false;
    for (; *next && *next == *text; next++)
        text++;
    return !*next && ends_line(*text);
}

const char *head_advice(const struct head *head)
{
    return head->count ? "start it with #" : "use --header";
}

static const char *about_labels(const struct head *head, const struct title *title)
{
    return title->mixed && !head->trial.items.count ? ABOUT_LABELS : "";
}

/* Fortran fills a field with asterisks if its number does not fit. A ruler has them too. */
static bool has_overflowed(const struct head *head, size_t cells)
{
    const char *line = head->above.last.next;
    size_t columns = head->trial.counts.filled;

    if (!strstr(line, "**") || line[strspn(line, "*0123456789+-.eEdD,; \t")])
        return false;
    return strchr(line, '.') || (cells == columns && (columns > 1 || head->count == 1));
}

/* To skip a damaged row as a title would lose data. */
static int check_titles(const struct head *head)
{
    const struct layout *layout = &head->trial.layout;
    const struct cell_counts *row = &head->trial.counts;
    const struct title *last = &head->titles[head->count - 1], *first = head->titles;
    struct cell_counts counts =
        count_cells(cursor_parted(head->above.last, layout->separator), layout);
    size_t others = counts.filled - counts.numbers, width = layout->names.count;
    bool full = counts.filled == row->filled;
    bool mostly_data = 2 * (counts.filled - counts.words + counts.suspects) > row->filled;
    /* Names differ, but a word such as ND may stand in every cell. A ruler is no word. */
    bool all_alike = last->line == layout->header_line && width > 1 &&
                     !strchr("-=*", *last->word) &&
                     strcmp(*layout->names.sorted[0], *layout->names.sorted[width - 1]) == 0;
    /* A number may be part of a phrase such as "Run 3", so it takes two of these signs. */
    int signs =
        counts.starts_as_data + (counts.integers < counts.numbers) +
        (counts.cells == row->cells || (counts.numbers == row->filled && others <= row->filled)) +
        (full && layout->separator != BLANKS) + (last > first && last[-1].cells == row->cells);
    bool doubtful = (counts.starts_as_data && counts.numbers > others) || (full && mostly_data) ||
                    (counts.numbers + counts.marked && signs >= 2) || all_alike ||
                    has_overflowed(head, counts.filled);

    while (first < last && !(first->starts_as_data && first->mixed && first->cells == row->cells))
        first++;
    if (first == last &&
        (!doubtful || !others || (counts.quoted == counts.filled && row->bare_numbers)))
        return EXIT_DONE;
    while (first > head->titles && first[-1].mixed && first[-1].cells == last->cells)
        first--;
    /* One of several such lines is a row, and so is one with numbers right below a header. */
    if (first < last || (counts.numbers && last > head->titles && last[-1].cells == last->cells))
        return line_fail(head->input, first->line, "'%s' is not a number%s", first->word,
                         first < last ? about_labels(head, first) : "");
    return line_fail(head->input, last->line,
                     "'%.*s' is not a number; if the line is a title, start it with #%s",
                     SHOWN(counts.first_other),
                     head->count == 1 ? ", and if it names the columns, use --header" : "");
}

static int fail_pick(const struct head *head)
{
    static const char *const causes[] = {
        [PICK_UNKNOWN] = "is neither a name in the header nor a number from 1",
        [PICK_BEYOND] = "goes past the last column",
        [PICK_SHARED] = "is the name of several columns; give a number",
        [PICK_TWICE] = "picks a column a second time"};
    const struct trial *trial = &head->trial;

    if (trial->bad_pick.cause == PICK_UNKNOWN && head->comment && !trial->files->header)
        return line_fail(head->input, head->comment,
                         "a line that starts with # is a comment, so '%.*s' in --columns names no "
                         "column; if the line is a header, use --header",
                         EXCERPT, trial->items.list[trial->bad_pick.item]);
    return input_fail(head->input, "'%.*s' in --columns %s", EXCERPT,
                      trial->items.list[trial->bad_pick.item], causes[trial->bad_pick.cause]);
}

static int fail_under_header(const struct head *head, struct cursor at)
{
    size_t cells = count_cells(at, NULL).used;
    struct cursor header = cursor_parted(head->above.last, at.separator);
    size_t names =
        count_cells(cells > 1 ? header : likeliest(head->trial.files, header), NULL).used;

    if (head->trial.bad_pick.cause && (cells == names || head->trial.bad_pick.cause != PICK_BEYOND))
        return fail_pick(head);
    return line_fail(head->input, at.line,
                     "the row has %zu cell%s, and the header in line %zu has %zu", cells,
                     cells == 1 ? "" : "s", header.line, names);
}

/* With no row below them, the titles are a header or a mistake. */
static int end_without_rows(struct head *head, bool too_many)
{
    struct trial *trial = &head->trial;
    const struct title *last = &head->titles[head->count - 1], *blamed = head->titles;

    while (blamed < last && !blamed->mixed)
        blamed++;
    if (trial->files->header || (!too_many && !blamed->mixed && !last->starts_as_data)) {
        bool fits = trial_run_rowless(trial, head->above.last);

        head->doubted =
            !trial->files->header && (head->count > 1 || trial->layout.separator == BLANKS);
        if (fits || status_of(head))
            return status_of(head);
        trial->picked = false;
    }
    if (trial->bad_pick.cause && !trial->picked)
        return fail_pick(head);
    blamed = blamed->mixed ? blamed : head->titles;
    return line_fail(head->input, blamed->line,
                     "'%s' is not a number, and none of the first %zu lines holds only numbers%s",
                     blamed->word, last->line + too_many, about_labels(head, blamed));
}

int head_read(struct head *head, struct lines *lines)
{
    struct run *run = lines->input->source.run;
    bool asked = file_settings(run)->header;
    struct cursor at;

    *head = (struct head){.input = lines->input, .first_line = SIZE_MAX};
    if (trial_open(&head->trial, run))
        return run->status;
    /* A first line such as sep=; names the separator for Excel. It is never a header. */
    if (strncmp(lines->at.next, "sep=", 4) == 0 && span_length(rest_of_line(lines->at.next)) == 5 &&
        lines_next(lines, HEAD_AHEAD))
        return run->status;
    while (!find_line(head, lines, &at) && *at.next) {
        enum verdict verdict = trial_run(&head->trial, at, &head->above);

        if (run->status)
            return run->status;
        if (asked && head->count && verdict != VERDICT_ROW && !count_cells(at, NULL).numbers)
            return line_fail(head->input, at.line,
                             "'%.*s' holds no number, and --header takes only line %zu as names; "
                             "if either is a title or a second header, start it with #",
                             SHOWN(rest_of_line(at.next)), head->above.last.line);
        if (asked && head->count && verdict == VERDICT_MISFIT)
            return fail_under_header(head, at);
        if ((asked && head->count) || (verdict == VERDICT_ROW && !numbers_name_columns(head, at))) {
            head->first_line = at.line;
            return head->count && !asked ? check_titles(head) : EXIT_DONE;
        }
        if (head->count == MAX_TITLES)
            return end_without_rows(head, true);
        if (add_title(head, lines, at, verdict))
            break;
    }
    return run->status || !head->count ? run->status : end_without_rows(head, false);
}

void head_close(struct head *head)
{
    trial_close(&head->trial);
    free(head->titles);
    free(head->texts[0]);
    free(head->texts[1]);
}
