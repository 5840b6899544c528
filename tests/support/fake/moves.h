/* SPDX-License-Identifier: MIT */
#ifndef FAKE_MOVES_H
#define FAKE_MOVES_H

#include "internal.h"

/* kernels.c */
void touch(struct work *work, const void *start, size_t bytes);
void run_vectors(
    const struct work *work); /* copies the second range to the first, from the start */

/* dict.c */
void list_index(struct work *work);
void run_index(const struct work *work);

/* moves.c */
void list_mark(struct work *work);
void run_mark(const struct work *work);
void list_total(struct work *work);
void run_total(const struct work *work);
void list_gather(struct work *work);
void run_gather(const struct work *work);
void list_slide(struct work *work);
void run_slide(const struct work *work);

#endif
