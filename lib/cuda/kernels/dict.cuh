// SPDX-License-Identifier: MIT
// The steps of work on a dictionary's index, with a thread for each item.
#pragma once

#include "cuda/kernels/span.cuh"

template <class Value> __device__ inline Value read_whole(const void *address)
{
    // A plain read of an entry would be split in two.
    if constexpr (sizeof(Value) == sizeof(uint4)) {
        uint4 bits = __ldg(static_cast<const uint4 *>(address));
        Value entry;

        memcpy(&entry, &bits, sizeof entry);
        return entry;
    } else {
        return *static_cast<const Value *>(address);
    }
}

#define GV_STEP __device__ inline
// NOLINTBEGIN(bugprone-macro-parentheses)
#define GV_GET(type, address) read_whole<type>(address)
#define GV_PUT(type, address, value) (*reinterpret_cast<type *>(address) = (value))
#define GV_GET_ONCE(type, address) __ldcs(reinterpret_cast<const type *>(address))
#define GV_PUT_ONCE(type, address, value) __stcs(reinterpret_cast<type *>(address), value)
#define GV_PEEK(type, address) __ldcg(reinterpret_cast<const type *>(address))
#define GV_POST(type, address, value) \
    __stcg(reinterpret_cast<type *>(address), static_cast<type>(value))
// NOLINTEND(bugprone-macro-parentheses)
#define gv_swap_if atomicCAS
#define gv_fence __threadfence
#define gv_count_bits(word) static_cast<unsigned>(__popc(word))

#include "dict/steps.h"

using dict_step = bool(const gv_dict_work *, uint64_t);

// Most keys are one aligned word, and a search in the cache is bound by its instructions. So the
// compiler gets a copy of the step in which it knows that.
template <dict_step Step> __device__ inline bool do_item(gv_dict_work work)
{
    if (work.dict.key_sink.element_size != 8 || reinterpret_cast<uintptr_t>(work.keys) % 8)
        return Step(&work, vector_index());
    work.dict.key_sink.element_size = 8;
    work.keys =
        reinterpret_cast<const char *>(reinterpret_cast<uintptr_t>(work.keys) & ~uintptr_t{7});
    return Step(&work, vector_index());
}

template <dict_step Step> __device__ inline void do_step(const gv_dict_work &work)
{
    bool counts = vector_index() < work.count && do_item<Step>(work);

    if (work.tally) {
        unsigned long long counted = __syncthreads_count(counts);

        if (threadIdx.x == 0 && counted)
            atomicAdd(work.tally, counted);
    }
}

#define DICT_KERNEL(name) \
    extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_##name(gv_dict_work work) \
    { \
        do_step<gv_dict_##name>(work); \
    }

GV_DICT_STEPS(DICT_KERNEL)
