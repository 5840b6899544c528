// SPDX-License-Identifier: MIT
// Part of gpuvec.cuh: all of its assembly. NVRTC has no standard library, so this is plain PTX
// where libcu++ would otherwise serve.
#ifndef GPUVEC_PTX_CUH
#define GPUVEC_PTX_CUH

#include "dict.h"

namespace gpuvec_detail
{

typedef unsigned long long word64;

__device__ inline word64 peek_on_device(const word64 *address)
{
    word64 value;

    asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}

__device__ inline void post_on_device(word64 *address, word64 value)
{
    asm volatile("st.relaxed.gpu.u64 [%0], %1;" : : "l"(address), "l"(value) : "memory");
}

// For a value that decides whether memory is touched at all. A GPU does not run ahead of a branch,
// so that dependence orders enough, and an acquiring load would empty the multiprocessor's cache.
__device__ inline word64 consume_on_device(const word64 *address)
{
    return peek_on_device(address);
}

__device__ inline void raise_on_device(word64 *address, word64 value)
{
    asm volatile("red.release.gpu.max.u64 [%0], %1;" : : "l"(address), "l"(value) : "memory");
}

// One load of four words, of which each is read at a moment of its own. PTX orders accesses only if
// they have the same size, so whatever another thread may be reading is written in such words too.
__device__ inline gpuvec_dict_entry acquire_entry(const gpuvec_dict_entry *address)
{
    unsigned low_half, high_half, first_link, second_link;

    asm volatile("ld.acquire.gpu.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(low_half), "=r"(high_half), "=r"(first_link), "=r"(second_link)
                 : "l"(address)
                 : "memory");
    return {static_cast<word64>(high_half) << 32 | low_half, {first_link, second_link}};
}

__device__ inline void post_hash(word64 *address, word64 key_hash)
{
    asm volatile("st.relaxed.gpu.v2.u32 [%0], {%1, %2};"
                 :
                 : "l"(address), "r"(static_cast<unsigned>(key_hash)),
                   "r"(static_cast<unsigned>(key_hash >> 32))
                 : "memory");
}

__device__ inline unsigned peek_link(const unsigned *address)
{
    unsigned value;

    asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

__device__ inline void release_link(unsigned *address, unsigned value)
{
    asm volatile("st.release.gpu.u32 [%0], %1;" : : "l"(address), "r"(value) : "memory");
}

__device__ inline word64 acquire_from_host(const word64 *address)
{
    word64 value;

    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}

__device__ inline void tell_host(word64 *address, word64 value)
{
    asm volatile("st.relaxed.sys.u64 [%0], %1;" : : "l"(address), "l"(value) : "memory");
}

__device__ inline word64 clock_ns()
{
    word64 value;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value));
    return value;
}

__device__ inline unsigned lanes_below()
{
    unsigned value;

    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(value));
    return value;
}

// Zero, which the compiler must take to differ from lane to lane.
__device__ inline unsigned zero_by_lane()
{
    unsigned own_bit;

    asm("mov.u32 %0, %%lanemask_eq;" : "=r"(own_bit));
    return own_bit & lanes_below();
}

// Belongs beside every wait. It makes ptxas guard the shuffles that follow in the caller's code,
// whose masks may be from before the wait: see lanes_with_sink(). A loop without an end, though
// never entered, hides from ptxas where the caller's branches meet again. A trap would do so only
// from CUDA 12.4 on. Written in C++, the loop made nvcc keep the caller's arrays in local memory.
__device__ inline void guard_callers_shuffles()
{
    asm volatile("{\n"
                 ".reg .pred gpuvec_skip;\n"
                 "setp.eq.u32 gpuvec_skip, %0, 0;\n"
                 "@gpuvec_skip bra gpuvec_after;\n"
                 "gpuvec_forever:\n"
                 "nanosleep.u32 1;\n"
                 "bra gpuvec_forever;\n"
                 "gpuvec_after:\n"
                 "}"
                 :
                 : "r"(zero_by_lane()));
}

} // namespace gpuvec_detail

#endif
