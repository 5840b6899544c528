/* SPDX-License-Identifier: MIT */
/* What the bindings need of sharing. Like gpuvec-private.h, this header is not installed. */
#ifndef GPUVEC_SHARE_PRIVATE_H
#define GPUVEC_SHARE_PRIVATE_H

#include "gpuvec.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Up to 256 bytes, which the library copies and hands to each reader without looking at them. */
gpuvec_status gpuvec_private_options_set_label(gpuvec_options *options, const void *label,
                                               size_t bytes);

/* The label of an attached array, valid as long as the array. Any other array has 0 bytes. */
const void *gpuvec_private_label(const gpuvec *v, size_t *bytes);

/*
 * The wait of gpuvec_follow() alone, which gives the rows that could be taken in. It changes
 * nothing in the array, so other threads may make any call meanwhile but these two and destroying.
 */
gpuvec_status gpuvec_private_await(const gpuvec *v, size_t count, unsigned int milliseconds,
                                   size_t *rows);

/* The index by which this process would open the device of the writer at `path`. */
gpuvec_status gpuvec_private_writer_device(const char *path, int *index);

#ifdef __cplusplus
}
#endif

#endif
