/* SPDX-License-Identifier: MIT */
/* The tables in which blocks take turns to claim in order: see gpuvec/order.cuh. */
#include "error.h"
#include "push/channel.h"
#include "sizes.h"

#include <stdlib.h>

#define TURN_BYTES sizeof(unsigned long long)
#define MIN_TURNS ((size_t)512)
#define MAX_TURNS ((size_t)1 << 40)

/* A graph may hold a table, so one that has become too small stays until the push ends. */
struct gv_turns {
    char *address;
    size_t bytes;
    struct gv_turns *smaller;
};

static gpuvec_status add_table(struct gv_channel *channel, size_t bytes)
{
    struct gv_turns *table = malloc(sizeof *table);
    gpuvec_status status;

    if (!table)
        return gv_fail_host_memory();
    table->smaller = channel->turns;
    table->bytes =
        gv_max(bytes, table->smaller ? 2 * table->smaller->bytes : MIN_TURNS * TURN_BYTES);
    status = gv_allocate(channel->device, GV_MEMORY_DEVICE, table->bytes, GV_NEED_MAY_WAIT,
                         &table->address);
    if (status)
        free(table);
    else
        channel->turns = table;
    return status;
}

void gv_channel_drop_turns(struct gv_channel *channel, size_t kept_bytes)
{
    gpuvec_device *device = channel->device;
    size_t bytes = 0;

    for (const struct gv_turns *table = channel->turns; table; table = table->smaller)
        bytes += table->bytes;
    while (bytes > kept_bytes && channel->turns) {
        struct gv_turns *table = channel->turns;

        channel->turns = table->smaller;
        device->backend->deallocate(device, GV_MEMORY_DEVICE, table->address, table->bytes);
        free(table);
    }
}

/* Both steps are fills, which carry their values with them, and so can be captured. */
static gpuvec_status queue_fresh_table(const struct gv_channel *channel, size_t blocks,
                                       gpuvec_stream stream)
{
    gpuvec_device *device = channel->device;
    struct gpuvec_sink_order order = {(void *)channel->turns->address, blocks};
    struct gv_fill announcement = {.to = (char *)&channel->post->counters->order,
                                   .bytes = sizeof order,
                                   .element = &order,
                                   .element_size = sizeof order};
    gpuvec_status status =
        gv_device_zero(device, channel->turns->address, blocks * TURN_BYTES, stream);

    return status ? status : device->backend->fill(device, &announcement, stream);
}

gpuvec_status gpuvec_push_order(gpuvec *v, size_t blocks, gpuvec_stream stream)
{
    gpuvec_status status = gv_channel_check_open(v, __func__);

    if (status || blocks == 0)
        return status;
    if (blocks > MAX_TURNS)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: %zu blocks are more than 2^40", __func__, blocks);
    if (!v->channel->turns || v->channel->turns->bytes < blocks * TURN_BYTES)
        status = add_table(v->channel, blocks * TURN_BYTES);
    return status ? status : queue_fresh_table(v->channel, blocks, stream);
}
