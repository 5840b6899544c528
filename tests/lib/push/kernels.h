/* SPDX-License-Identifier: MIT */
/* Kernels that offer numbered items to a sink, and write down what each push returned. */
#ifndef TESTS_PUSH_KERNELS_H
#define TESTS_PUSH_KERNELS_H

#include <gpuvec.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum push_call {
    BY_ITEM,
    BY_CLAIM, /* up to CLAIM_GROUP consecutive numbers at once */
    BY_BLOCK,
    BY_BUFFER, /* it cannot tell which items were refused, so all are UNSURE if some were */
    BY_INDEX,  /* the same numbers as BY_CLAIM, */
    BY_ORDER,  /* and here too, from as many blocks as that takes */

    /* From DENSE_SITES places in each thread, and only in 1 word. */
    BY_ITEM_DENSELY,
    BY_INDEX_DENSELY,
    BY_ITEM_IN_GROUP,   /* the lanes that are together before the call shuffle after it, */
    BY_BUFFER_IN_GROUP, /* and a wrong shuffle is written down as a refusal */
    BY_GROUP_DENSELY,   /* one lane claims for those beside it */

    /* These offer no numbers. */
    CLAIM_BYTES,          /* every thread claims `count` and writes nothing; a verdict for each */
    CLAIM_BYTES_IN_ORDER, /* the same, but block `absent` - 1 leaves without claiming */
    CLAIM_BYTES_MIXED,    /* in order, but block 1 first makes an ordinary claim, after block 0 */
    PUSH_ONES,            /* 16 bytes of 1 from each thread */
    TRUNCATE,             /* to `count`; the sizes before and after go to `verdicts`, as size_t */
    SPLIT,                /* for each word n of the second sink, 2n and 2n + 1 in order */
    INSERT_KEYS
};

#define PUSH_CALLS (BY_ORDER + 1) /* that take every kind of offer */

#define CLAIM_GROUP 7
#define DENSE_SITES 4

enum verdict {
    NOT_OFFERED,
    ACCEPTED,
    REFUSED,
    UNSURE
};

struct dict_value {
    unsigned starter; /* the position of the key that made the row */
    unsigned uses;
};

/* All is in device memory. The values are by row, and the rest by the keys' positions. */
struct insertion {
    gpuvec_dict_sink sink;
    size_t key_size;
    const void *keys;
    unsigned count;
    int64_t *rows;
    unsigned *starts;   /* counts the calls of start() */
    unsigned *starters; /* what the row held when the thread learnt of it */
    struct dict_value *values;
    unsigned pause_steps; /* of sleep in start() */
    bool by_block;
};

/* An item is its number in 1 word, or in 3: the number, its complement, and the number again. */
struct offer {
    enum push_call call;
    unsigned words;
    unsigned first, end;     /* the numbers to choose from, about two in three */
    unsigned char *verdicts; /* by number, in device memory */
    gpuvec_sink sinks[2];    /* BY_ITEM puts odd numbers in the second */
    unsigned grid[3];
    unsigned shape[3];

    /* More columns, or NULL, for the calls that give an index: the number's low byte and square. */
    unsigned char *low_bytes;
    unsigned long long *squares;

    size_t count;
    unsigned absent;
    struct insertion inserting;
};

/* Returns the launch's error. On a GPU it does not wait. */
int launch_offer(const struct offer *offer, gpuvec_stream stream);

/*
 * Captures what `body` queues, and runs it that many times: by launching the graph again and again,
 * or once as the body of a while node. Returns CUDA's error, or -1 if the toolkit lacks such nodes.
 */
int repeat_in_graph(void (*body)(void *, gpuvec_stream), void *argument, unsigned times,
                    bool while_node);

#ifdef __cplusplus
}
#endif

#endif
