/* SPDX-License-Identifier: MIT */
/* Bringing the arrays up to date with the kernels, in the course of a push and at its end. */
#include "push/grower.h"
#include "push/report.h"
#include "sizes.h"

/* Freeing waits for every stream, so tables of the usual sizes stay for the next push. */
#define KEPT_TURN_BYTES (8 * GV_MIB)

static gpuvec_status fetch_counters(struct gv_channel *channel, gpuvec_stream stream)
{
    gpuvec_device *device = channel->device;
    struct gv_post *post = channel->post;
    gpuvec_status status = device->backend->admit(device, stream);

    if (!status)
        status = device->backend->copy_in(device, &post->for_kernels->copy, post->counters,
                                          GV_PLACE_DEVICE, sizeof post->copy, stream);
    if (!status)
        status = device->backend->event_record(device, channel->copied, stream);
    return status ? status : gv_grower_await(channel);
}

/*
 * Opens the device's limit, with the next claim at the array's end. Refused slots move to `excess`,
 * so the counters tell of the same refusals whether or not a failed copy has arrived. A limit that
 * has risen falls back to the size, as the memory beyond that may be given back.
 */
static gpuvec_status rewrite_counters(struct gv_channel *channel, size_t size, gpuvec_stream stream)
{
    struct gpuvec_sink_counters *counters = &channel->post->copy;

    counters->excess += channel->first + counters->claimed - size;
    counters->claimed = size - channel->first;
    counters->cut = counters->troubles = counters->overlap = 0;
    counters->limit &= ~GPUVEC_SINK_CLOSED;
    if (channel->pace.limit > channel->pace.first_limit)
        counters->limit = size;
    counters->least_size = channel->shared ? size : 0;
    return channel->device->backend->copy_in(channel->device, channel->post->counters, counters,
                                             GV_PLACE_PINNED, sizeof *counters, stream);
}

static void set_sizes(const struct gv_channel *channel, size_t size)
{
    for (size_t i = 0; i < channel->column_count; i++) {
        channel->columns[i]->size = size;
        channel->columns[i]->capacity = gv_max(channel->columns[i]->capacity, size);
    }
}

/* Gives the columns their size, and returns the report's status. */
static gpuvec_status take_in(struct gv_channel *channel, const struct gv_report *report,
                             size_t *refused)
{
    /* Kernels that truncate may have had a greater size than they left. */
    size_t reached = gv_min(channel->pace.reached, channel->pace.limit);

    set_sizes(channel, report->size);
    gv_channel_give_back(channel, gv_max(report->size, report->refused ? 0 : reached));
    if (refused)
        *refused = report->refused;
    return gv_report_give(channel, report);
}

/* The grower does not watch during this. */
static gpuvec_status catch_up(struct gv_channel *channel, size_t *refused, gpuvec_stream stream)
{
    const struct gpuvec_sink_counters *counters = &channel->post->copy;
    struct gv_report report = gv_report_read(channel);
    bool reopen = report.refused || channel->troubles || channel->pace.cause[0] ||
                  counters->limit & GPUVEC_SINK_CLOSED ||
                  channel->pace.limit > channel->pace.first_limit;
    gpuvec_status status = GPUVEC_OK;

    if (reopen || (channel->shared && counters->least_size != report.size))
        status = rewrite_counters(channel, report.size, stream);
    if (status)
        return status;
    status = take_in(channel, &report, refused);
    if (reopen)
        gv_channel_open_limit(channel);
    channel->pace.longest_absence = channel->pace.longest_growth = 0;
    return status;
}

gpuvec_status gpuvec_push_sync(gpuvec *v, size_t *refused, gpuvec_stream stream)
{
    gpuvec_status status = gv_channel_check_open(v, __func__);

    if (refused)
        *refused = 0;
    if (!status)
        status = fetch_counters(v->channel, stream);
    if (status)
        return status;
    if (v->channel->live && !v->policy.spares_framework)
        gv_reclaim_ahead(v->device);
    gv_grower_unwatch(v->channel);
    status = catch_up(v->channel, refused, stream);
    gv_grower_watch(v->channel);
    return status;
}

gpuvec_status gv_channel_shrink(struct gv_channel *channel, gpuvec_stream stream)
{
    gpuvec_status status = fetch_counters(channel, stream);
    size_t size;

    if (status)
        return status;
    gv_grower_unwatch(channel);
    size = gv_report_read(channel).size;
    channel->post->copy.limit = size;
    status = rewrite_counters(channel, size, stream);
    if (!status)
        status = channel->device->backend->sync(channel->device, stream);
    if (!status) {
        set_sizes(channel, size);
        status = gv_channel_trim(channel, size, stream);
    }
    gv_grower_watch(channel);
    return status;
}

static gpuvec_status finish(struct gv_channel *channel, size_t *refused, gpuvec_stream stream)
{
    struct gv_report report = gv_report_read(channel);
    gpuvec_status status;

    /* This only keeps a stray graph off the memory that is given back, so it may fail. */
    if (channel->pace.limit > channel->pace.first_limit)
        rewrite_counters(channel, report.size, stream);
    status = take_in(channel, &report, refused);
    /* If the array grew, its spare memory becomes capacity, as after an append. */
    for (size_t i = 0; i < channel->column_count; i++) {
        gpuvec *v = channel->columns[i];

        if (gv_column_is_live(v) && (v->size > channel->first || channel->pace.reached))
            v->capacity = gv_max(v->capacity, gv_min(channel->pace.limit, gv_array_room(v)));
    }
    return status;
}

static void release(struct gv_channel *channel)
{
    for (size_t i = 0; i < channel->column_count; i++)
        channel->columns[i]->channel = NULL;
    gv_channel_drop_turns(channel, KEPT_TURN_BYTES);
    gv_channel_return(channel);
}

gpuvec_status gpuvec_push_end(gpuvec *v, size_t *refused, gpuvec_stream stream)
{
    gpuvec_status status = gv_channel_check_open(v, __func__);
    struct gv_channel *channel;

    if (refused)
        *refused = 0;
    if (status)
        return status;
    channel = v->channel;
    status = fetch_counters(channel, stream);
    /* Kernels may still be pushing, so the push stays open, unless they can never run again. */
    if (status && !channel->device->backend->lost(channel->device))
        return status;

    gv_grower_unwatch(channel);
    if (!status)
        status = finish(channel, refused, stream);
    release(channel);
    return status;
}

void gv_channel_abandon(struct gv_channel *channel)
{
    gv_grower_unwatch(channel);
    release(channel);
}
