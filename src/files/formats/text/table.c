/* SPDX-License-Identifier: MIT */
#include "files/formats/text/table.h"

#include "files/formats/text/words.h"

#define ABOUT_MISSING "; give such cells a value with --missing, as in --missing nan"

static const char *why_no_number(const struct table *table, struct span cell)
{
    struct number number;
    bool point = number_read(cell, '.', &number), comma = number_read(cell, ',', &number);

    if (table->files->decimal_mark == ',' && point)
        return "has a decimal point, against --decimal-comma";
    if (point && comma)
        return span_holds(cell, ',') ? "has a decimal comma (use --decimal-comma) or a thousands "
                                       "mark (use --decimal-point)"
                                     : "has a thousands mark; name the decimal mark with "
                                       "--decimal-point or --decimal-comma";
    if (point)
        return "has a thousands mark; use --decimal-point";
    if (comma)
        return span_holds(cell, ',') ? "has a decimal comma; use --decimal-comma"
                                     : "has a thousands mark; use --decimal-comma";
    if (word_is_missing(cell))
        return "is not a number" ABOUT_MISSING;
    if (word_is_touching(cell))
        return "is not a number, but may be several with no room between them";
    if (table->rows == 0 && table->layout->width > 1 && !table->files->columns)
        return "is not a number" ABOUT_LABELS;
    return "is not a number";
}

int fail_cell(const struct table *table, struct span cell)
{
    if (span_length(cell) > MAX_NUMBER)
        return line_fail(table->input, table->line,
                         "a cell is longer than the limit of %d characters", MAX_NUMBER);
    return line_fail(table->input, table->line, "'%.*s' %s", SHOWN(cell),
                     why_no_number(table, cell));
}

int fail_empty(const struct table *table, size_t line, size_t cell)
{
    if (cell == 0 && line == table->head->first_line && !table->layout->names.count)
        return line_fail(table->input, line,
                         "cell 1 is empty; if the line names the columns, %s, and "
                         "else give such cells a value with --missing",
                         head_advice(table->head));
    return line_fail(table->input, line, "cell %zu is empty" ABOUT_MISSING, cell + 1);
}

int fail_ragged(const struct table *table, size_t cells)
{
    const struct layout *layout = table->layout;
    bool plain = !layout->picks.count && !layout->indexed;
    bool commas =
        plain && layout->separator == ',' && !table->files->separator && !layout->names.count;

    cells -= MIN(cells, layout->margin);
    return line_fail(
        table->input, table->line, "the row is ragged: it has %zu %s%s, and line %zu has %zu%s",
        cells, plain ? "number" : "cell", cells == 1 ? "" : "s",
        table->rows || !layout->names.count ? table->head->first_line : layout->header_line,
        layout->width - layout->margin,
        commas ? "; for a decimal comma use --decimal-comma, and for thousands marks "
                 "--separator none --decimal-point"
               : "");
}

int fail_stray(const struct table *table, size_t index, struct span cell)
{
    const struct layout *layout = table->layout;
    struct number number;

    if (!layout->picks.count && !number_read(cell, table->files->decimal_mark, &number) &&
        !word_is_missing(cell))
        return fail_cell(table, cell);
    if (index >= table->head->trial.counts.cells)
        return fail_ragged(table, index + 1 + count_cells(table->lines->at, NULL).used);
    if (!layout->names.count)
        return fail_empty(table, table->head->first_line, index);
    return line_fail(table->input, table->line, "cell %zu has a value, but no name in line %zu",
                     index + 1, layout->header_line);
}

int judge_repeated_header(struct table *table)
{
    /* Only --header makes a header of what looks just like a row. */
    if (table->files->header && !table->layout->indexed) {
        if (!table->repeat && table->rows > 1)
            table->repeat = table->line;
        return EXIT_DONE;
    }
    return line_fail(table->input, table->line,
                     "the header of line %zu is repeated here; remove it, or start it with #",
                     table->layout->header_line);
}

bool could_be_one_number(struct cursor at)
{
    struct cell all;

    at.separator = NO_SEPARATOR;
    return cursor_next_cell(&at, EXPECT_NUMBER, &all) && number_under_any_mark(all.text) &&
           all.text.end[-1] != ',';
}

bool starts_ambiguous(const struct table *table)
{
    const struct layout *layout = table->layout;

    if (table->files->separator || table->files->header ||
        (layout->names.count && !layout->commented))
        return false;
    /* A blank is in doubt only where the flags say that there may be thousands marks. */
    return layout->separator == ',' || (layout->separator == BLANKS && table->files->decimal_mark);
}

static int check_ambiguity(const struct table *table)
{
    const struct layout *layout = table->layout;
    bool named = layout->separator == ',' && layout->commented;

    for (size_t i = 0; i < layout->names.count; i++)
        named &= !strchr(layout->names.list[i], ' ');
    if (!table->ambiguous || layout->width - layout->margin < 2 || !table->rows ||
        (named && !layout->spaced))
        return EXIT_DONE;
    if (named)
        return line_note(
            table->input, layout->header_line,
            "taken as a header, so the commas below part columns, and are no decimal marks");
    return line_fail(
        table->input, table->head->first_line, "'%s' is ambiguous, like every row: %s",
        table->first_row,
        layout->separator == ','
            ? "for columns use --separator comma, for a decimal comma --decimal-comma, and "
              "for thousands marks --separator none --decimal-point"
            : "for columns use --separator blank, and for thousands marks --separator none");
}

static int note_numbered(const struct table *table)
{
    const struct head *head = table->head;

    if (table->rows < 2 || head->numbered == NAMES_UNLIKELY ||
        (head->numbered == NAMES_IF_ALONE && table->integers > head->trial.counts.integers))
        return EXIT_DONE;
    return line_note(table->input, head->first_line, "read as a row; if it names the columns, %s",
                     head_advice(head));
}

int table_settle_doubts(const struct table *table)
{
    size_t grouped = table->files->decimal_mark ? SIZE_MAX : table->values->grouped_line;

    if (grouped && grouped != SIZE_MAX &&
        (table->layout->separator == ';' ||
         (table->layout->separator == '\t' && grouped > table->head->first_line)))
        return line_fail(table->input, grouped,
                         "every point may be a thousands mark, as in 1.250; if it is, use "
                         "--decimal-comma, and else --decimal-point");
    if (table->repeat)
        line_note(table->input, table->repeat,
                  "read as a row, though it is the same as the header");
    if (!check_ambiguity(table) && !note_numbered(table))
        gaps_settle(&table->gaps);
    return table->input->source.run->status;
}
