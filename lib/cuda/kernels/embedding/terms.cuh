// SPDX-License-Identifier: MIT
// The start of a step: a term for each id, and the number by which the terms are sorted.
//
// Sorting brings each row's terms together. Row numbers differ from run to run, so terms are sorted
// by their row's leader, which is the position of its first term. That gives every sum one order,
// and takes only as many bits as the count of ids has. The leaders are found in a hash set, whose
// entries hold 1 + a row above the complement of a position: the greatest is the leader's.
#pragma once

#include "cuda/kernels/embedding/bags.cuh"
#include "cuda/kernels/embedding/search.cuh"

// Returns the row's slot. The set has more slots than there are rows, so the search ends.
__device__ inline unsigned enter_in_set(const gv_term_arguments &a, unsigned row, unsigned position)
{
    unsigned long long entry = (row + 1ULL) << 32 | ~position;
    unsigned slot = __umulhi(gpuvec_hash_more(0, row) >> 32, a.set_size);

    for (;; slot = slot + 1 < a.set_size ? slot + 1 : 0) {
        unsigned long long held = __ldcg(a.set + slot);

        if (held == 0)
            held = atomicCAS(a.set + slot, 0ULL, entry);
        if (held == 0)
            return slot;
        if (held >> 32 != entry >> 32)
            continue;
        if (held < entry)
            atomicMax(a.set + slot, entry);
        return slot;
    }
}

// An id without a row leads itself.
__device__ inline unsigned leader_of(const unsigned long long *set, gv_pair pair)
{
    return pair.key == GV_NO_ROW ? pair.position : ~static_cast<unsigned>(set[pair.key]);
}

__device__ inline gv_term term_at(const gv_term_arguments &a, unsigned position)
{
    const gv_bags &bags = a.gradient.bags;
    gv_bag bag = {};
    float weight = 1;

    if (position >= bags.id_count || !is_looked_up(bags, a.unsound, position))
        return {GV_NO_ROW, 0, nullptr};
    if (bags.offsets && !bags.pooling) {
        bag.feature = feature_of(bags, position);
    } else {
        unsigned index = bag_of(bags, position);

        bag = gv_bag_at(&bags, index);
        weight = a.weights ? a.weights[index] : gv_bag_weight(&bags, bag);
    }
    gpuvec_embedding_key key = gv_key_at(&bags, bag.feature, position);

    return {a.places ? a.places[position] : find_row(a.columns, key), weight,
            a.gradient.values +
                gv_gradient_start(&a.gradient, bag, position, a.columns.dim) * a.element_size};
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_make_terms(gv_term_arguments a)
{
    const unsigned position = a.first + vector_index();
    const gv_term term = term_at(a, vector_index());
    // Of the lanes with one row only the first goes to the set, so a common id crowds it less.
    const unsigned first_lane = lowest_bit(__match_any_sync(whole_warp, term.row));
    unsigned slot = GV_NO_ROW;

    if (term.row != GV_NO_ROW && threadIdx.x % warp_lanes == first_lane)
        slot = enter_in_set(a, term.row, position);
    slot = __shfl_sync(whole_warp, slot, static_cast<int>(first_lane));
    if (vector_index() < a.gradient.bags.id_count) {
        a.terms[position] = term;
        a.pairs[position] = {slot, position};
    }
}

// One block adds up the squares, always in one order, and decides the step.
extern "C" __global__ void __launch_bounds__(GV_MAX_THREADS) gv_make_rule(gv_rule_arguments a)
{
    __shared__ double sums[GV_MAX_THREADS];
    double sum = 0;

    for (unsigned i = threadIdx.x; i < a.square_count; i += blockDim.x)
        sum += a.squares[i];
    sums[threadIdx.x] = sum;
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (a.total && threadIdx.x == 0)
        *a.total = sums[0];
    if (threadIdx.x || a.total || a.verdict->unsound)
        return;
    if (a.optimizer == a.control->setup.optimizer) {
        a.verdict->rule = gv_begin_step(a.control, &a.settings, sums[0]);
        a.verdict->goes_ahead = true;
    } else {
        a.control->mishaps.outdated_steps++;
        a.news->mishap = 1;
    }
}
