/* SPDX-License-Identifier: MIT */
#include "files/formats/text/rows.h"

#include "files/formats/text/table.h"
#include "files/formats/text/words.h"

static int add_missing(struct table *table, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (values_add(table->values, &table->missing, table->missing_text, table->line))
            return table->input->source.run->status;
    }
    return EXIT_DONE;
}

static int add_other(struct table *table, size_t index, struct span cell)
{
    size_t cells;

    if (table->files->missing && (!span_length(cell) || word_is_missing(cell)))
        return add_missing(table, 1);
    if (span_length(cell))
        return fail_cell(table, cell);
    /* A first row that was too long to be measured may end in a margin too. */
    if (table->layout->width != UNBOUNDED || table->layout->picks.count ||
        !cursor_pass_empty(&table->lines->at, &cells))
        return fail_empty(table, table->line, index);
    table->layout->width = index;
    return EXIT_DONE;
}

static int add_cell(struct table *table, size_t index, struct span cell)
{
    struct number number;

    if (index < table->layout->margin || index >= table->layout->width)
        return span_length(cell) ? fail_stray(table, index, cell) : EXIT_DONE;
    if (!number_read(cell, table->files->decimal_mark, &number))
        return add_other(table, index, cell);
    table->integers += number.integer;
    return values_add(table->values, &number, cell, table->line);
}

static int end_row(struct table *table, size_t cells)
{
    struct layout *layout = table->layout;

    if (layout->width == UNBOUNDED) {
        layout->width = cells;
        if (picks_check_width(&layout->picks, cells).cause)
            return line_fail(table->input, table->line, "--columns goes past the last column");
    }
    if (cells < layout->width)
        return fail_ragged(table, cells);
    table->rows++;
    return EXIT_DONE;
}

/* Takes a cell that is a plain number, in one pass. Any other is left where it is. */
static bool take_plain(struct table *table, struct number *number, struct span *text)
{
    struct cursor *at = &table->lines->at;
    const char *begin = at->next, *end, *next;
    bool quoted;

    while (*begin == ' ')
        begin++;
    quoted = *begin == '"';
    end = number_scan(begin + quoted, table->plain_mark, number);
    if (!end || (quoted && *end != '"'))
        return false;
    next = end + quoted;
    if (*next != at->separator && *next != '\n' && *next != '\r')
        return false;
    at->within = true;
    at->done = ends_line(*next);
    at->next = next + !at->done;
    *text = (struct span){begin + quoted, end};
    return true;
}

static int read_other(struct table *table, size_t *index, bool skipped)
{
    struct cursor *at = &table->lines->at;
    const char *start = at->next;
    struct cell cell;
    bool found = cursor_next_cell(at, skipped ? EXPECT_ANYTHING : EXPECT_NUMBER, &cell);

    if ((size_t)(at->next - start) > MAX_CELL)
        return line_fail(table->input, table->line, "a cell is longer than the limit of %s",
                         size_text(MAX_CELL).text);
    if (*at->next == '#' && at->done && at->next > table->lines->buffer)
        gaps_judge_tail(&table->gaps, at);
    *index += found;
    return found && !skipped ? add_cell(table, *index - 1, cell.text) : EXIT_DONE;
}

static int read_cell(struct table *table, size_t *index)
{
    const struct layout *layout = table->layout;
    bool skipped = layout_skips(layout, *index);
    struct number number;
    struct span text;

    if (skipped || *index < layout->margin || *index >= layout->width ||
        !take_plain(table, &number, &text))
        return read_other(table, index, skipped);
    ++*index;
    table->integers += number.integer;
    return values_add(table->values, &number, text, table->line);
}

static int read_row(struct table *table)
{
    struct lines *lines = table->lines;
    size_t cells = 0;

    if (table->ambiguous)
        table->ambiguous = could_be_one_number(lines->at);
    if (table->line == table->head->first_line)
        snprintf(table->first_row, sizeof table->first_row, "%.*s",
                 SHOWN(rest_of_line(lines->at.next)));
    while (!lines->at.done) {
        if (lines_fill(lines, CELL_AHEAD) || read_cell(table, &cells))
            return table->input->source.run->status;
    }
    return end_row(table, cells);
}

/*
 * A column of plain integers has so little work in each line that the general way would be slower
 * than NumPy. This takes such lines from the end of a row on, and leaves every other to that way.
 */
static void take_integer_lines(struct table *table)
{
    struct values *values = table->values;
    struct cursor *at = &table->lines->at;
    size_t count = values->count;
    const char *end = at->next;

    if (table->layout->width != 1 || !values->open_type)
        return;
    while (count + 1 < VALUE_BATCH && end[*end == '\r'] == '\n') {
        const char *start = end + (*end == '\r') + 1, *first = start + (*start == '-'),
                   *next = first;
        uint64_t size = 0;

        for (; is_digit(*next); next++)
            size = size * 10 + (uint64_t)(*next - '0');
        if (next == first || next - first > 18 || (*next != '\n' && *next != '\r') ||
            (first > start && size == 0) || (!fits_double(size) && !values->rounded_line))
            break;
        values->integers[count++] = first > start ? 0 - size : size;
        end = next;
    }
    at->next = end;
    at->line += count - values->count;
    table->rows += count - values->count;
    table->integers += count - values->count;
    values->count = count;
}

static int read_line(struct table *table)
{
    const struct cursor *at = &table->lines->at;
    const char *first = at->next;
    enum gap gap = GAP_NONE;
    size_t missing_rows;
    bool repeats;

    while (*first == ' ')
        first++;
    table->line = at->line;
    first += *first == '"';
    if (!is_digit(*first) && *first != '-')
        gap = gaps_judge(&table->gaps, *at);
    if (gap == GAP_SKIPPED)
        return EXIT_DONE;
    missing_rows = (gap == GAP_MISSING) +
                   (table->gaps.blank.count ? gaps_end_blank(&table->gaps, at->line) : 0);
    table->rows += missing_rows;
    if (missing_rows && add_missing(table, missing_rows * layout_columns(table->layout)))
        return table->input->source.run->status;
    if (gap == GAP_MISSING)
        return EXIT_DONE;
    repeats = head_is_repeated(table->head, at->next);
    if (read_row(table) || (repeats && judge_repeated_header(table)))
        return table->input->source.run->status;
    take_integer_lines(table);
    return EXIT_DONE;
}

int rows_read(struct lines *lines, struct head *head, struct values *values, size_t *rows)
{
    const struct file_settings *files = head->trial.files;
    struct table table = {.input = lines->input,
                          .files = files,
                          .lines = lines,
                          .head = head,
                          .layout = &head->trial.layout,
                          .values = values,
                          .gaps.head = head};
    struct run *run = head->trial.run;

    if (files->missing) {
        table.missing_text = (struct span){files->missing, files->missing + strlen(files->missing)};
        number_read(table.missing_text, '\0', &table.missing);
    }
    table.plain_mark = (char)(files->decimal_mark ? files->decimal_mark : '.');
    if (table.plain_mark == table.layout->separator)
        table.plain_mark = '0'; /* which cannot follow the last digit */
    table.ambiguous = starts_ambiguous(&table);
    lines->at.separator = table.layout->separator;
    for (size_t round = 1; *lines->at.next; round++) {
        if (read_line(&table) || lines_next(lines, CELL_AHEAD))
            return run->status;
        if (round % 1024 == 0)
            run_progress(run, table.input->source.position, 0);
    }
    *rows = table.rows;
    return table_settle_doubts(&table);
}
