/* SPDX-License-Identifier: MIT */
/* What the tests of selecting and erasing share. */
#ifndef TESTS_SELECT_CASES_H
#define TESTS_SELECT_CASES_H

#include "../../support/harness.h"

/* An array, and what it should hold. */
struct twin {
    gpuvec *v;
    unsigned char *bytes;
    size_t size;
    size_t row_bytes;
};

/* Takes an empty array, and gives both `size` random rows. */
struct twin new_twin(gpuvec *v, size_t size);
void free_twin(struct twin *twin);
#define AGREES(twin) HOLDS((twin).v, (twin).bytes, (twin).size)

/* What the three calls should do, row by row. They change only the twin's own bytes. */
void expect_append_if(struct twin *twin, const unsigned char *source, const unsigned char *mask,
                      size_t count);
void expect_keep_if(struct twin *twin, const unsigned char *mask);
void expect_erase(struct twin *twin, size_t first, size_t count);

enum density {
    HALF,
    FEW,
    MOST,
    RUNS,
    NONE,
    ALL,
    DENSITY_COUNT
};
/* A row is kept by a byte with any one bit set. The caller frees the mask. */
unsigned char *new_mask(size_t count, enum density density);

/* A copy of some bytes in a kind of storage, or for NULL in pageable memory, `skew` bytes in. */
struct placed {
    gpuvec *holder;
    unsigned char *pageable;
    const unsigned char *at;
};
struct placed place(const struct kind *kind, const void *bytes, size_t count, size_t skew);
void free_placed(struct placed *placed);

/* Each makes the call with random data in the device's memory, and compares the outcome. */
void try_append_if(struct twin *twin, size_t count, enum density density);
void try_keep_if(struct twin *twin, enum density density);
void try_erase(struct twin *twin, size_t first, size_t count);

/* All three calls fail so on an array of 3 to 6 bytes, and change nothing. */
void refuse_all(gpuvec *v, gpuvec_status status, const char *words, gpuvec_stream stream);

void add_row_tests(void);
void add_place_tests(void);
void add_limit_tests(void);
void add_refusal_tests(void);
int run_select_tests(void); /* adds those four first */
void add_order_tests(void); /* for the fake driver and a real one */

#endif
