// SPDX-License-Identifier: MIT
// Addition straight from memory.
#pragma once

#include "cuda/kernels/span.cuh"

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_add(gv_add_arguments add)
{
    if (vector_index() < add.span.vectors) {
        Input a = Input::at(add.a + add.span.head), b = Input::at(add.b + add.span.head);
        Input::Loaded x = a.load(vector_index()), y = b.load(vector_index());

        store_vector(add.span, plus_vector(add.span.type, a.shift(x), b.shift(y)));
    }
    add_ends(add);
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_add_many(gv_sum_arguments sum)
{
    auto input = [&](unsigned i) { return Input::at(sum.inputs[i] + sum.span.head); };

    if (vector_index() < sum.span.vectors) {
        uint4 total = input(0).shift(input(0).load(vector_index()));
        Input::Loaded next = input(1).load(vector_index());

#pragma unroll 1
        for (unsigned i = 1; i < sum.input_count; i++) {
            Input::Loaded current = next;

            if (i + 1 < sum.input_count)
                next = input(i + 1).load(vector_index());
            total = plus_vector(sum.span.type, total, input(i).shift(current));
        }
        store_vector(sum.span, total);
    }
    add_ends(sum.span, sum.input_count, [&](unsigned i) { return sum.inputs[i]; });
}
