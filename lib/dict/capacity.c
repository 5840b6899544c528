/* SPDX-License-Identifier: MIT */
/*
 * The dictionary's memory. A table doubles when it has more than 0.8 keys a slot. So it has 0.4 to
 * 0.8, and 7 to 20% of the keys are in its trees.
 */
#include "dict/dict.h"

#include "array/growth.h"
#include "gpuvec-private.h"
#include "push/channel.h"
#include "sizes.h"

#define ENTRY_BYTES sizeof(struct gpuvec_dict_entry)
#define MAX_SLOTS ((size_t)1 << 33) /* 32 bits of a hash pick the pair */
#define SPARSE 3                    /* slots a key */

/* The table cannot grow under a kernel, so a push has one for this many keys, which is 32 MiB. */
#define PUSHING_KEYS ((size_t)1600000)
#define BYTES_PER_PUSHING_KEY 40960 /* of a smaller device */

static size_t least_slots(size_t keys)
{
    return keys + gv_divide_up(keys, 4);
}

size_t gv_dict_least_entries(const gpuvec_device *device, size_t keys)
{
    size_t slots = gv_max(least_slots(keys), GPUVEC_DICT_HEADING);

    return gv_round_up(GPUVEC_DICT_HEADING + slots, device->granularity / ENTRY_BYTES);
}

size_t gv_dict_pushing_keys(const gpuvec_device *device)
{
    return gv_min(PUSHING_KEYS, device->facts.memory / BYTES_PER_PUSHING_KEY);
}

bool gv_dict_suits(const gpuvec_dict *d, size_t keys)
{
    return gv_dict_slots(d) >= least_slots(keys);
}

/* The table's slots after as many doublings as those keys need, and as `spare_bytes` allow. */
static size_t slots_for(const gpuvec_dict *d, size_t keys, size_t spare_bytes)
{
    size_t slots = gv_dict_slots(d), most = gv_min(slots + spare_bytes / ENTRY_BYTES, MAX_SLOTS);

    while (slots < least_slots(gv_min(keys, d->keys->max_size)) && 2 * slots <= most)
        slots *= 2;
    return slots;
}

/* The upper half of the pairs goes first, to memory that is new. That frees the place for more. */
static gpuvec_status split(const gpuvec_dict *d, size_t pairs, gpuvec_stream stream)
{
    gpuvec_status status = GPUVEC_OK;

    for (size_t end = pairs, first; end && !status; end = first) {
        first = end > 1 ? gv_divide_up(end, 2) : 0;
        status = gv_dict_queue(d, (struct gv_dict_work){GV_DICT_split, end - first, .first = first},
                               stream);
    }
    return status ? status : gv_dict_write_heading(d, stream);
}

/* Linking every key again takes less time than several splits, so then the index is left stale. */
static gpuvec_status resize_table(gpuvec_dict *d, size_t slots, gpuvec_stream stream)
{
    size_t before = gv_dict_slots(d);
    gpuvec_status status;

    if (slots == before)
        return GPUVEC_OK;
    status = gv_array_admit(d->table, stream);
    if (!status)
        status = gpuvec_reserve(d->table, GPUVEC_DICT_HEADING + slots, stream);
    if (!status)
        status = gpuvec_set_size(d->table, GPUVEC_DICT_HEADING + slots);
    if (status)
        return status;
    if (slots == 2 * before && !d->stale)
        status = split(d, before / 2, stream);
    d->stale |= status || slots != 2 * before;
    return status;
}

/* It leaves half of the free memory to the keys and their values. */
static gpuvec_status resize_if_easy(gpuvec_dict *d, size_t keys, gpuvec_stream stream)
{
    gpuvec_device *device = d->table->device;
    size_t addresses = (d->table->max_size - d->table->size) * ENTRY_BYTES, left;
    gpuvec_status status;

    if (slots_for(d, keys, addresses) == gv_dict_slots(d))
        return GPUVEC_OK;
    status = device->backend->free_memory(device, &left);
    if (!status)
        status = resize_table(d, slots_for(d, keys, gv_min(addresses, left / 2)), stream);
    return status == GPUVEC_ERR_NO_MEMORY ? GPUVEC_OK : status;
}

gpuvec_status gv_dict_widen(gpuvec_dict *d, size_t keys, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_mend(d, stream);

    if (!status)
        status = resize_if_easy(d, keys, stream);
    return status ? status : gv_dict_mend(d, stream);
}

gpuvec_status gv_dict_take_in(gpuvec_dict *d, size_t first, size_t keys, gpuvec_stream stream)
{
    gpuvec_status status = resize_if_easy(d, keys, stream);

    if (status || d->stale)
        return status ? status : gv_dict_mend(d, stream);
    return gv_dict_queue(d, (struct gv_dict_work){GV_DICT_link, .first = first}, stream);
}

struct gv_dict_mark gv_dict_mark(const gpuvec_dict *d)
{
    return (struct gv_dict_mark){gv_array_mark(d->keys), gv_array_mark(d->nodes),
                                 gv_array_mark(d->table)};
}

/* The memory goes back only once the index is that of the earlier keys, and no kernel runs. */
void gv_dict_roll_back(gpuvec_dict *d, const struct gv_dict_mark *mark, gpuvec_stream stream)
{
    d->stale |= d->table->size != mark->table.size;
    gv_dict_truncate(d, mark->keys.size);
    gv_array_truncate(d->table, mark->table.size);
    gv_dict_mend(d, stream);
    d->keys->device->backend->sync(d->keys->device, stream);
    gv_array_roll_back(d->keys, &mark->keys);
    gv_array_roll_back(d->nodes, &mark->nodes);
    if (!d->stale)
        gv_array_roll_back(d->table, &mark->table);
}

static gpuvec_status reserve_table(gpuvec_dict *d, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = resize_table(d, slots_for(d, count, SIZE_MAX), stream);

    return status ? status : gv_dict_mend(d, stream);
}

gpuvec_status gpuvec_dict_reserve(gpuvec_dict *d, size_t count, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_check(d, __func__);
    struct gv_dict_mark mark;

    if (!status)
        status = gv_growth_check(d->keys, count);
    if (!status)
        status = gv_array_admit(d->keys, stream);
    if (!status)
        status = gv_dict_mend(d, stream);
    if (status || d->keys->channel)
        return status ? status : reserve_table(d, count, stream);
    mark = gv_dict_mark(d);
    status = gpuvec_reserve(d->keys, count, stream);
    if (!status)
        status = gpuvec_reserve(d->nodes, count, stream);
    if (!status)
        status = reserve_table(d, count, stream);
    if (status)
        gv_dict_roll_back(d, &mark, stream);
    return status;
}

/* Gives the table at most that size, and frees the memory beyond it. */
static gpuvec_status cut_table(gpuvec_dict *d, size_t entries, gpuvec_stream stream)
{
    gpuvec_status status = gv_array_admit(d->table, stream);

    if (status)
        return status;
    if (entries < d->table->size) {
        gv_array_truncate(d->table, entries);
        d->stale = true;
    }
    status = gv_dict_mend(d, stream);
    return status ? status : gpuvec_shrink_to_fit(d->table, stream);
}

gpuvec_status gv_dict_narrow(gpuvec_dict *d, const struct gv_dict_mark *mark, gpuvec_stream stream)
{
    size_t slots = gv_dict_slots(d), least = mark->table.size - GPUVEC_DICT_HEADING;
    gpuvec_status status;

    /* Rebuilding takes time, so a table that is only a little too wide stays. */
    while (slots > least && slots > SPARSE * d->keys->size)
        slots /= 2;
    if (slots == gv_dict_slots(d))
        return GPUVEC_OK;
    status = cut_table(d, GPUVEC_DICT_HEADING + slots, stream);
    return status == GPUVEC_ERR_NO_MEMORY && !d->stale ? GPUVEC_OK : status;
}

static gpuvec_status shrink_table(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_device *device = d->table->device;
    size_t keys = gv_max(d->keys->size, d->keys->channel ? gv_dict_pushing_keys(device) : 0);

    return cut_table(d, gv_dict_least_entries(device, keys), stream);
}

gpuvec_status gpuvec_private_dict_shrink(gpuvec_dict *d, size_t rows, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_at_rest(d, "gpuvec_dict_shrink_to_fit");
    size_t size = status ? 0 : d->keys->size;

    if (!status)
        status = shrink_table(d, stream);
    if (!status)
        status = gpuvec_shrink_to_fit(d->nodes, stream);
    if (!status)
        status = gpuvec_set_size(d->keys, gv_max(size, gv_min(rows, d->keys->capacity)));
    if (status)
        return status;
    status = gpuvec_shrink_to_fit(d->keys, stream);
    gv_array_truncate(d->keys, size);
    return status;
}

gpuvec_status gpuvec_dict_shrink_to_fit(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_check(d, __func__);

    if (status)
        return status;
    if (!d->keys->channel)
        return gpuvec_private_dict_shrink(d, 0, stream);
    status = gv_dict_mend(d, stream);
    if (!status)
        status = gv_channel_shrink(d->keys->channel, stream);
    return status ? status : shrink_table(d, stream);
}
