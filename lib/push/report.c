/* SPDX-License-Identifier: MIT */
#include "push/report.h"

#include "array/growth.h"
#include "clock.h"
#include "error.h"
#include "sizes.h"

struct gv_report gv_report_read(struct gv_channel *channel)
{
    const struct gpuvec_sink_counters *counters = &channel->post->copy;
    size_t end = channel->first + counters->claimed;
    /* Only a kernel that is still running, on some other stream, leaves the end past the limit. */
    size_t size = gv_min(counters->cut ? counters->cut - 1 : end, channel->pace.limit);

    channel->troubles |= counters->troubles | (counters->overlap ? GPUVEC_SINK_OVERLAPPED : 0);
    return (struct gv_report){
        .size = size,
        .refused = end - size + counters->excess + counters->mismatched - channel->reported,
        .mismatched = counters->mismatched - channel->reported_mismatches,
    };
}

static void explain_lateness(const struct gv_channel *channel)
{
    long long growth_ms = channel->pace.longest_growth / GV_MILLISECOND;
    long long absence_ms = channel->pace.longest_absence / GV_MILLISECOND;

    if (2 * growth_ms >= channel->timeout_ms && growth_ms >= absence_ms)
        gv_explain("the driver took %lld ms to map it, as it does while another thread pins "
                   "memory, or under a debugger or profiler",
                   growth_ms);
    else if (2 * absence_ms >= channel->timeout_ms)
        gv_explain("the host was too busy to turn to this array for %lld ms", absence_ms);
    else
        gv_explain("a kernel gave up after %u ms", channel->timeout_ms);
    gv_explain("memory was not mapped in time: %s; reserve more first, or raise the push timeout",
               gpuvec_last_error());
}

static void explain_ceiling(const struct gv_channel *channel)
{
    gv_explain("they would pass the array's maximum");
    for (size_t i = 0; i < channel->column_count; i++) {
        const gpuvec *v = channel->columns[i];

        if (gv_column_ceiling(v) > channel->max_size)
            continue;
        if (!gv_column_is_live(v))
            gv_explain("%s; reserve more first", v->store->kind->grows_in_place
                                                     ? "live growth is off"
                                                     : "moving storage cannot grow under a kernel");
        else if (v->short_of_addresses)
            gv_growth_check(v, v->max_size + 1);
    }
}

static gpuvec_status explain_refusal(const struct gv_channel *channel,
                                     const struct gv_report *report)
{
    if (channel->troubles & GPUVEC_SINK_BLOCK_LATE)
        gv_explain(
            "a block did not make its ordered claim in time; every thread of the launch must "
            "make one, and slow blocks need a higher push timeout");
    else if (channel->troubles & GPUVEC_SINK_KEY_LATE)
        gv_explain(
            "a new key's start function did not return in time; it must not insert, or wait for "
            "other threads, and a slow one needs a higher push timeout");
    else if (channel->pace.cause[0])
        gv_explain("%s", channel->pace.cause);
    else if (channel->live && channel->troubles & GPUVEC_SINK_TIMED_OUT)
        explain_lateness(channel);
    else
        explain_ceiling(channel);
    return gv_fail(GPUVEC_ERR_FULL, "%zu items were refused at a size of %zu: %s", report->refused,
                   report->size, gpuvec_last_error());
}

static gpuvec_status judge(const struct gv_channel *channel, const struct gv_report *report)
{
    if (channel->troubles & GPUVEC_SINK_OVERLAPPED)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "some rows were given to two claims, and hold wrong values: nothing else "
                       "may push while a kernel claims in order, so move that to another launch");
    if (report->mismatched)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%zu items were not stored, as their size is not the element size, %zu",
                       report->mismatched, channel->item_bytes);
    if (channel->troubles & GPUVEC_SINK_UNPREPARED)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%zu items were refused: each launch that claims in order must first be "
                       "announced to the push, with at least its number of blocks",
                       report->refused);
    if (channel->troubles & GPUVEC_SINK_BELOW_FLOOR)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "a kernel truncated a shared array below the size that may be published, "
                       "and was stopped there; %zu items were refused",
                       report->refused);
    return report->refused ? explain_refusal(channel, report) : GPUVEC_OK;
}

gpuvec_status gv_report_give(struct gv_channel *channel, const struct gv_report *report)
{
    gpuvec_status status = judge(channel, report);

    channel->reported += report->refused;
    channel->reported_mismatches += report->mismatched;
    channel->troubles = 0;
    return status;
}
