/* SPDX-License-Identifier: MIT */
/* A file format. To add one, write its functions and list it in format.c. */
#ifndef FILES_FORMAT_H
#define FILES_FORMAT_H

#include "files/io/input.h"
#include "files/io/output.h"

#define MAX_WRITTEN_HEADER 512
#define MAX_ENCODED 64 /* bytes for one element */

struct format {
    const char *name;
    const char *suffixes[4]; /* of outputs that get this format */
    const char *magic;       /* how its files start, or NULL */
    bool any_layout;         /* else only C's order can be written */

    /* Sets as much of the form as is known before the elements are read. NULL if that is none. */
    int (*read_header)(struct input *input);
    /* Sets the output's `header_bytes`. NULL if there is no header. */
    int (*write_header)(struct output *output, char header[MAX_WRITTEN_HEADER]);

    /* Both are NULL where the file holds the elements as memory does. */
    int (*decode)(struct input *input, struct store *store); /* appends, and completes the form */
    char *(*encode)(const struct output *output, char *to, size_t first, const void *elements,
                    size_t count); /* returns the end */
};

extern const struct format npy_format, raw_format, text_format;

/* These return NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_for_path(const char *path);

/* Sets the input's format from its first bytes. */
int format_detect(struct input *input);

bool has_suffix(const char *path, const char *suffix);

/* Gives a raw input the shape that its size implies. */
int raw_count(struct input *input, size_t bytes);

#endif
