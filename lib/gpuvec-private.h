/* SPDX-License-Identifier: MIT */
/*
 * What the commands and the Python package need, and users do not. This header is not installed,
 * and its functions may change in any release.
 */
#ifndef GPUVEC_PRIVATE_H
#define GPUVEC_PRIVATE_H

#include "facts.h"
#include "gpuvec/embedding.h"
#include "types.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The toolkit and architectures of the embedded kernels, or NULL in a CPU-only build. */
const char *gpuvec_private_kernels(void);

const struct gpuvec_facts *gpuvec_private_facts(const gpuvec_device *device);

/* The same for a GPU that is not open. It starts no context there. */
gpuvec_status gpuvec_private_describe(int index, struct gpuvec_facts *facts);

/* Moving storage in page-locked host memory, which both the host and kernels can use. */
void gpuvec_private_options_set_pinned(gpuvec_options *options);

/* Moves a managed array's pages to the device or to the host, where the device can. */
gpuvec_status gpuvec_private_prefetch(gpuvec *v, bool to_device, gpuvec_stream stream);

/* Adds `count` to the size, growing as gpuvec_resize() does, and writes no element. */
gpuvec_status gpuvec_private_extend(gpuvec *v, size_t count, gpuvec_stream stream);

/* Raises the size of a mapped array to at least `count`, with no memory to spare but the rounding.
 */
gpuvec_status gpuvec_private_grow_exactly(gpuvec *v, size_t count, gpuvec_stream stream);

/*
 * gpuvec_keep_if() on several arrays of one device and size, none of them shared. It waits once, to
 * read the mask, and only queues the moves. All that can run out of memory comes before the first.
 */
gpuvec_status gpuvec_private_keep_columns(gpuvec *const *columns, size_t count,
                                          const unsigned char *mask, gpuvec_stream stream);
/* The same, where the last of the columns is the dictionary's keys. */
gpuvec_status gpuvec_private_dict_keep_columns(gpuvec_dict *d, gpuvec *const *columns, size_t count,
                                               const unsigned char *mask, gpuvec_stream stream);

/* gpuvec_dict_shrink_to_fit() at rest. The keys keep the memory that they have for `rows` rows. */
gpuvec_status gpuvec_private_dict_shrink(gpuvec_dict *d, size_t rows, gpuvec_stream stream);

/*
 * Names a function that makes a framework free the memory that it keeps idle on the device `index`.
 * The library calls it before it refuses or spills, on the thread of the call that needs the
 * memory. Freeing waits for running kernels, so for a push it is called beforehand: when the push
 * begins or is synchronized on a device that is nearly full. NULL takes the function away.
 */
void gpuvec_private_on_shortage(void (*ask)(int index));

/* The dictionary that embedding tables are made of. */
const gpuvec_dict *gpuvec_private_embedding_dict(const gpuvec_embedding *e);

/*
 * Embedding tables whose keys are spread over several owners, each with tables of its own. A batch
 * is routed, the owners look up its keys, and their vectors are gathered. Its gradients are summed,
 * and the owners step on the sums. The caller moves the data between the owners, and vouches for
 * its pointers, which are the device's. None of that waits.
 */

struct gpuvec_route {
    size_t owners;
    size_t room;                /* a GPU takes the working memory to look up that many keys */
    gpuvec_embedding_key *keys; /* gets the distinct ones, owner by owner */
    uint32_t *places;           /* gets the place of each id among them */
    int64_t *counts;            /* gets each owner's, and then whether a mishap is to be reported */
};
gpuvec_status gpuvec_private_embedding_route(gpuvec_embedding *e,
                                             const gpuvec_embedding_batch *batch,
                                             const struct gpuvec_route *wanted,
                                             gpuvec_stream stream);
/* A lookup in the keys' `fetched` vectors, each of which is filled up to a multiple of four. */
gpuvec_status gpuvec_private_embedding_gather(gpuvec_embedding *e,
                                              const gpuvec_embedding_batch *batch,
                                              const uint32_t *places, float *fetched,
                                              gpuvec_type type, void *vectors,
                                              gpuvec_stream stream);
/* Gives each key the sum of its gradients, which are all of one batch, divided by `owners`. */
gpuvec_status gpuvec_private_embedding_sum(gpuvec_embedding *e,
                                           const gpuvec_embedding_gradient *gradients, size_t count,
                                           gpuvec_type type, const uint32_t *places, size_t owners,
                                           float *sums, gpuvec_stream stream);
/* Gives the square of the norm that a step would clip. */
gpuvec_status gpuvec_private_embedding_measure(gpuvec_embedding *e,
                                               const gpuvec_embedding_gradient *gradients,
                                               size_t count, double *squares, gpuvec_stream stream);
/* Counts the rows that eviction puts before a row of that step and hash. */
gpuvec_status gpuvec_private_embedding_count_older(gpuvec_embedding *e, uint64_t step,
                                                   uint64_t hash, size_t *count,
                                                   gpuvec_stream stream);
/* The owner of each key. Both lists are in the host's memory. */
void gpuvec_private_embedding_owners(const gpuvec_embedding_key *keys, size_t count, size_t owners,
                                     int64_t *found);

/* The addresses that the array has to itself, from gpuvec_data() on. */
size_t gpuvec_private_bytes_reserved(const gpuvec *v);

/* gpuvec_destroy_async(), after the earlier work of every stream. It spoils any capture. */
gpuvec_status gpuvec_private_destroy_after_all(gpuvec *v);

gpuvec_status gpuvec_private_sync_all(gpuvec_device *device);
gpuvec_status gpuvec_private_capturing(gpuvec_device *device, gpuvec_stream stream,
                                       bool *capturing);

/* Makes `then` wait for the earlier work of `first`. The host does not wait. */
gpuvec_status gpuvec_private_order(gpuvec_device *device, gpuvec_stream first, gpuvec_stream then);

/* Marks a stream's earlier work. Once that is done, or cannot run, asking frees the mark. */
gpuvec_status gpuvec_private_mark(gpuvec_device *device, gpuvec_stream stream, void **mark);
bool gpuvec_private_mark_passed(gpuvec_device *device, void *mark);

/* The memory of arrays that were destroyed without a wait, and that is not free yet. */
size_t gpuvec_private_bytes_deferred(const gpuvec_device *device);

#ifdef __cplusplus
}
#endif

#endif
