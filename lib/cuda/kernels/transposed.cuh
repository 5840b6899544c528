// SPDX-License-Identifier: MIT
// Addition across layouts. A block reads a tile down its columns, turns it in shared memory, and
// writes it along its rows, so that both sides touch memory in whole lines.
#pragma once

#include "cuda/kernels/lanes.cuh"

constexpr unsigned tile_lines = GV_MAX_THREADS / GV_TILE; // that a block covers at once
constexpr unsigned tile_rounds = GV_TILE / tile_lines;

// Calls work(round, index) for this thread's elements of the tile that starts at (line, position)
// of a matrix with `lines` of `length`.
template <class Work>
__device__ __forceinline__ void each_in_tile(uint64_t line, uint64_t lines, uint64_t position,
                                             uint64_t length, Work work)
{
    line += threadIdx.x / GV_TILE;
    position += threadIdx.x % GV_TILE;
#pragma unroll
    for (unsigned i = 0; i < tile_rounds; i++, line += tile_lines) {
        if (line < lines && position < length)
            work(i, line * length + position);
    }
}

template <class T, bool a_column_major>
__device__ __forceinline__ void add_tile(const gv_matrices &m)
{
    auto tile = reinterpret_cast<T(*)[GV_TILE_PITCH(sizeof(T))]>(dynamic_shared);
    const T *a = static_cast<const T *>(m.a), *b = static_cast<const T *>(m.b);
    auto across = static_cast<unsigned>((m.columns + GV_TILE - 1) / GV_TILE);
    uint64_t row = uint64_t{blockIdx.x / across} * GV_TILE;
    uint64_t column = uint64_t{blockIdx.x % across} * GV_TILE;
    auto down = [&](auto work) { each_in_tile(column, m.columns, row, m.rows, work); };
    auto along = [&](auto work) { each_in_tile(row, m.rows, column, m.columns, work); };
    unsigned x = threadIdx.x % GV_TILE, y = threadIdx.x / GV_TILE;
    T from_a[tile_rounds] = {}, from_b[tile_rounds] = {};
    auto load_a = [&](unsigned i, uint64_t at) { from_a[i] = a[at]; };

    down([&](unsigned i, uint64_t at) { from_b[i] = b[at]; });
    if (a_column_major)
        down(load_a);
    else
        along(load_a);
#pragma unroll
    for (unsigned i = 0; i < tile_rounds; i++)
        tile[y + i * tile_lines][x] = a_column_major ? plus(from_a[i], from_b[i]) : from_b[i];
    __syncthreads();
    along([&](unsigned i, uint64_t at) {
        T turned = tile[x][y + i * tile_lines];

        static_cast<T *>(m.out)[at] = a_column_major ? turned : plus(from_a[i], turned);
    });
}

// Two blocks must fit where a multiprocessor holds 2048 threads. Elsewhere the bound is refused.
#if __CUDA_ARCH__ <= 700 || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || \
    __CUDA_ARCH__ / 100 == 10
constexpr int tile_blocks = 2;
#else
constexpr int tile_blocks = 1;
#endif

extern "C" __global__ void __launch_bounds__(GV_MAX_THREADS, tile_blocks)
    gv_transposed(gv_matrices m)
{
    with_lane(m.type, [&](auto zero) {
        if (m.a_column_major)
            add_tile<decltype(zero), true>(m);
        else
            add_tile<decltype(zero), false>(m);
    });
}
