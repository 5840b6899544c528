/* SPDX-License-Identifier: MIT */
/*
 * Mapping ahead of pushing kernels. One thread at a time runs this for a channel.
 *
 * The columns grow by the rule for spare memory, when half of what it allows is used. That is too
 * late for kernels that push at the memory's speed. So once they have passed all the memory that
 * there was when the host last looked, one whole piece more is kept ahead of them. If they never
 * enter that piece, it is freed at the host's next look.
 */
#include "array/growth.h"
#include "push/channel.h"
#include "sizes.h"

#include <stdio.h>
#include <string.h>

/* More than this behind a wait is a few large claims, which are better met one at a time. */
#define MAX_BACKLOG (256 * GV_MIB)

static size_t room_in_all(const struct gv_channel *channel)
{
    size_t rows = channel->max_size;

    for (size_t i = 0; i < channel->column_count; i++)
        rows = gv_min(rows, gv_array_room(channel->columns[i]));
    return rows;
}

void gv_channel_open_limit(struct gv_channel *channel)
{
    size_t limit = room_in_all(channel);

    channel->pace = (struct gv_pace){.limit = limit, .first_limit = limit};
    channel->post->mailbox = (struct gpuvec_sink_mailbox){.limit = channel->live ? limit : 0};
}

gpuvec_status gv_channel_trim(struct gv_channel *channel, size_t size, gpuvec_stream stream)
{
    size_t kept = gv_max(size, channel->least_limit);
    struct gv_pace before = channel->pace;
    gpuvec_status status = GPUVEC_OK;

    for (size_t i = 0; i < channel->column_count && !status; i++) {
        gpuvec *v = channel->columns[i];

        if (!gv_column_is_live(v))
            continue;
        status = v->store->kind->shrink(v->store, kept * v->element_size,
                                        v->floor * v->element_size, stream);
        v->capacity = gv_min(v->capacity, kept);
    }
    gv_channel_open_limit(channel);
    /* A limit that the grower has closed stays so, until a report has given the cause. */
    memcpy(channel->pace.cause, before.cause, sizeof before.cause);
    channel->post->mailbox.limit |= before.cause[0] ? GPUVEC_SINK_CLOSED : 0;
    return status;
}

void gv_channel_give_back(const struct gv_channel *channel, size_t size)
{
    for (size_t i = 0; i < channel->column_count; i++) {
        gpuvec *v = channel->columns[i];
        size_t promised = gv_max(v->capacity, channel->pace.first_limit);

        if (gv_column_is_live(v))
            v->store->kind->give_back(v->store, promised * v->element_size,
                                      gv_growth_limit(v, size));
    }
}

/*
 * Gives every column `needed` rows, and up to `spare` more. A kernel can use only the rows that all
 * columns have, so if one column gets fewer, those after it ask for no more than it got.
 */
static gpuvec_status grow_columns(const struct gv_channel *channel, size_t needed, size_t spare)
{
    for (size_t i = 0; i < channel->column_count; i++) {
        gpuvec *v = channel->columns[i];
        size_t bytes =
            gv_min(spare * v->element_size, gv_growth_limit(v, needed) - needed * v->element_size);
        gpuvec_status status = gv_column_is_live(v)
                                   ? gv_growth_extend(v, needed, bytes, GV_NEED_NO_WAIT, NULL)
                                   : GPUVEC_OK;

        if (status)
            return status;
        spare = gv_min(spare, gv_array_room(v) - needed);
    }
    return GPUVEC_OK;
}

/* In rows. The widest column decides, as it takes the most memory. */
static size_t spare_rows(const struct gv_channel *channel, size_t size)
{
    const gpuvec *widest = channel->columns[0];

    return gv_min(gv_growth_spare(widest, size) / widest->element_size, channel->max_size - size);
}

static void stay_ahead(const struct gv_channel *channel, size_t size)
{
    const struct gv_pace *pace = &channel->pace;
    size_t spare = spare_rows(channel, size), lead = pace->limit - size;

    if (lead < gv_min(spare, gv_excess(size, pace->first_limit)))
        grow_columns(channel, pace->limit, spare_rows(channel, pace->limit));
    else if (lead < spare / 2)
        grow_columns(channel, size, spare);
}

/* The claims that have piled up behind the one that waits need memory just as it does. */
static gpuvec_status end_wait(const struct gv_channel *channel, size_t needed)
{
    size_t reached = channel->pace.reached;

    if (reached > needed && reached <= channel->max_size &&
        reached - needed <= MAX_BACKLOG / channel->row_bytes &&
        grow_columns(channel, reached, spare_rows(channel, reached)) == GPUVEC_OK)
        return GPUVEC_OK;
    return grow_columns(channel, needed, spare_rows(channel, needed));
}

bool gv_channel_has_news(const struct gv_channel *channel)
{
    const struct gpuvec_sink_mailbox *mailbox = &channel->post->mailbox;
    const struct gv_pace *pace = &channel->pace;

    return !pace->cause[0] &&
           (__atomic_load_n(&mailbox->needed, __ATOMIC_RELAXED) > pace->limit ||
            __atomic_load_n(&mailbox->reached, __ATOMIC_RELAXED) > pace->reached);
}

void gv_channel_serve(struct gv_channel *channel)
{
    struct gpuvec_sink_mailbox *mailbox = &channel->post->mailbox;
    size_t needed = gv_min(__atomic_load_n(&mailbox->needed, __ATOMIC_RELAXED), channel->max_size);
    struct gv_pace *pace = &channel->pace;

    /* Reports arrive out of order. */
    pace->reached = gv_max(pace->reached, __atomic_load_n(&mailbox->reached, __ATOMIC_RELAXED));
    if (needed > pace->limit && end_wait(channel, needed))
        snprintf(pace->cause, sizeof pace->cause, "%s", gpuvec_last_error());
    else if (needed <= pace->limit && pace->reached <= pace->limit)
        stay_ahead(channel, pace->reached);
    pace->limit = room_in_all(channel);
    __atomic_store_n(&mailbox->limit, pace->limit | (pace->cause[0] ? GPUVEC_SINK_CLOSED : 0),
                     __ATOMIC_RELEASE);
}
