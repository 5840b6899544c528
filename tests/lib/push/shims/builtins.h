// SPDX-License-Identifier: MIT
// What gpuvec.cuh takes from CUDA and from gpuvec/ptx.cuh, for a C++ compiler. Each atomic is as
// weak as the GPU's, so that ThreadSanitizer judges the header's own ordering.
#pragma once

#include "threads.h"

#include <gpuvec/hash.h>
#include <sched.h>
#include <string.h>
#include <time.h>

#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static

#define threadIdx (shim_self()->thread)
#define blockIdx (shim_self()->block)
#define blockDim (shim_self()->shape)
#define gridDim (shim_self()->grid)
#define __activemask() shim_gather(__LINE__)

typedef unsigned long long word64;

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

inline int __popc(unsigned bits)
{
    return __builtin_popcount(bits);
}

inline int __ffs(int bits)
{
    return __builtin_ffs(bits);
}

inline void __trap()
{
    __builtin_trap();
}

inline void __nanosleep(unsigned nanoseconds)
{
    timespec pause = {0, 100L * nanoseconds}; // for threads that are that much slower

    nanosleep(&pause, nullptr);
}

template <class T> T atomicAdd(T *address, decltype(+T()) value)
{
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <class T> T atomicOr(T *address, T value)
{
    return __atomic_fetch_or(address, value, __ATOMIC_RELAXED);
}

template <class T> T atomicCAS(T *address, T expected, T value)
{
    __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    return expected;
}

inline void atomicMin(unsigned *address, unsigned value)
{
    unsigned old = __atomic_load_n(address, __ATOMIC_RELAXED);

    while (value < old && !__atomic_compare_exchange_n(address, &old, value, false,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

inline void __syncthreads()
{
    shim_barrier(true);
}

inline int __syncthreads_and(int value)
{
    return shim_barrier(value);
}

inline unsigned lanes_that_give(unsigned mask, word64 value, word64 wanted)
{
    const word64 *given = shim_exchange(mask, value);
    unsigned lanes = 0;

    for (unsigned lane = 0; lane < 32; lane++)
        lanes |= unsigned{mask >> lane & 1 && given[lane] == wanted} << lane;
    return lanes;
}

inline unsigned __ballot_sync(unsigned mask, bool value)
{
    return lanes_that_give(mask, value, true);
}

inline void __syncwarp(unsigned mask)
{
    __ballot_sync(mask, true);
}

inline bool __all_sync(unsigned mask, bool value)
{
    return __ballot_sync(mask, value) == mask;
}

inline bool __any_sync(unsigned mask, bool value)
{
    return __ballot_sync(mask, value);
}

inline unsigned __match_any_sync(unsigned mask, word64 value)
{
    return lanes_that_give(mask, value, value);
}

inline word64 __shfl_sync(unsigned mask, word64 value, int lane)
{
    if (!(mask >> lane & 1))
        __builtin_trap();
    return shim_exchange(mask, value)[lane];
}

inline word64 __shfl_up_sync(unsigned mask, word64 value, unsigned reach)
{
    unsigned lane = shim_self()->lane;

    return __shfl_sync(mask, value, static_cast<int>(lane < reach ? lane : lane - reach));
}

#define GPUVEC_PTX_CUH
namespace ptx
{

using ::word64;

inline word64 peek_on_device(const word64 *address)
{
    return __atomic_load_n(address, __ATOMIC_RELAXED);
}

inline void post_on_device(word64 *address, word64 value)
{
    __atomic_store_n(address, value, __ATOMIC_RELAXED);
}

// C++ has no ordering that rests on a branch alone.
inline word64 consume_on_device(const word64 *address)
{
    return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}

inline void raise_on_device(word64 *address, word64 value)
{
    word64 old = peek_on_device(address);

    while (!__atomic_compare_exchange_n(address, &old, old < value ? value : old, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED)) {
    }
}

// The hash is read first and in halves, which is the worst that a GPU may do.
inline gpuvec_dict_entry acquire_entry(const gpuvec_dict_entry *entry)
{
    const auto *halves = reinterpret_cast<const unsigned *>(&entry->key_hash);
    word64 low = __atomic_load_n(halves, __ATOMIC_RELAXED);

    sched_yield();
    return {word64{__atomic_load_n(halves + 1, __ATOMIC_RELAXED)} << 32 | low,
            {__atomic_load_n(entry->links, __ATOMIC_ACQUIRE),
             __atomic_load_n(entry->links + 1, __ATOMIC_ACQUIRE)}};
}

inline void post_hash(word64 *address, word64 hash)
{
    post_on_device(address, hash);
}

inline unsigned peek_link(const unsigned *address)
{
    return __atomic_load_n(address, __ATOMIC_RELAXED);
}

inline void release_link(unsigned *address, unsigned value)
{
    __atomic_store_n(address, value, __ATOMIC_RELEASE);
}

inline word64 acquire_from_host(const word64 *address)
{
    sched_yield(); // The grower may need this core.
    return __atomic_load_n(address, __ATOMIC_ACQUIRE);
}

inline void tell_host(word64 *address, word64 value)
{
    post_on_device(address, value);
}

inline word64 clock_ns()
{
    timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

inline unsigned lanes_below()
{
    return (1U << shim_self()->lane) - 1;
}

inline unsigned zero_by_lane()
{
    return 0;
}

inline void guard_callers_shuffles()
{
}

} // namespace ptx
