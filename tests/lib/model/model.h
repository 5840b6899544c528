/* SPDX-License-Identifier: MIT */
/* Random sequences of every operation, against plain arrays on the host. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "../../support/harness.h"

#define LIMIT (5 * GV_MIB) /* bytes in an array */
#define MODELS 4

/* What an array is doing decides which operations it takes. */
enum state {
    AWAKE = 1,
    ASLEEP = 2,
    PUSHING = 4,
    ANY_STATE = AWAKE | ASLEEP | PUSHING
};

struct model {
    gpuvec *v;
    gpuvec_stream stream;
    struct recipe recipe;
    void *first_data; /* NULL if it moves */
    size_t element_size;
    size_t size;
    size_t defined; /* elements that were written and must still be there, also past the size */
    size_t capacity;
    size_t greatest; /* the most elements that it has had or reserved, since it last shrank */
    unsigned char *bytes;
    enum state state;
    struct push *push;
    bool granted;
    size_t published;
    gpuvec *reader;
    char path[64];
};

struct run {
    size_t seed;
    size_t operations;
    gpuvec_stream streams[3];
    gpuvec_device *peer; /* the device itself, where there is no other */
    struct model models[MODELS];
    unsigned char *noise;   /* LIMIT random bytes, twice over */
    unsigned char *scratch; /* LIMIT bytes */
    char folder[32];        /* for sockets */
};

/* What kind of array an operation must have met in a long run, or the test proves too little. */
enum company {
    SPILLED = 1,
    COMPRESSIBLE = 2,
    PUBLISHED = 4,
    GRANTED = 8,
    MOVING = 16,
    UNSHARED = SPILLED | COMPRESSIBLE | GRANTED,
    MAPPED = UNSHARED | PUBLISHED,
    EVERY_KIND = MAPPED | MOVING
};

struct operation {
    const char *name; /* NULL ends a table */
    void (*run)(struct run *run, struct model *m);
    size_t share;
    unsigned states;
    unsigned company;
};

#define OPERATION(name, ...) \
    { \
#name, name, __VA_ARGS__ \
    }

extern const struct operation contents_operations[], life_operations[], push_operations[],
    share_operations[];

static inline unsigned char *element(const struct model *m, size_t index)
{
    return m->bytes + index * m->element_size;
}

static inline const unsigned char *noise(const struct run *run)
{
    return run->noise + random_below(LIMIT);
}

/* The elements that an array of this size can still take. */
static inline size_t room_above(const struct model *m, size_t size)
{
    return gv_excess(LIMIT / m->element_size, size);
}

/* Mostly a few elements, and now and then enough to cross granules. */
static inline size_t some(const struct model *m, size_t most)
{
    size_t bytes = random_below(200) ? (random_below(30) ? 2000 : 100000) : LIMIT / 2;

    return random_below(gv_min(most, bytes / m->element_size + 2) + 1);
}

/* run.c: whenever the host can look. */
void check_spare_memory(const struct model *m);

/* contents.c */
void compare(struct run *run, const struct model *m, size_t first, size_t count);
bool resize_to(struct model *m, size_t size); /* false if its maximum forbids that */
void expect_no_change(struct run *run, struct model *m);

/* life.c */
void renew(struct run *run, struct model *m);
void retire(struct run *run, struct model *m);

/* push.c */
void end_push(struct run *run, struct model *m);

/* share.c: after the writer has gone. */
void retire_reader(struct run *run, struct model *m);

#endif
