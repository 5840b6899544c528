// SPDX-License-Identifier: MIT
// The host's work on rows: copying them in or out, and choosing some.
#pragma once

#include "cuda/kernels/embedding/quads.cuh"
#include "cuda/kernels/span.cuh"

// A thread for each word of the values.
extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_transfer_rows(gv_transfer t)
{
    const unsigned word = vector_index(), part = word / t.width, index = part / t.parts;

    if (index >= t.count)
        return;
    const int64_t row = t.rows[index];
    const uint64_t place = (row * t.parts + part % t.parts) * t.pitch + word % t.width;

    if (!t.writes)
        t.values[word] = row < 0 ? 0 : t.column[place];
    else if (row >= 0)
        t.column[place] = t.values[word];
    if (t.writes && t.changed && row >= 0 && word % t.width == 0)
        t.changed[row] = t.step;
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_choose_rows(gv_choice_arguments a)
{
    __shared__ unsigned long long block_start;
    const gv_choice &choice = a.choice;
    const uint64_t first = uint64_t{blockIdx.x} * GV_THREADS * GV_ROWS_FOR_CHOOSER + threadIdx.x;
    unsigned chosen = 0, total;

#pragma unroll 2
    for (uint64_t i = 0; i < GV_ROWS_FOR_CHOOSER; i++) {
        if (first + i * GV_THREADS < choice.row_count)
            chosen |= gv_is_chosen(&choice, &a.columns, choice.first_row + first + i * GV_THREADS)
                      << i;
    }
    uint64_t place = sum_before<GV_THREADS>(__popc(chosen), total);

    if (threadIdx.x == 0)
        block_start = total ? atomicAdd(choice.found, total) : 0;
    __syncthreads();
    for (place += block_start; chosen && place < choice.room; chosen &= chosen - 1)
        choice.keys[place++] =
            a.columns.keys[choice.first_row + first + uint64_t{lowest_bit(chosen)} * GV_THREADS];
}
