/* SPDX-License-Identifier: MIT */
/* --check and --bench: each command tests and times its own kind of memory. */
#ifndef NODE_H
#define NODE_H

#include "cli/run.h"
#include "cli/timing.h"

#include <argp.h>

#define MIB ((size_t)1 << 20)
#define WORD sizeof(uint64_t)

extern const struct argp node_flags;

int check_device_memory(struct run *run);
int check_managed_memory(struct run *run);
int check_shared_memory(struct run *run);
int bench_device_memory(struct run *run);
int bench_managed_memory(struct run *run);
int bench_shared_memory(struct run *run);

/* check.c */

struct pass {
    struct run *run;
    uint64_t seed; /* even, and new for each pass; the pass may use 16 from here */
    size_t bytes;  /* that it tested */
    double rate;   /* in bytes a second */
};

struct check {
    const char *memory; /* "device memory" */
    const char *rate;   /* what the rate is of: "reading" */
    double peak;        /* of that rate; 0 if unknown */
    int (*pass)(struct pass *pass);
};

/* Runs passes for --duration, applies --min-rate, and reports. */
int run_passes(struct run *run, const struct check *check);

/* occupancy.c: each refuses a GPU that is in use, the first before opening it, where it can tell.
 */
int refuse_if_surveyed_busy(struct run *run);
int refuse_if_memory_taken(struct run *run);

/* patterns.c: `device` is the run's, or the CPU where the host does the work. */

int write_pattern(struct run *run, gpuvec_device *device, const gpuvec *v, size_t first,
                  uint64_t seed);
/* `doing` completes "wrong words ...", as in "after growing". */
int verify_pattern(struct run *run, gpuvec_device *device, const gpuvec *v, uint64_t seed,
                   const char *doing);
/* Names a fault, which fails the run. `where` is a JSON object, which this takes over. */
int report_fault(struct run *run, const struct gpuvec_fault *fault, const char *doing,
                 const char *place, json_t *where);

/* Operands of u32 with patterns, and a check of their sum on the host. */
struct operands {
    struct run *run;
    gpuvec *arrays[3]; /* the sum, a and b, in words */
    size_t count;      /* of u32 */
};
int operands_create(struct operands *operands, struct run *run, size_t bytes,
                    gpuvec_storage storage);
int operands_write(const struct operands *operands, gpuvec_device *writer);
/* With a `side`, b is a square matrix that was added transposed. */
int operands_verify(const struct operands *operands, const uint32_t *sum, size_t side);

/* table.c */

struct row {
    const char *method;
    double seconds;
    size_t wrong;
};

struct table {
    struct run *run;
    double peak; /* 0 where a share of it means nothing */
    json_t *rows;
    size_t bytes_tested;
    double best_rate;
};

void table_begin(struct table *table, struct run *run, const char *title, double peak);
/* Times a trial, and counts the wrong values that its steps found. */
int time_row(struct run *run, const char *method, const struct trial *trial, size_t repeats,
             struct row *row);
/* The rows of one size, each of which moved `traffic` bytes. */
void table_add(struct table *table, size_t size, size_t traffic, const struct row *rows,
               size_t count);
int table_end(struct table *table);
/* The last size worth a row, within `limit` and `room`. */
size_t largest_size(const struct run *run, size_t limit, size_t room);

#endif
