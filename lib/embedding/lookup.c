/* SPDX-License-Identifier: MIT */
/*
 * Lookups. On a GPU the host does not learn how many rows one adds until later, so it prepares for
 * them by the kernels' latest news.
 */
#include "embedding/embedding.h"

#include "clock.h"
#include "error.h"
#include "memory/reclaim.h"
#include "push/channel.h"
#include "sizes.h"

/* Asking the driver how much memory is free is slow, so it gets only this part of the time. */
#define LOOKING_SHARE 100
#define LONGEST_GAP (20 * GV_MILLISECOND)

/* The part of the device that should stay free beside the rows that are expected. */
#define MARGIN_SHARE 32

static size_t peek(const unsigned long long *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

/* All of `ids` may be new. Those that are queued are taken to be as new as the latest that ran. */
static size_t expected_size(const gpuvec_embedding *e, size_t ids)
{
    const struct gv_news *news = e->news.for_host;
    size_t queued = gv_excess(e->outlook.ticket, peek(&news->ticket)), latest = peek(&news->ids);
    double share = latest ? (double)peek(&news->added) / (double)latest : 1;

    return peek(&news->size) + ids + (size_t)((double)queued * (share < 1 ? share : 1));
}

/*
 * A framework cannot free its idle memory while a kernel waits for some, so it is asked beforehand.
 * It is asked once, because the tables would end up taking what the framework needs for every step.
 * After a pause they may ask again, unless they can spill.
 */
static void plead_if_short(gpuvec_embedding *e, size_t ids)
{
    const struct gv_channel *push = e->dict->keys->channel;
    gpuvec_device *device = e->device;
    size_t room = peek(&push->post->mailbox.limit) & ~GPUVEC_SINK_CLOSED, left;
    size_t lacking = gv_excess(expected_size(e, ids), room) * push->row_bytes;
    long long now = gv_now();

    if (lacking == 0 || e->outlook.pleaded || now < e->outlook.next_look ||
        device->backend->free_memory(device, &left))
        return;
    e->outlook.next_look =
        now + (long long)gv_min((size_t)(gv_now() - now) * LOOKING_SHARE, LONGEST_GAP);
    e->outlook.pleaded = left <= lacking + device->facts.memory / MARGIN_SHARE;
    if (e->outlook.pleaded)
        gv_reclaim_from_framework(device);
}

static gpuvec_status prepare_for_rows(gpuvec_embedding *e, struct gv_lookup *lookup,
                                      gpuvec_stream stream)
{
    const struct gv_news *news = e->news.for_host;

    plead_if_short(e, lookup->bags.id_count);
    lookup->ticket = e->outlook.ticket += lookup->bags.id_count;
    return gv_dict_widen(e->dict, peek(&news->size), stream);
}

static gpuvec_status look_up(gpuvec_embedding *e, const gpuvec_embedding_batch *batch,
                             struct gv_lookup *lookup, const char *caller, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_check(e, caller);
    bool capturing = false;
    size_t vectors;

    if (!batch)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: the batch is NULL", caller);
    if (!status)
        status = gv_embedding_check_type(lookup->type);
    if (!status)
        status = gv_embedding_check_batch(e, batch, &lookup->bags);
    if (status)
        return status;
    vectors = batch->pooling ? lookup->bags.count : lookup->bags.id_count;
    status = gv_embedding_check_memory(e, lookup->vectors, vectors * e->columns.dim,
                                       gv_type_size(lookup->type), "vectors");
    if (!status)
        status = gv_embedding_admit(e, &capturing, stream);
    if (!status && lookup->inserts && e->device->runs_kernels && !capturing)
        status = prepare_for_rows(e, lookup, stream);
    return status ? status : e->ops->look_up(e, lookup, stream);
}

gpuvec_status gpuvec_embedding_insert(gpuvec_embedding *e, const gpuvec_embedding_batch *batch,
                                      gpuvec_type type, void *vectors, gpuvec_stream stream)
{
    struct gv_lookup lookup = {.inserts = true, .type = type, .vectors = vectors};

    return look_up(e, batch, &lookup, __func__, stream);
}

gpuvec_status gpuvec_embedding_find(gpuvec_embedding *e, const gpuvec_embedding_batch *batch,
                                    gpuvec_type type, void *vectors, gpuvec_stream stream)
{
    struct gv_lookup lookup = {.type = type, .vectors = vectors};

    return look_up(e, batch, &lookup, __func__, stream);
}
