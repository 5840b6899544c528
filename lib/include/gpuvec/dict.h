/* SPDX-License-Identifier: MIT */
/*
 * What a kernel shares with a dictionary. Include gpuvec.h or gpuvec.cuh, and pass the sink by
 * value. Kernels inline these layouts and the hash of gpuvec/hash.h, so none will ever change. Only
 * padding can get a use, and one in which zero means what it did before.
 *
 * The keys lie in an array, by row. The rest is an index, which can be rebuilt from them:
 *
 *     table   | heading | slot, slot | slot, slot | ...
 *                           |
 *     nodes               node  - - the nodes lie in an array too, each at its key's row
 *                        /    \
 *                     node    node
 *
 * A key's hash picks a slot, its home. The key is in that slot, or in the other of the pair, or
 * else in the tree under its home, where each bit of the hash, from the lowest, picks a branch. A
 * new key takes the first of those places that is empty. So a table never fills, but only gets
 * deeper, and a node needs no memory before its row exists.
 */
#ifndef GPUVEC_DICT_H
#define GPUVEC_DICT_H

#include "sink.h"

/* A link is 0 if it is empty, this while a thread makes a row for it, and then 1 + that row. */
#define GPUVEC_DICT_TAKEN 0xffffffffU

/* The most rows that a dictionary can have. */
#define GPUVEC_DICT_MAX_SIZE 0xfffffffeU

/* What the compiler says of a type whose equal values can differ in their bytes. */
#define GPUVEC_KEY_RULE \
    "keys are compared as bytes, so their type can have no padding and no floating numbers"

/*
 * The heading is this many entries, and each of its words is the number of pairs. It lies in the
 * device's memory, so that the table can grow behind a sink that a graph holds. It is that long so
 * that the blocks of a launch need not all read one line of the cache.
 */
#define GPUVEC_DICT_HEADING 512

/*
 * In a slot, the links are to its own key's row and to its tree. In a node they are the branches.
 * Different keys of up to 8 bytes never have the same hash.
 */
struct gpuvec_dict_entry {
    unsigned long long key_hash;
    unsigned int links[2];
};

typedef struct gpuvec_dict_sink {
    gpuvec_sink key_sink; /* of the keys, the nodes and the caller's columns */
    struct gpuvec_dict_entry *entry_table;
    struct gpuvec_dict_entry *entry_nodes;
    unsigned long long hash_seed;
    unsigned long long padding[5];
} gpuvec_dict_sink;

/* For finding keys, with or without a push. Its type keeps a kernel from inserting through it. */
typedef struct gpuvec_dict_view {
    gpuvec_dict_sink closed_sink; /* whose `key_sink` has only the data and the element size */
} gpuvec_dict_view;

#endif
