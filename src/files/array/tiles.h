/* SPDX-License-Identifier: MIT */
/*
 * Cuts an array into boxes that fit a buffer. An array in C's order is said to be straight, and
 * one in Fortran's to be crossed. A tile is a few long runs of elements in both.
 */
#ifndef FILES_TILES_H
#define FILES_TILES_H

#include "files/array/form.h"

struct tiling {
    size_t rank; /* axes of length 1 are left out */
    size_t shape[MAX_RANK];
    size_t extent[MAX_RANK]; /* of a tile that no edge cuts */
    size_t tile_elements;    /* of the same */
    size_t tile_count;
};

struct tile {
    const struct tiling *tiling;
    size_t start[MAX_RANK];
    size_t extent[MAX_RANK];
    size_t count;
};

/* Stretches of `length` elements that are adjacent in the array. */
struct runs {
    size_t length;
    size_t first; /* the present one's place in the array */
    size_t rank;  /* the rest is over the axes that lead from run to run, fastest first */
    size_t index[MAX_RANK], extent[MAX_RANK], stride[MAX_RANK];
};

/* Unless some array is `crossed`, each tile is a single run, whatever the shape. */
void tiling_plan(struct tiling *tiling, const struct form *form, bool crossed, size_t capacity);
void tiling_get(const struct tiling *tiling, size_t index, struct tile *tile);

/* Whether the tiles, one after another, fail to follow a straight array's order. */
bool tiling_scatters(const struct tiling *tiling);

/* There is always a first run. One after another, they are the tile in the array's own order. */
void runs_begin(struct runs *runs, const struct tile *tile, bool crossed);
bool runs_next(struct runs *runs);

/* Copies a crossed tile into C's order. */
void tile_straighten(void *to, const void *from, const struct tile *tile, size_t element_size);

#endif
