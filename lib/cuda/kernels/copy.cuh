// SPDX-License-Identifier: MIT
#pragma once

#include "cuda/kernels/arguments.h"

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_copy(gv_copy_arguments copy)
{
    uint64_t first = uint64_t{blockIdx.x} * GV_THREADS * GV_COPY_ROUNDS + threadIdx.x;
    uint4 held[GV_COPY_ROUNDS];

#pragma unroll
    for (uint64_t round = 0; round < GV_COPY_ROUNDS; round++) {
        if (first + round * GV_THREADS < copy.vectors)
            held[round] = static_cast<const uint4 *>(copy.from)[first + round * GV_THREADS];
    }
#pragma unroll
    for (uint64_t round = 0; round < GV_COPY_ROUNDS; round++) {
        if (first + round * GV_THREADS < copy.vectors)
            static_cast<uint4 *>(copy.to)[first + round * GV_THREADS] = held[round];
    }
}

// The even blocks make the first copy, and the odd ones the second.
extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_copy_pair(gv_pair_arguments pair)
{
    gv_copy_job copy = blockIdx.x % 2 ? pair.copies[1] : pair.copies[0];
    uint64_t start = uint64_t{blockIdx.x / 2} * GV_THREADS * GV_VECTOR;
    auto to = static_cast<char *>(copy.to);
    auto from = static_cast<const char *>(copy.from);

    if ((uintptr_t(to) | uintptr_t(from) | copy.bytes) % GV_VECTOR == 0) {
        uint64_t at = start + uint64_t{threadIdx.x} * GV_VECTOR;

        if (at < copy.bytes)
            *reinterpret_cast<uint4 *>(to + at) = *reinterpret_cast<const uint4 *>(from + at);
        return;
    }
    for (uint64_t round = 0; round < GV_VECTOR; round++) {
        uint64_t at = start + round * GV_THREADS + threadIdx.x;

        if (at < copy.bytes)
            to[at] = from[at];
    }
}
