/* SPDX-License-Identifier: MIT */
/* Whole reads and writes. A failure leaves its cause in errno. */
#ifndef FILES_DESCRIPTOR_H
#define FILES_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/types.h>

/* As an offset: wherever the descriptor stands, which is all that a pipe can do. */
#define IN_SEQUENCE ((size_t)-1)

/* Returns less than `bytes` only at the end of the file, or -1. */
ssize_t read_fully(int fd, size_t offset, void *to, size_t bytes);
bool write_fully(int fd, size_t offset, const void *from, size_t bytes);

/* The descriptor that a name such as /dev/stdout or /dev/fd/63 stands for, or -1. "-" is `dash`. */
int inherited_descriptor(const char *path, int dash);

/* Whether the process was given this descriptor, and did not open it under the same number. */
bool was_inherited(int fd);

#endif
