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
    bool keys_are_own;         /* a removal's keys are rows of `keys`, and are given in place */
};

struct twin new_twin(size_t key_size, size_t max_size);
void destroy_twin(struct twin *t);

/* The keys of these numbers. Different numbers give different keys, as far as the size allows. */
unsigned char *keys_of(const struct twin *t, const uint64_t *numbers, size_t count);
unsigned char *random_keys(const struct twin *t, size_t count, size_t distinct);

/* Past the maximum, inserting must be refused and change nothing. */
void insert_in_both(struct twin *t, const unsigned char *keys, size_t count, bool with_rows);
void find_in_both(const struct twin *t, const unsigned char *keys, size_t count);
/* The dictionary moves columns of several widths along, whose rows must stay with their keys. */
void remove_in_both(struct twin *t, const unsigned char *keys, size_t count);
/* The plain side alone. Returns, for each row that is left, the row that it was. */
size_t *remove_from_map(struct twin *t, const unsigned char *keys, size_t count);
void keep_in_both(struct twin *t, const unsigned char *mask);
void clear_both(struct twin *t);
/* Compares the keys, and finds each. */
void compare_twins(const struct twin *t);

/*
 * Keys of one or two words whose hashes collide, numbered by `i % distinct`. Short ones share a
 * pair of slots and the start of a path below it. Long ones have the very same hash, which is 0.
 */
unsigned char *colliding_keys(const struct twin *t, size_t count, size_t distinct);

/* removals.c */
void add_removal_tests(void);

#endif
