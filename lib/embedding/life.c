/* SPDX-License-Identifier: MIT */
/* Creating and destroying embedding tables, and the memory of their columns. */
#include "embedding/embedding.h"

#include "array/growth.h"
#include "embedding/formulas.h"
#include "error.h"
#include "gpuvec-private.h"
#include "sizes.h"

#include <stdlib.h>

gpuvec_status gv_embedding_check(const gpuvec_embedding *e, const char *caller)
{
    return e ? GPUVEC_OK : gv_fail(GPUVEC_ERR_INVALID, "%s: the embedding is NULL", caller);
}

gpuvec_status gv_embedding_back(gpuvec_embedding *e, const struct gv_layout *layout,
                                gpuvec_stream stream)
{
    if (layout->bytes <= e->workspace->capacity)
        return GPUVEC_OK;
    return gv_growth_make_room(e->workspace, layout->bytes, true, stream);
}

/* The bytes of a column whose rows are as many as `bytes` of vectors. */
static size_t in_proportion(const gpuvec_embedding *e, size_t bytes, size_t row_bytes)
{
    size_t rows = bytes / (e->columns.pitch * sizeof(float));

    if (bytes == SIZE_MAX || rows > SIZE_MAX / 2 / row_bytes)
        return SIZE_MAX;
    return gv_round_up(rows * row_bytes, e->device->granularity);
}

/*
 * The caller's limits on spilling count the vectors. The state spills with them, and what is read
 * for every id stays on the device until that is full.
 */
static struct gpuvec_options options_for(const gpuvec_embedding *e, size_t row_bytes, bool stays)
{
    struct gpuvec_options options = e->options;

    if (options.policy.spills) {
        size_t limited = options.device_bytes == SIZE_MAX ? 0 : options.device_bytes;
        size_t all = gv_min(options.host_bytes, SIZE_MAX - limited) + limited;

        options.device_bytes = stays ? SIZE_MAX : in_proportion(e, options.device_bytes, row_bytes);
        options.host_bytes = in_proportion(e, all, row_bytes);
        options.policy.spares_framework = true; /* see plead_if_short() */
    }
    return options;
}

static gpuvec_status create_rows(gpuvec_embedding *e)
{
    struct gpuvec_options for_keys = options_for(e, sizeof(gpuvec_embedding_key), true);
    struct gpuvec_options for_steps = options_for(e, sizeof(uint64_t), true);
    gpuvec_dict_sink index;
    gpuvec_status status =
        gv_dict_create(&e->dict, e->device, sizeof(gpuvec_embedding_key), &for_keys);

    if (!status)
        status = gpuvec_create(&e->arrays[GV_VECTORS], e->device, e->columns.pitch * sizeof(float),
                               &e->options);
    if (!status)
        status = gpuvec_create(&e->arrays[GV_CHANGED], e->device, sizeof(uint64_t), &for_steps);
    if (!status)
        status = gpuvec_create(&e->workspace, e->device, 1, NULL);
    if (status)
        return status;
    index = gv_dict_describe(e->dict);
    e->columns.table = index.entry_table;
    e->columns.nodes = index.entry_nodes;
    e->columns.hash_seed = index.hash_seed;
    e->columns.keys = gpuvec_data(e->dict->keys);
    e->columns.vectors = gpuvec_data(e->arrays[GV_VECTORS]);
    e->columns.changed = gpuvec_data(e->arrays[GV_CHANGED]);
    return GPUVEC_OK;
}

/* It waits, so that the first use may be on any stream, or captured. */
static gpuvec_status prepare_kernels(gpuvec_embedding *e)
{
    gpuvec_stream stream = GPUVEC_STREAM_PER_THREAD;
    struct gpuvec_options small = gv_default_options;
    gpuvec_status status, waited;
    bool capturing;

    small.policy.max_size = sizeof e->control;
    status = gpuvec_create(&e->control_on_device, e->device, 1, &small);
    if (!status)
        status = gpuvec_resize(e->control_on_device, sizeof e->control, stream);
    if (!status)
        status = e->device->backend->open_window(e->device, sizeof(struct gv_news), &e->news);
    if (!status)
        status = gv_embedding_admit(e, &capturing, stream);
    waited = e->device->backend->sync(e->device, stream);
    return status ? status : waited;
}

/* No work is left that uses it. */
static void dispose(gpuvec_embedding *e)
{
    if (e->dict)
        gv_dict_dispose(e->dict);
    for (size_t i = 0; i < GV_COLUMN_COUNT; i++)
        gv_array_dispose(e->arrays[i]);
    gv_array_dispose(e->workspace);
    if (e->news.for_host)
        e->device->backend->close_window(e->device, &e->news);
    gv_array_dispose(e->control_on_device);
    gpuvec_device_close(e->device);
    free(e);
}

static gpuvec_status check_arguments(size_t dim, const gpuvec_options *options)
{
    if (dim == 0 || dim > GPUVEC_EMBEDDING_MAX_DIM)
        return gv_fail(GPUVEC_ERR_INVALID, "a vector has 1 to %d numbers, and not %zu",
                       GPUVEC_EMBEDDING_MAX_DIM, dim);
    if (options->sharing.start || (options->storage != GPUVEC_STORAGE_MAPPED &&
                                   options->storage != GPUVEC_STORAGE_MAPPED_OR_MOVING))
        return gv_fail(GPUVEC_ERR_INVALID, "embedding tables cannot move or be shared");
    return GPUVEC_OK;
}

gpuvec_status gpuvec_embedding_create(gpuvec_embedding **out, gpuvec_device *device, size_t dim,
                                      const gpuvec_options *options)
{
    gpuvec_embedding *e;
    gpuvec_status status;

    if (!out || !device)
        return gv_fail_null(out ? "the device" : "out");
    if (!options)
        options = &gv_default_options;
    status = check_arguments(dim, options);
    if (status)
        return status;
    e = malloc(sizeof *e);
    if (!e)
        return gv_fail_host_memory();
    *e = (gpuvec_embedding){device, device->ops->embedding, *options,
                            .scale = 1 / sqrt((double)dim)};
    gv_device_retain(device);
    e->options.storage = GPUVEC_STORAGE_MAPPED;
    e->columns.dim = (uint32_t)dim;
    e->columns.pitch = (uint32_t)gv_round_up(dim, GV_QUAD);
    e->control.setup.scale = (float)e->scale;
    status = create_rows(e);
    if (!status && device->runs_kernels)
        status = prepare_kernels(e);
    if (status)
        dispose(e);
    else
        *out = e;
    return status;
}

gpuvec_status gpuvec_embedding_destroy(gpuvec_embedding *e, gpuvec_stream stream)
{
    gpuvec_status status = e ? gpuvec_sync(e->device, stream) : GPUVEC_OK;

    if (!e || (status && !e->device->backend->lost(e->device)))
        return status;
    dispose(e);
    return GPUVEC_OK;
}

size_t gpuvec_embedding_bytes_held(const gpuvec_embedding *e)
{
    size_t bytes = gpuvec_dict_bytes_held(e->dict) + gpuvec_bytes_held(e->workspace);

    for (size_t i = 0; i < gv_embedding_column_count(e); i++)
        bytes += gpuvec_bytes_held(e->arrays[i]);
    return bytes + (e->control_on_device ? gpuvec_bytes_held(e->control_on_device) : 0);
}

const gpuvec_dict *gpuvec_private_embedding_dict(const gpuvec_embedding *e)
{
    return e->dict;
}

/* Makes a column of zeros, or none for SGD. */
static gpuvec_status create_state(const gpuvec_embedding *e, gpuvec_optimizer optimizer,
                                  gpuvec **state, gpuvec_stream stream)
{
    size_t row_bytes = gv_state_pitch(optimizer, e->columns.pitch) * sizeof(float);
    struct gpuvec_options options;
    gpuvec_status status;

    *state = NULL;
    if (row_bytes == 0)
        return GPUVEC_OK;
    options = options_for(e, row_bytes, false);
    status = gpuvec_create(state, e->device, row_bytes, &options);
    if (!status)
        status = gpuvec_resize(*state, gv_embedding_size(e), stream);
    return status;
}

static gpuvec_status replace_state(gpuvec_embedding *e, gpuvec_optimizer optimizer,
                                   gpuvec_stream stream)
{
    gpuvec *state = e->arrays[GV_STATE];
    gpuvec_status status;

    if (optimizer == e->control.setup.optimizer)
        return state && state->size ? gv_device_zero(e->device, gpuvec_data(state),
                                                     state->size * state->element_size, stream)
                                    : GPUVEC_OK;
    status = create_state(e, optimizer, &state, stream);
    gv_array_dispose(status ? state : e->arrays[GV_STATE]);
    if (status)
        return status;
    e->arrays[GV_STATE] = state;
    e->control.setup.state = state ? gpuvec_data(state) : NULL;
    e->control.setup.optimizer = optimizer;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_embedding_set_optimizer(gpuvec_embedding *e, gpuvec_optimizer optimizer,
                                             gpuvec_stream stream)
{
    gpuvec_status status;

    if ((unsigned)optimizer > GPUVEC_OPTIMIZER_ADAM)
        return gv_fail(GPUVEC_ERR_INVALID, "%d is no optimizer", (int)optimizer);
    status = gv_embedding_pause(e, __func__, stream);
    if (!status)
        status = replace_state(e, optimizer, stream);
    if (!status)
        e->control.steps.of_optimizer = 0;
    return gv_embedding_resume(e, status, stream);
}

gpuvec_status gpuvec_embedding_shrink_to_fit(gpuvec_embedding *e, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_pause(e, __func__, stream);

    if (!status && !e->captured)
        status = gpuvec_shrink_to_fit(e->workspace, stream);
    for (size_t i = 0; !status && i < gv_embedding_column_count(e); i++)
        status = gpuvec_shrink_to_fit(e->arrays[i], stream);
    if (!status)
        status = gpuvec_dict_shrink_to_fit(e->dict, stream);
    return gv_embedding_resume(e, status, stream);
}
