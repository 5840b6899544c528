/* SPDX-License-Identifier: MIT */
/* Keeping the index in step with the keys. The table grows in place, and is then rebuilt. */
#include "dict/dict.h"

#include "array/growth.h"
#include "ops/ops.h"
#include "sizes.h"

#define ENTRY_BYTES sizeof(struct gpuvec_dict_entry)
#define MAX_SLOTS ((size_t)1 << 33) /* 32 bits of a hash pick the pair */

/* A table is kept between 0.4 and 0.8 keys a slot. Then 7 to 20% of the keys are in its trees. */
#define CROWDED(rows, slots) (5 * (rows) > 4 * (slots))
#define SLOTS_FOR(rows) (5 * (rows) / 2)

/* Enough threads to fill any GPU, since a graph clears a table that has grown since its capture. */
#define CLEARING_THREADS ((size_t)1 << 19)

_Static_assert(sizeof(gpuvec_dict_sink) == 128 && ENTRY_BYTES == 16, "the layouts are frozen");

static size_t slots_of(const gpuvec_dict *d)
{
    return gv_excess(d->table->size, GPUVEC_DICT_HEADING);
}

gpuvec_dict_sink gv_dict_describe(const gpuvec_dict *d)
{
    gpuvec_sink at_rest = {.data = gpuvec_data(d->keys), .element_size = d->keys->element_size};

    return (gpuvec_dict_sink){.key_sink = d->keys->channel ? d->sink : at_rest,
                              .entry_table = gpuvec_data(d->table),
                              .entry_nodes = gpuvec_data(d->nodes),
                              .hash_seed = d->seed};
}

gpuvec_status gv_dict_queue(const gpuvec_dict *d, struct gv_dict_work work, gpuvec_stream stream)
{
    gpuvec_device *device = d->keys->device;

    work.dict = gv_dict_describe(d);
    if (work.step == GV_DICT_CLEAR)
        work.count = device->runs_kernels ? CLEARING_THREADS : slots_of(d);
    return work.count ? device->ops->index(device, &work, stream) : GPUVEC_OK;
}

static gpuvec_status link_from(const gpuvec_dict *d, size_t first, gpuvec_stream stream)
{
    struct gv_dict_work work = {GV_DICT_LINK, d->keys->size - first, .first_row = first};

    return gv_dict_queue(d, work, stream);
}

gpuvec_status gv_dict_mend(gpuvec_dict *d, gpuvec_stream stream)
{
    unsigned long long pairs[2] = {slots_of(d) / 2, slots_of(d) / 2};
    gpuvec_status status;

    if (!d->stale)
        return GPUVEC_OK;
    status = gv_array_admit(d->table, stream);
    if (!status)
        status = gpuvec_fill(d->table, 0, GPUVEC_DICT_HEADING, pairs, stream);
    if (!status)
        status = gv_device_zero(d->table->device, gv_array_at(d->table, GPUVEC_DICT_HEADING),
                                slots_of(d) * ENTRY_BYTES, stream);
    if (!status)
        status = link_from(d, 0, stream);
    d->stale = status != GPUVEC_OK;
    return status;
}

gpuvec_status gv_dict_widen(gpuvec_dict *d, size_t slots, gpuvec_stream stream)
{
    gpuvec *table = d->table;
    gpuvec_device *device = table->device;
    size_t left, entries;
    gpuvec_status status;

    slots = gv_min(gv_min(slots, MAX_SLOTS), SLOTS_FOR(d->keys->max_size));
    if (slots <= slots_of(d))
        return GPUVEC_OK;
    status = device->backend->free_memory(device, &left);
    if (status)
        return status;
    /* A crowded table is only slower, so it leaves half of what is free to the keys and values. */
    entries = gv_min(GPUVEC_DICT_HEADING + slots, table->size + left / 2 / ENTRY_BYTES);
    entries = gv_round_up(entries * ENTRY_BYTES, device->granularity) / ENTRY_BYTES;
    entries = gv_min(entries, gv_min(table->max_size, GPUVEC_DICT_HEADING + MAX_SLOTS)) & ~1UL;
    if (entries <= table->size + table->size / 4)
        return GPUVEC_OK;
    status = gv_growth_make_room(table, entries, false, stream);
    if (!status) {
        table->size = entries;
        d->stale = true;
    }
    return status == GPUVEC_ERR_NO_MEMORY ? GPUVEC_OK : status;
}

gpuvec_status gv_dict_take_in(gpuvec_dict *d, size_t first, size_t likely, gpuvec_stream stream)
{
    size_t rows = d->keys->size, slots = gv_max(SLOTS_FOR(rows), 2 * likely);
    gpuvec_status status = CROWDED(rows, slots_of(d)) ? gv_dict_widen(d, slots, stream) : GPUVEC_OK;

    if (status)
        return status;
    return d->stale ? gv_dict_mend(d, stream) : link_from(d, first, stream);
}

bool gv_dict_is_sparse(const gpuvec_dict *d)
{
    return slots_of(d) > SLOTS_FOR(d->keys->size) + d->table->device->granularity / ENTRY_BYTES;
}
