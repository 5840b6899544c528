/* SPDX-License-Identifier: MIT */
#include "push/channel.h"

#include "error.h"
#include "sizes.h"

#include <stdlib.h>
#include <string.h>

/* More rows than any machine holds, and so few that no GPU's threads can wrap the counter. */
#define MAX_ROWS ((size_t)1 << 44)

/* Equal widths are sorted by address, so that an array named twice lies beside itself. */
static int widest_first(const void *a, const void *b)
{
    const gpuvec *one = *(gpuvec *const *)a, *other = *(gpuvec *const *)b;

    if (one->element_size != other->element_size)
        return one->element_size > other->element_size ? -1 : 1;
    return ((uintptr_t)one > (uintptr_t)other) - ((uintptr_t)one < (uintptr_t)other);
}

static void sum_up_columns(struct gv_channel *channel)
{
    channel->first = channel->columns[0]->size;
    channel->max_size = MAX_ROWS;
    channel->row_bytes = 0;
    channel->timeout_ms = 0;
    channel->live = channel->shared = false;
    for (size_t i = 0; i < channel->column_count; i++) {
        const gpuvec *v = channel->columns[i];
        unsigned timeout_ms = v->policy.push_timeout_ms;

        channel->max_size = gv_min(channel->max_size, gv_column_ceiling(v));
        channel->row_bytes += v->element_size;
        if (timeout_ms && (!channel->timeout_ms || timeout_ms < channel->timeout_ms))
            channel->timeout_ms = timeout_ms;
        channel->live |= gv_column_is_live(v);
        channel->shared |= v->share != NULL;
    }
}

gpuvec_status gv_channel_set_columns(struct gv_channel *channel, gpuvec *const *columns,
                                     size_t count)
{
    if (count > channel->column_room) {
        gpuvec **more = reallocarray(channel->columns, count, sizeof(gpuvec *));

        if (!more)
            return gv_fail_host_memory();
        channel->columns = more;
        channel->column_room = count;
    }
    memcpy(channel->columns, columns, count * sizeof(gpuvec *));
    channel->column_count = count;
    channel->item_bytes = columns[0]->element_size;
    qsort(channel->columns, count, sizeof(gpuvec *), widest_first);
    for (size_t i = 1; i < count; i++) {
        if (channel->columns[i] == channel->columns[i - 1])
            return gv_fail(GPUVEC_ERR_INVALID, "one array is named twice among the columns");
    }
    sum_up_columns(channel);
    return GPUVEC_OK;
}

gpuvec_status gv_channel_check_open(const gpuvec *v, const char *caller)
{
    if (v && v->channel)
        return GPUVEC_OK;
    return gv_fail(GPUVEC_ERR_INVALID, "%s: no push has begun on this array", caller);
}
