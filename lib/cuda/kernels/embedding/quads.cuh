// SPDX-License-Identifier: MIT
// Teams of threads, and the four numbers of a vector that each of their lanes holds.
#pragma once

#include "cuda/kernels/arguments.h"
#include "cuda/kernels/scan.cuh"
#include "embedding/formulas.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct __align__(16) Quad
{
    float at[GV_QUAD];

    __device__ void add(const Quad &other, float weight = 1)
    {
#pragma unroll
        for (unsigned i = 0; i < GV_QUAD; i++)
            at[i] += weight * other.at[i];
    }

    __device__ Quad times(float factor) const
    {
        return {{factor * at[0], factor * at[1], factor * at[2], factor * at[3]}};
    }

    __device__ float squares() const
    {
        return at[0] * at[0] + at[1] * at[1] + at[2] * at[2] + at[3] * at[3];
    }
};

__device__ inline unsigned lowest_bit(unsigned bits)
{
    return __ffs(static_cast<int>(bits)) - 1;
}

// A thread's place in its team.
struct Lane {
    unsigned team;   // in the block
    unsigned place;  // of its first number in a vector
    unsigned filled; // how many of its numbers are the vector's: the last lanes may have none

    __device__ Lane(gv_teams teams, unsigned dim)
        : team(threadIdx.x / teams.lanes), place((threadIdx.x - team * teams.lanes) * GV_QUAD),
          filled(place < dim ? min(dim - place, unsigned{GV_QUAD}) : 0)
    {
    }

    __device__ Quad &in(float *vectors, uint64_t index, unsigned pitch) const
    {
        return *reinterpret_cast<Quad *>(vectors + index * pitch + place);
    }
};

// Gives every lane of a team the same sum. All of them call it.
__device__ inline float sum_in_team(float sum, gv_teams teams)
{
    __shared__ float warp_sums[GV_THREADS / warp_lanes];
    unsigned width = min(teams.lanes, warp_lanes);
    unsigned peers = whole_warp >> (warp_lanes - width) << (threadIdx.x % warp_lanes & -width);

#pragma unroll
    for (int step = warp_lanes / 2; step; step /= 2) {
        if (static_cast<unsigned>(step) < width)
            sum += __shfl_xor_sync(peers, sum, step);
    }
    if (teams.lanes <= warp_lanes)
        return sum;
    __syncthreads();
    if (threadIdx.x % warp_lanes == 0)
        warp_sums[threadIdx.x / warp_lanes] = sum;
    __syncthreads();
    sum = 0;
#pragma unroll 1
    for (unsigned warp = 0; warp < teams.lanes / warp_lanes; warp++)
        sum += warp_sums[warp];
    return sum;
}

// The caller's vectors, of any of the three types and with any alignment. Reading them is apart
// from converting them, so that several reads can be under way together.
struct Outside {
    gpuvec_type type;
    bool whole_quads;

    // What is read only once is not worth a place in the cache.
    template <class Words> __device__ static Words fetch(const void *address, bool once)
    {
        return once ? __ldcs(static_cast<const Words *>(address))
                    : __ldg(static_cast<const Words *>(address));
    }

    __device__ uint4 read(const char *vector, const Lane &lane, bool once) const
    {
        const auto *words = reinterpret_cast<const unsigned *>(vector) + lane.place;
        const auto *halves = reinterpret_cast<const unsigned short *>(vector) + lane.place;
        unsigned bits[GV_QUAD] = {};

        if (whole_quads && type == GPUVEC_F32)
            return fetch<uint4>(words, once);
        if (whole_quads) {
            uint2 packed = fetch<uint2>(halves, once);

            return {packed.x, 0, packed.y, 0};
        }
#pragma unroll
        for (unsigned i = 0; i < GV_QUAD; i++) {
            if (i < lane.filled)
                bits[i] = type == GPUVEC_F32 ? words[i] : halves[i];
        }
        return {bits[0], bits[1], bits[2], bits[3]};
    }

    __device__ float widen(unsigned half) const
    {
        if (type == GPUVEC_BF16)
            return __uint_as_float(half << 16);
        return __half2float(__ushort_as_half(static_cast<unsigned short>(half)));
    }

    __device__ Quad convert(uint4 bits) const
    {
        if (type == GPUVEC_F32)
            return {{__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z),
                     __uint_as_float(bits.w)}};
        return {{widen(bits.x), widen(bits.y | bits.x >> 16), widen(bits.z),
                 widen(bits.w | bits.z >> 16)}};
    }

    __device__ unsigned narrow(float value) const
    {
        return type == GPUVEC_BF16 ? __bfloat16_as_ushort(__float2bfloat16_rn(value))
                                   : __half_as_ushort(__float2half_rn(value));
    }

    __device__ void write(void *vectors, uint64_t start, const Lane &lane, const Quad &quad) const
    {
        float *floats = static_cast<float *>(vectors) + start + lane.place;
        unsigned short *halves = static_cast<unsigned short *>(vectors) + start + lane.place;
        const float *at = quad.at;

        if (whole_quads && type == GPUVEC_F32) {
            __stcs(reinterpret_cast<float4 *>(floats), float4{at[0], at[1], at[2], at[3]});
        } else if (whole_quads) {
            __stcs(reinterpret_cast<uint2 *>(halves),
                   uint2{narrow(at[0]) | narrow(at[1]) << 16, narrow(at[2]) | narrow(at[3]) << 16});
        } else {
#pragma unroll
            for (unsigned i = 0; i < GV_QUAD; i++) {
                if (i < lane.filled && type == GPUVEC_F32)
                    floats[i] = at[i];
                else if (i < lane.filled)
                    halves[i] = static_cast<unsigned short>(narrow(at[i]));
            }
        }
    }
};

// The numbers past the vector's end are zeros.
__device__ inline Quad first_quad(uint64_t hash, float scale, Lane lane)
{
    Quad quad;

#pragma unroll
    for (unsigned i = 0; i < GV_QUAD; i++)
        quad.at[i] =
            i < lane.filled ? gv_first_value(hash, lane.place / GV_QUAD * GV_QUAD + i, scale) : 0;
    return quad;
}
