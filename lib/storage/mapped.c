/* SPDX-License-Identifier: MIT */
/* Mapped storage: addresses are reserved once, and pieces of memory are mapped behind them. */
#include "storage/mapped.h"

#include "error.h"
#include "sizes.h"

#include <stdlib.h>

static size_t whole_granules(const struct gv_store *store, size_t bytes)
{
    return gv_round_up(bytes, store->device->granularity);
}

static void drop_beyond(struct gv_store *store, size_t bytes)
{
    gv_range_drop(gv_mapped(store)->range, bytes, SIZE_MAX);
    store->usable = gv_range_end(gv_mapped(store)->range);
}

static gpuvec_status mapped_extend(struct gv_store *store, struct gv_request request,
                                   gpuvec_stream stream)
{
    struct gv_range *range = gv_mapped(store)->range;
    size_t goal = whole_granules(store, request.bytes);
    gpuvec_status status = GPUVEC_OK;

    (void)stream;
    if (range->cached)
        gv_range_reuse(range, goal, gv_max(goal, gv_min(2 * goal, request.limit)));
    if (gv_range_end(range) < goal)
        status = gv_mapped_place(gv_mapped(store), gv_range_end(range), goal, request.need);
    if (status)
        drop_beyond(store, store->usable);
    else
        store->usable = gv_range_end(range);
    return status;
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
    struct gv_shortage shortage = {.device = store->device, .need = GV_NEED_MAY_WAIT};
    struct gv_range *range = gv_mapped(store)->range;
    size_t goal = whole_granules(store, bytes), before = store->usable;
    gpuvec_status status;

    do
        status = trim_at(range, goal, shared, stream);
    while (!range->loose && gv_reclaim(&shortage, status));
    /* On a full device, the pieces that must go anyway can make room for the copy. */
    if (status == GPUVEC_ERR_NO_MEMORY && !range->loose) {
        drop_beyond(store, goal);
        if (store->usable < before)
            status = trim_at(range, goal, shared, stream);
    }
    if (!status)
        drop_beyond(store, goal);
    return status;
}

/* Only whole pieces go back, because other streams may be reading the one that is partly used. */
static void mapped_give_back(struct gv_store *store, size_t kept, size_t limit)
{
    const struct gv_piece *piece = gv_range_find(gv_mapped(store)->range, limit);

    if (piece)
        drop_beyond(store, gv_max(kept, piece->offset));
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

    store->usable = gv_range_end(gv_mapped(store)->range);
    return status;
}

static gpuvec_status mapped_grant(struct gv_store *store, int index)
{
    return gv_range_grant(gv_mapped(store)->range, index);
}

static struct gv_old_memory mapped_close(struct gv_store *store)
{
    struct gv_range *range = gv_mapped(store)->range;
    struct gv_traits traits = range->space.traits;
    bool others_see_it = traits.exportable || traits.read_only || range->space.peers;

    gv_mapped_free_saved(gv_mapped(store));
    free(store);
    return (struct gv_old_memory){.range = range,
                                  .reusable = !others_see_it && !traits.spills && !range->loose};
}

static const struct gv_storage mapped_storage = {
    .grows_in_place = true,
    .close = mapped_close,
    .usage = mapped_usage,
    .ready = mapped_ready,
    .extend = mapped_extend,
    .revert = mapped_revert,
    .shrink = mapped_shrink,
    .give_back = mapped_give_back,
    .suspend = gv_mapped_suspend,
    .resume = gv_mapped_resume,
    .export_piece = mapped_export,
    .import_piece = mapped_import,
    .grant = mapped_grant,
};

static gpuvec_status open_range(gpuvec_device *device, const struct gv_mapped_plan *plan,
                                struct gv_range **range)
{
    struct gv_shortage shortage = {.device = device, .need = GV_NEED_MAY_WAIT};
    size_t bytes = gv_round_up(gv_max(plan->max_bytes, 1), device->granularity);
    gpuvec_status status;

    *range = gv_cache_take(device, bytes, plan->traits);
    if (*range)
        return GPUVEC_OK;
    do
        status = gv_range_open(device, bytes, plan->traits, range);
    while (gv_reclaim(&shortage, status));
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
    *out = &mapped->store;
    return GPUVEC_OK;
}
