// SPDX-License-Identifier: MIT
// A stable radix sort of pairs. A pass counts the digits in each tile, turns the counts into
// places, and moves the pairs there. Those are three launches, so no block waits for another.
#pragma once

#include "cuda/kernels/embedding/terms.cuh"

constexpr unsigned most_digits = 1 << GV_MOST_DIGIT_BITS;

__device__ inline unsigned digit_of(const gv_sort_arguments &a, unsigned key)
{
    return key >> a.shift & ((1U << a.bits) - 1);
}

extern "C" __global__ void __launch_bounds__(GV_MAX_THREADS) gv_count_digits(gv_sort_arguments a)
{
    constexpr unsigned each = GV_SORT_TILE / GV_MAX_THREADS;
    __shared__ unsigned counts[most_digits];
    const unsigned first = blockIdx.x * GV_SORT_TILE + threadIdx.x;
    gv_pair pairs[each];

    for (unsigned digit = threadIdx.x; digit < most_digits; digit += GV_MAX_THREADS)
        counts[digit] = 0;
#pragma unroll
    for (unsigned i = 0; i < each; i++)
        pairs[i] =
            first + i * GV_MAX_THREADS < a.count ? a.from[first + i * GV_MAX_THREADS] : gv_pair{};
#pragma unroll
    for (unsigned i = 0; i < each; i++) {
        if (a.set && first + i * GV_MAX_THREADS < a.count)
            pairs[i].key = leader_of(a.set, pairs[i]);
    }
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < each; i++) {
        if (first + i * GV_MAX_THREADS >= a.count)
            break;
        if (a.set)
            a.from[first + i * GV_MAX_THREADS] = pairs[i];
        atomicAdd(&counts[digit_of(a, pairs[i].key)], 1U);
    }
    __syncthreads();
    for (unsigned digit = threadIdx.x; digit < 1U << a.bits; digit += GV_MAX_THREADS)
        a.counts[blockIdx.x << a.bits | digit] = counts[digit];
}

// Each count becomes that of the same digit in all earlier tiles. A block takes a digit for each
// lane, and shares the tiles among its warps.
extern "C" __global__ void __launch_bounds__(GV_MAX_THREADS) gv_scan_digits(gv_sort_arguments a)
{
    constexpr unsigned warps = GV_MAX_THREADS / warp_lanes;
    __shared__ unsigned sums[warps][warp_lanes];
    const unsigned warp = threadIdx.x / warp_lanes, lane = threadIdx.x % warp_lanes;
    const unsigned share = (a.tiles + warps - 1) / warps, end = min((warp + 1) * share, a.tiles);
    unsigned *counts = a.counts + size_t{blockIdx.x} * warp_lanes + lane, sum = 0;

#pragma unroll 8
    for (unsigned tile = warp * share; tile < end; tile++)
        sum += counts[tile << a.bits];
    sums[warp][lane] = sum;
    __syncthreads();
    sum = 0;
    for (unsigned earlier = 0; earlier < warp; earlier++)
        sum += sums[earlier][lane];
#pragma unroll 1
    for (unsigned tile = warp * share; tile < end; tile++) {
        unsigned count = counts[tile << a.bits];

        counts[tile << a.bits] = sum;
        sum += count;
    }
    if (warp == warps - 1)
        a.totals[blockIdx.x * warp_lanes + lane] = sum;
}

// Returns how many earlier pairs of this warp have the digit, and counts the warp's present ones.
__device__ inline unsigned rank_in_warp(unsigned short *counts, unsigned digit, bool present)
{
    unsigned peers = __ballot_sync(whole_warp, present);

#pragma unroll
    for (unsigned bit = 1; bit < most_digits; bit *= 2) {
        unsigned ones = __ballot_sync(whole_warp, (digit & bit) != 0);

        peers &= digit & bit ? ones : ~ones;
    }
    unsigned below = __popc(peers & ((1U << threadIdx.x % warp_lanes) - 1)), before = counts[digit];

    __syncwarp();
    if (present && below == 0)
        counts[digit] = before + __popc(peers);
    __syncwarp();
    return before + below;
}

// A tile is put in order in shared memory first, so that neighbours leave it together.
struct SortTile {
    static constexpr unsigned warps = GV_THREADS / warp_lanes,
                              digits_each = most_digits / GV_THREADS;

    union {
        __align__(16) unsigned short counts[warps][most_digits];
        gv_pair pairs[GV_SORT_TILE];
    };
    unsigned shifts[most_digits]; // from a pair's place in the tile to its place among all

    // A thread's digits have their counts side by side, so one instruction moves those of a warp.
    struct __align__(16) Counts
    {
        unsigned short of[digits_each];
    };

    __device__ Counts &own_counts(unsigned warp)
    {
        return reinterpret_cast<Counts *>(counts[warp])[threadIdx.x];
    }

    // Turns each count into the place in the tile of that warp's first pair with that digit.
    __device__ void find_places(const gv_sort_arguments &a)
    {
        const unsigned first = threadIdx.x * digits_each;
        unsigned places[digits_each] = {}, in_tile = 0, in_all = 0, total;
        unsigned starts[digits_each]; // among all the pairs

#pragma unroll
        for (unsigned warp = 0; warp < warps; warp++) {
            const Counts own = own_counts(warp);

#pragma unroll
            for (unsigned i = 0; i < digits_each; i++)
                places[i] += own.of[i];
        }
#pragma unroll
        for (unsigned i = 0; i < digits_each; i++) {
            const bool exists = first + i < 1U << a.bits;

            starts[i] = exists ? in_all + a.counts[(blockIdx.x << a.bits) + first + i] : 0;
            in_all += exists ? a.totals[first + i] : 0;
            in_tile += places[i];
            places[i] = in_tile - places[i];
        }
        in_tile = sum_before<GV_THREADS>(in_tile, total);
        __syncthreads();
        in_all = sum_before<GV_THREADS>(in_all, total);
#pragma unroll
        for (unsigned i = 0; i < digits_each; i++) {
            places[i] += in_tile;
            shifts[first + i] = in_all + starts[i] - places[i];
        }
#pragma unroll
        for (unsigned warp = 0; warp < warps; warp++) {
            Counts own = own_counts(warp);

#pragma unroll
            for (unsigned i = 0; i < digits_each; i++) {
                places[i] += own.of[i];
                own.of[i] = places[i] - own.of[i];
            }
            own_counts(warp) = own;
        }
    }
};

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_place_digits(gv_sort_arguments a)
{
    constexpr unsigned each = GV_SORT_TILE / GV_THREADS;
    __shared__ SortTile tile;
    const unsigned warp = threadIdx.x / warp_lanes, lane = threadIdx.x % warp_lanes;
    const unsigned count = min(a.count - blockIdx.x * GV_SORT_TILE, GV_SORT_TILE);
    const unsigned first = warp * warp_lanes * each + lane;
    const gv_pair *from = a.from + size_t{blockIdx.x} * GV_SORT_TILE;
    gv_pair pairs[each];
    unsigned places[each];

#pragma unroll
    for (unsigned i = 0; i < each; i++)
        pairs[i] = first + i * warp_lanes < count ? from[first + i * warp_lanes] : gv_pair{};
    for (unsigned i = lane; i < sizeof tile.counts[0] / sizeof(uint4); i += warp_lanes)
        reinterpret_cast<uint4 *>(tile.counts[warp])[i] = {};
    __syncwarp();
#pragma unroll
    for (unsigned i = 0; i < each; i++)
        places[i] = rank_in_warp(tile.counts[warp], digit_of(a, pairs[i].key),
                                 first + i * warp_lanes < count);
    __syncthreads();
    tile.find_places(a);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < each; i++)
        places[i] += tile.counts[warp][digit_of(a, pairs[i].key)];
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < each; i++) {
        if (first + i * warp_lanes < count)
            tile.pairs[places[i]] = pairs[i];
    }
    __syncthreads();
#pragma unroll 4
    for (unsigned place = threadIdx.x; place < count; place += GV_THREADS)
        a.to[place + tile.shifts[digit_of(a, tile.pairs[place].key)]] = tile.pairs[place];
}
