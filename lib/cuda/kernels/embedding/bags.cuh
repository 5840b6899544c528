// SPDX-License-Identifier: MIT
// The bags of a batch. Kernels use its offsets only after a launch has checked them all.
#pragma once

#include "cuda/kernels/embedding/quads.cuh"
#include "cuda/kernels/span.cuh"

// The last of `count` offsets, which lie `stride` apart, that is not past a position.
__device__ inline unsigned search_offsets(const int64_t *offsets, unsigned count, unsigned stride,
                                          unsigned position)
{
    unsigned low = 0;

    while (count > 1) {
        unsigned half = count / 2;

        low += offsets[size_t{low + half} * stride] <= position ? half : 0;
        count -= half;
    }
    return low;
}

// Ids may follow the last bag, so that a graph can take batches of any number of them.
__device__ inline bool is_looked_up(const gv_bags &bags, const uint32_t *unsound, unsigned position)
{
    if (bags.offsets && (*unsound || position >= bags.offsets[bags.count]))
        return false;
    return !gv_is_padding(&bags, position);
}

__device__ inline unsigned bag_of(const gv_bags &bags, unsigned position)
{
    return bags.offsets ? search_offsets(bags.offsets, bags.count, 1, position)
                        : position / bags.length;
}

// Quicker than by way of the bag.
__device__ inline unsigned feature_of(const gv_bags &bags, unsigned position)
{
    return bags.offsets ? search_offsets(bags.offsets, bags.features, bags.samples, position)
                        : position / bags.length % bags.features;
}

__device__ inline gpuvec_embedding_key key_of(const gv_bags &bags, unsigned position)
{
    return gv_key_at(&bags, feature_of(bags, position), position);
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_check_offsets(gv_bag_arguments a)
{
    if (vector_index() <= a.bags.count && !gv_offset_is_sound(&a.bags, vector_index()) &&
        atomicExch(a.unsound, 1U) == 0) {
        atomicAdd(&a.control->mishaps.bad_batches, 1ULL);
        a.news->mishap = 1;
    }
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_weigh_bags(gv_bag_arguments a)
{
    if (vector_index() < a.bags.count && !*a.unsound)
        a.weights[vector_index()] = gv_bag_weight(&a.bags, gv_bag_at(&a.bags, vector_index()));
}
