/* SPDX-License-Identifier: MIT */
#include "files/formats/text/words.h"

#define LONGEST_DATE (sizeof "31.12.2024" - 1)

static bool is_listed(struct span word, const char *const *list)
{
    while (*list && !span_is(word, *list))
        list++;
    return *list;
}

/* Any letter past ASCII counts, whatever the encoding. */
static bool is_capital(char c)
{
    return (c >= 'A' && c <= 'Z') || (unsigned char)c >= 0x80;
}

const char *past_sheet_error(const char *hash)
{
    /* Nearly all end in ! or ?. These have nothing to tell them from a comment such as #END. */
    static const char *const bare[] = {"N/A",        "N/B",          "N/D",
                                       "N/V",        "NV",           "I/T",
                                       "YOK",        "HIÁNYZIK",     "NENÍ_K_DISPOZICI",
                                       "NEDOSTUPNÝ", "GETTING_DATA", NULL};
    struct span word = {hash + 1, hash + 1};

    if (strncmp(hash, "###", 3) == 0) /* a number too wide for its column */
        return hash + strspn(hash, "#");
    if (!is_capital(*word.begin))
        return NULL;
    while (is_capital(*word.end) || is_digit(*word.end) || (*word.end && strchr("/_.", *word.end)))
        word.end++;
    if (*word.end == '!' || *word.end == '?')
        return word.end + 1;
    if ((unsigned char)*word.begin >= 0x80 && span_holds(word, '/')) /* N/A in another alphabet */
        return word.end;
    return is_listed(word, bare) ? word.end : NULL;
}

/* LibreOffice's are numbered from 500, as in Err:502 and Fehler:502. */
static bool is_numbered_error(struct span word)
{
    return span_length(word) > 4 && is_capital(*word.begin) && !span_holds(word, ' ') &&
           memcmp(word.end - 4, ":5", 2) == 0 && is_digit(word.end[-2]) && is_digit(word.end[-1]);
}

bool word_is_missing(struct span word)
{
    static const char *const names[] = {"NA", "N/A", "<NA>", "null", "None", "\\N", "-", "?", NULL};

    if (*word.begin != '#')
        return is_listed(word, names) || is_numbered_error(word);
    return past_sheet_error(word.begin) == word.end ||
           strncmp(word.begin, NOT_AVAILABLE " ", sizeof NOT_AVAILABLE) == 0;
}

bool word_is_touching(struct span word)
{
    size_t points = 0, signs = 0;

    for (const char *next = word.begin; next < word.end; next++) {
        if (!strchr("0123456789.+-eEdD", *next))
            return false;
        points += *next == '.' && next > word.begin && is_digit(next[-1]);
        signs += (*next == '-' || *next == '+') && next > word.begin && is_digit(next[-1]);
    }
    /* A date has either points or hyphens, but a range of dates has both. */
    if (points > signs + 1)
        return !signs && span_length(word) > LONGEST_DATE;
    return points && signs;
}

bool word_resembles_number(struct span word)
{
    const char *next =
        MIN(word.begin + strspn(word.begin, "\"'[(+-.<>=~* $£€¥±≤≥≈−"), word.end - 1);

    return is_digit(*next) || (strncmp(next, "\xef\xbc", 2) == 0 && (next[2] & 0xf0) == 0x90);
}
