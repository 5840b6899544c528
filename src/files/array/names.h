/* SPDX-License-Identifier: MIT */
/* The names of columns. */
#ifndef FILES_NAMES_H
#define FILES_NAMES_H

#include <stdbool.h>
#include <stddef.h>

struct names {
    char **list;    /* this starts the one block that holds everything */
    char ***sorted; /* places in the list: by name in any case, then by case, then in order */
    size_t count;
    char *end; /* of the text */
};

/* Makes room for that many names, of that many bytes together. */
bool names_allocate(struct names *names, size_t count, size_t bytes);
void names_free(struct names *names);

void names_add(struct names *names, const char *text, size_t length);

/* After the last is added, and before any of the calls below. */
void names_sort(struct names *names);

/* Whether each has a name of its own, which is not empty. */
bool names_are_distinct(const struct names *names);

/* Returns how many have this name, or else have it in another case, and sets the place of one. */
size_t names_find(const struct names *names, const char *name, size_t *place);

enum likeness {
    NAMES_SAME,
    NAMES_SHUFFLED,
    NAMES_CROSSED, /* they differ, and one that both have, in any case, is in another place */
    NAMES_OTHER
};

/* If they are shuffled, `order` tells where each of the model's is in `names`. It may be NULL. */
enum likeness names_compare(const struct names *names, const struct names *model, size_t *order);

#endif
