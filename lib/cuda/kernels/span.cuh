// SPDX-License-Identifier: MIT
// Walks a gv_span: a vector for each thread, and the elements at both ends.
#pragma once

#include "cuda/kernels/lanes.cuh"

// An input, as the aligned vectors that hold the span's vectors `skew` bytes in.
struct Input {
    const uint4 *vectors;
    unsigned skew;

    __device__ static Input at(const char *start)
    {
        unsigned skew = static_cast<unsigned>(reinterpret_cast<uintptr_t>(start) % GV_VECTOR);

        return {reinterpret_cast<const uint4 *>(start - skew), skew};
    }

    // Loading is apart from shifting, so that all of a thread's loads can be in flight together.
    struct Loaded {
        uint4 low, high;
    };

    __device__ Loaded load(uint64_t index) const
    {
        return {vectors[index], skew ? vectors[index + 1] : uint4{}};
    }

    __device__ uint4 shift(Loaded loaded) const
    {
        uint4 low = loaded.low, high = loaded.high;

        if (skew == 0)
            return low;
        if (skew & 8) {
            low = {low.z, low.w, high.x, high.y};
            high = {high.z, high.w, 0, 0};
        }
        if (skew & 4) {
            low = {low.y, low.z, low.w, high.x};
            high.x = high.y;
        }
        unsigned bits = skew % 4 * 8;
        return {__funnelshift_r(low.x, low.y, bits), __funnelshift_r(low.y, low.z, bits),
                __funnelshift_r(low.z, low.w, bits), __funnelshift_r(low.w, high.x, bits)};
    }
};

__device__ inline uint64_t vector_index()
{
    return uint64_t{blockIdx.x} * GV_THREADS + threadIdx.x;
}

__device__ inline void store_vector(const gv_span &span, uint4 value)
{
    reinterpret_cast<uint4 *>(span.out + span.head)[vector_index()] = value;
}

// The first block adds the elements before and after the vectors: fewer than it has threads.
// input(i) gives the start of input i.
template <class Inputs>
__device__ __forceinline__ void add_ends(const gv_span &span, unsigned input_count, Inputs input)
{
    uint64_t body = span.vectors * GV_VECTOR;

    if (blockIdx.x != 0 || body == span.bytes)
        return;
    with_lane(span.type, [&](auto sum) {
        using T = decltype(sum);
        uint64_t offset = threadIdx.x * sizeof(T);

        if (offset >= span.head)
            offset += body;
        if (offset >= span.bytes)
            return;
        sum = *reinterpret_cast<const T *>(input(0) + offset);
#pragma unroll 1
        for (unsigned i = 1; i < input_count; i++)
            sum = plus(sum, *reinterpret_cast<const T *>(input(i) + offset));
        *reinterpret_cast<T *>(span.out + offset) = sum;
    });
}

__device__ __forceinline__ void add_ends(const gv_add_arguments &add)
{
    add_ends(add.span, 2, [&](unsigned i) { return i ? add.b : add.a; });
}
