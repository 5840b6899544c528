/* SPDX-License-Identifier: MIT */
#include "files/formats/text/text.h"

#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\f';
}

static struct span trim(struct span text)
{
    for (;;) {
        if (text.begin < text.end && is_blank(*text.begin))
            text.begin++;
        else if (text.begin < text.end && is_blank(text.end[-1]))
            text.end--;
        else if (span_length(text) >= 2 && memcmp(text.begin, NO_BREAK_SPACE, 2) == 0)
            text.begin += 2;
        else if (span_length(text) >= 2 && memcmp(text.end - 2, NO_BREAK_SPACE, 2) == 0)
            text.end -= 2;
        else
            return text;
    }
}

bool cells_next(struct cells *cells, struct span *cell)
{
    const char *end = cells->rest.end, *next;
    char separator = cells->separator, other = (char)(separator == BLANKS ? '\t' : separator);
    bool quoted = false;

    while (separator == BLANKS && cells->rest.begin < end && is_blank(*cells->rest.begin))
        cells->rest.begin++;
    next = cells->rest.begin;
    if (cells->done || (separator == BLANKS && next == end))
        return false;
    for (; next < end && ((*next != separator && *next != other) || quoted); next++)
        quoted ^= *next == '"';
    if (next == end && !cells->whole)
        return false;
    *cell = trim((struct span){cells->rest.begin, next});
    if (span_length(*cell) >= 2 && *cell->begin == '"' && cell->end[-1] == '"')
        *cell = trim((struct span){cell->begin + 1, cell->end - 1});
    cells->done = next == end;
    cells->rest.begin = cells->done ? end : next + 1;
    return true;
}

bool is_spreadsheet_error(const char *text)
{
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                         "#NUM!", "#NAME?",  "#NULL!"};

    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        if (strncmp(text, errors[i], strlen(errors[i])) == 0)
            return true;
    }
    return false;
}
