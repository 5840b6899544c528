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

static struct span unwrap(struct span cell)
{
    cell = trim(cell);
    if (span_length(cell) >= 2 && *cell.begin == '"' && cell.end[-1] == '"')
        return trim((struct span){cell.begin + 1, cell.end - 1});
    return cell;
}

struct span cells_next(struct cells *cells)
{
    const char *begin = cells->rest.begin, *end = cells->rest.end, *next;
    char separator = cells->separator;
    bool quoted = false, bare = true;

    while (separator == BLANKS && begin < end && is_blank(*begin))
        cells->rest.begin = ++begin;
    if (cells->done || (separator == BLANKS && begin == end))
        return (struct span){NULL, NULL};
    for (next = begin; next < end; next++) {
        if ((signed char)*next > '"' && *next != separator) /* most bytes, and none to unwrap */
            continue;
        if (!quoted && (*next == separator || (separator == BLANKS && *next == '\t')))
            break;
        quoted ^= *next == '"';
        bare = false;
    }
    if (next == end && !cells->whole)
        return (struct span){NULL, NULL};
    cells->done = next == end;
    cells->rest.begin = next == end ? end : next + 1;
    return bare ? (struct span){begin, next} : unwrap((struct span){begin, next});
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
