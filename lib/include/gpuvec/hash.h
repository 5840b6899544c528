/* SPDX-License-Identifier: MIT */
/* Part of gpuvec.cuh, which the library uses too: where a dictionary puts a key. */
#ifndef GPUVEC_HASH_H
#define GPUVEC_HASH_H

#include "dict.h"

#ifdef __CUDACC__
#define GPUVEC_HASH_FUNCTION __device__ inline
#else
#define GPUVEC_HASH_FUNCTION static inline
#endif

/*
 * A hash starts as the seed, and takes in the key eight bytes at a time, the last ones filled up
 * with zeros. The steps are those of SplitMix64's output, and each can be undone.
 */
GPUVEC_HASH_FUNCTION unsigned long long gpuvec_hash_more(unsigned long long key_hash,
                                                         unsigned long long key_word)
{
    key_hash ^= key_word;
    key_hash = (key_hash ^ key_hash >> 30) * 0xbf58476d1ce4e5b9ULL;
    key_hash = (key_hash ^ key_hash >> 27) * 0x94d049bb133111ebULL;
    return key_hash ^ key_hash >> 31;
}

/* The index of a hash's home in the table. That of the other slot of its pair differs in bit 0. */
GPUVEC_HASH_FUNCTION unsigned long long gpuvec_hash_home(unsigned long long key_hash,
                                                         unsigned long long pair_count)
{
    return GPUVEC_DICT_HEADING + 2 * ((key_hash >> 32) * pair_count >> 32) + (key_hash >> 31 & 1);
}

#endif
