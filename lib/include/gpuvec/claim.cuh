// SPDX-License-Identifier: MIT
// Part of gpuvec.cuh: taking slots from a sink, and waiting until there is memory behind them.
#ifndef GPUVEC_CLAIM_CUH
#define GPUVEC_CLAIM_CUH

#include "ptx.cuh"
#include "sink.h"

namespace gpuvec_detail
{

__device__ inline word64 lesser_of(word64 one, word64 other)
{
    return one < other ? one : other;
}

// The slot at which the memory ends, by a value of the counters' limit.
__device__ inline word64 limit_in(const gpuvec_sink &sink, word64 limit_word)
{
    word64 limit = limit_word & ~GPUVEC_SINK_CLOSED;

    return limit < sink.capacity ? sink.capacity : limit;
}

__device__ inline void close_sink(const gpuvec_sink &sink)
{
    atomicOr(&sink.counters->limit, GPUVEC_SINK_CLOSED);
}

// Reports progress and fetches the host's limit. A closed limit wins over every open one, but two
// closed ones must not compete, so the value and the bit go separately.
__device__ inline void visit_mailbox(const gpuvec_sink &sink, word64 reached)
{
    tell_host(&sink.mailbox->reached, reached);
    word64 limit = acquire_from_host(&sink.mailbox->limit);
    raise_on_device(&sink.counters->limit, limit & ~GPUVEC_SINK_CLOSED);
    if (limit & GPUVEC_SINK_CLOSED)
        close_sink(sink);
}

// Closes the sink, unless its limit has moved.
__device__ inline void give_up_at(const gpuvec_sink &sink, unsigned last_seen)
{
    if (static_cast<unsigned>(limit_in(sink, peek_on_device(&sink.counters->limit))) != last_seen)
        return;
    atomicOr(&sink.counters->troubles, GPUVEC_SINK_TIMED_OUT);
    close_sink(sink);
}

// Waits until the limit reaches `past` or is closed, and returns it. Of all that wait, exactly one
// claim lies across the limit, and it alone talks to the host. The clock starts anew whenever the
// limit rises, and a limit that the host has raised but no thread has fetched counts too.
__device__ inline word64 await_limit(const gpuvec_sink &sink, word64 from, word64 past)
{
    word64 deadline = 0;
    unsigned last_seen = 0;

    guard_callers_shuffles();
    for (;;) {
        word64 limit_word = consume_on_device(&sink.counters->limit);
        word64 limit = limit_in(sink, limit_word);

        if (past <= limit || (limit_word & GPUVEC_SINK_CLOSED))
            return limit;
        if (deadline == 0 || static_cast<unsigned>(limit) != last_seen)
            deadline = clock_ns() + sink.timeout_ms * 1000000ULL;
        last_seen = static_cast<unsigned>(limit);

        bool across = from <= limit, overdue = clock_ns() > deadline;
        if (across && past > sink.max_size) {
            close_sink(sink);
        } else if (across || overdue) {
            if (across)
                tell_host(&sink.mailbox->needed, past);
            visit_mailbox(sink, sink.first + peek_on_device(&sink.counters->claimed));
            if (overdue)
                give_up_at(sink, last_seen);
        } else {
            __nanosleep(2000);
        }
    }
}

// Returns a limit that is at least `past`, or else the closed one.
__device__ inline word64 limit_for(const gpuvec_sink &sink, word64 from, word64 past)
{
    if (((from ^ past) >> sink.report_bits) != 0)
        visit_mailbox(sink, past);
    return past <= sink.capacity ? sink.capacity : await_limit(sink, from, past);
}

// Whether the slots that were taken may be used: all of them, or none.
__device__ inline bool secure_slots(const gpuvec_sink &sink, word64 from, word64 count)
{
    word64 past = from + count, limit = limit_for(sink, from, past);

    if (from <= limit && limit < past)
        post_on_device(&sink.counters->cut, 1 + from);
    return past <= limit;
}

// Whether all of several claims that lie side by side may be used. If not, each must be secured by
// itself, so that those before the limit are kept.
__device__ inline bool secure_together(const gpuvec_sink &sink, word64 from, word64 count)
{
    word64 past = from + count;

    return past <= sink.max_size && past <= limit_for(sink, from, past);
}

__device__ inline word64 take_slots(const gpuvec_sink &sink, word64 count)
{
    return sink.first + atomicAdd(&sink.counters->claimed, count);
}

// The lanes that happen to be here together with the same sink.
//
// Waiting splits a warp into groups, which may meet again between this call and a shuffle over its
// result. ptxas guards a shuffle against that only if it thinks that the mask can differ by lane,
// and after a kernel's last branch it thinks that a match of equal values cannot. Lanes then read
// from another group's leader, and items are lost. Adding a zero that seems to differ by lane
// makes it guard the shuffle.
__device__ inline unsigned lanes_with_sink(const gpuvec_sink &sink)
{
    return __match_any_sync(__activemask(),
                            reinterpret_cast<word64>(sink.counters) + zero_by_lane());
}

// Takes `total` slots with one atomic, and tells all the peers where they start.
__device__ inline word64 take_for_lanes(const gpuvec_sink &sink, unsigned peers, word64 total)
{
    word64 from = (peers & lanes_below()) == 0 ? take_slots(sink, total) : 0;

    return __shfl_sync(peers, from, __ffs(static_cast<int>(peers)) - 1);
}

__device__ inline word64 take_one_in_warp(const gpuvec_sink &sink)
{
    unsigned peers = lanes_with_sink(sink);

    return take_for_lanes(sink, peers, __popc(peers)) + __popc(peers & lanes_below());
}

// The peers need not be neighbours, so their counts are summed by votes, a bit at a time.
__device__ inline word64 take_in_warp(const gpuvec_sink &sink, word64 count)
{
    unsigned peers = lanes_with_sink(sink);
    word64 before = 0, total = 0;

    for (unsigned place = 0; __any_sync(peers, (count >> place) != 0); place++) {
        unsigned ones = __ballot_sync(peers, (count >> place & 1) != 0) & peers;

        before += static_cast<word64>(__popc(ones & lanes_below())) << place;
        total += static_cast<word64>(__popc(ones)) << place;
    }
    return take_for_lanes(sink, peers, total) + before;
}

// As much of a claim as may enter the counter, which must never wrap. One slot past the maximum is
// as sure to be refused as any more, and the rest is counted as refused at once.
__device__ inline word64 countable_part(const gpuvec_sink &sink, word64 count)
{
    word64 counted = lesser_of(count, sink.max_size + 1);

    if (counted < count)
        atomicAdd(&sink.counters->excess, count - counted);
    return counted;
}

// Whether the claims have passed a closed limit, so that no other can succeed.
__device__ inline bool is_overrun(const gpuvec_sink &sink)
{
    word64 limit_word = consume_on_device(&sink.counters->limit);

    return (limit_word & GPUVEC_SINK_CLOSED) &&
           sink.first + peek_on_device(&sink.counters->claimed) > limit_in(sink, limit_word);
}

// Items are moved as bytes and never destroyed. Asking for a trivial copy too would shut out CUDA's
// own __half2, whose copy constructor is written by hand.
template <class ItemType> __device__ inline bool item_fits(const gpuvec_sink &sink, word64 count)
{
#ifdef __clang__
    static_assert(__is_trivially_destructible(ItemType), "a gpuvec's items have no destructor");
#else
    static_assert(__has_trivial_destructor(ItemType), "a gpuvec's items have no destructor");
#endif
    static_assert(!__is_polymorphic(ItemType), "a gpuvec's items have no virtual functions");
    if (sizeof(ItemType) == sink.element_size)
        return true;
    atomicAdd(&sink.counters->mismatched, count);
    return false;
}

// Lets arrays and types with const members be copied too.
template <class ItemType> struct item_box {
    ItemType item;
};

template <class ItemType>
__device__ inline void copy_item(void *items, word64 position, const ItemType &item)
{
    ::new (static_cast<void *>(static_cast<item_box<ItemType> *>(items) + position))
        item_box<ItemType>(reinterpret_cast<const item_box<ItemType> &>(item));
}

// Where a thread stands in a block of any shape.
struct block_place {
    unsigned thread_count = blockDim.x * blockDim.y * blockDim.z;
    unsigned thread_rank = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    unsigned warp_count = (thread_count + 31) / 32;
    unsigned warp_rank = thread_rank / 32;
    unsigned lane_count = warp_rank < thread_count / 32 ? 32 : thread_count % 32;
    unsigned lane_rank = thread_rank % 32;
    unsigned lane_mask = ~0U >> (32 - lane_count);
};

} // namespace gpuvec_detail

#endif
