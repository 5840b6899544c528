// SPDX-License-Identifier: MIT
// The steps of work on a dictionary's index, with a thread for each item.
#pragma once

#include "cuda/kernels/span.cuh"

template <class Value> __device__ inline Value read_whole(const void *address)
{
    // Entries are read only by searches, which change none. A plain read would be split in two.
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
// NOLINTEND(bugprone-macro-parentheses)
#define gv_peek __ldcg
#define gv_swap_if atomicCAS
#define gv_fence __threadfence

#include "dict/steps.h"

// Most keys are one aligned word, and a search in the cache is bound by its instructions. So the
// compiler gets a copy of the step in which it knows that.
__device__ inline bool look_quickly(gv_dict_work work)
{
    if (work.dict.key_sink.element_size != 8 || reinterpret_cast<uintptr_t>(work.keys) % 8)
        return gv_dict_look(&work, vector_index());
    work.dict.key_sink.element_size = 8;
    work.keys =
        reinterpret_cast<const char *>(reinterpret_cast<uintptr_t>(work.keys) & ~uintptr_t{7});
    return gv_dict_look(&work, vector_index());
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_look(gv_dict_work work)
{
    bool missed = vector_index() < work.count && look_quickly(work);

    if (work.missing) {
        unsigned long long misses = __syncthreads_count(missed);

        if (threadIdx.x == 0 && misses)
            atomicAdd(work.misses, misses);
    }
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_sift(gv_dict_work work)
{
    if (vector_index() < work.count)
        gv_dict_sift(&work, vector_index());
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_link(gv_dict_work work)
{
    if (vector_index() < work.count)
        gv_dict_link(&work, vector_index());
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_clear(gv_dict_work work)
{
    if (vector_index() < work.count)
        gv_dict_clear(&work, vector_index());
}
