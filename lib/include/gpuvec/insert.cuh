// SPDX-License-Identifier: MIT
// Part of gpuvec.cuh, which includes it last: a kernel's calls on a dictionary.
#ifndef GPUVEC_INSERT_CUH
#define GPUVEC_INSERT_CUH

#include "search.cuh"

// Returns the key's row in a dictionary, or GPUVEC_REFUSED, to any thread in any branch. For a new
// key exactly one thread calls start_row(row), and no other learns the row before that has
// returned.
template <class KeyType, class StartType>
__device__ inline size_t gpuvec_insert(gpuvec_dict_sink sink, const KeyType &given_key,
                                       StartType start_row)
{
    if (!gpuvec_detail::item_fits<KeyType>(sink.key_sink, 1))
        return GPUVEC_REFUSED;
    size_t link_value = gpuvec_detail::find_or_add(sink, given_key, start_row);

    gpuvec_detail::guard_callers_shuffles();
    return link_value - 1;
}

template <class KeyType>
__device__ inline size_t gpuvec_insert(gpuvec_dict_sink sink, const KeyType &given_key)
{
    return gpuvec_insert(sink, given_key, gpuvec_detail::start_nothing());
}

// The same with one claim for the whole block, which is quicker where many keys are new. Every
// thread of the block must call it, with the same sink. One without a key gets GPUVEC_REFUSED.
template <class KeyType, class StartType>
__device__ inline size_t gpuvec_insert_block(gpuvec_dict_sink sink, const KeyType &given_key,
                                             bool has_key, StartType start_row)
{
    has_key = has_key && gpuvec_detail::item_fits<KeyType>(sink.key_sink, 1);
    size_t link_value = gpuvec_detail::find_or_add_in_block(sink, given_key, has_key, start_row);

    gpuvec_detail::guard_callers_shuffles();
    return link_value - 1;
}

template <class KeyType>
__device__ inline size_t gpuvec_insert_block(gpuvec_dict_sink sink, const KeyType &given_key,
                                             bool has_key)
{
    return gpuvec_insert_block(sink, given_key, has_key, gpuvec_detail::start_nothing());
}

// Returns the key's row, or GPUVEC_REFUSED if it has none yet. It never waits.
template <class KeyType>
__device__ inline size_t gpuvec_find(gpuvec_dict_sink sink, const KeyType &given_key)
{
    if (!gpuvec_detail::item_fits<KeyType>(sink.key_sink, 1))
        return GPUVEC_REFUSED;
    return size_t{gpuvec_detail::find_only(sink, given_key)} - 1;
}

// The same without a push. Nothing could then report a key of the wrong size, so that one stops the
// kernel.
template <class KeyType>
__device__ inline size_t gpuvec_find(gpuvec_dict_view given_view, const KeyType &given_key)
{
    if (sizeof(KeyType) != given_view.closed_sink.key_sink.element_size)
        __trap();
    return size_t{gpuvec_detail::find_only(given_view.closed_sink, given_key)} - 1;
}

// The number of keys. No thread may insert meanwhile.
__device__ inline size_t gpuvec_sink_size(gpuvec_dict_sink sink)
{
    return gpuvec_sink_size(sink.key_sink);
}

#endif
