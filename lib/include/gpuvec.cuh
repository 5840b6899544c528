// SPDX-License-Identifier: MIT
// Appending to a gpuvec from a kernel, and inserting into a dictionary, while a push is open. See
// gpuvec_push(3) and gpuvec_insert(3). It needs sm_70 or newer and C++11, and compiles under NVRTC.
//
// Programs define macros such as N, T and max before they include this, so it uses no such name.
#ifndef GPUVEC_CUH
#define GPUVEC_CUH

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "gpuvec.cuh needs sm_70 or newer: pass nvcc -arch=sm_70, or your GPU's own"
#endif

#ifndef __CUDACC_RTC__
#include "gpuvec.h"

#include <new>
#endif

#include "gpuvec/claim.cuh"
#include "gpuvec/order.cuh"

// In place of an index, for a claim that got no rows.
#define GPUVEC_REFUSED (~static_cast<size_t>(0))

// Appends one item, from any thread in any branch. True means that the item is kept.
template <class ItemType> __device__ inline bool gpuvec_push(gpuvec_sink sink, const ItemType &item)
{
    if (!gpuvec_detail::item_fits<ItemType>(sink, 1))
        return false;
    size_t position = gpuvec_detail::take_one_in_warp(sink);

    if (!gpuvec_detail::secure_slots(sink, position, 1))
        return false;
    gpuvec_detail::copy_item(sink.data, position, item);
    return true;
}

// Returns the index of `count` adjacent rows for the caller to fill, in every column, or
// GPUVEC_REFUSED. Any thread in any branch may call it, and a warp's calls share one atomic.
__device__ inline size_t gpuvec_claim_index(gpuvec_sink sink, size_t count)
{
    if (count == 0)
        return 0;
    // Large claims would wrap the counter if they went on entering it after a refusal.
    if (count >> 16 && gpuvec_detail::is_overrun(sink)) {
        atomicAdd(&sink.counters->excess, gpuvec_detail::word64{count});
        return GPUVEC_REFUSED;
    }
    size_t counted = gpuvec_detail::countable_part(sink, count);
    size_t from = gpuvec_detail::take_in_warp(sink, counted);

    return gpuvec_detail::secure_slots(sink, from, counted) ? from : GPUVEC_REFUSED;
}

// The same for one array: returns the first of the slots, or NULL.
template <class ItemType> __device__ inline ItemType *gpuvec_claim(gpuvec_sink sink, size_t count)
{
    if (count == 0) // An empty moving array has no address, and NULL would read as a refusal.
        return static_cast<ItemType *>(sink.data ? sink.data : sink.counters);
    if (!gpuvec_detail::item_fits<ItemType>(sink, count))
        return nullptr;
    size_t from = gpuvec_claim_index(sink, count);

    return from == GPUVEC_REFUSED ? nullptr : static_cast<ItemType *>(sink.data) + from;
}

// As gpuvec_claim_index(), but the rows lie in the order of the blocks, and then of their threads.
// Every thread of the launch calls it once, after a gpuvec_push_order() on the host. Nothing else
// may push to the sink meanwhile: the host gets an error if that gave a row to two claims.
__device__ inline size_t gpuvec_claim_ordered(gpuvec_sink sink, size_t count)
{
    // Apart, so that a call for another sink can write the one while stragglers read the other.
    __shared__ size_t warp_counts[32], warp_starts[32];
    __shared__ bool all_secured;
    const gpuvec_detail::block_place here{};
    size_t counted = gpuvec_detail::countable_part(sink, count);
    size_t through = gpuvec_detail::sum_up_to_lane(here, counted);

    if (here.lane_rank == here.lane_count - 1)
        warp_counts[here.warp_rank] = through;
    __syncthreads();
    if (here.warp_rank == 0) {
        size_t own = here.lane_rank < here.warp_count ? warp_counts[here.lane_rank] : 0;
        size_t past = gpuvec_detail::sum_up_to_lane(here, own);
        size_t total = gpuvec_detail::from_last_lane(here, past);
        size_t from = gpuvec_detail::take_in_order(sink, here, total);
        bool taken = from != gpuvec_detail::no_slot;

        warp_starts[here.lane_rank] = taken ? from + (past - own) : GPUVEC_REFUSED;
        if (here.lane_rank == 0)
            all_secured = taken && gpuvec_detail::secure_together(sink, from, total);
    }
    __syncthreads();

    if (warp_starts[here.warp_rank] == GPUVEC_REFUSED)
        return GPUVEC_REFUSED;
    size_t from = warp_starts[here.warp_rank] + (through - counted);
    return all_secured || gpuvec_detail::secure_slots(sink, from, counted) ? from : GPUVEC_REFUSED;
}

// Appends each items[i] whose keep[i] is true, with one claim for the whole block. Every thread of
// the block must call it, with the same sink, and all get the same answer: all kept, or none.
template <class ItemType, int ItemCount>
__device__ inline bool gpuvec_push_block(gpuvec_sink sink, const ItemType (&items)[ItemCount],
                                         const bool (&keep)[ItemCount])
{
    // Two arrays, so that a call in a loop can write the one while stragglers read the other.
    __shared__ unsigned warp_counts[32];
    __shared__ size_t warp_starts[32];
    const gpuvec_detail::block_place here{};
    unsigned count = 0;

#pragma unroll
    for (int each = 0; each < ItemCount; each++)
        count += __popc(__ballot_sync(here.lane_mask, keep[each]));
    if (here.lane_rank == 0)
        warp_counts[here.warp_rank] = count;
    __syncthreads();
    if (here.thread_rank == 0) {
        unsigned total = 0;

        for (unsigned each = 0; each < here.warp_count; each++)
            total += warp_counts[each];
        bool accepted = total == 0 || gpuvec_detail::item_fits<ItemType>(sink, total);
        size_t from = total && accepted ? gpuvec_detail::take_slots(sink, total) : 0;
        accepted = accepted && gpuvec_detail::secure_slots(sink, from, total);
        for (unsigned each = 0; each < here.warp_count; each++) {
            warp_starts[each] = accepted ? from : GPUVEC_REFUSED;
            from += warp_counts[each];
        }
    }
    __syncthreads();

    size_t from = warp_starts[here.warp_rank];
    if (from == GPUVEC_REFUSED || count == 0)
        return from != GPUVEC_REFUSED;
    unsigned stored = 0;
#pragma unroll
    for (int each = 0; each < ItemCount; each++) {
        unsigned keepers = __ballot_sync(here.lane_mask, keep[each]);
        unsigned before = stored + __popc(keepers & gpuvec_detail::lanes_below());

        if (keep[each])
            gpuvec_detail::copy_item(sink.data, from + before, items[each]);
        stored += __popc(keepers);
    }
    return true;
}

// The array's size, with all that was accepted so far. No thread may push to the sink meanwhile.
__device__ inline size_t gpuvec_sink_size(gpuvec_sink sink)
{
    size_t cut = sink.counters->cut, past = sink.first + sink.counters->claimed;

    return cut ? cut - 1 : past;
}

// Drops the rows from `new_size` on, if there are any. It is for one thread, while no other uses
// the sink. The host still learns of every earlier refusal.
__device__ inline void gpuvec_sink_truncate(gpuvec_sink sink, size_t new_size)
{
    gpuvec_sink_counters &counters = *sink.counters;
    size_t old_size = gpuvec_sink_size(sink);

    if (new_size < counters.least_size) {
        counters.troubles |= GPUVEC_SINK_BELOW_FLOOR;
        new_size = counters.least_size;
    }
    if (new_size >= old_size)
        return;
    if (counters.cut) {
        counters.excess += sink.first + counters.claimed - old_size;
        counters.cut = 0;
    }
    counters.claimed = new_size - sink.first;
}

namespace gpuvec_detail
{

// The widest word that divides an item, and so is aligned wherever an array holds one.
template <size_t ByteCount> struct widest_word {
    typedef typename widest_word<ByteCount &(0 - ByteCount) & 15>::word_type word_type;
};
template <> struct widest_word<0> {
    typedef uint4 word_type;
};
template <> struct widest_word<1> {
    typedef unsigned char word_type;
};
template <> struct widest_word<2> {
    typedef unsigned short word_type;
};
template <> struct widest_word<4> {
    typedef unsigned word_type;
};
template <> struct widest_word<8> {
    typedef word64 word_type;
};

// The whole block copies. Its warps start at multiples of 32 words in `target`, so that each of
// their stores fills whole sectors of the cache.
template <class WordType>
__device__ inline void copy_by_block(const block_place &here, WordType *target,
                                     const WordType *source, unsigned count)
{
    unsigned skew = static_cast<unsigned>(reinterpret_cast<size_t>(target) / sizeof(WordType) % 32);

    for (unsigned each = here.thread_rank; each < count + skew; each += here.thread_count) {
        if (each >= skew)
            target[each - skew] = source[each - skew];
    }
}

} // namespace gpuvec_detail

// Gathers a block's items in shared memory, for one claim. Declare it __shared__. The whole block
// opens and flushes it; between, any thread in any branch pushes, always to the same sink.
template <class ItemType, int RoomCount> struct gpuvec_buffer {
    static_assert(RoomCount > 0, "a gpuvec_buffer needs room for an item");

    __device__ void open()
    {
        if (gpuvec_detail::block_place().thread_rank == 0)
            pushed = refusals = 0;
        __syncthreads();
    }

    // What does not fit goes straight to the sink.
    __device__ void push(gpuvec_sink sink, const ItemType &item)
    {
        unsigned position = atomicAdd(&pushed, 1U);

        if (position < RoomCount)
            gpuvec_detail::copy_item(storage, position, item);
        else
            overflow(sink, item);
    }

    // Tells every thread whether all items were kept, and leaves the buffer empty and open.
    __device__ bool flush(gpuvec_sink sink)
    {
        typedef typename gpuvec_detail::widest_word<sizeof(ItemType)>::word_type word_type;
        const gpuvec_detail::block_place here{};

        __syncthreads();
        if (here.thread_rank == 0)
            claim_for_block(sink);
        __syncthreads();

        bool kept = !spoilt;
        if (all_secured) {
            gpuvec_detail::copy_by_block(
                here,
                reinterpret_cast<word_type *>(static_cast<ItemType *>(sink.data) + first_slot),
                reinterpret_cast<const word_type *>(storage),
                static_cast<unsigned>(slot_count * sizeof(ItemType) / sizeof(word_type)));
        } else {
            for (unsigned each = here.thread_rank; each < slot_count; each += here.thread_count)
                kept &= store_if_secure(sink, each);
        }
        return __syncthreads_and(kept) != 0;
    }

  private:
    __device__ void overflow(const gpuvec_sink &sink, const ItemType &item)
    {
        atomicMin(&pushed, static_cast<unsigned>(RoomCount)); // so that it never wraps
        if (!gpuvec_push(sink, item))
            atomicOr(&refusals, 1U);
    }

    __device__ void claim_for_block(const gpuvec_sink &sink)
    {
        unsigned count = pushed;
        bool fitting = count == 0 || gpuvec_detail::item_fits<ItemType>(sink, count);

        count = fitting ? count : 0;
        size_t from = count ? gpuvec_detail::take_slots(sink, count) : 0;
        all_secured = gpuvec_detail::secure_together(sink, from, count);
        first_slot = from;
        slot_count = count;
        spoilt = refusals || !fitting;
        pushed = refusals = 0;
    }

    __device__ bool store_if_secure(const gpuvec_sink &sink, unsigned position)
    {
        if (!gpuvec_detail::secure_slots(sink, first_slot + position, 1))
            return false;
        gpuvec_detail::copy_item(sink.data, first_slot + position,
                                 reinterpret_cast<const ItemType *>(storage)[position]);
        return true;
    }

    // Bytes, since nothing that is __shared__ may have a constructor.
    alignas(16) alignas(ItemType) unsigned char storage[RoomCount * sizeof(ItemType)];
    unsigned pushed, refusals;

    // What one thread tells the block in a flush.
    size_t first_slot;
    unsigned slot_count;
    bool all_secured, spoilt;
};

#include "gpuvec/insert.cuh"

#endif
