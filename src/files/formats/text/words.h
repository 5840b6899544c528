/* SPDX-License-Identifier: MIT */
/* What a cell may be that is no number. */
#ifndef TEXT_WORDS_H
#define TEXT_WORDS_H

#include "files/formats/text/span.h"

/* Programs write the most after this one, as in "#N/A Invalid Security". */
#define NOT_AVAILABLE "#N/A"

/* The end of the spreadsheet's error, in any language, that starts at this #, or else NULL. */
const char *past_sheet_error(const char *hash);

/* Whether it is one of the ways to say that a value is missing, apart from saying nothing. */
bool word_is_missing(struct span word);

/* Whether it is numbers with no room between them, as fixed widths leave them. */
bool word_is_touching(struct span word);

/* Whether it starts as a number does, after any signs, as in >250. The digits may be full-width. */
bool word_resembles_number(struct span word);

#endif
