// SPDX-License-Identifier: MIT
// Part of gpuvec.cuh: giving each block of a launch its slots in the order of the grid.
//
// Each block has a turn, a word in a table that gpuvec_push_order() has cleared. It first posts its
// count there. It then adds up the counts before it, back to a block that knows its own end, and
// posts its end in turn. Only after that does it wait for memory, so no block ever waits for one
// that waits for this sink's memory.
#ifndef GPUVEC_ORDER_CUH
#define GPUVEC_ORDER_CUH

#include "claim.cuh"

namespace gpuvec_detail
{

// The top two bits of a turn say what the others hold. Zero is a turn that has not been taken.
constexpr word64 turn_has_count = 1ULL << 62;
constexpr word64 turn_has_end = 2ULL << 62;
constexpr word64 turn_is_void = 3ULL << 62; // this block and all after it are refused
constexpr word64 turn_value = turn_has_count - 1;

// In place of the first slot of a block that is refused and has taken none.
constexpr word64 no_slot = ~0ULL;

// Blocks differ in how long they compute, so one gets longer to claim than memory gets to come.
__device__ inline word64 patience_ns(const gpuvec_sink &sink)
{
    return 10 * 1000000ULL * (sink.timeout_ms ? sink.timeout_ms : 1000);
}

// Returns a turn once it is taken. If no block at all claims for too long, it voids the turn. That
// is one atomic step against its owner's, so both agree on whether the owner came in time.
__device__ inline word64 await_turn(const gpuvec_sink &sink, word64 *turn)
{
    word64 deadline = 0, last_claimed = 0, posted;

    for (unsigned tries = 1; (posted = peek_on_device(turn)) == 0; tries++) {
        __nanosleep(tries < 64 ? 100 : 2000);
        if (tries % 256 != 0)
            continue;
        word64 claimed = peek_on_device(&sink.counters->claimed);
        if (deadline == 0 || claimed != last_claimed)
            deadline = clock_ns() + patience_ns(sink);
        last_claimed = claimed;
        if (clock_ns() > deadline && atomicCAS(turn, 0ULL, turn_is_void) == 0)
            atomicOr(&sink.counters->troubles, GPUVEC_SINK_BLOCK_LATE);
    }
    return posted;
}

// The sum over this lane and those below it. The whole warp calls it.
__device__ inline word64 sum_up_to_lane(const block_place &here, word64 value)
{
#pragma unroll
    for (unsigned reach = 1; reach < 32; reach *= 2) {
        word64 lower = __shfl_up_sync(here.lane_mask, value, reach);

        value += here.lane_rank >= reach ? lower : 0;
    }
    return value;
}

__device__ inline word64 from_last_lane(const block_place &here, word64 value)
{
    return __shfl_sync(here.lane_mask, value, static_cast<int>(here.lane_count) - 1);
}

// Where the blocks before `own` end, or no_slot. Each lane of the warp reads one turn at a time.
// Sums stop one past the maximum, so they cannot overflow.
__device__ inline word64 look_back(const gpuvec_sink &sink, const block_place &here, word64 *turns,
                                   word64 own)
{
    for (word64 ahead = 0;; own -= here.lane_count) {
        // The first block never posts a mere count, so the search ends there at the latest.
        word64 posted = here.lane_rank < own ? await_turn(sink, turns + (own - 1 - here.lane_rank))
                                             : turn_has_end;
        unsigned settled = __ballot_sync(here.lane_mask, posted >= turn_has_end);
        bool counts = (settled & lanes_below()) == 0;

        if (__any_sync(here.lane_mask, counts && posted == turn_is_void))
            return no_slot;
        ahead += from_last_lane(here, sum_up_to_lane(here, counts ? posted & turn_value : 0));
        ahead = lesser_of(ahead, sink.max_size + 1);
        if (settled)
            return ahead;
    }
}

// Takes this block's turn, and returns what it posted, or turn_is_void. The first block starts at
// the counter, which no other touches before it has learnt from the first.
__device__ inline word64 take_turn(const gpuvec_sink &sink, word64 *turn, bool is_first,
                                   word64 total)
{
    word64 posted = turn_has_count | lesser_of(total, sink.max_size + 1);

    if (is_first) {
        word64 past = sink.first + peek_on_device(&sink.counters->claimed) + total;
        // After a launch that lost its order, any later output would follow a gap.
        bool broken = peek_on_device(&sink.counters->troubles) &
                      (GPUVEC_SINK_BLOCK_LATE | GPUVEC_SINK_UNPREPARED);

        posted = broken ? turn_is_void : turn_has_end | past;
    }
    word64 found = atomicCAS(turn, 0ULL, posted);
    if (found != 0 && found != turn_is_void)
        atomicOr(&sink.counters->troubles, GPUVEC_SINK_UNPREPARED);
    return found == 0 ? posted : turn_is_void;
}

// Adds a block's slots to the counter, and notices other claims that got the same slots.
//
// Blocks reach the counter in any order, so it may stand before or after a block's own slots. Those
// distances, each times the block's count, add up to zero over a launch, as two blocks that swap
// places move by each other's counts. A claim of another kind raises the counter for all blocks
// that come after it, and so leaves a sum above zero.
__device__ inline void count_ordered_slots(const gpuvec_sink &sink, word64 from, word64 total)
{
    word64 distance = take_slots(sink, total) - from;

    if (distance != 0)
        atomicAdd(&sink.counters->overlap, distance * total);
}

// Takes `total` slots for this block, after those of the blocks before it, and returns the first,
// or no_slot. One whole warp of the block calls it, once, and must then secure the slots.
__device__ inline word64 take_in_order(const gpuvec_sink &sink, const block_place &here,
                                       word64 total)
{
    word64 own = blockIdx.x + gridDim.x * (blockIdx.y + word64{gridDim.y} * blockIdx.z);
    word64 *turns = sink.counters->order.turns, posted = turn_is_void, from = no_slot;
    bool prepared = word64{gridDim.x} * gridDim.y * gridDim.z <= sink.counters->order.turn_count;

    if (here.lane_rank == 0 && prepared)
        posted = take_turn(sink, turns + own, own == 0, total);
    posted = __shfl_sync(here.lane_mask, posted, 0);
    if (posted != turn_is_void)
        from = own == 0 ? (posted & turn_value) - total : look_back(sink, here, turns, own);
    bool taken = from <= sink.max_size;

    if (here.lane_rank == 0) {
        if (!prepared)
            atomicOr(&sink.counters->troubles, GPUVEC_SINK_UNPREPARED);
        else if (posted != turn_is_void && own != 0)
            post_on_device(turns + own,
                           from == no_slot ? turn_is_void : turn_has_end | (from + total));
        if (total != 0 && taken)
            count_ordered_slots(sink, from, total);
        else if (total != 0)
            atomicAdd(&sink.counters->excess, total);
    }
    return taken ? from : no_slot;
}

} // namespace gpuvec_detail

#endif
