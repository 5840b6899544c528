/* SPDX-License-Identifier: MIT */
/* A dictionary beside a plain map, which every call has to agree with. */
#ifndef TESTS_DICT_TWIN_H
#define TESTS_DICT_TWIN_H

#include "../../support/harness.h"

/* Where a call's keys or rows lie. */
enum place {
    PAGEABLE,
    PINNED,
    ON_DEVICE,
    PLACE_COUNT
};

struct twin {
    gpuvec_dict *d;
    size_t key_size, max_size;
    enum place key_place, row_place;
    size_t skew; /* of the keys' address */

    unsigned char *keys; /* by row */
    size_t size;
    size_t *slots, slot_count; /* 1 + a row, or 0 */
};

struct twin new_twin(size_t key_size, size_t max_size);
void destroy_twin(struct twin *t);

/* The keys of these numbers. Different numbers give different keys, as far as the size allows. */
unsigned char *keys_of(const struct twin *t, const uint64_t *numbers, size_t count);
unsigned char *random_keys(const struct twin *t, size_t count, size_t distinct);

/* Past the maximum, inserting must be refused and change nothing. */
void insert_in_both(struct twin *t, const unsigned char *keys, size_t count, bool with_rows);
void find_in_both(const struct twin *t, const unsigned char *keys, size_t count);
void keep_in_both(struct twin *t, const unsigned char *mask);
void clear_both(struct twin *t);
/* Compares the keys, and finds each. */
void compare_twins(const struct twin *t);

/* The word after which a hash of `before` becomes `wanted`. */
uint64_t word_for_hash(uint64_t before, uint64_t wanted);

#endif
