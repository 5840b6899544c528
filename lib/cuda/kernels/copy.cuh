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
