/* SPDX-License-Identifier: MIT */
/* Kernels that offer numbered items to a sink, and write down what each push returned. */
#ifndef TESTS_PUSH_KERNELS_H
#define TESTS_PUSH_KERNELS_H

#include <gpuvec.h>

#ifdef __cplusplus
extern "C" {
#endif

enum push_call {
    BY_ITEM,
    BY_CLAIM, /* up to CLAIM_GROUP consecutive numbers at once */
    BY_BLOCK,
    BY_ITEM_DENSELY /* from 16 places in each thread, and only in 1 word */
};

#define PUSH_CALLS (BY_BLOCK + 1) /* that take every kind of offer */

#define CLAIM_GROUP 7

enum verdict {
    NOT_OFFERED,
    ACCEPTED,
    REFUSED
};

/* An item is its number in 1 word, or in 3: the number, its complement, and the number again. */
struct offer {
    enum push_call call;
    unsigned words;
    unsigned first, end;     /* the numbers to choose from, about two in three */
    unsigned char *verdicts; /* by number, in device memory */
    gpuvec_sink sinks[2];    /* BY_ITEM puts odd numbers in the second */
    unsigned blocks;
    unsigned shape[3];
};

/* Each returns the launch's error, and does not wait. */
int launch_offer(const struct offer *offer, gpuvec_stream stream);

/* Every thread claims `count` bytes and writes nothing. `granted` counts those that got them. */
int launch_claims(gpuvec_sink sink, size_t count, unsigned blocks, unsigned threads,
                  unsigned *granted);

/* Pushes `count` bytes of 1, a multiple of 4096. */
int launch_ones(gpuvec_sink sink, size_t count);

#ifdef __cplusplus
}
#endif

#endif
