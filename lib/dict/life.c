/* SPDX-License-Identifier: MIT */
/* Creating and destroying a dictionary, what each state allows, and emptying it. */
#include "dict/dict.h"

#include "error.h"
#include "gpuvec-private.h"
#include "memory/range.h"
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

gpuvec_status gv_dict_removable(const gpuvec_dict *d, const char *caller)
{
    if (d && d->keys->channel && d->keys->channel->shared)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "%s: a column is shared, and readers may be using its rows", caller);
    return gv_dict_check(d, caller);
}

gpuvec_status gv_dict_check_columns(const gpuvec_dict *d, gpuvec *const *columns, size_t count,
                                    const char *caller)
{
    if (count && !columns)
        return gv_fail(GPUVEC_ERR_INVALID, "%s: columns is NULL", caller);
    for (size_t i = 0; i < count; i++) {
        gpuvec_status status = gv_array_changeable(columns[i], caller);
        bool repeated = columns[i] == d->keys;

        if (status)
            return status;
        if (columns[i]->device != d->keys->device)
            return gv_fail(GPUVEC_ERR_INVALID,
                           "%s: column %zu is on another device than the dictionary", caller, i);
        if (columns[i]->size != d->keys->size)
            return gv_fail(GPUVEC_ERR_INVALID,
                           "%s: column %zu has %zu rows, and the dictionary has %zu", caller, i,
                           columns[i]->size, d->keys->size);
        for (size_t earlier = 0; earlier < i; earlier++)
            repeated |= columns[earlier] == columns[i];
        if (repeated)
            return gv_fail(GPUVEC_ERR_INVALID,
                           "%s: column %zu is named twice, or is the dictionary's keys", caller, i);
    }
    return GPUVEC_OK;
}

static gpuvec_status refuse_storage(void)
{
    return gv_fail(GPUVEC_ERR_INVALID, "a dictionary cannot move, spill or be shared, though the "
                                       "arrays that hold its values can");
}

static gpuvec_status check_arguments(size_t key_size, const gpuvec_options *options)
{
    if (key_size == 0 || key_size > MAX_KEY_BYTES)
        return gv_fail(GPUVEC_ERR_INVALID, "a key has 1 to %d bytes, and not %zu", MAX_KEY_BYTES,
                       key_size);
    if (options->policy.max_size > GPUVEC_DICT_MAX_SIZE)
        return gv_fail(GPUVEC_ERR_INVALID, "a dictionary holds at most %u keys, and not %zu",
                       GPUVEC_DICT_MAX_SIZE, options->policy.max_size);
    if (options->sharing.start || (options->storage != GPUVEC_STORAGE_MAPPED &&
                                   options->storage != GPUVEC_STORAGE_MAPPED_OR_MOVING))
        return refuse_storage();
    return GPUVEC_OK;
}

static gpuvec_status create_arrays(gpuvec_dict *d, gpuvec_device *device, size_t key_size,
                                   gpuvec_options options)
{
    size_t most = options.policy.max_size, entries = gv_dict_least_entries(device, 0);
    gpuvec_status status;

    if (!device->facts.mapping)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s cannot map memory, which a dictionary needs",
                       device->facts.name);
    options.storage = GPUVEC_STORAGE_MAPPED;
    if (!most && (options.policy.spills ||
                  gv_range_default_bytes(device->facts.memory) / key_size > GPUVEC_DICT_MAX_SIZE))
        options.policy.max_size = GPUVEC_DICT_MAX_SIZE;
    status = gpuvec_create(&d->keys, device, key_size, &options);
    options.policy.max_size = most;
    if (!status)
        status = gpuvec_create(&d->nodes, device, ENTRY_BYTES, &options);
    options.policy.spills = false;
    options.policy.max_size = most ? entries + 3 * most : 0;
    if (!status)
        status = gpuvec_create(&d->table, device, ENTRY_BYTES, &options);
    if (!status)
        status = gpuvec_reserve(d->table, entries, GPUVEC_STREAM_PER_THREAD);
    return status ? status : gpuvec_set_size(d->table, entries);
}

void gv_dict_dispose(gpuvec_dict *d)
{
    if (d->keys && d->keys->channel)
        gv_channel_abandon(d->keys->channel);
    gv_array_dispose(d->graph_scratch);
    gv_array_dispose(d->table);
    gv_array_dispose(d->nodes);
    gv_array_dispose(d->keys);
    free(d);
}

static void dispose_later(void *d)
{
    gv_dict_dispose(d);
}

gpuvec_status gv_dict_create(gpuvec_dict **out, gpuvec_device *device, size_t key_size,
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
        gv_dict_dispose(d);
    else
        *out = d;
    return status;
}

gpuvec_status gpuvec_dict_create(gpuvec_dict **out, gpuvec_device *device, size_t key_size,
                                 const gpuvec_options *options)
{
    if (options && options->policy.spills)
        return refuse_storage();
    return gv_dict_create(out, device, key_size, options);
}

gpuvec_status gpuvec_dict_destroy(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_status status = d ? gv_dict_at_rest(d, __func__) : GPUVEC_OK;

    if (status || !d)
        return status;
    status = gpuvec_sync(d->keys->device, stream);
    if (status == GPUVEC_ERR_UNSUPPORTED)
        return d->keys->device->backend->dispose_after_graph(d->keys->device, stream, dispose_later,
                                                             d);
    if (status && !d->keys->device->backend->lost(d->keys->device))
        return status;
    gv_dict_dispose(d);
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

void gv_dict_truncate(gpuvec_dict *d, size_t size)
{
    d->stale |= size != d->nodes->size || size != d->keys->size;
    gv_array_truncate(d->keys, size);
    gv_array_truncate(d->nodes, size);
}

/* Once keys have moved, that is for good, so a failure to index them is left to the next call. */
static gpuvec_status follow_keys(gpuvec_dict *d, gpuvec_status status, gpuvec_stream stream)
{
    if (status || d->keys->size == d->nodes->size)
        return status;
    gv_dict_truncate(d, d->keys->size);
    gv_dict_mend(d, stream);
    return GPUVEC_OK;
}

gpuvec_status gpuvec_dict_keep_if(gpuvec_dict *d, const unsigned char *mask, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_at_rest(d, __func__);

    return status ? status : follow_keys(d, gpuvec_keep_if(d->keys, mask, stream), stream);
}

gpuvec_status gpuvec_private_dict_keep_columns(gpuvec_dict *d, gpuvec *const *columns, size_t count,
                                               const unsigned char *mask, gpuvec_stream stream)
{
    return follow_keys(d, gpuvec_private_keep_columns(columns, count, mask, stream), stream);
}

gpuvec_status gpuvec_dict_clear(gpuvec_dict *d, gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_removable(d, __func__);
    bool push = !status && d->keys->channel;

    /* Outside a push the size is the host's, which a graph would not clear again. */
    if (!status && !push)
        status = gv_array_admit(d->keys, stream);
    if (!status)
        status = gv_dict_mend(d, stream);
    if (!status)
        status = gv_dict_queue(d, (struct gv_dict_work){.step = GV_DICT_clear}, stream);
    if (!status && !push) {
        gv_array_truncate(d->keys, 0);
        gv_array_truncate(d->nodes, 0);
    }
    return status;
}
