/* SPDX-License-Identifier: MIT */
/* The CPU's part of embedding tables. */
#ifndef GV_CPU_EMBEDDING_H
#define GV_CPU_EMBEDDING_H

#include "embedding/embedding.h"
#include "embedding/formulas.h"
#include "sizes.h"

#ifdef __clang__ /* It cannot vectorize under a sanitizer, and need not. */
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

/* Rows lie anywhere, so a loop asks the cache for the one that it needs this many turns later. */
#define GV_FORESIGHT 8

static inline void gv_cpu_prefetch_row(const float *vectors, int64_t row, size_t pitch)
{
    for (size_t place = 0; row >= 0 && place < pitch; place += 64 / sizeof(float))
        __builtin_prefetch(vectors + (size_t)row * pitch + place);
}

static inline void gv_cpu_add_scaled(float *restrict sum, const float *restrict vector,
                                     float factor, size_t dim)
{
#pragma omp simd
    for (size_t i = 0; i < dim; i++)
        sum[i] += factor * vector[i];
}

/* lookup.c */

gpuvec_status gv_cpu_check_offsets(const struct gv_bags *bags);
/* Finds the row of each id, or -1, after it has checked the offsets. `keys` is working memory. */
gpuvec_status gv_cpu_find_rows(gpuvec_embedding *e, const struct gv_bags *bags,
                               const struct gv_proxies *proxies, bool inserts,
                               gpuvec_embedding_key *keys, int64_t *rows);
gpuvec_status gv_cpu_look_up(gpuvec_embedding *e, const struct gv_lookup *lookup,
                             gpuvec_stream stream);

/* route.c */
gpuvec_status gv_cpu_route(gpuvec_embedding *e, const struct gv_routing *routing,
                           gpuvec_stream stream);

/* rows.c */

/* The items in a run. Threads share whole runs, so results do not depend on their number. */
#define GV_RUN ((size_t)1024)

/* Calls work() for each run of `count` items, with as many threads as that many vectors are worth.
 */
void gv_cpu_in_runs(const gpuvec_embedding *e, size_t count, size_t vectors,
                    void (*work)(const void *job, size_t first, size_t end), const void *job);

/* step.c */
gpuvec_status gv_cpu_step(gpuvec_embedding *e, const struct gv_step *step, gpuvec_stream stream);

#endif
