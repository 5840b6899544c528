/* SPDX-License-Identifier: MIT */
/* Part of steps.h: the steps that pass over the whole table. */
#ifndef GV_DICT_STEPS_TABLE_H
#define GV_DICT_STEPS_TABLE_H

#include "dict/steps/keys.h"

/* The items share the slots, however many there are. */
GV_STEP bool gv_dict_clear(const struct gv_dict_work *work, uint64_t item)
{
    uint64_t slots = 2 * gv_pair_count(work);
    gv_entry empty = {{0, {0, 0}}};

    if (item == 0)
        gv_set_row_count(work, 0);
    for (uint64_t index = item; index < slots; index += work->count)
        GV_PUT(gv_entry, gv_slot(work, GPUVEC_DICT_HEADING + index), empty);
    return false;
}

/* Returns whether the slot was empty, and has taken the key. */
GV_STEP bool gv_fill_slot(gv_entry *slot, uint64_t hash, uint32_t own)
{
    if (slot->is.links[0])
        return false;
    slot->is.key_hash = hash;
    slot->is.links[0] = own;
    return true;
}

/* Puts a key into a pair that this item is building, and has not yet written to the table. */
GV_STEP void gv_settle_at(const struct gv_dict_work *work, gv_entry *home, gv_entry *other,
                          uint64_t hash, uint32_t own)
{
    gv_entry node = {{hash, {0, 0}}};
    uint32_t below = home->is.links[1], *link = NULL;

    if (gv_fill_slot(home, hash, own) || gv_fill_slot(other, hash, own))
        return;
    GV_PUT(gv_entry, gv_node(work, own), node);
    for (uint64_t turns = hash; below; turns >>= 1) {
        link = &gv_node(work, below)->links[turns & 1];
        below = GV_GET(uint32_t, link);
    }
    if (link)
        GV_PUT(uint32_t, link, own);
    else
        home->is.links[1] = own;
}

/* With constant indices, so that a GPU keeps the four slots in registers. */
GV_STEP void gv_settle(const struct gv_dict_work *work, gv_entry *slots, uint64_t pairs,
                       uint64_t hash, uint32_t own)
{
    uint64_t home = gpuvec_hash_home(hash, pairs) % 4;

    if (home == 0)
        gv_settle_at(work, &slots[0], &slots[1], hash, own);
    else if (home == 1)
        gv_settle_at(work, &slots[1], &slots[0], hash, own);
    else if (home == 2)
        gv_settle_at(work, &slots[2], &slots[3], hash, own);
    else
        gv_settle_at(work, &slots[3], &slots[2], hash, own);
}

/* Takes a tree apart. Turning it until the top has one branch needs no stack, however deep it is.
 */
GV_STEP void gv_settle_tree(const struct gv_dict_work *work, gv_entry *slots, uint64_t pairs,
                            uint32_t top)
{
    while (top) {
        struct gpuvec_dict_entry *node = gv_node(work, top);
        uint64_t hash = GV_GET(unsigned long long, &node->key_hash);
        uint32_t left = GV_GET(uint32_t, &node->links[0]);
        uint32_t right = GV_GET(uint32_t, &node->links[1]);

        if (left && right) {
            uint32_t between = GV_GET(uint32_t, &gv_node(work, left)->links[1]);

            GV_PUT(uint32_t, &node->links[0], between);
            GV_PUT(uint32_t, &gv_node(work, left)->links[1], top);
        } else {
            gv_settle(work, slots, pairs, hash, top);
        }
        top = left ? left : right;
    }
}

/*
 * A home follows the top bits of a hash, so in a table of twice the size the keys of pair p belong
 * to pairs 2p and 2p + 1, and no others do. The heading still has the old number of pairs.
 */
GV_STEP bool gv_dict_split(const struct gv_dict_work *work, uint64_t item)
{
    uint64_t pair = work->first + item, pairs = 2 * gv_pair_count(work);
    gv_entry one = GV_GET(gv_entry, gv_slot(work, GPUVEC_DICT_HEADING + 2 * pair));
    gv_entry other = GV_GET(gv_entry, gv_slot(work, GPUVEC_DICT_HEADING + 2 * pair + 1));
    gv_entry slots[4] = {{{0, {0, 0}}}};

    if (one.is.links[0])
        gv_settle(work, slots, pairs, one.is.key_hash, one.is.links[0]);
    if (other.is.links[0])
        gv_settle(work, slots, pairs, other.is.key_hash, other.is.links[0]);
    gv_settle_tree(work, slots, pairs, one.is.links[1]);
    gv_settle_tree(work, slots, pairs, other.is.links[1]);
    for (uint32_t i = 0; i < 4; i++)
        GV_PUT(gv_entry, gv_slot(work, GPUVEC_DICT_HEADING + 4 * pair + i), slots[i]);
    return false;
}

#endif
