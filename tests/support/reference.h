/* SPDX-License-Identifier: MIT */
/* Addition by the book, which shares no code with the library. */
#ifndef TESTS_REFERENCE_H
#define TESTS_REFERENCE_H

#include "types.h"

#include <stdbool.h>
#include <stdint.h>

/* 0 for an integer type. */
int reference_exponent_bits(gpuvec_type type);

uint64_t reference_bits(gpuvec_type type, const void *elements, size_t index);
bool reference_is_nan(gpuvec_type type, uint64_t bits);
void reference_add(gpuvec_type type, void *out, const void *a, const void *b, size_t count);

#endif
