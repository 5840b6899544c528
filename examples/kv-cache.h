/* SPDX-License-Identifier: MIT */
/* The host's side of kv-cache.cu: arrays that all have one row for each token. */
#ifndef KV_CACHE_H
#define KV_CACHE_H

#include "example.h"

#define KV_ARRAYS 160 /* keys and values, in 80 layers */
#define KV_ROW_BYTES 2048
#define KV_LONGEST 131072 /* tokens */

struct kv_cache {
    gpuvec *arrays[KV_ARRAYS];
};

/* Takes no memory. With a maximum, each array reserves addresses for only that many rows. */
static inline void kv_create(struct kv_cache *cache, gpuvec_device *device)
{
    gpuvec_options *options;

    check(gpuvec_options_create(&options));
    check(gpuvec_options_set_max_size(options, KV_LONGEST));
    for (int i = 0; i < KV_ARRAYS; i++)
        check(gpuvec_create(&cache->arrays[i], device, KV_ROW_BYTES, options));
    gpuvec_options_destroy(options);
}

/*
 * Both a step and a rollback. New rows are left for the caller's kernel to write, so unlike
 * gpuvec_resize() this calls the driver only to map: once in 1,024 rows, with pages of 2 MiB.
 */
static inline void kv_set_length(struct kv_cache *cache, size_t tokens, gpuvec_stream stream)
{
    for (int i = 0; i < KV_ARRAYS; i++) {
        check(gpuvec_reserve(cache->arrays[i], tokens, stream));
        check(gpuvec_set_size(cache->arrays[i], tokens));
    }
}

static inline size_t kv_bytes_held(const struct kv_cache *cache)
{
    size_t bytes = 0;

    for (int i = 0; i < KV_ARRAYS; i++)
        bytes += gpuvec_bytes_held(cache->arrays[i]);
    return bytes;
}

static inline void kv_destroy(struct kv_cache *cache, gpuvec_stream stream)
{
    for (int i = 0; i < KV_ARRAYS; i++)
        check(gpuvec_destroy(cache->arrays[i], stream));
}

#endif
