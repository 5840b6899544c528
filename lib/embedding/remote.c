/* SPDX-License-Identifier: MIT */
/* Batches whose rows lie with several owners. gpuvec-private.h describes the calls. */
#include "embedding/embedding.h"

#include "embedding/formulas.h"
#include "gpuvec-private.h"

gpuvec_status gpuvec_private_embedding_route(gpuvec_embedding *e,
                                             const gpuvec_embedding_batch *batch,
                                             const struct gpuvec_route *wanted,
                                             gpuvec_stream stream)
{
    struct gv_routing routing = {.owners = (uint32_t)wanted->owners,
                                 .keys = wanted->keys,
                                 .places = wanted->places,
                                 .counts = wanted->counts,
                                 .room = wanted->room};
    gpuvec_status status = gv_embedding_check_batch(e, batch, &routing.bags);
    bool capturing;

    if (!status)
        status = gv_embedding_admit(e, &capturing, stream);
    return status ? status : e->ops->route(e, &routing, stream);
}

gpuvec_status gpuvec_private_embedding_gather(gpuvec_embedding *e,
                                              const gpuvec_embedding_batch *batch,
                                              const uint32_t *places, float *fetched,
                                              gpuvec_type type, void *vectors, gpuvec_stream stream)
{
    struct gv_lookup lookup = {
        .type = type, .vectors = vectors, .proxies = {true, places, fetched}};
    gpuvec_status status = gv_embedding_check_batch(e, batch, &lookup.bags);

    return status ? status : e->ops->look_up(e, &lookup, stream);
}

void gpuvec_private_embedding_owners(const gpuvec_embedding_key *keys, size_t count, size_t owners,
                                     int64_t *found)
{
    for (size_t i = 0; i < count; i++)
        found[i] = gv_owner_of(gv_row_hash(0, keys[i]), (uint32_t)owners);
}
