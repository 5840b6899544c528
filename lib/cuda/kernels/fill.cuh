// SPDX-License-Identifier: MIT
#pragma once

#include "cuda/kernels/arguments.h"

// The block's size is a multiple of the period, so a thread stores the same vector every time.
extern "C" __global__ void __launch_bounds__(GV_MAX_THREADS) gv_fill(gv_fill_arguments fill)
{
    uint64_t begin = reinterpret_cast<uintptr_t>(fill.to) % GV_VECTOR, end = begin + fill.bytes;
    char *aligned = fill.to - begin;
    unsigned phase = threadIdx.x % fill.period * GV_VECTOR, word = phase / 4;
    uint4 vector = {fill.pattern.words[word], fill.pattern.words[word + 1],
                    fill.pattern.words[word + 2], fill.pattern.words[word + 3]};

    for (uint64_t at = (uint64_t{blockIdx.x} * blockDim.x + threadIdx.x) * GV_VECTOR; at < end;
         at += uint64_t{gridDim.x} * blockDim.x * GV_VECTOR) {
        if (at >= begin && at + GV_VECTOR <= end) {
            *reinterpret_cast<uint4 *>(aligned + at) = vector;
            continue;
        }
#pragma unroll 1
        for (unsigned i = 0; i < GV_VECTOR && at + i < end; i++) {
            if (at + i >= begin)
                aligned[at + i] = static_cast<char>(fill.pattern.bytes[phase + i]);
        }
    }
}
