/* SPDX-License-Identifier: MIT */
/* The memory of arrays that were destroyed without a wait: kept for the next array, or freed. */
#ifndef GV_CACHE_H
#define GV_CACHE_H

#include "memory/reaper.h"

/* Handing memory over takes two steps, and only the first can fail. */
gpuvec_status gv_cache_prepare(gpuvec_device *device, struct gv_users users,
                               struct gv_pending_free **out);
void gv_cache_put(gpuvec_device *device, struct gv_pending_free *pending,
                  struct gv_old_memory memory);

/* A range that nothing uses, or NULL. The cache may free its pieces until the array reuses them. */
struct gv_range *gv_cache_take(gpuvec_device *device, size_t bytes, struct gv_traits traits);

/* Frees memory that nothing uses, at once. Its range may be one that was taken. */
void gv_cache_bypass(gpuvec_device *device, struct gv_old_memory memory);

#endif
