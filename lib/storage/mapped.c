/* SPDX-License-Identifier: MIT */
/* Mapped storage: addresses are reserved once, and pieces of memory are mapped behind them. */
#include "storage/mapped.h"

#include "error.h"
#include "sizes.h"

#include <stdlib.h>

/* A burst may borrow this many times what it has added. One that adds nothing borrows nothing. */
#define BURST_CREDIT 8

static size_t whole_granules(const struct gv_store *store, size_t bytes)
{
    return gv_round_up(bytes, store->device->granularity);
}

static void mapped_account(struct gv_store *store, size_t bytes)
{
    struct gv_mapped *mapped = gv_mapped(store);
    size_t usable = store->usable;

    mapped->asked = gv_min(gv_max(mapped->asked, bytes), usable);
    gv_slack_settle(store->device, &mapped->slack, usable - whole_granules(store, mapped->asked));
}

static size_t mapped_allow(struct gv_store *store, size_t needed, size_t wanted)
{
    struct gv_mapped *mapped = gv_mapped(store);
    size_t base, spare, credit, granted;

    if (wanted <= store->usable)
        return wanted;
    base = whole_granules(store, gv_max(needed, mapped->asked));
    spare = gv_excess(store->usable, base);
    credit = gv_slack_credit(store->device, &mapped->slack);
    if (mapped->bursting)
        credit = gv_max(credit, BURST_CREDIT * gv_excess(needed, mapped->burst_start));
    granted = gv_slack_book(store->device, &mapped->slack,
                            gv_excess(whole_granules(store, wanted), base), credit);
    /* At the limit, top up only when half is gone, or each call would map a sliver. */
    if (base + granted < wanted && spare > granted / 2)
        granted = spare;
    return gv_min(wanted, base + granted);
}

static void drop_beyond(struct gv_store *store, size_t bytes)
{
    gv_range_drop(gv_mapped(store)->range, bytes, SIZE_MAX);
    store->usable = gv_mapped(store)->range->held;
}

/* The last of the cache's pieces may reach further than `goal`, if the budget has that slack. */
static void reuse_spare(struct gv_mapped *mapped, size_t goal)
{
    size_t booked = mapped->slack.budgeted, more;

    gv_range_reuse(mapped->range, goal, goal);
    if (mapped->range->held == goal || !mapped->range->spare)
        return;
    more = gv_slack_book(mapped->store.device, &mapped->slack, booked + goal, 0);
    gv_range_reuse(mapped->range, goal, goal + gv_excess(more, booked));
}

static gpuvec_status mapped_extend(struct gv_store *store, size_t bytes, gpuvec_stream stream)
{
    struct gv_mapped *mapped = gv_mapped(store);
    size_t before = store->usable, goal = whole_granules(store, bytes);
    gpuvec_status status = GPUVEC_OK;

    (void)stream;
    if (mapped->range->spare)
        reuse_spare(mapped, goal);
    if (mapped->range->held < goal)
        status = gv_mapped_place(mapped, mapped->range->held, goal);
    if (status) {
        drop_beyond(store, before);
        return status;
    }
    store->usable = mapped->range->held;
    gv_slack_note_growth(store->device, &mapped->slack, store->usable - before);
    return GPUVEC_OK;
}

static gpuvec_status mapped_keep(struct gv_store *store, const struct gv_extent *before,
                                 gpuvec_stream stream)
{
    (void)store;
    (void)before;
    (void)stream;
    return GPUVEC_OK;
}

static void mapped_revert(struct gv_store *store, const struct gv_extent *before)
{
    drop_beyond(store, before->usable);
}

/* Trims the piece that the end falls in. The pieces after it are not touched. */
static gpuvec_status trim_at(struct gv_range *range, size_t end, size_t shared,
                             gpuvec_stream stream)
{
    struct gv_piece *piece = gv_range_find(range, end);

    if (!piece || piece->offset == end || piece->offset < shared)
        return GPUVEC_OK;
    return gv_range_replace(range, piece, end - piece->offset, false, stream);
}

static gpuvec_status mapped_shrink(struct gv_store *store, size_t bytes, size_t shared,
                                   gpuvec_stream stream)
{
    struct gv_mapped *mapped = gv_mapped(store);
    size_t goal = whole_granules(store, bytes), before = store->usable;
    gpuvec_status status = trim_at(mapped->range, goal, shared, stream);

    if (status == GPUVEC_ERR_NO_MEMORY && !mapped->range->loose &&
        gv_cache_empty(store->device, true))
        status = trim_at(mapped->range, goal, shared, stream);
    /* On a full device, the pieces that must go anyway can make room for the copy. */
    if (status == GPUVEC_ERR_NO_MEMORY && !mapped->range->loose) {
        drop_beyond(store, goal);
        if (store->usable < before)
            status = trim_at(mapped->range, goal, shared, stream);
    }
    if (status)
        return status;
    drop_beyond(store, goal);
    mapped->asked = bytes;
    return GPUVEC_OK;
}

static void mapped_begin_burst(struct gv_store *store)
{
    gv_mapped(store)->bursting = true;
    gv_mapped(store)->burst_start = whole_granules(store, gv_mapped(store)->asked);
}

/* Only whole pieces go back. Other streams may be reading the one that the end falls in. */
static void mapped_end_burst(struct gv_store *store, size_t bytes)
{
    struct gv_mapped *mapped = gv_mapped(store);

    mapped->bursting = false;
    if (mapped->slack.borrowed) {
        drop_beyond(store, gv_max(bytes, mapped->asked));
        mapped_account(store, 0);
    }
}

static gpuvec_status mapped_ready(struct gv_store *store)
{
    return gv_range_mend(gv_mapped(store)->range);
}

static struct gv_usage mapped_usage(const struct gv_store *store)
{
    const struct gv_range *range = ((const struct gv_mapped *)store)->range;

    return (struct gv_usage){range->held, range->spilled, range->space.bytes};
}

static gpuvec_status mapped_export(struct gv_store *store, size_t offset, struct gv_export *out)
{
    return gv_range_export(gv_mapped(store)->range, offset, out);
}

static gpuvec_status mapped_import(struct gv_store *store, const struct gv_export *from)
{
    gpuvec_status status = gv_range_import(gv_mapped(store)->range, from);

    store->usable = gv_mapped(store)->range->held;
    return status;
}

static gpuvec_status mapped_grant(struct gv_store *store, int index)
{
    return gv_range_grant(gv_mapped(store)->range, index);
}

static struct gv_remains mapped_leave(struct gv_store *store)
{
    struct gv_mapped *mapped = gv_mapped(store);
    struct gv_range *range = mapped->range;
    bool others_see_it =
        range->space.traits.exportable || range->space.traits.read_only || range->space.peers;

    gv_slack_settle(store->device, &mapped->slack, 0);
    gv_mapped_free_saved(mapped);
    free(mapped);
    return (struct gv_remains){
        .range = range,
        .reusable = !others_see_it && !range->space.traits.spills && !range->loose,
    };
}

static void mapped_close(struct gv_store *store)
{
    struct gv_range *range = mapped_leave(store).range;

    gv_cache_forget(range);
    gv_range_close(range);
}

static const struct gv_storage mapped_storage = {
    .grows_in_place = true,
    .close = mapped_close,
    .leave = mapped_leave,
    .usage = mapped_usage,
    .ready = mapped_ready,
    .extend = mapped_extend,
    .keep = mapped_keep,
    .revert = mapped_revert,
    .shrink = mapped_shrink,
    .allow = mapped_allow,
    .account = mapped_account,
    .begin_burst = mapped_begin_burst,
    .end_burst = mapped_end_burst,
    .suspend = gv_mapped_suspend,
    .resume = gv_mapped_resume,
    .export_piece = mapped_export,
    .import_piece = mapped_import,
    .grant = mapped_grant,
};

static gpuvec_status open_range(gpuvec_device *device, const struct gv_mapped_plan *plan,
                                struct gv_range **range)
{
    size_t bytes = gv_round_up(gv_max(plan->max_bytes, 1), device->granularity);
    gpuvec_status status;

    *range = gv_cache_take(device, bytes, plan->traits);
    if (*range)
        return GPUVEC_OK;
    status = gv_range_open(device, bytes, plan->traits, range);
    if (status == GPUVEC_ERR_NO_MEMORY && gv_cache_empty(device, true))
        status = gv_range_open(device, bytes, plan->traits, range);
    return status;
}

gpuvec_status gv_mapped_open(gpuvec_device *device, const struct gv_mapped_plan *plan,
                             struct gv_store **out)
{
    struct gv_mapped *mapped = calloc(1, sizeof *mapped);
    gpuvec_status status =
        mapped ? open_range(device, plan, &mapped->range) : gv_fail_host_memory();

    if (status) {
        free(mapped);
        return status;
    }
    mapped->store.kind = &mapped_storage;
    mapped->store.device = device;
    mapped->store.data = mapped->range->space.base;
    mapped->plan = *plan;
    mapped->slack.costly = plan->traits.exportable;
    *out = &mapped->store;
    return GPUVEC_OK;
}
