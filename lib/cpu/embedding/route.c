/* SPDX-License-Identifier: MIT */
/* Routing. A hash set finds a batch's distinct keys, which are then dealt out to their owners. */
#include "cpu/embedding/embedding.h"

#include <string.h>

struct distinct {
    gpuvec_embedding_key *keys; /* in the order in which they first came */
    uint32_t *places;           /* of each; until they are dealt out, its owner */
    uint32_t count;
    uint32_t *set; /* 1 + a key's number, or 0 */
    size_t set_size;
};

static uint32_t number_of(const struct gv_routing *r, struct distinct *d, gpuvec_embedding_key key)
{
    uint64_t hash = gv_row_hash(0, key);
    size_t slot = (hash >> 32) * d->set_size >> 32;

    while (d->set[slot] && memcmp(&d->keys[d->set[slot] - 1], &key, sizeof key) != 0)
        slot = slot + 1 < d->set_size ? slot + 1 : 0;
    if (!d->set[slot]) {
        d->keys[d->count] = key;
        d->places[d->count] = gv_owner_of(hash, r->owners);
        r->counts[d->places[d->count]]++;
        d->set[slot] = ++d->count;
    }
    return d->set[slot] - 1;
}

static void number_ids(const struct gv_routing *r, struct distinct *d)
{
    const struct gv_bags *bags = &r->bags;

    for (size_t position = 0; position < bags->id_count; position++)
        r->places[position] = GV_NO_ROW;
    for (uint32_t index = 0; index < bags->count; index++) {
        struct gv_bag bag = gv_bag_at(bags, index);

        for (uint32_t position = bag.begin; position < bag.end; position++) {
            if (!gv_is_padding(bags, position))
                r->places[position] = number_of(r, d, gv_key_at(bags, bag.feature, position));
        }
    }
}

static void deal_out(const struct gv_routing *r, const struct distinct *d, uint32_t *next_places)
{
    for (uint32_t owner = 0, start = 0; owner < r->owners; owner++) {
        next_places[owner] = start;
        start += (uint32_t)r->counts[owner];
    }
    for (uint32_t number = 0; number < d->count; number++) {
        d->places[number] = next_places[d->places[number]]++;
        r->keys[d->places[number]] = d->keys[number];
    }
    for (size_t position = 0; position < r->bags.id_count; position++) {
        if (r->places[position] != GV_NO_ROW)
            r->places[position] = d->places[r->places[position]];
    }
}

gpuvec_status gv_cpu_route(gpuvec_embedding *e, const struct gv_routing *routing,
                           gpuvec_stream stream)
{
    struct gv_layout layout = {gpuvec_data(e->workspace), 0};
    size_t ids = routing->bags.id_count;
    struct distinct d = {.set_size = ids + ids / 2 + 1};
    uint32_t *next_places = gv_lay_out(&layout, routing->owners, sizeof *next_places);
    gpuvec_status status = gv_cpu_check_offsets(&routing->bags);

    d.keys = gv_lay_out(&layout, ids, sizeof *d.keys);
    d.places = gv_lay_out(&layout, ids, sizeof *d.places);
    d.set = gv_lay_out(&layout, d.set_size, sizeof *d.set);
    if (!status)
        status = gv_embedding_back(e, &layout, stream);
    if (status)
        return status;
    memset(d.set, 0, d.set_size * sizeof *d.set);
    memset(routing->counts, 0, (routing->owners + (size_t)1) * sizeof *routing->counts);
    number_ids(routing, &d);
    deal_out(routing, &d, next_places);
    return GPUVEC_OK;
}
