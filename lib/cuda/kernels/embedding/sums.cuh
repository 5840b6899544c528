// SPDX-License-Identifier: MIT
// Sums each row's terms, and updates the row.
//
// The sorted terms are cut into chunks of one size, so every team has as much to read, however
// common an id is. A row whose terms lie within one chunk is updated there. Any other leaves a
// partial sum in each of its chunks: a tail in the first, and a head in those that follow.
//
//     rows of the terms   | a a b c | c c c c | c d e e | e f ...
//     partial sums              tail   head     head tail head
//
// A second launch folds each GV_FOLD heads of one row into one, and in a third, the team of each
// tail adds what follows it.
#pragma once

#include "cuda/kernels/embedding/quads.cuh"

__device__ inline void prefetch(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

// What becomes of a row's whole gradient: an optimizer's update, a sum for the caller, or a part of
// the norm. A loop that is compiled for one of them needs far fewer instructions and registers.
enum class Aim {
    sgd = GPUVEC_OPTIMIZER_SGD,
    adagrad = GPUVEC_OPTIMIZER_ADAGRAD,
    rowwise_adagrad = GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD,
    adam = GPUVEC_OPTIMIZER_ADAM,
    sums = adam + 1,
    squares = adam + 2
};

__device__ inline Aim aim_of(const gv_chunk_arguments &a)
{
    return a.squares ? Aim::squares
           : a.sums  ? Aim::sums
                     : static_cast<Aim>(a.verdict->rule.optimizer);
}

__device__ inline bool has_work(const gv_chunk_arguments &a)
{
    return a.squares || a.sums || a.verdict->goes_ahead;
}

// What is read of a row before its gradient is known.
struct Fetched {
    Quad values;
    float row_sum; // row-wise Adagrad's, in the first lane alone, because that writes it next
};

struct Finisher {
    const gv_chunk_arguments &a;
    const Aim aim;
    const Lane lane;
    const gv_rule rule;
    float squares = 0;

    __device__ Finisher(const gv_chunk_arguments &arguments, Aim its_aim)
        : a(arguments), aim(its_aim), lane(a.teams, a.columns.dim), rule(a.verdict->rule)
    {
    }

    __device__ Quad &in(float *partial_sums, unsigned index) const
    {
        return lane.in(partial_sums, index, a.columns.pitch);
    }

    __device__ void adagrad(unsigned row, Quad &values, const Quad &gradient) const
    {
        Quad sums = in(rule.state, row);

#pragma unroll
        for (unsigned i = 0; i < GV_QUAD; i++) {
            float g = gradient.at[i];

            values.at[i] -= gv_adagrad_rate(&rule, &sums.at[i], g * g) * g;
        }
        in(rule.state, row) = sums;
    }

    __device__ void adam(unsigned row, Quad &values, const Quad &gradient) const
    {
        const unsigned pitch = a.columns.pitch;
        Quad &kept_first = lane.in(rule.state, row, 2 * pitch), first = kept_first;
        Quad &kept_second = lane.in(rule.state + pitch, row, 2 * pitch), second = kept_second;

#pragma unroll
        for (unsigned i = 0; i < GV_QUAD; i++)
            values.at[i] -= gv_adam_change(&rule, &first.at[i], &second.at[i], gradient.at[i]);
        kept_first = first;
        kept_second = second;
    }

    __device__ float rowwise_rate(unsigned row, float earlier, const Quad &gradient) const
    {
        const float share = 1 / static_cast<float>(a.columns.dim);
        float sum = 0, rate = gv_adagrad_rate(
                           &rule, &sum, sum_in_team(earlier + gradient.squares() * share, a.teams));

        if (lane.place == 0)
            rule.state[row] = sum;
        return rate;
    }

    // It also has a large state brought to the cache, well before finish().
    __device__ Fetched fetch(unsigned row) const
    {
        const unsigned pitch = a.columns.pitch;

        if (aim >= Aim::sums || !lane.filled)
            return {};
        if (aim == Aim::adam) {
            prefetch(&lane.in(rule.state, row, 2 * pitch));
            prefetch(&lane.in(rule.state + pitch, row, 2 * pitch));
        } else if (aim == Aim::adagrad) {
            prefetch(&in(rule.state, row));
        }
        return {in(a.columns.vectors, row),
                aim == Aim::rowwise_adagrad && lane.place == 0 ? rule.state[row] : 0};
    }

    // The whole team calls it.
    __device__ void finish(unsigned row, Fetched old, const Quad &sum)
    {
        if (aim == Aim::squares) {
            squares += sum.squares();
            return;
        }
        if (aim == Aim::sums) {
            if (lane.filled)
                Outside{GPUVEC_F32, a.whole_sums}.write(a.sums, uint64_t{row} * a.columns.dim, lane,
                                                        sum.times(a.factor));
            return;
        }
        const Quad gradient = sum.times(rule.clip);
        const float rate =
            aim == Aim::rowwise_adagrad ? rowwise_rate(row, old.row_sum, gradient) : rule.rate;

        if (!lane.filled)
            return;
        if (aim == Aim::adam)
            adam(row, old.values, gradient);
        else if (aim == Aim::adagrad)
            adagrad(row, old.values, gradient);
        else
            old.values.add(gradient, -rate);
        in(a.columns.vectors, row) = old.values;
        if (lane.place == 0)
            a.columns.changed[row] = rule.step;
    }

    // The whole block calls it.
    __device__ void leave_squares() const
    {
        if (aim != Aim::squares)
            return;
        float sum = sum_in_team(squares, {warp_lanes, 1});

        if (threadIdx.x % warp_lanes == 0)
            a.squares[(uint64_t{blockIdx.x} * blockDim.x + threadIdx.x) / warp_lanes] = sum;
    }
};

constexpr unsigned terms_ahead = 2; // that a team reads at once

// `terms` has one more at each end, which belong to the neighbouring chunks.
__device__ __forceinline__ void sum_chunk(Finisher &finisher, Outside outside, unsigned chunk,
                                          const gv_term *terms)
{
    const gv_chunk_arguments &a = finisher.a;
    const Lane &lane = finisher.lane;
    const gv_term *end = terms + a.chunk_size;
    const unsigned head_row = terms[-1].row == terms[0].row ? terms[0].row : GV_NO_ROW;
    const unsigned open_row = end[-1].row == end[0].row ? end[0].row : GV_NO_ROW;
    Quad sum = {};

#pragma unroll 1
    for (; terms < end; terms += terms_ahead) {
        uint4 read[terms_ahead] = {};
        Fetched old[terms_ahead] = {};

#pragma unroll
        for (unsigned i = 0; i < terms_ahead; i++) {
            if (terms[i].row == GV_NO_ROW)
                continue;
            if (lane.filled)
                read[i] = outside.read(terms[i].values, lane, a.read_once);
            if (terms[i].row != terms[i + 1].row && terms[i].row != head_row)
                old[i] = finisher.fetch(terms[i].row);
        }
#pragma unroll
        for (unsigned i = 0; i < terms_ahead; i++) {
            const unsigned row = terms[i].row;

            sum.add(outside.convert(read[i]), terms[i].weight);
            if (row == terms[i + 1].row || row == GV_NO_ROW)
                continue;
            if (row != head_row)
                finisher.finish(row, old[i], sum);
            else if (lane.filled)
                finisher.in(a.heads, chunk) = sum;
            sum = {};
        }
    }
    if (open_row != GV_NO_ROW && lane.filled)
        finisher.in(open_row == head_row ? a.heads : a.tails, chunk) = sum;
    if (lane.place == 0) {
        a.head_rows[chunk] = head_row;
        a.tail_rows[chunk] = open_row == head_row ? GV_NO_ROW : open_row;
        if (head_row != GV_NO_ROW && head_row != open_row)
            a.head_ends[a.order[size_t{chunk} * a.chunk_size].key] = chunk + 1;
    }
}

template <Aim Chosen>
__device__ __forceinline__ void sum_in_block(const gv_chunk_arguments &a, const gv_term *terms)
{
    Finisher finisher(a, Chosen);
    const unsigned team = finisher.lane.team, chunk = blockIdx.x * a.teams.in_block + team;

    terms += size_t{team} * a.chunk_size;
    if (chunk < a.chunks && a.type == GPUVEC_F32 && a.whole_quads)
        sum_chunk(finisher, {GPUVEC_F32, true}, chunk, terms);
    else if (chunk < a.chunks)
        sum_chunk(finisher, {a.type, a.whole_quads}, chunk, terms);
    finisher.leave_squares();
}

extern "C" __global__ void __launch_bounds__(GV_THREADS, 4) gv_sum_chunks(gv_chunk_arguments a)
{
    __shared__ gv_term terms[GV_MOST_TERMS_IN_BLOCK + 2];
    const unsigned in_block = a.teams.in_block * a.chunk_size;
    const bool works = has_work(a);
    const Aim aim = aim_of(a);

    for (unsigned i = threadIdx.x; i < in_block + 2; i += blockDim.x) {
        unsigned sorted = blockIdx.x * in_block + i - 1; // before the first, it wraps

        terms[i] = sorted < a.count ? a.terms[a.order[sorted].position] : gv_term{GV_NO_ROW};
    }
    __syncthreads();
    if (!works)
        return;
    switch (aim) {
    case Aim::sgd:
        return sum_in_block<Aim::sgd>(a, terms + 1);
    case Aim::adagrad:
        return sum_in_block<Aim::adagrad>(a, terms + 1);
    case Aim::rowwise_adagrad:
        return sum_in_block<Aim::rowwise_adagrad>(a, terms + 1);
    case Aim::adam:
        return sum_in_block<Aim::adam>(a, terms + 1);
    case Aim::sums:
        return sum_in_block<Aim::sums>(a, terms + 1);
    case Aim::squares:
        return sum_in_block<Aim::squares>(a, terms + 1);
    }
}

__device__ inline void add_partial_sums(const Finisher &finisher, float *partial_sums,
                                        unsigned first, unsigned end, Quad &sum)
{
    constexpr unsigned at_once = 8;

#pragma unroll 1
    for (; first < end; first += at_once) {
        Quad quads[at_once];

#pragma unroll
        for (unsigned i = 0; i < at_once; i++)
            quads[i] = first + i < end ? finisher.in(partial_sums, first + i) : Quad{};
#pragma unroll
        for (const Quad &quad : quads)
            sum.add(quad);
    }
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_fold_chunks(gv_chunk_arguments a)
{
    const Finisher finisher(a, Aim::sums);
    const unsigned fold = blockIdx.x * a.teams.in_block + finisher.lane.team,
                   first = fold * GV_FOLD;
    Quad sum = {};

    if (fold >= a.chunks / GV_FOLD || !finisher.lane.filled || !has_work(a) ||
        a.head_rows[first] == GV_NO_ROW || a.head_rows[first] != a.head_rows[first + GV_FOLD - 1])
        return;
    add_partial_sums(finisher, a.heads, first, first + GV_FOLD, sum);
    finisher.in(a.folds, fold) = sum;
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_join_chunks(gv_chunk_arguments a)
{
    Finisher finisher(a, aim_of(a));
    const unsigned chunk = blockIdx.x * a.teams.in_block + finisher.lane.team;
    const unsigned row = chunk < a.chunks && has_work(a) ? a.tail_rows[chunk] : GV_NO_ROW;
    Fetched old = {};
    Quad sum = {};

    if (row != GV_NO_ROW && finisher.lane.filled) {
        const unsigned end = a.head_ends[a.order[size_t{chunk + 1} * a.chunk_size].key];
        const unsigned first_fold = chunk / GV_FOLD + 1;
        const unsigned end_of_folds = max(end / GV_FOLD, first_fold);

        old = finisher.fetch(row);
        sum = finisher.in(a.tails, chunk);
        add_partial_sums(finisher, a.heads, chunk + 1, min(first_fold * GV_FOLD, end), sum);
        add_partial_sums(finisher, a.folds, first_fold, end_of_folds, sum);
        add_partial_sums(finisher, a.heads, end_of_folds * GV_FOLD, end, sum);
    }
    if (row != GV_NO_ROW)
        finisher.finish(row, old, sum);
    finisher.leave_squares();
}
