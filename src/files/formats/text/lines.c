/* SPDX-License-Identifier: MIT */
/* Lines of any length that end in LF, CRLF or CR, through a buffer of fixed size. */
#include "files/formats/text/text.h"

#include <stdlib.h>
#include <string.h>

#ifndef LINE_BUFFER /* The fuzzer sets a small one, to reach its edges. */
#define LINE_BUFFER ((size_t)256 << 10)
#endif
#define BOM "\xef\xbb\xbf"

int lines_open(struct lines *lines, struct input *input)
{
    *lines = (struct lines){.input = input, .buffer = malloc(LINE_BUFFER + 1), .whole = true};
    if (!lines->buffer)
        return fail_host_memory(input->run);
    lines->next = lines->end = lines->buffer;
    *lines->end = '\0';
    return EXIT_DONE;
}

void lines_close(struct lines *lines)
{
    free(lines->buffer);
}

static int refill(struct lines *lines)
{
    size_t kept = (size_t)(lines->end - lines->next), got;
    char *fresh = lines->buffer + kept;

    lines->next = memmove(lines->buffer, lines->next, kept);
    if (input_read(lines->input, fresh, LINE_BUFFER - kept, &got))
        return EXIT_FILE;
    lines->end = fresh + got;
    *lines->end = '\0';
    lines->drained = kept + got < LINE_BUFFER;
    if (memchr(fresh, '\0', got))
        return input_fail(lines->input, "holds NUL bytes, so it is UTF-16 (save it as UTF-8) or "
                                        "binary (use --raw with --type)");
    return EXIT_DONE;
}

/* Takes the text up to the line's end, or as much of it as the buffer holds. */
static int take(struct lines *lines)
{
    char *stop, *comment;

    for (;;) {
        stop = lines->next + strcspn(lines->next, "\r\n#");
        for (comment = NULL; *stop == '#'; stop += 1 + strcspn(stop + 1, "\r\n#")) {
            if (!comment && !is_spreadsheet_error(stop))
                comment = stop;
        }
        /* The byte after a CR must be in the buffer too. */
        lines->whole = lines->end - stop > 1 || lines->drained;
        if (lines->whole || (size_t)(lines->end - lines->next) == LINE_BUFFER)
            break;
        if (refill(lines))
            return EXIT_FILE;
    }
    lines->text = (struct span){lines->next, comment ? comment : stop};
    lines->next = stop;
    if (lines->whole && *stop)
        lines->next += stop[0] == '\r' && stop[1] == '\n' ? 2 : 1;
    lines->skipping = !lines->whole;
    lines->whole |= comment != NULL;
    return EXIT_DONE;
}

int lines_next(struct lines *lines)
{
    while (lines->skipping) {
        if (take(lines))
            return EXIT_FILE;
    }
    if (lines->next == lines->end && lines->drained) {
        lines->text = (struct span){NULL, NULL};
        return EXIT_DONE;
    }
    lines->number++;
    if (take(lines))
        return EXIT_FILE;
    /* On any line, because files are joined with cat. */
    if (*lines->text.begin == *BOM && strncmp(lines->text.begin, BOM, strlen(BOM)) == 0)
        lines->text.begin += strlen(BOM);
    return EXIT_DONE;
}

int lines_continue(struct lines *lines, const char *from)
{
    if (from == lines->buffer)
        return line_fail(lines->input, lines->number,
                         "a cell is longer than the limit of %d characters", MAX_NUMBER);
    lines->next = lines->buffer + (from - lines->buffer);
    return take(lines);
}
