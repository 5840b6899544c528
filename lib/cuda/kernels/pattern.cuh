// SPDX-License-Identifier: MIT
// Writes and checks the test pattern.
#pragma once

#include "cuda/kernels/arguments.h"
#include "pattern.h"

template <class Work>
__device__ __forceinline__ void each_word(const gpuvec_pattern &pattern, Work work)
{
#pragma unroll
    for (unsigned round = 0; round < GV_PATTERN_ROUNDS; round++) {
        uint64_t i = (uint64_t{blockIdx.x} * GV_PATTERN_ROUNDS + round) * GV_THREADS + threadIdx.x;

        if (i < pattern.count)
            work(round, pattern.first + i);
    }
}

// Adds a block's faults to the verdict. That lies across the bus, so each block reports only once.
__device__ inline void report_faults(gpuvec_fault *verdict, const gpuvec_fault &mine)
{
    __shared__ unsigned wrong;
    bool first;

    if (threadIdx.x == 0)
        wrong = 0;
    if (!__syncthreads_or(mine.count != 0))
        return;
    first = mine.count && atomicAdd(&wrong, static_cast<unsigned>(mine.count)) == 0;
    __syncthreads();
    if (first && atomicAdd(reinterpret_cast<unsigned long long *>(&verdict->count), wrong) == 0) {
        verdict->index = mine.index;
        verdict->expected = mine.expected;
        verdict->found = mine.found;
    }
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_pattern_write(gpuvec_pattern pattern)
{
    each_word(pattern,
              [&](unsigned, uint64_t i) { pattern.words[i] = gv_pattern_word(i, pattern.seed); });
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_pattern_check(gv_check_arguments check)
{
    uint64_t found[GV_PATTERN_ROUNDS];
    gpuvec_fault mine = {};

    each_word(check.pattern,
              [&](unsigned round, uint64_t i) { found[round] = check.pattern.words[i]; });
    each_word(check.pattern, [&](unsigned round, uint64_t i) {
        uint64_t expected = gv_pattern_word(i, check.pattern.seed);

        if (found[round] != expected)
            mine = {mine.count + 1, i, expected, found[round]};
    });
    report_faults(check.fault, mine);
}
