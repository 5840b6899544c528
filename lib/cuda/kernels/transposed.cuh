// SPDX-License-Identifier: MIT
// Addition across layouts. A block reads a tile down its columns, turns it in shared memory, and
// writes it along its rows, so that both sides touch memory in whole lines.
#pragma once

#include "cuda/kernels/lanes.cuh"

constexpr unsigned tile_lines = GV_THREADS / GV_TILE; // that a block covers at once
constexpr unsigned tile_rounds = GV_TILE / tile_lines;

// A thread's share of a tile in one layout: an element from every `tile_lines`th line.
struct TileShare {
    uint64_t first, step;
    unsigned rounds;

    __device__ TileShare(uint64_t line, uint64_t lines, uint64_t position, uint64_t length)
    {
        line += threadIdx.x / GV_TILE;
        position += threadIdx.x % GV_TILE;
        first = line * length + position;
        step = tile_lines * length;
        uint64_t left = line < lines && position < length ? lines - line : 0;
        rounds = left < GV_TILE ? static_cast<unsigned>(left + tile_lines - 1) / tile_lines
                                : tile_rounds;
    }

    template <class Work> __device__ __forceinline__ void each(Work work) const
    {
#pragma unroll
        for (unsigned i = 0; i < tile_rounds; i++) {
            if (i < rounds)
                work(i, first + i * step);
        }
    }
};

template <class T> __device__ __forceinline__ void add_tile(const gv_matrices &m)
{
    auto tile = reinterpret_cast<T(*)[GV_TILE_PITCH(sizeof(T))]>(dynamic_shared);
    const T *a = static_cast<const T *>(m.a), *b = static_cast<const T *>(m.b);
    auto across = static_cast<unsigned>((m.columns + GV_TILE - 1) / GV_TILE);
    uint64_t row = uint64_t{blockIdx.x / across} * GV_TILE;
    uint64_t column = uint64_t{blockIdx.x % across} * GV_TILE;
    TileShare down(column, m.columns, row, m.rows), along(row, m.rows, column, m.columns);
    unsigned x = threadIdx.x % GV_TILE, y = threadIdx.x / GV_TILE;
    T from_a[tile_rounds], from_b[tile_rounds];

    down.each([&](unsigned i, uint64_t at) { from_b[i] = b[at]; });
    (m.a_column_major ? down : along).each([&](unsigned i, uint64_t at) { from_a[i] = a[at]; });
    down.each([&](unsigned i, uint64_t) {
        tile[y + i * tile_lines][x] = m.a_column_major ? plus(from_a[i], from_b[i]) : from_b[i];
    });
    __syncthreads();
    along.each([&](unsigned i, uint64_t at) {
        T turned = tile[x][y + i * tile_lines];

        static_cast<T *>(m.out)[at] = m.a_column_major ? turned : plus(from_a[i], turned);
    });
}

// A kernel for each element size, because a thread's share of the wider ones fills its registers.
#define GV_TRANSPOSED(size, blocks) \
    extern "C" __global__ void __launch_bounds__(GV_THREADS, blocks) \
        gv_transposed_##size(gv_matrices matrices) \
    { \
        with_lane(matrices.type, [&](auto zero) { \
            if constexpr (sizeof zero == (size)) \
                add_tile<decltype(zero)>(matrices); \
        }); \
    }

GV_TRANSPOSED(1, 4)
GV_TRANSPOSED(2, 4)
GV_TRANSPOSED(4, 4)
GV_TRANSPOSED(8, 2)
