/* SPDX-License-Identifier: MIT */
/* Part of steps.h: reading keys, and searching for them. */
#ifndef GV_DICT_STEPS_KEYS_H
#define GV_DICT_STEPS_KEYS_H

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

GV_STEP struct gpuvec_dict_entry *gv_slot(const struct gv_dict_work *work, uint64_t index)
{
    return work->dict.entry_table + index;
}

GV_STEP struct gpuvec_dict_entry *gv_node(const struct gv_dict_work *work, uint32_t link)
{
    return work->dict.entry_nodes + (link - 1);
}

/* In a push only the device knows it, as gpuvec_sink_size() does. */
GV_STEP uint64_t gv_row_count(const struct gv_dict_work *work)
{
    const gpuvec_sink *sink = &work->dict.key_sink;
    uint64_t cut;

    if (!sink->counters)
        return work->size;
    cut = GV_GET(unsigned long long, &sink->counters->cut);
    return cut ? cut - 1 : sink->first + GV_GET(unsigned long long, &sink->counters->claimed);
}

/* Lowers a push's size. As with gpuvec_sink_truncate(), the refusals so far stay counted. */
GV_STEP void gv_set_row_count(const struct gv_dict_work *work, uint64_t size)
{
    const gpuvec_sink *sink = &work->dict.key_sink;
    struct gpuvec_sink_counters *counters = sink->counters;
    uint64_t refused;

    if (!counters)
        return;
    refused = sink->first + GV_GET(unsigned long long, &counters->claimed) - gv_row_count(work);
    refused += GV_GET(unsigned long long, &counters->excess);
    GV_PUT(unsigned long long, &counters->excess, refused);
    GV_PUT(unsigned long long, &counters->cut, 0);
    GV_PUT(unsigned long long, &counters->claimed, size - sink->first);
}

/* For a row whose key has the same hash. */
GV_STEP bool gv_is_in_row(const struct gv_dict_work *work, const char *key, uint32_t link)
{
    return gv_key_size(work) <= 8 || gv_same_keys(work, key, gv_stored_key(work, link - 1));
}

/* Returns 1 + the key's row, or 0. */
GV_STEP uint32_t gv_dict_search(const struct gv_dict_work *work, const char *key)
{
    uint64_t hash = gv_key_hash(work, key), home = gpuvec_hash_home(hash, gv_pair_count(work));
    uint32_t link = 0;

    for (uint32_t side = 0; side < 2; side++) {
        gv_entry slot = GV_GET(gv_entry, gv_slot(work, home ^ side));
        uint32_t own = slot.is.links[0];

        if (!own || (slot.is.key_hash == hash && gv_is_in_row(work, key, own)))
            return own;
        link = side ? link : slot.is.links[1];
    }
    for (uint64_t turns = hash; link; turns >>= 1) {
        gv_entry node = GV_GET(gv_entry, gv_node(work, link));

        if (node.is.key_hash == hash && gv_is_in_row(work, key, link))
            break;
        link = turns & 1 ? node.is.links[1] : node.is.links[0];
    }
    return link;
}

/* Takes a place of a set for `own` and returns 0, or returns what the place holds already. */
GV_STEP uint32_t gv_take_place(uint32_t *place, uint32_t own)
{
    uint32_t held = GV_PEEK(uint32_t, place);

    return held ? held : gv_swap_if(place, 0, own);
}

/* Two positions with one key have met. The earlier keeps the place, and the later loses its flag.
 */
GV_STEP void gv_keep_earlier(uint32_t *place, uint32_t held, uint32_t own, unsigned char *flags)
{
    for (uint32_t found; held > own && (found = gv_swap_if(place, held, own)) != held;)
        held = found;
    GV_PUT(unsigned char, flags + (held > own ? held : own) - 1, 0);
}

#endif
