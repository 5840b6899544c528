/* SPDX-License-Identifier: MIT */
#ifndef TESTS_MEMORY_CASES_H
#define TESTS_MEMORY_CASES_H

#include "../../support/harness.h"

/* Arrays of bytes. */
gpuvec_status try_spilling(gpuvec **out, size_t device_bytes, size_t host_bytes);
gpuvec *new_spilling(size_t device_bytes, size_t host_bytes);
gpuvec *new_compressible(void);
gpuvec *new_reserved(size_t bytes);

/* Fills an array of bytes with the test pattern, and counts the words that have lost it. */
void write_words(gpuvec *v, uint64_t seed);
size_t wrong_words(const gpuvec *v, uint64_t seed);

void add_sleep_tests(void);
void add_spill_tests(void);
void add_cache_tests(void);

/* For the fake driver and a real one. */
void add_memory_driver_tests(void);
void add_shortage_tests(void);

#endif
