/* SPDX-License-Identifier: MIT */
/* Steps and rolls back the example's cache, and names each change that reaches the fake driver. */
#include "../../examples/kv-cache.h"
#include "../support/fake/fake.h"

static void set_length(struct kv_cache *cache, size_t tokens)
{
    size_t calls = fake_calls();

    kv_set_length(cache, tokens, NULL);
    if (fake_calls() != calls)
        printf("to %zu tokens: the driver was called, %zu MiB held\n", tokens,
               kv_bytes_held(cache) >> 20);
}

int main(void)
{
    struct kv_cache cache;
    gpuvec_device *device;

    check(gpuvec_device_open(&device, 0));
    kv_create(&cache, device);
    for (size_t tokens = 1; tokens <= 3000; tokens++) {
        set_length(&cache, tokens);
        set_length(&cache, tokens / 2);
    }
    kv_destroy(&cache, NULL);
    gpuvec_device_close(device);
    return 0;
}
