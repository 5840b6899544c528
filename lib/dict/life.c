/* SPDX-License-Identifier: MIT */
/* Creating and destroying a dictionary, and taking keys out of it. */
#include "dict/dict.h"

#include "array/growth.h"
#include "error.h"
#include "push/channel.h"
#include "sizes.h"

#include <stdlib.h>
#include <sys/random.h>

#define MAX_KEY_BYTES 4096
#define ENTRY_BYTES sizeof(struct gpuvec_dict_entry)

gpuvec_status gv_dict_check(const gpuvec_dict *d, const char *caller)
{
    return d ? GPUVEC_OK : gv_fail(GPUVEC_ERR_INVALID, "%s: the dictionary is NULL", caller);
}

gpuvec_status gv_dict_at_rest(const gpuvec_dict *d, const char *caller)
{
    if (d && d->keys->channel)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: a push is open; end it first", caller);
    return gv_dict_check(d, caller);
}

static gpuvec_status check_arguments(size_t key_size, const gpuvec_options *options)
{
    if (key_size == 0 || key_size > MAX_KEY_BYTES)
        return gv_fail(GPUVEC_ERR_INVALID, "a key has 1 to %d bytes, and not %zu", MAX_KEY_BYTES,
                       key_size);
    if (options->policy.max_size > GPUVEC_DICT_MAX_SIZE)
        return gv_fail(GPUVEC_ERR_INVALID, "a dictionary holds at most %u keys, and not %zu",
                       GPUVEC_DICT_MAX_SIZE, options->policy.max_size);
    if (options->policy.spills || options->sharing.start ||
        (options->storage != GPUVEC_STORAGE_MAPPED &&
         options->storage != GPUVEC_STORAGE_MAPPED_OR_MOVING))
        return gv_fail(GPUVEC_ERR_INVALID, "a dictionary cannot move, spill or be shared, though "
                                           "the arrays that hold its values can");
    return GPUVEC_OK;
}

static gpuvec_status create_arrays(gpuvec_dict *d, gpuvec_device *device, size_t key_size,
                                   gpuvec_options options)
{
    size_t most = options.policy.max_size;
    size_t entries =
        gv_round_up((size_t)2 * GPUVEC_DICT_HEADING, device->granularity / ENTRY_BYTES);
    gpuvec_status status;

    if (!device->facts.mapping)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s cannot map memory, which a dictionary needs",
                       device->facts.name);
    options.storage = GPUVEC_STORAGE_MAPPED;
    status = gpuvec_create(&d->keys, device, key_size, &options);
    if (!status)
        status = gpuvec_create(&d->nodes, device, ENTRY_BYTES, &options);
    options.policy.max_size = most ? entries + 3 * most : 0;
    if (!status)
        status = gpuvec_create(&d->table, device, ENTRY_BYTES, &options);
    if (!status)
        status = gv_growth_make_room(d->table, entries, false, GPUVEC_STREAM_PER_THREAD);
    if (status)
        return status;
    d->table->size = entries;
    if (d->keys->max_size > GPUVEC_DICT_MAX_SIZE) {
        d->keys->max_size = d->keys->policy.max_size = GPUVEC_DICT_MAX_SIZE;
        d->keys->max_in_memory = gv_min(d->keys->max_in_memory, GPUVEC_DICT_MAX_SIZE);
    }
    return GPUVEC_OK;
}

static void dispose(void *dictionary)
{
    gpuvec_dict *d = dictionary;

    gv_array_dispose(d->table);
    gv_array_dispose(d->nodes);
    gv_array_dispose(d->keys);
    free(d);
}

gpuvec_status gpuvec_dict_create(gpuvec_dict **out, gpuvec_device *device, size_t key_size,
                                 const gpuvec_options *options)
{
    gpuvec_status status, waited;
    gpuvec_dict *d;

    if (!out || !device)
        return gv_fail_null(out ? "the device" : "out");
    if (!options)
        options = &gv_default_options;
    status = check_arguments(key_size, options);
    if (status)
        return status;
    d = calloc(1, sizeof *d);
    if (!d)
        return gv_fail_host_memory();
    d->stale = true;
    if (getrandom(&d->seed, sizeof d->seed, 0) < 0)
        status = gv_fail(GPUVEC_ERR_UNSUPPORTED, "the system gives no random bytes for a seed");
    if (!status)
        status = create_arrays(d, device, key_size, *options);
    /* Now, so that the first use may be on any stream, or captured. */
    if (!status) {
        status = gv_dict_mend(d, GPUVEC_STREAM_PER_THREAD);
        waited = device->backend->sync(device, GPUVEC_STREAM_PER_THREAD);
        status = status ? status : waited;
    }
    if (status)
        dispose(d);
    else
        *out = d;
    return status;
}

gpuvec_status gpuvec_dict_destroy(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_status status = d ? gv_dict_at_rest(d, __func__) : GPUVEC_OK;

    if (status || !d)
        return status;
    status = gpuvec_sync(d->keys->device, stream);
    if (status == GPUVEC_ERR_UNSUPPORTED)
        return d->keys->device->backend->dispose_after_graph(d->keys->device, stream, dispose, d);
    if (status && !d->keys->device->backend->lost(d->keys->device))
        return status;
    dispose(d);
    return GPUVEC_OK;
}

const gpuvec *gpuvec_dict_keys(const gpuvec_dict *d)
{
    return d->keys;
}

size_t gpuvec_dict_bytes_held(const gpuvec_dict *d)
{
    return gpuvec_bytes_held(d->keys) + gpuvec_bytes_held(d->nodes) + gpuvec_bytes_held(d->table);
}

gpuvec_status gpuvec_dict_keep_if(gpuvec_dict *d, const unsigned char *mask, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_at_rest(d, __func__);

    if (!status)
        status = gpuvec_keep_if(d->keys, mask, stream);
    if (status || d->keys->size == d->nodes->size)
        return status;
    d->nodes->size = d->keys->size;
    d->stale = true;
    gv_dict_mend(d, stream); /* The keys have moved for good, so a failure is the next call's. */
    return GPUVEC_OK;
}

gpuvec_status gpuvec_dict_clear(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_check(d, __func__);
    const struct gv_channel *push = status ? NULL : d->keys->channel;

    if (push && push->shared)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%s: a column is shared, and readers may be using its rows", __func__);
    /* Outside a push the size is the host's, which a graph would not clear again. */
    if (!status && !push)
        status = gv_array_admit(d->keys, stream);
    if (!status)
        status = gv_dict_mend(d, stream);
    if (!status)
        status = gv_dict_queue(d, (struct gv_dict_work){.step = GV_DICT_CLEAR}, stream);
    if (!status && !push)
        d->keys->size = d->nodes->size = 0;
    return status;
}
