// SPDX-License-Identifier: MIT
// Routing is three launches. In the first, the ids of each key elect one of their number, which
// draws a ticket from the key's owner. The second works out where each owner's keys start, and the
// third gives every id the place of its elected one.
#pragma once

#include "cuda/kernels/embedding/bags.cuh"

// An entry of the set holds half of a hash above 1 + a position. The key is read from the batch, so
// no thread waits for another. The set has more slots than there are ids, so the search ends.
__device__ inline unsigned elect(const gv_route_arguments &a, gpuvec_embedding_key key,
                                 uint64_t hash, unsigned position)
{
    const unsigned long long entry = hash << 32 | (position + 1);

    for (unsigned slot = __umulhi(hash >> 32, a.set_size);;
         slot = slot + 1 < a.set_size ? slot + 1 : 0) {
        unsigned long long held = __ldcg(a.set + slot);

        if (held == 0)
            held = atomicCAS(a.set + slot, 0ULL, entry);
        if (held == 0)
            return position;
        if (held >> 32 != entry >> 32)
            continue;
        const unsigned holder = static_cast<unsigned>(held) - 1;
        const gpuvec_embedding_key other = key_of(a.routing.bags, holder);

        if (other.table == key.table && other.id == key.id)
            return holder;
    }
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_elect_keys(gv_route_arguments a)
{
    const gv_bags &bags = a.routing.bags;
    const unsigned position = vector_index(), lane = threadIdx.x % warp_lanes;
    unsigned elected = GV_NO_ROW, owner = GV_NO_ROW, first_number = 0;

    if (position < bags.id_count && is_looked_up(bags, a.unsound, position)) {
        const gpuvec_embedding_key key = key_of(bags, position);
        const uint64_t hash = gv_row_hash(0, key);

        elected = elect(a, key, hash, position);
        owner = elected == position ? gv_owner_of(hash, a.routing.owners) : GV_NO_ROW;
    }
    if (position < bags.id_count)
        a.routing.places[position] = elected;

    const unsigned peers = __match_any_sync(whole_warp, owner), first_lane = lowest_bit(peers);

    if (owner != GV_NO_ROW && lane == first_lane)
        first_number = atomicAdd(a.tallies + owner, __popc(peers));
    first_number = __shfl_sync(whole_warp, first_number, static_cast<int>(first_lane));
    if (owner != GV_NO_ROW)
        a.tickets[position] = {owner, first_number + __popc(peers & ((1U << lane) - 1))};
}

// One thread turns each owner's tally into its start.
extern "C" __global__ void gv_count_keys(gv_route_arguments a)
{
    const gv_mishaps &all = a.control->mishaps;

    for (unsigned owner = 0, start = 0; owner < a.routing.owners; owner++) {
        const unsigned count = a.tallies[owner];

        a.routing.counts[owner] = count;
        a.tallies[owner] = start;
        start += count;
    }
    a.routing.counts[a.routing.owners] =
        all.refused_ids != a.reported.refused_ids || all.bad_batches != a.reported.bad_batches;
}

extern "C" __global__ void __launch_bounds__(GV_THREADS) gv_place_keys(gv_route_arguments a)
{
    const unsigned position = vector_index();

    if (position >= a.routing.bags.id_count || a.routing.places[position] == GV_NO_ROW)
        return;
    const unsigned elected = a.routing.places[position];
    const gv_ticket ticket = a.tickets[elected];
    const unsigned place = a.tallies[ticket.owner] + ticket.number;

    a.routing.places[position] = place;
    if (elected == position)
        a.routing.keys[place] = key_of(a.routing.bags, position);
}
