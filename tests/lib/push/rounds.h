/* SPDX-License-Identifier: MIT */
/* A round of pushing, after which the arrays must hold exactly what the kernels were told. */
#ifndef TESTS_PUSH_ROUNDS_H
#define TESTS_PUSH_ROUNDS_H

#include "../../support/harness.h"
#include "kernels.h"

/* Each program defines this, as the shims take far less work than a GPU. */
extern const struct scale {
    unsigned numbers;
    unsigned blocks, threads;
    unsigned most_threads;
    int (*in_graph)(void (*)(void *, gpuvec_stream), void *, unsigned, bool); /* or NULL */
} scale;

/* And this, which comes before each case. */
void prepare_device(void);
#define ADD_PUSH_TESTS(...) tcase_add_checked_fixture(ADD_TESTS(__VA_ARGS__), prepare_device, NULL)

struct round {
    gpuvec *arrays[2];           /* the second may be NULL */
    gpuvec *low_bytes, *squares; /* columns beside the first array, or NULL */
    struct offer offer;
    unsigned launches; /* that share the numbers; 0 stands for 1 */
    bool syncs;        /* after each launch */

    /* If not 0, the array has its memory, but a thread lets the limit rise only by this much. */
    size_t step;
    unsigned step_ms;        /* and pauses for so long before each step */
    double longest_pause_ms; /* as it turned out */

    gpuvec_status status;
    size_t refused;
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): call is a name to declare. */
#define EACH_CALL(call) for (enum push_call call = BY_ITEM; (call) < PUSH_CALLS; (call)++)

struct round round_for(gpuvec *v, enum push_call call, unsigned words, unsigned numbers);

/* Returns the number of items that were accepted. */
size_t play(struct round *round);

/* One launch outside a round, with blocks in a row. */
void launch_blocks(struct offer offer, unsigned blocks, unsigned threads, gpuvec_stream stream);

/* Long enough that no machine is too busy for it. */
#define PATIENT_MS 20000

gpuvec *new_with_timeout(size_t element_size, size_t max_size, unsigned milliseconds);
gpuvec *new_patient(size_t element_size);
gpuvec *new_verdicts(size_t count);
size_t count_verdicts(const gpuvec *verdicts, enum verdict verdict);

void add_call_tests(void);
void add_refusal_tests(void);
void add_insertion_tests(void);
void add_order_tests(void);
void add_truncation_tests(void);

/* Doubles an array of 0 to n - 1 twice, by way of a second one, without the host's help. */
struct doubling {
    gpuvec *arrays[2];
    gpuvec_sink sinks[2];
};
struct doubling begin_doubling(void);
void queue_doubling(void *doubling, gpuvec_stream stream);
void expect_doubled(struct doubling *doubling, unsigned times);
void end_doubling(struct doubling *doubling);

#endif
