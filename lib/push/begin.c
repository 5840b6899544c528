/* SPDX-License-Identifier: MIT */
/* The beginning of a push. What follows is in gpuvec.cuh and the grower, and then in end.c. */
#include "error.h"
#include "push/grower.h"
#include "sizes.h"

_Static_assert(sizeof(gpuvec_sink) == 64, "the sink's layout is frozen");
_Static_assert(offsetof(struct gpuvec_sink_counters, limit) == 128, "so is the counters'");
_Static_assert(offsetof(struct gpuvec_sink_mailbox, limit) == 128, "and the mailbox's");

/* Kernels report their progress about this often. Reports queue on the bus, a microsecond each. */
#define REPORT_BYTES (8 * GV_MIB)
#define NO_REPORTS 63

static gpuvec_status check_columns(gpuvec *const *columns, size_t count, const char *caller)
{
    for (size_t i = 0; i < count; i++) {
        gpuvec_status status = gv_array_changeable(columns[i], caller);

        if (status)
            return status;
        if (columns[i]->device != columns[0]->device)
            return gv_fail(GPUVEC_ERR_INVALID, "%s: column %zu is on another device than column 0",
                           caller, i);
        if (columns[i]->size != columns[0]->size)
            return gv_fail(GPUVEC_ERR_INVALID, "%s: column %zu has %zu rows, and column 0 has %zu",
                           caller, i, columns[i]->size, columns[0]->size);
    }
    if (!columns[0]->device->runs_kernels)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                       "only a GPU's kernels can push, and the array is on %s",
                       columns[0]->device->facts.name);
    return GPUVEC_OK;
}

static gpuvec_status clear_counters(const struct gv_channel *channel, gpuvec_stream stream)
{
    gpuvec_device *device = channel->device;
    unsigned long long least = channel->first;
    struct gv_fill floor = {.to = (char *)&channel->post->counters->least_size,
                            .bytes = sizeof least,
                            .element = &least,
                            .element_size = sizeof least};
    gpuvec_status status =
        gv_device_zero(device, channel->post->counters, sizeof *channel->post->counters, stream);

    return status || !channel->shared ? status : device->backend->fill(device, &floor, stream);
}

static gpuvec_sink make_sink(const struct gv_channel *channel, const gpuvec *first_column)
{
    unsigned bits = 0;

    while (channel->row_bytes << (bits + 1) <= REPORT_BYTES)
        bits++;
    return (gpuvec_sink){
        .data = first_column->store->data,
        .element_size = first_column->element_size,
        .first = channel->first,
        .capacity = channel->least_limit,
        .max_size = channel->max_size,
        .counters = channel->post->counters,
        .mailbox = &channel->post->for_kernels->mailbox,
        .timeout_ms = channel->timeout_ms,
        .report_bits = channel->live ? bits : NO_REPORTS,
    };
}

static gpuvec_status begin(gpuvec *const *columns, size_t count, gpuvec_sink *sink,
                           gpuvec_stream stream, const char *caller)
{
    gpuvec_status status = check_columns(columns, count, caller);
    struct gv_channel *channel;

    if (!sink)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: the sink is NULL", caller);
    if (!status)
        status = gv_array_admit(columns[0], stream);
    if (!status)
        status = gv_channel_take(columns[0]->device, &channel);
    if (status)
        return status;
    status = gv_channel_set_columns(channel, columns, count);
    if (!status && channel->live)
        status = gv_grower_start(channel->device);
    if (!status)
        status = clear_counters(channel, stream);
    if (status) {
        gv_channel_return(channel);
        return status;
    }
    if (channel->live && !columns[0]->policy.spares_framework)
        gv_reclaim_ahead(channel->device);
    channel->reported = channel->reported_mismatches = channel->troubles = 0;
    gv_channel_open_limit(channel);
    channel->least_limit = channel->pace.limit;
    for (size_t i = 0; i < count; i++)
        columns[i]->channel = channel;
    *sink = make_sink(channel, columns[0]);
    gv_grower_watch(channel);
    return GPUVEC_OK;
}

gpuvec_status gpuvec_push_begin(gpuvec *v, gpuvec_sink *sink, gpuvec_stream stream)
{
    return begin(&v, 1, sink, stream, __func__);
}

gpuvec_status gpuvec_push_begin_columns(gpuvec *const *columns, size_t count, gpuvec_sink *sink,
                                        gpuvec_stream stream)
{
    if (!columns || count == 0)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: there are no columns", __func__);
    return begin(columns, count, sink, stream, __func__);
}
