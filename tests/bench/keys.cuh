// SPDX-License-Identifier: MIT
// The keys of the dictionary's benchmarks.
#pragma once

#include "bench.cuh"

using Key = unsigned long long;
constexpr unsigned threads = 256;

__device__ inline size_t position()
{
    return size_t{blockIdx.x} * threads + threadIdx.x;
}

__device__ inline Key scrambled(Key x)
{
    x = (x + 1) * 0x9e3779b97f4a7c15ULL;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL;
    return x ^ x >> 32;
}

// The top bit stays clear, as the peer reserves the highest keys.
__device__ inline Key random_key(Key number)
{
    return scrambled(number) >> 1;
}
