// SPDX-License-Identifier: MIT
// Finding a row in a launch that adds none. Unlike gpuvec_find() it may then use the
// multiprocessor's own cache, which answers for the common ids. gpuvec/dict.h draws the layout.
#pragma once

#include "cuda/kernels/embedding/quads.cuh"

struct Entry {
    uint4 words;

    __device__ explicit Entry(const gpuvec_dict_entry *address)
        : words(__ldg(reinterpret_cast<const uint4 *>(address)))
    {
    }

    __device__ uint64_t hash() const
    {
        return uint64_t{words.y} << 32 | words.x;
    }

    __device__ unsigned link(bool second) const
    {
        return second ? words.w : words.z;
    }
};

__device__ inline unsigned find_row(const gv_columns &columns, gpuvec_embedding_key key)
{
    const uint64_t hash = gpuvec_hash_more(gpuvec_hash_more(columns.hash_seed, key.table), key.id);
    const uint64_t home = gpuvec_hash_home(hash, Entry(columns.table).hash());
    const Entry first(columns.table + home), second(columns.table + (home ^ 1));
    auto holds_key = [&](Entry entry, unsigned link) {
        if (!link || entry.hash() != hash)
            return false;
        longlong2 stored = __ldg(reinterpret_cast<const longlong2 *>(columns.keys + (link - 1)));

        return stored.x == key.table && stored.y == key.id;
    };

    // Hashes hardly ever collide, so one comparison of keys serves nearly all lanes.
    const bool swapped = first.hash() != hash;
    const Entry likely = swapped ? second : first;
    if (holds_key(likely, likely.link(false)))
        return likely.link(false) - 1;
    if (!swapped && holds_key(second, second.link(false)))
        return second.link(false) - 1;

    unsigned link = first.link(true);
    for (uint64_t turns = hash; link; turns >>= 1) {
        const Entry node(columns.nodes + (link - 1));

        if (holds_key(node, link))
            break;
        link = node.link(turns & 1);
    }
    return link - 1; // GV_NO_ROW, if there is none
}
