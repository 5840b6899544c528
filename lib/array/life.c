/* SPDX-License-Identifier: MIT */
/* Creating and destroying an array. */
#include "array/array.h"

#include "error.h"
#include "gpuvec-private.h"
#include "host.h"
#include "sizes.h"

#include <stdlib.h>

/* Leaves room to round any size up without overflow. */
#define MAX_BYTES ((size_t)1 << 62)

/*
 * Mapping stands still while another thread pins memory, for about 0.6 s a GiB, and a push has to
 * outlast that. But where a display's watchdog ends long kernels, a push must give up before it.
 */
#define PUSH_TIMEOUT_MS 10000
#define WATCHDOG_PUSH_TIMEOUT_MS 1000

static gpuvec_status check_options(const gpuvec_options *options, size_t element_size)
{
    bool shared = options->sharing.start != NULL;

    if (element_size == 0)
        return gv_fail(GPUVEC_ERR_INVALID, "the element size is 0");
    if (options->policy.max_size > MAX_BYTES / element_size)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "a maximum size of %zu, at %zu bytes each, is too large; without one the "
                       "array may fill the device",
                       options->policy.max_size, element_size);
    if (shared && options->policy.spills)
        return gv_fail(GPUVEC_ERR_INVALID, "a shared array cannot spill, because its readers "
                                           "map the device's memory alone");
    if ((shared || options->policy.spills) && options->storage != GPUVEC_STORAGE_MAPPED &&
        options->storage != GPUVEC_STORAGE_MAPPED_OR_MOVING)
        return gv_fail(
            GPUVEC_ERR_INVALID,
            "an array that moves cannot %s, as that needs fixed addresses; use mapped storage",
            shared ? "be shared" : "spill");
    return GPUVEC_OK;
}

static struct gv_mapped_plan make_plan(const gpuvec_device *device, const gpuvec_options *options)
{
    struct gv_mapped_plan plan = {.max_bytes = device->facts.memory};
    bool shared = options->sharing.start != NULL;

    plan.traits = (struct gv_traits){
        .spills = options->policy.spills,
        .compressible = options->compressible && !shared,
        .exportable = shared && !options->sharing.reader,
        .read_only = options->sharing.reader,
    };
    if (options->policy.spills) {
        plan.device_bytes = gv_min(options->device_bytes, device->facts.memory);
        plan.device_bytes -= plan.device_bytes % device->granularity;
        plan.host_bytes = gv_min(options->host_bytes, gv_host_limits("").total);
        plan.host_bytes -= plan.host_bytes % device->granularity;
        plan.max_bytes = plan.device_bytes + plan.host_bytes;
    }
    return plan;
}

static gpuvec_status open_mapped(gpuvec *v, struct gv_mapped_plan plan)
{
    size_t max_size = v->max_size;
    gpuvec_status status;

    if (!v->policy.max_size)
        max_size = gv_range_default_bytes(plan.max_bytes) / v->element_size;
    plan.max_bytes = max_size * v->element_size;
    status = gv_mapped_open(v->device, &plan, &v->store);
    if (status)
        return status;
    v->storage = GPUVEC_STORAGE_MAPPED;
    v->short_of_addresses = max_size < v->max_size;
    v->max_size = max_size;
    v->max_in_memory = gv_min(v->max_in_memory, max_size);
    return GPUVEC_OK;
}

static gpuvec_status open_store(gpuvec *v, const gpuvec_options *options)
{
    struct gv_mapped_plan plan = make_plan(v->device, options);
    bool could_move = !options->policy.spills && !options->sharing.start;
    gpuvec_status status;

    if (plan.traits.spills && plan.max_bytes < v->element_size)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "the limits for spilling leave no room, once "
                       "they are rounded down to multiples of %zu bytes",
                       v->device->granularity);
    v->max_size = v->policy.max_size ? v->policy.max_size : plan.max_bytes / v->element_size;
    v->max_in_memory = gv_min(v->max_size, plan.max_bytes / v->element_size);
    v->storage = options->storage;
    if (v->storage != GPUVEC_STORAGE_MAPPED && v->storage != GPUVEC_STORAGE_MAPPED_OR_MOVING)
        return gv_moving_open(v->device, options->memory, &v->store);

    status = open_mapped(v, plan);
    if (!could_move || (status != GPUVEC_ERR_UNSUPPORTED && status != GPUVEC_ERR_NO_MEMORY))
        return status;
    if (options->storage == GPUVEC_STORAGE_MAPPED_OR_MOVING) {
        v->storage = GPUVEC_STORAGE_MOVING;
        return gv_moving_open(v->device, options->memory, &v->store);
    }
    if (status == GPUVEC_ERR_NO_MEMORY)
        return gv_fail(status, "%s; set a lower maximum size, or in C allow moving storage",
                       gpuvec_last_error());
    return gv_fail(status, "%s; in C, moving storage needs no mapping", gpuvec_last_error());
}

gpuvec_status gpuvec_create(gpuvec **out, gpuvec_device *device, size_t element_size,
                            const gpuvec_options *options)
{
    gpuvec_status status;
    gpuvec *v;

    if (!out || !device)
        return gv_fail_null(out ? "the device" : "out");
    if (!options)
        options = &gv_default_options;
    status = check_options(options, element_size);
    if (status)
        return status;
    v = calloc(1, sizeof *v);
    if (!v)
        return gv_fail_host_memory();
    v->device = device;
    v->policy = options->policy;
    if (!options->has_push_timeout)
        v->policy.push_timeout_ms =
            device->facts.watchdog ? WATCHDOG_PUSH_TIMEOUT_MS : PUSH_TIMEOUT_MS;
    v->element_size = element_size;
    v->read_only = options->sharing.reader;
    status = open_store(v, options);
    if (!status && options->sharing.start) {
        status = options->sharing.start(v, &options->sharing);
        if (status)
            gv_cache_bypass(v->device, v->store->kind->close(v->store));
    }
    if (status) {
        free(v);
        return status;
    }
    gv_device_retain(device);
    device->arrays++;
    *out = v;
    return GPUVEC_OK;
}

/*
 * Takes the status of waiting for the array's users, or of recording them in `pending`. A lost
 * context has nothing to wait for, and its arrays must not be left behind.
 */
static gpuvec_status dispose_after(gpuvec *v, gpuvec_status status, struct gv_pending_free *pending)
{
    if (status && !v->device->backend->lost(v->device))
        return status;
    if (v->share)
        v->share->close(v);
    if (pending && !status)
        gv_cache_put(v->device, pending, v->store->kind->close(v->store));
    else
        gv_cache_bypass(v->device, v->store->kind->close(v->store));
    v->device->arrays--;
    gpuvec_device_close(v->device);
    free(v);
    return GPUVEC_OK;
}

void gv_array_dispose(gpuvec *v)
{
    if (v)
        dispose_after(v, GPUVEC_OK, NULL);
}

static void dispose_object(void *v)
{
    gv_array_dispose(v);
}

static gpuvec_status leave_to_graph(gpuvec *v, gpuvec_stream stream)
{
    return v->device->backend->dispose_after_graph(v->device, stream, dispose_object, v);
}

gpuvec_status gpuvec_destroy(gpuvec *v, gpuvec_stream stream)
{
    gpuvec_status status = v ? gv_array_at_rest(v, __func__) : GPUVEC_OK;

    if (status || !v)
        return status;
    status = gpuvec_sync(v->device, stream);
    return status == GPUVEC_ERR_UNSUPPORTED ? leave_to_graph(v, stream)
                                            : dispose_after(v, status, NULL);
}

static gpuvec_status destroy_later(gpuvec *v, struct gv_users users)
{
    gpuvec_status status = v ? gv_array_at_rest(v, "gpuvec_destroy_async") : GPUVEC_OK;
    struct gv_pending_free *pending = NULL;

    if (status || !v)
        return status;
    if (!users.all_streams)
        status = gv_array_admit(v, users.stream);
    if (status == GPUVEC_ERR_UNSUPPORTED)
        return leave_to_graph(v, users.stream);
    if (!status)
        status = gv_cache_prepare(v->device, users, &pending);
    return dispose_after(v, status, pending);
}

gpuvec_status gpuvec_destroy_async(gpuvec *v, gpuvec_stream stream)
{
    return destroy_later(v, (struct gv_users){.stream = stream});
}

gpuvec_status gpuvec_private_destroy_after_all(gpuvec *v)
{
    return destroy_later(v, (struct gv_users){.all_streams = true});
}
