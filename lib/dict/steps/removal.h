/* SPDX-License-Identifier: MIT */
/*
 * Part of steps.h: removing keys. The host need not know the size, or how many keys are there.
 *
 *   seek    finds each key's row
 *   enlist  counts each row once, and lists it with the others of its pair of slots
 *   unlink  takes each pair's keys out of the index, one after another, so that it needs no lock
 *   trace   pairs the holes with the rows that will fill them, and finds the links to those rows
 *   refill  moves the rows and their links, and lowers the size
 *
 * A hole is a removed row below the new size. There are as many rows from that size on that stay.
 * Both kinds are flagged, and the flags are counted before `trace`. The hole whose key was given
 * first gets the last of those rows, and so on. Only `refill` changes more than the index.
 */
#ifndef GV_DICT_STEPS_REMOVAL_H
#define GV_DICT_STEPS_REMOVAL_H

#include "dict/steps/keys.h"

GV_STEP bool gv_dict_seek(const struct gv_dict_work *work, uint64_t item)
{
    const struct gv_removal *r = &work->removal;
    const char *key = gv_given_key(work, item);
    uint64_t home = gpuvec_hash_home(gv_key_hash(work, key), gv_pair_count(work));
    uint64_t position = work->first + item;
    uint32_t link = gv_dict_search(work, key);

    if (position == 0) {
        GV_PUT(unsigned long long, &r->counts->size, gv_row_count(work));
        GV_PUT(unsigned long long, &r->counts->removed, 0);
    }
    GV_PUT(uint32_t, r->links + position, link);
    GV_PUT(uint32_t, r->pairs + position, (uint32_t)((home - GPUVEC_DICT_HEADING) / 2));
    GV_PUT(unsigned char, r->flags + position, link != 0);
    GV_PUT(unsigned char, r->flags + r->given + position, 1);
    GV_PUT(uint64_t, r->by_row + 2 * position, 0);
    GV_PUT(uint64_t, r->by_pair + 2 * position, 0);
    return false;
}

/* Returns the place of a set at which positions with equal values meet, and what it held. */
GV_STEP uint32_t *gv_meet(const struct gv_dict_work *work, uint32_t *set, const uint32_t *values,
                          uint32_t own, uint32_t *held)
{
    uint32_t value = GV_GET(uint32_t, values + (own - 1));
    uint64_t places = 2 * work->removal.given;
    uint64_t place = (gpuvec_hash_more(work->dict.hash_seed, value) & UINT32_MAX) * places >> 32;

    while ((*held = gv_take_place(set + place, own)) &&
           GV_GET(uint32_t, values + (*held - 1)) != value)
        place = place + 1 < places ? place + 1 : 0;
    return set + place;
}

/* Counts the rows that go. */
GV_STEP bool gv_dict_enlist(const struct gv_dict_work *work, uint64_t position)
{
    const struct gv_removal *r = &work->removal;
    uint32_t link = GV_GET(uint32_t, r->links + position), own = (uint32_t)position + 1;
    uint64_t from_end = GV_GET(unsigned long long, &r->counts->size) - link;
    uint32_t held, *place;

    if (!link)
        return false;
    place = gv_meet(work, r->by_row, r->links, own, &held);
    if (held) {
        gv_keep_earlier(place, held, own, r->flags);
        return false;
    }
    if (from_end < r->given)
        GV_PUT(unsigned char, r->flags + r->given + from_end, 0);
    place = gv_meet(work, r->by_pair, r->pairs, own, &held);
    for (uint32_t found; held && (found = gv_swap_if(place, held, own)) != held;)
        held = found;
    GV_PUT(uint32_t, r->next + position, held);
    return true;
}

/* Finds the link to a row that is in the index, and the slot that is its key's home. */
GV_STEP struct gv_dict_referrer gv_referrer(const struct gv_dict_work *work, uint32_t own,
                                            uint64_t *home)
{
    uint64_t hash = gv_key_hash(work, gv_stored_key(work, own - 1));
    struct gv_dict_referrer found = {NULL, 0, 0};

    *home = gpuvec_hash_home(hash, gv_pair_count(work));
    for (uint32_t side = 0; side < 2; side++) {
        found.link = &gv_slot(work, *home ^ side)->links[0];
        if (GV_GET(uint32_t, found.link) == own)
            return found;
    }
    found.link = &gv_slot(work, *home)->links[1];
    found.is_node = 1;
    for (uint32_t below; (below = GV_GET(uint32_t, found.link)) && below != own; hash >>= 1) {
        found.parent = below;
        found.link = &gv_node(work, below)->links[hash & 1];
    }
    return found;
}

/* Cuts a leaf off the tree under a link, and returns the link to it, or 0 if there is no tree. */
GV_STEP uint32_t gv_cut_leaf(const struct gv_dict_work *work, uint32_t *link)
{
    uint32_t leaf = 0;

    for (uint32_t *branch = link, below; (below = GV_GET(uint32_t, branch));) {
        link = branch;
        leaf = below;
        branch = gv_node(work, leaf)->links;
        branch += GV_GET(uint32_t, branch) == 0;
    }
    GV_PUT(uint32_t, link, 0);
    return leaf;
}

GV_STEP void gv_set_slot(struct gpuvec_dict_entry *slot, uint64_t hash, uint32_t link)
{
    GV_PUT(unsigned long long, &slot->key_hash, hash);
    GV_PUT(uint32_t, &slot->links[0], link);
}

/* A search ends at an empty slot, so a key whose search passes this one has to move into it. */
GV_STEP void gv_vacate_slot(const struct gv_dict_work *work, uint64_t index)
{
    struct gpuvec_dict_entry *slot = gv_slot(work, index), *other = gv_slot(work, index ^ 1);
    uint64_t other_hash = GV_GET(unsigned long long, &other->key_hash);
    uint32_t neighbour = GV_GET(uint32_t, &other->links[0]);
    uint32_t leaf = gv_cut_leaf(work, &slot->links[1]);

    if (!leaf)
        leaf = gv_cut_leaf(work, &other->links[1]);
    if (leaf) {
        gv_set_slot(slot, GV_GET(unsigned long long, &gv_node(work, leaf)->key_hash), leaf);
    } else if (neighbour && gpuvec_hash_home(other_hash, gv_pair_count(work)) == index) {
        gv_set_slot(slot, other_hash, neighbour);
        gv_set_slot(other, 0, 0);
    } else {
        gv_set_slot(slot, 0, 0);
    }
}

/* The search for any key below a node passes that node, so any leaf there can take its place. */
GV_STEP void gv_unlink_row(const struct gv_dict_work *work, uint32_t own)
{
    uint64_t home;
    struct gv_dict_referrer referrer = gv_referrer(work, own, &home);
    uint32_t leaf;

    if (!referrer.is_node) {
        gv_vacate_slot(work, referrer.link == gv_slot(work, home)->links ? home : home ^ 1);
        return;
    }
    leaf = gv_cut_leaf(work, referrer.link);
    if (leaf == own || !leaf)
        return;
    for (uint32_t side = 0; side < 2; side++) {
        uint32_t branch = GV_GET(uint32_t, &gv_node(work, own)->links[side]);

        GV_PUT(uint32_t, &gv_node(work, leaf)->links[side], branch);
    }
    GV_PUT(uint32_t, referrer.link, leaf);
}

GV_STEP uint64_t gv_size_after(const struct gv_removal *r)
{
    return GV_GET(unsigned long long, &r->counts->size) -
           GV_GET(unsigned long long, &r->counts->removed);
}

/* Each item has a place of the set of pairs, and a flag, which stays only if its row moves. */
GV_STEP bool gv_dict_unlink(const struct gv_dict_work *work, uint64_t item)
{
    const struct gv_removal *r = &work->removal;

    if (item < r->given ? GV_GET(uint32_t, r->links + item) > gv_size_after(r)
                        : item - r->given >= GV_GET(unsigned long long, &r->counts->removed))
        GV_PUT(unsigned char, r->flags + item, 0);
    for (uint32_t listed = GV_GET(uint32_t, r->by_pair + item); listed;
         listed = GV_GET(uint32_t, r->next + (listed - 1)))
        gv_unlink_row(work, GV_GET(uint32_t, r->links + (listed - 1)));
    return false;
}

GV_STEP uint64_t gv_flags_before(const struct gv_marks *marks, uint64_t flag)
{
    uint64_t strip = flag / GV_MARK_STRIP, word = flag / GV_MARK_WORD;
    uint64_t count = GV_GET(uint64_t, marks->sections + flag / GV_MARK_SECTION) +
                     GV_GET(uint16_t, marks->strips + strip);
    uint32_t below = (1U << flag % GV_MARK_WORD) - 1;

    for (uint64_t i = strip * (GV_MARK_STRIP / GV_MARK_WORD); i < word; i++)
        count += gv_count_bits(GV_GET(uint32_t, marks->words + i));
    return count + gv_count_bits(GV_GET(uint32_t, marks->words + word) & below);
}

GV_STEP uint64_t gv_hole_count(const struct gv_removal *r)
{
    return GV_GET(uint64_t, r->marks.sections + GV_MARK_SECTIONS(r->marks.rows)) / 2;
}

GV_STEP bool gv_dict_trace(const struct gv_dict_work *work, uint64_t flag)
{
    const struct gv_removal *r = &work->removal;
    uint64_t rank, home;
    uint32_t link;

    if (!GV_GET(unsigned char, r->flags + flag))
        return false;
    rank = gv_flags_before(&r->marks, flag);
    if (flag < r->given) {
        link = GV_GET(uint32_t, r->links + flag);
    } else {
        link = (uint32_t)(GV_GET(unsigned long long, &r->counts->size) - (flag - r->given));
        GV_PUT(struct gv_dict_referrer, r->referrers + (rank - gv_hole_count(r)),
               gv_referrer(work, link, &home));
    }
    GV_PUT(uint32_t, r->moves + rank, link);
    return false;
}

/* What a link has to become. */
GV_STEP uint32_t gv_link_after(const struct gv_removal *r, uint32_t link)
{
    uint64_t flag = r->given + GV_GET(unsigned long long, &r->counts->size) - link;

    if (link <= gv_size_after(r))
        return link;
    return GV_GET(uint32_t, r->moves + (gv_flags_before(&r->marks, flag) - gv_hole_count(r)));
}

/* A node that moves corrects its own branches, so no two items write to one place. */
GV_STEP void gv_move_link(const struct gv_dict_work *work, struct gv_dict_referrer referrer,
                          uint32_t from, uint32_t to)
{
    const struct gv_removal *r = &work->removal;

    if (referrer.is_node) {
        gv_entry node = GV_GET(gv_entry, gv_node(work, from));

        node.is.links[0] = gv_link_after(r, node.is.links[0]);
        node.is.links[1] = gv_link_after(r, node.is.links[1]);
        GV_PUT(gv_entry, gv_node(work, to), node);
    }
    if (referrer.parent <= gv_size_after(r))
        GV_PUT(uint32_t, referrer.link, to);
}

/* Copies one lane's share of an element, in the widest words that are aligned in every row. */
GV_STEP void gv_move_element(struct gv_dict_column column, uint64_t from, uint64_t to,
                             uint64_t lane, uint64_t lanes)
{
    uint64_t size = column.element_size, skew = (uintptr_t)column.data | size;
    uint64_t width = skew % 16 == 0 ? 16 : skew % 4 == 0 ? 4 : 1;

    for (uint64_t offset = lane * width; offset < size; offset += lanes * width) {
        const char *source = column.data + from * size + offset;
        char *target = column.data + to * size + offset;

        if (width == 16) {
            gv_entry words = GV_GET(gv_entry, source);

            GV_PUT(gv_entry, target, words);
        } else if (width == 4) {
            GV_PUT(uint32_t, target, GV_GET(uint32_t, source));
        } else {
            GV_PUT(unsigned char, target, GV_GET(unsigned char, source));
        }
    }
}

GV_STEP bool gv_dict_refill(const struct gv_dict_work *work, uint64_t item)
{
    const struct gv_removal *r = &work->removal;
    uint64_t move = item / r->lanes, lane = item % r->lanes, holes = gv_hole_count(r);
    uint32_t from, to;

    if (item == 0)
        gv_set_row_count(work, gv_size_after(r));
    if (move >= holes)
        return false;
    to = GV_GET(uint32_t, r->moves + move);
    from = GV_GET(uint32_t, r->moves + holes + move);
    for (uint32_t i = 0; i < r->column_count; i++)
        gv_move_element(GV_GET(struct gv_dict_column, r->columns + i), from - 1, to - 1, lane,
                        r->lanes);
    if (lane == 0)
        gv_move_link(work, GV_GET(struct gv_dict_referrer, r->referrers + move), from, to);
    return false;
}

#endif
