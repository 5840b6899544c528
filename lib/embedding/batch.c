/* SPDX-License-Identifier: MIT */
/* Checking a caller's batch, as far as the host can without reading it. */
#include "embedding/embedding.h"

#include "error.h"

gpuvec_status gv_embedding_locate(const gpuvec_embedding *e, const void *start, size_t count,
                                  size_t element_size, const char *what, enum gv_place *place)
{
    gpuvec_device *device = e->device;
    gpuvec_status status;

    *place = GV_PLACE_DEVICE;
    if (count == 0 || element_size == 0)
        return GPUVEC_OK;
    if (!start)
        return gv_fail(GPUVEC_ERR_INVALID, "the %s are NULL", what);
    if (count > PTRDIFF_MAX / element_size)
        return gv_fail(GPUVEC_ERR_INVALID, "%zu %s overflow a size", count, what);
    status = device->backend->locate(device, &start, 1, count * element_size, place);
    if (!status && *place == GV_PLACE_NOWHERE)
        return gv_fail(GPUVEC_ERR_INVALID, "%s cannot reach the %zu bytes of %s at %p",
                       device->facts.name, count * element_size, what, start);
    return status;
}

gpuvec_status gv_embedding_check_memory(const gpuvec_embedding *e, const void *start, size_t count,
                                        size_t element_size, const char *what)
{
    enum gv_place place;
    gpuvec_status status = gv_embedding_locate(e, start, count, element_size, what, &place);

    if (!status && count && (uintptr_t)start % element_size)
        return gv_fail(GPUVEC_ERR_INVALID, "the %s at %p are misaligned", what, start);
    if (!status && place == GV_PLACE_PAGEABLE && e->device->runs_kernels)
        return gv_fail(GPUVEC_ERR_INVALID, "the %s are in the host's memory, and must be on %s",
                       what, e->device->facts.name);
    return status;
}

gpuvec_status gv_embedding_check_type(gpuvec_type type)
{
    if (type == GPUVEC_F32 || type == GPUVEC_F16 || type == GPUVEC_BF16)
        return GPUVEC_OK;
    return gv_fail(GPUVEC_ERR_INVALID, "vectors and their gradients are f32, f16 or bf16");
}

gpuvec_status gv_embedding_refuse_ids(gpuvec_status status, unsigned long long ids,
                                      const char *cause)
{
    return gv_fail(status,
                   "%llu ids were refused a row, and are not trained; evict some rows, or let the "
                   "tables spill (%s)",
                   ids, cause);
}

gpuvec_status gv_embedding_refuse_offsets(unsigned long long batches)
{
    return gv_fail(GPUVEC_ERR_INVALID,
                   "offsets must start at 0, never fall, and not pass the end of the ids; %llu "
                   "lookups or steps had others, and changed no row",
                   batches);
}

static gpuvec_status check_shape(const gpuvec_embedding_batch *batch)
{
    size_t bags;

    if ((unsigned)batch->pooling > GPUVEC_POOLING_MEAN)
        return gv_fail(GPUVEC_ERR_INVALID, "%d is no kind of pooling", (int)batch->pooling);
    if (batch->features == 0)
        return gv_fail(GPUVEC_ERR_INVALID, "a batch needs at least one feature");
    if (batch->features > GV_EMBEDDING_MAX_IDS || batch->id_count > GV_EMBEDDING_MAX_IDS ||
        batch->samples > GV_EMBEDDING_MAX_IDS / batch->features)
        return gv_fail(GPUVEC_ERR_INVALID, "a batch has fewer than 2^31 ids, and as few bags");
    bags = batch->samples * batch->features;
    if (!batch->offsets && (bags ? batch->id_count % bags : batch->id_count))
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%zu ids do not make %zu bags of one length, and there are no offsets",
                       batch->id_count, bags);
    return GPUVEC_OK;
}

gpuvec_status gv_embedding_check_batch(const gpuvec_embedding *e,
                                       const gpuvec_embedding_batch *batch, struct gv_bags *bags)
{
    gpuvec_status status = check_shape(batch);
    size_t count = batch->samples * batch->features, word = sizeof(int64_t);

    if (!status)
        status = gv_embedding_check_memory(e, batch->ids, batch->id_count, word, "ids");
    if (!status && batch->offsets)
        status = gv_embedding_check_memory(e, batch->offsets, count + 1, word, "offsets");
    if (!status && batch->tables)
        status = gv_embedding_check_memory(e, batch->tables, batch->features, word, "tables");
    if (status)
        return status;
    *bags = (struct gv_bags){.ids = batch->ids,
                             .offsets = batch->offsets,
                             .tables = batch->tables,
                             .id_count = (uint32_t)batch->id_count,
                             .count = (uint32_t)count,
                             .samples = (uint32_t)batch->samples,
                             .features = (uint32_t)batch->features,
                             .length = count ? (uint32_t)(batch->id_count / count) : 0,
                             .pooling = batch->pooling,
                             .has_padding = batch->has_padding != 0,
                             .padding_id = batch->padding_id};
    return GPUVEC_OK;
}
