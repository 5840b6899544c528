// SPDX-License-Identifier: MIT
// The steps of work on a dictionary's index, with a thread for each item.
#pragma once

#include "cuda/kernels/span.cuh"

#define GV_STEP __device__ inline
// NOLINTBEGIN(bugprone-macro-parentheses)
#define GV_GET(type, address) (*reinterpret_cast<const type *>(address))
#define GV_PUT(type, address, value) (*reinterpret_cast<type *>(address) = (value))
#define GV_GET_ONCE(type, address) __ldcs(reinterpret_cast<const type *>(address))
#define GV_PUT_ONCE(type, address, value) __stcs(reinterpret_cast<type *>(address), value)
// NOLINTEND(bugprone-macro-parentheses)
#define gv_peek __ldcg
#define gv_swap_if atomicCAS
#define gv_fence __threadfence

#include "dict/steps.h"

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_look(gv_dict_work work)
{
    bool missed = vector_index() < work.count && gv_dict_look(&work, vector_index());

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
