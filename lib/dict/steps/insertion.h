/* SPDX-License-Identifier: MIT */
/* Part of steps.h: finding keys and adding them, in the order that insert.c gives. */
#ifndef GV_DICT_STEPS_INSERTION_H
#define GV_DICT_STEPS_INSERTION_H

#include "dict/steps/keys.h"

/* Counts the keys that are missing. */
GV_STEP bool gv_dict_look(const struct gv_dict_work *work, uint64_t position)
{
    uint32_t link = gv_dict_search(work, gv_given_key(work, position));

    if (work->rows)
        GV_PUT_ONCE(long long, work->rows + position, (long long)link - 1);
    if (work->missing)
        GV_PUT_ONCE(unsigned char, work->missing + position, (unsigned char)(link == 0));
    return link == 0;
}

/* Equal keys meet in one place of the set. */
GV_STEP void gv_sift_key(const struct gv_dict_work *work, uint64_t position)
{
    const char *key = gv_given_key(work, position);
    uint32_t own = (uint32_t)position + 1, held;
    uint64_t place = (gv_key_hash(work, key) & UINT32_MAX) * work->first_count >> 32;

    while ((held = gv_take_place(work->firsts + place, own)) &&
           !gv_same_keys(work, key, gv_given_key(work, held - 1)))
        place = place + 1 < work->first_count ? place + 1 : 0;
    if (held)
        gv_keep_earlier(work->firsts + place, held, own, work->missing);
}

GV_STEP uint64_t gv_lowest_in_group(uint64_t group, uint32_t bits)
{
    return group * GV_DICT_GROUP + gv_count_bits(~bits & (bits - 1));
}

/* A flag is cleared only after its key has been sifted, so each item finds its own flags whole. */
GV_STEP bool gv_dict_sift(const struct gv_dict_work *work, uint64_t item)
{
    uint64_t first = item * GV_DICT_GROUP;
    uint32_t bits = 0;

    if (!work->groups) {
        if (GV_GET(unsigned char, work->missing + item))
            gv_sift_key(work, item);
        return false;
    }
    for (uint32_t i = 0; i < GV_DICT_GROUP; i++) {
        if (first + i < work->positions)
            bits |= (uint32_t)GV_GET(unsigned char, work->missing + first + i) << i;
    }
    GV_PUT(uint16_t, work->groups + item, (uint16_t)bits);
    for (; bits; bits &= bits - 1)
        gv_sift_key(work, gv_lowest_in_group(item, bits));
    return false;
}

GV_STEP void gv_review_key(const struct gv_dict_work *work, uint64_t position)
{
    uint32_t link = gv_dict_search(work, gv_given_key(work, position));

    GV_PUT_ONCE(long long, work->rows + position, (long long)link - 1);
}

GV_STEP bool gv_dict_review(const struct gv_dict_work *work, uint64_t item)
{
    if (work->groups) {
        for (uint32_t bits = GV_GET(uint16_t, work->groups + item); bits; bits &= bits - 1)
            gv_review_key(work, gv_lowest_in_group(item, bits));
    } else if (work->all_new) {
        GV_PUT_ONCE(long long, work->rows + item, (long long)(work->first + item));
    } else if (GV_GET_ONCE(long long, work->rows + item) < 0) {
        gv_review_key(work, item);
    }
    return false;
}

/* Whether an entry has this key. A slot's hash is 0 until the item that took it has written it. */
GV_STEP bool gv_entry_has(const struct gv_dict_work *work, const struct gpuvec_dict_entry *entry,
                          uint32_t link, const char *key, uint64_t hash)
{
    uint64_t found = GV_PEEK(unsigned long long, &entry->key_hash);

    return (found == hash || found == 0) && gv_same_keys(work, key, gv_stored_key(work, link - 1));
}

/* Links a row at the first empty place on its path. Returns false if it met its own key instead. */
GV_STEP bool gv_link_row(const struct gv_dict_work *work, uint64_t row, bool compares)
{
    const char *key = gv_stored_key(work, row);
    uint64_t hash = gv_key_hash(work, key), home = gpuvec_hash_home(hash, gv_pair_count(work));
    uint32_t own = (uint32_t)row + 1, *link = &gv_slot(work, home)->links[1], other;
    gv_entry node = {{hash, {0, 0}}};

    for (uint32_t side = 0; side < 2; side++) {
        struct gpuvec_dict_entry *slot = gv_slot(work, home ^ side);

        other = gv_swap_if(&slot->links[0], 0, own);
        if (!other) {
            GV_POST(unsigned long long, &slot->key_hash, hash);
            return true;
        }
        if (compares && gv_entry_has(work, slot, other, key, hash))
            return false;
    }
    GV_PUT(gv_entry, gv_node(work, own), node);
    gv_fence();
    for (uint64_t turns = hash; (other = gv_swap_if(link, 0, own)); turns >>= 1) {
        if (compares && gv_entry_has(work, gv_node(work, other), other, key, hash))
            return false;
        link = &gv_node(work, other)->links[turns & 1];
    }
    return true;
}

/* The items share the rows from `first` on, whose keys are known to be new and to differ. */
GV_STEP bool gv_dict_link(const struct gv_dict_work *work, uint64_t item)
{
    for (uint64_t row = work->first + item, end = gv_row_count(work); row < end; row += work->count)
        gv_link_row(work, row, false);
    return false;
}

GV_STEP bool gv_dict_guess(const struct gv_dict_work *work, uint64_t position)
{
    if (work->rows)
        GV_PUT_ONCE(long long, work->rows + position, (long long)(work->first + position));
    return !gv_link_row(work, work->first + position, true);
}

/* A guess has only filled empty places, so emptying those on each key's path undoes it. */
GV_STEP bool gv_dict_retract(const struct gv_dict_work *work, uint64_t position)
{
    uint64_t hash = gv_key_hash(work, gv_stored_key(work, work->first + position));
    uint64_t home = gpuvec_hash_home(hash, gv_pair_count(work));
    uint32_t *link = &gv_slot(work, home)->links[1], below;

    for (uint32_t side = 0; side < 2; side++) {
        struct gpuvec_dict_entry *slot = gv_slot(work, home ^ side);

        if (GV_PEEK(uint32_t, &slot->links[0]) > work->first) {
            GV_POST(uint32_t, &slot->links[0], 0);
            GV_POST(unsigned long long, &slot->key_hash, 0);
        }
    }
    for (uint64_t turns = hash; (below = GV_PEEK(uint32_t, link)) && below <= work->first;
         turns >>= 1)
        link = &gv_node(work, below)->links[turns & 1];
    if (below)
        GV_POST(uint32_t, link, 0);
    return false;
}

#endif
