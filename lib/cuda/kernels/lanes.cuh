// SPDX-License-Identifier: MIT
// Addition for every element type, one element or one vector at a time. A kernel waits for memory,
// so it can afford to pick the type at run time, and one kernel serves them all.
#pragma once

#include "cuda/kernels/arguments.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern __shared__ uint4 dynamic_shared[];

namespace lane
{
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using f16 = __half;
using bf16 = __nv_bfloat16;
using f32 = float;
using f64 = double;
} // namespace lane

// Calls work() with a value of the type's lane.
template <class Work> __device__ __forceinline__ void with_lane(gpuvec_type type, Work work)
{
#define GV_LANE_CASE(NAME, name, bytes, kind) \
    case GPUVEC_##NAME: \
        work(lane::kind()); \
        break;

    switch (type) {
        GV_TYPES(GV_LANE_CASE) // NOLINT(bugprone-branch-clone): types share lanes
    }
}

template <class T> __device__ inline T plus(T a, T b)
{
    return static_cast<T>(a + b);
}

__device__ inline __half plus(__half a, __half b)
{
    return __float2half_rn(__half2float(a) + __half2float(b));
}

__device__ inline __nv_bfloat16 plus(__nv_bfloat16 a, __nv_bfloat16 b)
{
    return __float2bfloat16_rn(__bfloat162float(a) + __bfloat162float(b));
}

template <class T> __device__ inline uint4 plus_vector(uint4 a, uint4 b)
{
    T x[GV_VECTOR / sizeof(T)], y[GV_VECTOR / sizeof(T)];

    memcpy(x, &a, GV_VECTOR);
    memcpy(y, &b, GV_VECTOR);
#pragma unroll
    for (unsigned i = 0; i < GV_VECTOR / sizeof(T); i++)
        x[i] = plus(x[i], y[i]);
    memcpy(&a, x, GV_VECTOR);
    return a;
}

template <> __device__ inline uint4 plus_vector<uint8_t>(uint4 a, uint4 b)
{
    return {__vadd4(a.x, b.x), __vadd4(a.y, b.y), __vadd4(a.z, b.z), __vadd4(a.w, b.w)};
}

template <> __device__ inline uint4 plus_vector<uint16_t>(uint4 a, uint4 b)
{
    return {__vadd2(a.x, b.x), __vadd2(a.y, b.y), __vadd2(a.z, b.z), __vadd2(a.w, b.w)};
}

__device__ __forceinline__ uint4 plus_vector(gpuvec_type type, uint4 a, uint4 b)
{
    with_lane(type, [&](auto zero) { a = plus_vector<decltype(zero)>(a, b); });
    return a;
}
