/* SPDX-License-Identifier: MIT */
/* Queuing work on the index, and rebuilding it from the keys. */
#include "dict/dict.h"

#include "ops/ops.h"
#include "push/channel.h"
#include "sizes.h"

#define ENTRY_BYTES sizeof(struct gpuvec_dict_entry)

/* Enough items to fill any GPU, for work whose size only the device will know when it runs. */
#define SHARING_ITEMS ((size_t)1 << 19)

_Static_assert(sizeof(gpuvec_dict_sink) == 128 && ENTRY_BYTES == 16, "the layouts are frozen");

gpuvec_dict_view gv_dict_view(const gpuvec_dict *d)
{
    return (gpuvec_dict_view){
        {.key_sink = {.data = gpuvec_data(d->keys), .element_size = d->keys->element_size},
         .entry_table = gpuvec_data(d->table),
         .entry_nodes = gpuvec_data(d->nodes),
         .hash_seed = d->seed}};
}

gpuvec_dict_sink gv_dict_describe(const gpuvec_dict *d)
{
    gpuvec_dict_sink sink = gv_dict_view(d).closed_sink;

    if (d->keys->channel)
        sink.key_sink = d->sink;
    return sink;
}

gpuvec_status gv_dict_queue(const gpuvec_dict *d, struct gv_dict_work work, gpuvec_stream stream)
{
    gpuvec_device *device = d->keys->device;

    work.dict = gv_dict_describe(d);
    work.size = d->keys->size;
    if (work.step == GV_DICT_clear)
        work.count = device->runs_kernels ? SHARING_ITEMS : gv_dict_slots(d);
    if (work.step == GV_DICT_link)
        work.count = d->keys->channel ? SHARING_ITEMS : work.size - work.first;
    return work.count ? device->ops->index(device, &work, stream) : GPUVEC_OK;
}

gpuvec_status gv_dict_write_heading(const gpuvec_dict *d, gpuvec_stream stream)
{
    unsigned long long pairs[2] = {gv_dict_slots(d) / 2, gv_dict_slots(d) / 2};

    return gpuvec_fill(d->table, 0, GPUVEC_DICT_HEADING, pairs, stream);
}

/* Shrinking replaces memory, and if the driver fails at that, the next use has to finish it. */
static gpuvec_status finish_shrinking(const gpuvec_dict *d)
{
    const struct gv_channel *push = d->keys->channel;
    gpuvec *const own[] = {d->keys, d->nodes}, *const *columns = push ? push->columns : own;
    size_t count = push ? push->column_count : GV_LENGTH(own);
    gpuvec_status status = gv_array_usable(d->table, __func__);

    for (size_t i = 0; i < count && !status; i++)
        status = gv_array_usable(columns[i], __func__);
    return status;
}

gpuvec_status gv_dict_mend(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_status status = finish_shrinking(d);

    if (status || !d->stale)
        return status;
    status = gv_array_admit(d->table, stream);
    if (!status)
        status = gv_dict_write_heading(d, stream);
    if (!status)
        status = gv_device_zero(d->table->device, gv_array_at(d->table, GPUVEC_DICT_HEADING),
                                gv_dict_slots(d) * ENTRY_BYTES, stream);
    if (!status)
        status = gv_dict_queue(d, (struct gv_dict_work){.step = GV_DICT_link}, stream);
    d->stale = status != GPUVEC_OK;
    return status;
}
