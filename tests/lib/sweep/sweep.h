/* SPDX-License-Identifier: MIT */
/* The steps that sweep() takes, and the scene that they take them in. */
#ifndef TESTS_SWEEP_H
#define TESTS_SWEEP_H

#include "../../support/faults.h"

#define WORDS ((size_t)6000)
#define LARGE_WORDS (3 * GV_MIB / 4 + 1) /* enough for threads to copy */
#define LONG_ELEMENT 5000

/*
 * The array under test has WORDS words, in several pieces if it is mapped, and room for more. If it
 * spills, the seam lies among them. If it is shared, a quarter of them is published to a reader.
 */
struct scene {
    struct recipe recipe;
    gpuvec *v;
    gpuvec *other;  /* in pinned memory */
    gpuvec *extra;  /* that a step makes or uses up */
    gpuvec *reader; /* of `v` */
    gpuvec_device *peer;
    gpuvec_sink sink;
    uint64_t *host;
    size_t published;
    gpuvec_dict *dict;                         /* that a step makes or uses up */
    size_t dict_first, dict_size, dict_stride; /* row r has the key (first + r) * stride */
};

/* A step runs once for each of these kinds of array that it names. */
enum {
    PLAIN = 1 << 0,
    SPILLING = 1 << 1,
    COMPRESSIBLE = 1 << 2,
    SHARED = 1 << 3,
    MANAGED = 1 << 4,
    OTHER_MOVING = 1 << 5,
    UNSHARED = PLAIN | SPILLING | COMPRESSIBLE,
    MAPPED = UNSHARED | SHARED,
    EVERY_KIND = MAPPED | MANAGED | OTHER_MOVING
};

enum {
    ONLY_GPU = 1 << 8,
    LARGE = 1 << 9,
    MAY_WRITE = 1 << 10,     /* the work may be done when the wait for it fails */
    MAY_GIVE_BACK = 1 << 11, /* spare pieces, to make room on a full card */
    ELSEWHERE = 1 << 12,     /* it need not use the array's device */
    FULL_CARD = 1 << 13,     /* where making room fails, it may report the lack of room */
    TWO_ENDS = 1 << 14       /* it waits out a long timeout if the writer's faults last */
};

struct step {
    const char *name; /* NULL ends a table */
    gpuvec_status (*run)(struct scene *s);
    unsigned traits;
    void (*prepare)(struct scene *s);
    /* Without the fault, after success: checks the rest, and leaves `v` so that it can be read. */
    void (*finish)(struct scene *s);
};

#define STEP(run, ...) \
    { \
#run, run, __VA_ARGS__ \
    }

extern const struct step basic_steps[], dict_steps[], memory_steps[], push_steps[], share_steps[];

/* basic.c */
gpuvec_status create(struct scene *s);
void make_extra(struct scene *s);
gpuvec_status shrink(struct scene *s);
void halve(struct scene *s);

/* dict.c */
void check_dict(struct scene *s);
void close_dict(struct scene *s);

/* share.c */
void share_scene(struct scene *s);
void check_reader(struct scene *s);

#endif
