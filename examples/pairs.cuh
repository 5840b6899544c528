// SPDX-License-Identifier: MIT
// Finds each point's neighbours within a cutoff, by comparing all pairs.
#pragma once

#include <gpuvec.cuh>

struct Pair {
    unsigned point, neighbour;
};

constexpr unsigned pair_threads = 256;

__host__ __device__ inline bool within(float4 a, float4 b, float cutoff)
{
    float x = a.x - b.x, y = a.y - b.y, z = a.z - b.z;

    return x * x + y * y + z * z <= cutoff * cutoff;
}

// Calls found() for each neighbour of this thread's point. The whole block must call it.
template <class Found>
__device__ void each_neighbour(const float4 *points, unsigned count, float cutoff, Found found)
{
    __shared__ float4 tile[pair_threads];
    unsigned me = blockIdx.x * pair_threads + threadIdx.x;
    float4 nowhere = {NAN, NAN, NAN, 0}, mine = me < count ? points[me] : nowhere;

    for (unsigned first = 0; first < count; first += pair_threads) {
        __syncthreads();
        tile[threadIdx.x] = first + threadIdx.x < count ? points[first + threadIdx.x] : nowhere;
        __syncthreads();
        // Neighbours are rare, so test 32 points without a branch, and then visit the hits.
        for (unsigned group = 0; group < pair_threads; group += 32) {
            unsigned hits = 0;

#pragma unroll
            for (unsigned i = 0; i < 32; i++)
                hits |= unsigned{within(mine, tile[group + i], cutoff)} << i;
            for (; hits; hits &= hits - 1) {
                unsigned other = first + group + __ffs(static_cast<int>(hits)) - 1;

                if (other != me)
                    found(Pair{me, other});
            }
            __syncwarp(); // A push may wait, so lanes without a hit would run ahead by themselves.
        }
    }
}

// The block's pairs gather in shared memory, and take one claim. Any that do not fit go directly.
__global__ void push_pairs(const float4 *points, unsigned count, float cutoff, gpuvec_sink sink)
{
    __shared__ gpuvec_buffer<Pair, 2560> buffer;

    buffer.open();
    each_neighbour(points, count, cutoff, [&](Pair pair) { buffer.push(sink, pair); });
    buffer.flush(sink);
}
