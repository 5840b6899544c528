// SPDX-License-Identifier: MIT
// A lookup is three launches: it finds the rows, adds those that are missing, and reads them all.
#pragma once

#include "cuda/kernels/embedding/bags.cuh"
#include "cuda/kernels/embedding/search.cuh"
#include "gpuvec.cuh"

// An id that should have a row and has none counts as refused, until the next launch gives it one.
extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_find_rows(gv_lookup_arguments a)
{
    const gv_bags &bags = a.lookup.bags;
    unsigned position = vector_index(), row = GV_NO_ROW;

    if (position >= bags.id_count)
        return;
    if (is_looked_up(bags, a.unsound, position)) {
        row = find_row(a.columns, key_of(bags, position));
        row = row == GV_NO_ROW && a.lookup.inserts ? GV_REFUSED_ROW : row;
    }
    a.rows[position] = row;
}

// A team calls it.
__device__ inline void start_row(const gv_columns &columns, const gv_setup &setup, uint64_t step,
                                 uint64_t row, uint64_t hash, const Lane &lane)
{
    const unsigned pitch = columns.pitch, state_pitch = gv_state_pitch(setup.optimizer, pitch);
    float *state = setup.state;

    if (!lane.filled)
        return;
    lane.in(columns.vectors, row, pitch) = first_quad(hash, setup.scale, lane);
#pragma unroll 1
    for (unsigned part = 0; part + pitch <= state_pitch; part += pitch)
        lane.in(state + part, row, state_pitch) = {};
    if (lane.place == 0 && state_pitch == 1)
        state[row] = 0;
    if (lane.place == 0)
        columns.changed[row] = step;
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_start_rows(gv_start_arguments a)
{
    const Lane lane(a.teams, a.columns.dim);
    const uint64_t row = a.first + uint64_t{blockIdx.x} * a.teams.in_block + lane.team;

    if (row < a.end)
        start_row(a.columns, a.setup, a.step, row, gv_row_hash(a.setup.seed, a.columns.keys[row]),
                  lane);
}

// Items that a block's threads collect, in any order.
template <class Item> struct Collected {
    unsigned count;
    Item items[GV_IDS_FOR_ADDER * GV_THREADS];

    __device__ void add(Item item)
    {
        items[atomicAdd(&count, 1U)] = item;
    }
};

struct NewRow {
    uint64_t row;
    uint64_t hash;
};

__device__ inline void add_row(const gv_lookup_arguments &a, unsigned position,
                               Collected<NewRow> &added)
{
    const gpuvec_embedding_key key = key_of(a.lookup.bags, position);
    const gv_setup &setup = a.control->setup;
    const uint64_t hash = gv_row_hash(setup.seed, key);
    size_t row = GPUVEC_REFUSED;

    if (setup.pushing)
        row = gpuvec_insert(setup.sink, key, [&](size_t fresh) { added.add({fresh, hash}); });
    if (row == GPUVEC_REFUSED)
        atomicAdd(&a.control->mishaps.refused_ids, 1ULL);
    else
        a.rows[position] = row;
}

// Few ids are new, as a rule, so a block first collects them, and then fills its warps with them.
extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_add_rows(gv_lookup_arguments a)
{
    __shared__ Collected<unsigned> missing;
    __shared__ Collected<NewRow> added;
    const unsigned first = blockIdx.x * GV_IDS_FOR_ADDER * GV_THREADS + threadIdx.x;
    const unsigned teams = GV_THREADS / a.teams.lanes;
    const Lane lane(a.teams, a.columns.dim);
    bool is_missing[GV_IDS_FOR_ADDER];

#pragma unroll
    for (unsigned i = 0, position = first; i < GV_IDS_FOR_ADDER; i++, position += GV_THREADS)
        is_missing[i] = position < a.lookup.bags.id_count && a.rows[position] == GV_REFUSED_ROW;
    if (threadIdx.x == 0)
        missing.count = added.count = 0;
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < GV_IDS_FOR_ADDER; i++) {
        if (is_missing[i])
            missing.add(first + i * GV_THREADS);
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < missing.count; i += GV_THREADS)
        add_row(a, missing.items[i], added);
    __syncthreads();
    const gv_setup setup = a.control->setup;
    const uint64_t step = a.control->steps.in_all + 1;
    for (unsigned i = lane.team; i < added.count && lane.team < teams; i += teams)
        start_row(a.columns, setup, step, added.items[i].row, added.items[i].hash, lane);
}

// One thread tells the host how the lookup went.
__device__ inline void tell_news(const gv_lookup_arguments &a)
{
    if (blockIdx.x || threadIdx.x || !a.lookup.inserts)
        return;
    gv_control &control = *a.control;
    uint64_t size = control.setup.pushing ? gpuvec_sink_size(control.setup.sink) : control.size;

    a.news->size = size;
    a.news->ids = a.lookup.bags.id_count;
    a.news->added = size - control.size;
    control.size = size;
    if (a.lookup.ticket)
        a.news->ticket = a.lookup.ticket;
    if (control.mishaps.refused_ids != control.announced_refusals)
        a.news->mishap = 1;
    control.announced_refusals = control.mishaps.refused_ids;
}

// An id that was refused a row gets the values that the row would have had. So until the host
// hears of it, all other rows still train as they should.
__device__ inline Quad stand_in(const gv_lookup_arguments &a, unsigned position, const Lane &lane)
{
    const gv_setup &setup = a.control->setup;

    return first_quad(gv_row_hash(setup.seed, key_of(a.lookup.bags, position)), setup.scale, lane);
}

// Reads the vectors of up to GV_AHEAD ids that lie `stride` apart. Returns whether any was refused.
__device__ inline bool read_ahead(const gv_lookup_arguments &a, unsigned position, unsigned stride,
                                  unsigned end, const Lane &lane, Quad (&quads)[GV_AHEAD])
{
    unsigned rows[GV_AHEAD];
    bool refused = false;

#pragma unroll
    for (unsigned i = 0; i < GV_AHEAD; i++)
        rows[i] = position + i * stride < end ? a.rows[position + i * stride] : GV_NO_ROW;
#pragma unroll
    for (unsigned i = 0; i < GV_AHEAD; i++) {
        quads[i] = {};
        if (rows[i] < GV_REFUSED_ROW)
            quads[i] = lane.in(a.columns.vectors, rows[i], a.columns.pitch);
        refused |= rows[i] == GV_REFUSED_ROW;
    }
    return refused;
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_copy_vectors(gv_lookup_arguments a)
{
    const Lane lane(a.teams, a.columns.dim);
    const Outside outside{a.lookup.type, a.whole_quads};
    const unsigned stride = a.teams.in_block, first = blockIdx.x * stride * GV_AHEAD + lane.team;
    const unsigned end = min(a.lookup.bags.id_count, first + GV_AHEAD * stride);
    const uint64_t dim = a.columns.dim;
    Quad quads[GV_AHEAD];

    tell_news(a);
    if (!lane.filled)
        return;
    bool refused = read_ahead(a, first, stride, end, lane, quads);
#pragma unroll
    for (unsigned i = 0; i < GV_AHEAD; i++) {
        if (first + i * stride < end)
            outside.write(a.lookup.vectors, (first + i * stride) * dim, lane, quads[i]);
    }
#pragma unroll 1
    for (unsigned position = first; refused && position < end; position += stride) {
        if (a.rows[position] == GV_REFUSED_ROW)
            outside.write(a.lookup.vectors, position * dim, lane, stand_in(a, position, lane));
    }
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_pool_vectors(gv_lookup_arguments a)
{
    const gv_bags &bags = a.lookup.bags;
    const Lane lane(a.teams, a.columns.dim);
    const unsigned index = blockIdx.x * a.teams.in_block + lane.team;
    Quad sum = {}, quads[GV_AHEAD];
    bool refused = false;

    tell_news(a);
    if (index >= bags.count || !lane.filled)
        return;
    gv_bag bag = gv_bag_at(&bags, index);
    if (bags.offsets && *a.unsound)
        bag.begin = bag.end = 0;
#pragma unroll 1
    for (unsigned position = bag.begin; position < bag.end; position += GV_AHEAD) {
        refused |= read_ahead(a, position, 1, bag.end, lane, quads);
#pragma unroll
        for (const Quad &quad : quads)
            sum.add(quad);
    }
#pragma unroll 1
    for (unsigned position = bag.begin; refused && position < bag.end; position++) {
        if (a.rows[position] == GV_REFUSED_ROW)
            sum.add(stand_in(a, position, lane));
    }
    Outside{a.lookup.type, a.whole_quads}.write(
        a.lookup.vectors, uint64_t{bag.sample * bags.features + bag.feature} * a.columns.dim, lane,
        sum.times(gv_bag_weight(&bags, bag)));
}
