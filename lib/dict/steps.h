/* SPDX-License-Identifier: MIT */
/*
 * What each step of work.h does for one item, on any back end. No kernel of the caller's inserts
 * meanwhile, so unlike in gpuvec/search.cuh no link is ever taken. The includer defines:
 *
 *   GV_STEP                  how these functions are declared
 *   GV_GET(type, address)    a read
 *   GV_PUT(type, address, x) a write
 *   GV_GET_ONCE, GV_PUT_ONCE the same, for memory that is not worth a place in the cache
 *   gv_peek(address)         an atomic read of 32 bits
 *   gv_swap_if(address, expected, x)  an atomic exchange of 32 bits, which returns what was there
 *   gv_fence()               makes earlier writes visible before a later exchange
 */
#ifndef GV_DICT_STEPS_H
#define GV_DICT_STEPS_H

#include "dict/work.h"
#include "gpuvec/hash.h"

/* So that one instruction moves it. */
typedef struct __attribute__((aligned(16))) {
    struct gpuvec_dict_entry is;
} gv_entry;

/* Eight bytes of a key, or the rest of it, by the widest reads that its address allows. */
GV_STEP uint64_t gv_key_word(const char *key, uint32_t size, uint32_t offset)
{
    uint32_t skew = (uint32_t)(uintptr_t)key | size, end = size - offset < 8 ? size - offset : 8;
    uint64_t word = 0;

    if (skew % 8 == 0)
        return size == 8 ? GV_GET_ONCE(unsigned long long, key) : GV_GET(uint64_t, key + offset);
    if (skew % 4 == 0)
        return GV_GET(uint32_t, key + offset) |
               (end == 8 ? (uint64_t)GV_GET(uint32_t, key + offset + 4) << 32 : 0);
    for (uint32_t i = 0; i < end; i++)
        word |= (uint64_t)GV_GET(unsigned char, key + offset + i) << 8 * i;
    return word;
}

GV_STEP uint32_t gv_key_size(const struct gv_dict_work *work)
{
    return (uint32_t)work->dict.key_sink.element_size;
}

GV_STEP const char *gv_given_key(const struct gv_dict_work *work, uint64_t position)
{
    return work->keys + position * gv_key_size(work);
}

GV_STEP const char *gv_stored_key(const struct gv_dict_work *work, uint64_t row)
{
    return (const char *)work->dict.key_sink.data + row * gv_key_size(work);
}

GV_STEP uint64_t gv_key_hash(const struct gv_dict_work *work, const char *key)
{
    uint64_t hash = work->dict.hash_seed;

    for (uint32_t offset = 0; offset < gv_key_size(work); offset += 8)
        hash = gpuvec_hash_more(hash, gv_key_word(key, gv_key_size(work), offset));
    return hash;
}

GV_STEP bool gv_same_keys(const struct gv_dict_work *work, const char *one, const char *other)
{
    uint32_t size = gv_key_size(work);
    uint64_t differing = 0;

    for (uint32_t offset = 0; offset < size; offset += 8)
        differing |= gv_key_word(one, size, offset) ^ gv_key_word(other, size, offset);
    return differing == 0;
}

GV_STEP uint64_t gv_pair_count(const struct gv_dict_work *work)
{
    return GV_GET(unsigned long long, &work->dict.entry_table->key_hash);
}

/* Returns 1 + the key's row, or 0. */
GV_STEP uint32_t gv_dict_search(const struct gv_dict_work *work, const char *key)
{
    uint64_t hash = gv_key_hash(work, key), home = gpuvec_hash_home(hash, gv_pair_count(work));
    bool is_short = gv_key_size(work) <= 8;
    uint32_t link = 0;

    for (uint32_t side = 0; side < 2; side++) {
        gv_entry slot = GV_GET(gv_entry, work->dict.entry_table + (home ^ side));
        uint32_t own = slot.is.links[0];

        if (!own || (slot.is.key_hash == hash &&
                     (is_short || gv_same_keys(work, key, gv_stored_key(work, own - 1)))))
            return own;
        link = side ? link : slot.is.links[1];
    }
    for (uint64_t turns = hash; link; turns >>= 1) {
        gv_entry node = GV_GET(gv_entry, work->dict.entry_nodes + (link - 1));

        if (node.is.key_hash == hash &&
            (is_short || gv_same_keys(work, key, gv_stored_key(work, link - 1))))
            break;
        link = turns & 1 ? node.is.links[1] : node.is.links[0];
    }
    return link;
}

/* Returns whether the key is missing. The back end counts those. */
GV_STEP bool gv_dict_look(const struct gv_dict_work *work, uint64_t position)
{
    uint32_t link;

    if (work->only_unknown && GV_GET_ONCE(long long, work->rows + position) >= 0)
        return false;
    link = work->all_new ? (uint32_t)(work->first_row + position + 1)
                         : gv_dict_search(work, gv_given_key(work, position));
    if (work->rows)
        GV_PUT_ONCE(long long, work->rows + position, (long long)link - 1);
    if (work->missing)
        GV_PUT_ONCE(unsigned char, work->missing + position, (unsigned char)(link == 0));
    return link == 0;
}

/* Equal keys meet in one place of the set. The earlier keeps it, and the later loses its flag. */
GV_STEP void gv_dict_sift(const struct gv_dict_work *work, uint64_t position)
{
    const char *key = gv_given_key(work, position);
    uint32_t own = (uint32_t)position + 1, held;
    uint64_t place;

    if (!GV_GET(unsigned char, work->missing + position))
        return;
    place = (gv_key_hash(work, key) & UINT32_MAX) * work->first_count >> 32;
    for (;; place = place + 1 < work->first_count ? place + 1 : 0) {
        held = gv_peek(work->firsts + place);
        if (!held)
            held = gv_swap_if(work->firsts + place, 0, own);
        if (!held)
            return;
        if (gv_same_keys(work, key, gv_given_key(work, held - 1)))
            break;
    }
    for (uint32_t found;
         held > own && (found = gv_swap_if(work->firsts + place, held, own)) != held;)
        held = found;
    GV_PUT(unsigned char, work->missing + (held > own ? held : own) - 1, 0);
}

/* The keys are all different, so none needs to be compared. */
GV_STEP void gv_dict_link(const struct gv_dict_work *work, uint64_t position)
{
    uint64_t row = work->first_row + position, hash = gv_key_hash(work, gv_stored_key(work, row));
    uint64_t home = gpuvec_hash_home(hash, gv_pair_count(work));
    uint32_t own = (uint32_t)row + 1, *link = &work->dict.entry_table[home].links[1], below;
    gv_entry node = {{hash, {0, 0}}};

    for (uint32_t side = 0; side < 2; side++) {
        struct gpuvec_dict_entry *slot = work->dict.entry_table + (home ^ side);

        if (gv_swap_if(&slot->links[0], 0, own) == 0) {
            GV_PUT(unsigned long long, &slot->key_hash, hash);
            return;
        }
    }
    GV_PUT(gv_entry, work->dict.entry_nodes + row, node);
    gv_fence();
    for (uint64_t turns = hash; (below = gv_swap_if(link, 0, own)); turns >>= 1)
        link = &work->dict.entry_nodes[below - 1].links[turns & 1];
}

/* As gpuvec_sink_truncate() to 0 does: the refusals so far stay counted. */
GV_STEP void gv_drop_claims(const gpuvec_sink *sink)
{
    struct gpuvec_sink_counters *counters = sink->counters;
    uint64_t cut = GV_GET(unsigned long long, &counters->cut);
    uint64_t end = sink->first + GV_GET(unsigned long long, &counters->claimed);
    uint64_t excess = GV_GET(unsigned long long, &counters->excess);

    GV_PUT(unsigned long long, &counters->excess, excess + (cut ? end - (cut - 1) : 0));
    GV_PUT(unsigned long long, &counters->cut, 0);
    GV_PUT(unsigned long long, &counters->claimed, 0 - sink->first);
}

GV_STEP void gv_dict_clear(const struct gv_dict_work *work, uint64_t position)
{
    uint64_t slots = 2 * gv_pair_count(work);
    gv_entry empty = {{0, {0, 0}}};

    if (position == 0 && work->dict.key_sink.counters)
        gv_drop_claims(&work->dict.key_sink);
    for (; position < slots; position += work->count)
        GV_PUT(gv_entry, work->dict.entry_table + GPUVEC_DICT_HEADING + position, empty);
}

#endif
