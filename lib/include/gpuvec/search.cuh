// SPDX-License-Identifier: MIT
// Part of gpuvec.cuh: searching a dictionary while other threads add to it. gpuvec/dict.h draws the
// layout.
//
// A thread adds a key by taking the empty link at which its search ended. It then claims a row,
// writes the key, and releases the link. No search passes a link that is empty or taken, so two
// threads with one key always meet at the same link.
#ifndef GPUVEC_SEARCH_CUH
#define GPUVEC_SEARCH_CUH

#include "hash.h"
#include "order.cuh"

namespace gpuvec_detail
{

// A key's bytes, as the hash takes them.
template <class KeyType> struct key_words {
    static_assert(__has_unique_object_representations(KeyType), GPUVEC_KEY_RULE);
    static constexpr unsigned word_count = (sizeof(KeyType) + 7) / 8;
    word64 key_word[word_count] = {};

    __device__ explicit key_words(const KeyType &given_key)
    {
        const item_box<KeyType> whole_key(reinterpret_cast<const item_box<KeyType> &>(given_key));

        memcpy(key_word, &whole_key, sizeof(KeyType));
    }

    __device__ word64 hashed_with(word64 key_hash) const
    {
#pragma unroll
        for (unsigned each = 0; each < word_count; each++)
            key_hash = gpuvec_hash_more(key_hash, key_word[each]);
        return key_hash;
    }

    // For a row whose key has the same hash.
    __device__ bool are_in_row(const gpuvec_dict_sink &sink, word64 position) const
    {
        if (word_count == 1)
            return true;
        const key_words stored(static_cast<const KeyType *>(sink.key_sink.data)[position]);
        word64 differing = 0;

#pragma unroll
        for (unsigned each = 0; each < word_count; each++)
            differing |= key_word[each] ^ stored.key_word[each];
        return differing == 0;
    }
};

__device__ inline bool links_to_row(unsigned link_value)
{
    return link_value != 0 && link_value != GPUVEC_DICT_TAKEN;
}

// Where a search ended: at the link to the key's row, or at one that is empty or taken.
struct search_end {
    unsigned *link_address;
    unsigned link_value;
    word64 *slot_hash; // if the link is a slot's own, where that slot's hash goes
};

__device__ inline word64 pairs_in_table(const gpuvec_dict_sink &sink)
{
    return sink.entry_table[blockIdx.x * 8 % GPUVEC_DICT_HEADING].key_hash;
}

template <class KeyType>
__device__ inline search_end search_for(const gpuvec_dict_sink &sink,
                                        const key_words<KeyType> &wanted, word64 key_hash,
                                        word64 home_index)
{
    search_end below = {sink.entry_table[home_index].links + 1, 0, nullptr};

#pragma unroll
    for (unsigned each = 0; each < 2; each++) {
        gpuvec_dict_entry *own_slot = sink.entry_table + (home_index ^ each);
        gpuvec_dict_entry seen = acquire_entry(own_slot);

        // The hash may have been read before the link. Each half of it is 0 until it is set.
        if (links_to_row(seen.links[0]) &&
            (static_cast<unsigned>(seen.key_hash) == 0 || seen.key_hash >> 32 == 0))
            seen.key_hash = peek_on_device(&own_slot->key_hash);
        if (!links_to_row(seen.links[0]) ||
            (seen.key_hash == key_hash && wanted.are_in_row(sink, seen.links[0] - 1)))
            return {own_slot->links, seen.links[0], &own_slot->key_hash};
        if (each == 0)
            below.link_value = seen.links[1];
    }
    for (word64 turns = key_hash; links_to_row(below.link_value); turns >>= 1) {
        gpuvec_dict_entry *own_node = sink.entry_nodes + (below.link_value - 1);
        gpuvec_dict_entry seen = acquire_entry(own_node);

        if (seen.key_hash == key_hash && wanted.are_in_row(sink, below.link_value - 1))
            break;
        below.link_address = own_node->links + (turns & 1);
        below.link_value = turns & 1 ? seen.links[1] : seen.links[0];
    }
    return below;
}

// Waits while a link is taken. Its thread may be waiting for memory, so the clock starts anew
// whenever the limit rises. False means that the thread has not finished in time.
__device__ inline bool await_link(const gpuvec_sink &sink, const unsigned *link_address)
{
    word64 deadline = 0, last_limit = 0;

    for (unsigned tries = 1; peek_link(link_address) == GPUVEC_DICT_TAKEN; tries++) {
        __nanosleep(tries < 16 ? 100 : 2000);
        if (tries % 256 != 0)
            continue;
        word64 limit = peek_on_device(&sink.counters->limit);
        if (deadline == 0 || limit != last_limit)
            deadline = clock_ns() + patience_ns(sink);
        last_limit = limit;
        if (clock_ns() > deadline)
            atomicOr(&sink.counters->troubles, GPUVEC_SINK_KEY_LATE);
        // Once one thread has given up, those that come later do not wait as long again.
        if (peek_on_device(&sink.counters->troubles) & GPUVEC_SINK_KEY_LATE)
            return false;
    }
    return true;
}

// Makes the row for a link that this thread has taken, and returns what the link then holds.
template <class KeyType, class StartType>
__device__ inline unsigned make_row(const gpuvec_dict_sink &sink, word64 position,
                                    const search_end &ending, const KeyType &given_key,
                                    word64 key_hash, StartType &start_row)
{
    unsigned link_value = 0;

    if (secure_slots(sink.key_sink, position, 1)) {
        copy_item(sink.key_sink.data, position, given_key);
        if (ending.slot_hash)
            post_hash(ending.slot_hash, key_hash);
        else
            sink.entry_nodes[position] = gpuvec_dict_entry{key_hash, {0, 0}};
        start_row(static_cast<size_t>(position));
        link_value = static_cast<unsigned>(position + 1);
    }
    release_link(ending.link_address, link_value);
    return link_value;
}

// Takes the link at which a search ended, if that is empty and the dictionary can still grow.
__device__ inline bool take_link(const gpuvec_sink &sink, const search_end &ending)
{
    return ending.link_value == 0 && !is_overrun(sink) &&
           atomicCAS(ending.link_address, 0U, GPUVEC_DICT_TAKEN) == 0;
}

// Returns 1 + the key's row, or 0 for a refusal, which it has counted.
//
// The lanes do not synchronize here. A vote would slow known keys down, and without the guard of
// lanes_with_sink(), a lane that has taken a link could wait for one that waits for the link.
template <class KeyType, class StartType>
__device__ inline unsigned find_or_add(const gpuvec_dict_sink &sink, const KeyType &given_key,
                                       StartType &start_row)
{
    const word64 pair_count = pairs_in_table(sink);
    const key_words<KeyType> wanted(given_key);
    const word64 key_hash = wanted.hashed_with(sink.hash_seed);

    for (bool overrun = false;;) {
        const search_end ending =
            search_for(sink, wanted, key_hash, gpuvec_hash_home(key_hash, pair_count));

        if (links_to_row(ending.link_value))
            return ending.link_value;
        if (take_link(sink.key_sink, ending))
            return make_row(sink, take_one_in_warp(sink.key_sink), ending, given_key, key_hash,
                            start_row);
        // A key is refused only if it is still missing after the dictionary was seen to be full.
        if (ending.link_value == 0 && overrun)
            break;
        overrun = is_overrun(sink.key_sink);
        if (!await_link(sink.key_sink, ending.link_address))
            break;
    }
    atomicAdd(&sink.key_sink.counters->excess, 1ULL);
    return 0;
}

// The whole block calls this, and each thread that `wants` one gets a slot, from a single atomic.
__device__ inline word64 take_one_in_block(const gpuvec_sink &sink, bool wants)
{
    // Two arrays, so that a call in a loop can write the one while stragglers read the other.
    __shared__ unsigned warp_counts[32];
    __shared__ word64 warp_starts[32];
    const block_place here{};
    const unsigned wanting = __ballot_sync(here.lane_mask, wants);

    if (here.lane_rank == 0)
        warp_counts[here.warp_rank] = __popc(wanting);
    __syncthreads();
    if (here.warp_rank == 0) {
        word64 own = here.lane_rank < here.warp_count ? warp_counts[here.lane_rank] : 0;
        word64 past = sum_up_to_lane(here, own);
        word64 from = here.lane_rank == here.lane_count - 1 && past ? take_slots(sink, past) : 0;

        warp_starts[here.lane_rank] = from_last_lane(here, from) + (past - own);
    }
    __syncthreads();
    return warp_starts[here.warp_rank] + __popc(wanting & lanes_below());
}

// As find_or_add(), but the block claims together.
template <class KeyType, class StartType>
__device__ inline unsigned find_or_add_in_block(const gpuvec_dict_sink &sink,
                                                const KeyType &given_key, bool has_key,
                                                StartType &start_row)
{
    const key_words<KeyType> wanted(given_key);
    const word64 key_hash = wanted.hashed_with(sink.hash_seed);
    const word64 home_index = gpuvec_hash_home(key_hash, pairs_in_table(sink));
    const search_end ending =
        has_key ? search_for(sink, wanted, key_hash, home_index) : search_end{};

    // A thread that is still in an earlier call may be waiting for the link that this one takes.
    // So none is taken before all are here, and then nothing waits until the claim is made.
    __syncthreads();
    const bool is_taken = has_key && take_link(sink.key_sink, ending);
    const word64 position = take_one_in_block(sink.key_sink, is_taken);
    unsigned link_value = ending.link_value;

    if (is_taken)
        link_value = make_row(sink, position, ending, given_key, key_hash, start_row);
    if (has_key && !is_taken && !links_to_row(link_value))
        link_value = find_or_add(sink, given_key, start_row);
    return link_value;
}

// Returns 1 + the key's row, or 0.
template <class KeyType>
__device__ inline unsigned find_only(const gpuvec_dict_sink &sink, const KeyType &given_key)
{
    const key_words<KeyType> wanted(given_key);
    const word64 key_hash = wanted.hashed_with(sink.hash_seed);
    const word64 home_index = gpuvec_hash_home(key_hash, pairs_in_table(sink));
    const unsigned link_value = search_for(sink, wanted, key_hash, home_index).link_value;

    return links_to_row(link_value) ? link_value : 0;
}

struct start_nothing {
    __device__ void operator()(size_t) const
    {
    }
};

} // namespace gpuvec_detail

#endif
