/* SPDX-License-Identifier: MIT */
/* Fails the first call that the library makes, then the second, and so on. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include "harness.h"

struct fault {
    /* Fails the nth call from now, or none for 0, which leaves failed_call() as it is. */
    void (*arm)(size_t nth, bool persistent, int result);
    const char *(*failed_call)(void); /* or NULL */
    size_t (*live_objects)(void);
    bool persistent;
    int result;
    bool fatal; /* the context is lost */
    gpuvec_status status;
    const char *words; /* in the message */
};

/* The parts together run every public function under the fault. */
#define SWEEP_PARTS 5
void sweep(const struct fault *fault, size_t part);

/* host-faults.c: allocations, mappings and threads, in a program that is linked with $(wraps). */
void host_fail(size_t nth, bool persistent, int result);
const char *host_failed_call(void);
size_t host_objects(void);

#endif
