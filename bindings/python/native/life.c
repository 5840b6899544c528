/* SPDX-License-Identifier: MIT */
/* Devices, and an array's life: making it, lending it, and freeing it outside any capture. */
#include "native.h"

#include "share/private.h"
#include "sizes.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define NOT_SCARCE (64 * GV_MIB) /* bytes that are not worth asking the driver about */

/* Closing a device waits for its deferred memory, so the last array must not be what closes it. */
static gpuvec_device *_Atomic opened[256];

/* The device is opened anew for each call, because a GPU that has been reset is a new device. */
gpuvec_status gv_open_device(int index, gpuvec_device **device)
{
    gpuvec_status status = gpuvec_device_open(device, index);
    size_t place = status ? SIZE_MAX : (size_t)(gpuvec_device_index(*device) - GPUVEC_DEVICE_CPU);

    if (place < GV_LENGTH(opened))
        gpuvec_device_close(atomic_exchange(&opened[place], *device));
    return status;
}

static gpuvec_status device_index(struct gv_call *call)
{
    call->result = (size_t)gpuvec_device_index(call->device);
    return GPUVEC_OK;
}

static gpuvec_status trim(struct gv_call *call)
{
    gpuvec_status status = gv_refuse_in_capture(call, call->device, NULL);

    return status ? status : gpuvec_device_trim(call->device);
}

/* Closes the devices as the program ends. If n[0] is set, it first waits for published rows. */
static gpuvec_status finish(struct gv_call *call)
{
    gv_chores_end();
    for (size_t i = 0; i < GV_LENGTH(opened); i++) {
        gpuvec_device *device = atomic_exchange(&opened[i], NULL);

        if (device && call->n[0] && !gpuvec_private_sync_all(device))
            gpuvec_sync(device, GV_LEGACY);
        gpuvec_device_close(device);
    }
    return GPUVEC_OK;
}

static void forget(struct gv_array *array)
{
    bool last;

    gv_guard();
    last = --array->references == 0;
    gv_unguard();
    if (!last)
        return;
    Py_DecRef(array->stream_owner);
    Py_DecRef(array->on_change);
    Py_DecRef(array->captured.owner);
    free(array);
}

static gpuvec_status destroy_now(struct gv_array *array)
{
    gpuvec_stream stream = array->stream ? array->stream : GV_LEGACY;
    gpuvec_status status;

    if (array->lent)
        gpuvec_private_sync_all(array->device);
    if (array->embedding)
        status = gpuvec_embedding_destroy(array->embedding, stream);
    else if (array->dict)
        status = gpuvec_dict_destroy(array->dict, stream);
    else
        status = gpuvec_destroy(array->v, stream);
    if (!status)
        array->v = NULL;
    return status;
}

/*
 * Whether the dropped arrays hold much of what the card has left. A framework's next allocation
 * cannot wait for a later free, so they must then be freed at once.
 */
static bool is_scarce(const struct gv_array *array)
{
    size_t bytes = gpuvec_bytes_held(array->v) + gpuvec_private_bytes_deferred(array->device), left;

    return bytes > NOT_SCARCE && !gpuvec_device_memory(array->device, &left, NULL) &&
           bytes > left / 2;
}

/* Frees it after the work on its stream, or on every stream if it has had a view. */
static bool destroy_soon(struct gv_array *array, bool capturing)
{
    gpuvec_stream stream = array->stream ? array->stream : GV_LEGACY;
    bool scarce;

    if (capturing && (array->lent || array->dict || gv_captured(array->device, stream)))
        return false;
    scarce = !capturing && array->index != GPUVEC_DEVICE_CPU && is_scarce(array);
    if (scarce || array->dict || array->index == GPUVEC_DEVICE_CPU ||
        (array->lent ? gpuvec_private_destroy_after_all(array->v)
                     : gpuvec_destroy_async(array->v, stream)))
        destroy_now(array);
    if (scarce)
        gpuvec_device_trim(array->device);
    return true;
}

/* No handle is open, so no other thread uses the library's array. */
static bool attempt_freeing(struct gv_chore *chore)
{
    struct gv_array *array = (struct gv_array *)chore;
    struct gv_streams current;
    PyThreadState *thread;
    bool done = false;

    if (gv_current_streams(array->index, &current)) {
        thread = PyEval_SaveThread();
        /* A capture goes on while another stream is the current one, so we remember it. */
        if (!gv_captured(array->device, array->captured.first) &&
            !gv_captured(array->device, array->captured.second)) {
            struct gv_streams earlier = array->captured;

            array->captured = current;
            current = earlier;
        }
        done = destroy_soon(array, gv_capturing(array->device, array->stream, &array->captured));
        PyEval_RestoreThread(thread);
    }
    Py_DecRef(current.owner);
    if (done)
        forget(array);
    return done;
}

static void close_handle(struct gv_handle *handle)
{
    struct gv_array *array = handle->array;
    bool last;

    gv_guard();
    if (!handle->closed)
        LIST_REMOVE(handle, link);
    /* In the child of a fork, an array that was in the midst of a call is left alone. */
    last =
        !handle->closed && LIST_EMPTY(&array->open) && array->v && gv_lock_is_sound(&array->lock);
    array->references += last;
    handle->closed = true;
    gv_unguard();
    /* As the program ends its memory goes anyway, but a socket would stay behind. */
    if (last && Py_IsInitialized())
        gv_chore_add(&array->freeing, false);
    else if (last && array->shared)
        destroy_now(array);
}

/* The collector may come here from anywhere, even while an exception is on its way. */
void gv_handle_free(struct gv_handle *handle)
{
    PyObject *kind, *value, *traceback;

    PyErr_Fetch(&kind, &value, &traceback);
    close_handle(handle);
    forget(handle->array);
    free(handle);
    if (Py_IsInitialized() && !gv_chores_do()) {
        if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
            PyErr_SetInterrupt(); /* It cannot be raised from here, so Ctrl-C comes again. */
        else
            PyErr_WriteUnraisable(NULL);
    }
    PyErr_Restore(kind, value, traceback);
}

static gpuvec_status add_handle(struct gv_call *call, struct gv_array *array, size_t rows)
{
    call->made = array ? malloc(sizeof *call->made) : NULL;
    if (!call->made)
        return gv_out_of_memory(call);
    *call->made = (struct gv_handle){.array = array, .rows = rows};
    gv_guard();
    LIST_INSERT_HEAD(&array->open, call->made, link);
    array->references++;
    gv_unguard();
    return GPUVEC_OK;
}

/* Takes over what a call has created. Of `made`, it needs only the library's objects and `shared`.
 */
static gpuvec_status adopt(struct gv_call *call, struct gv_array made)
{
    struct gv_array *array = malloc(sizeof *array);

    made.freeing.attempt = attempt_freeing;
    made.device = call->device;
    made.index = call->index;
    if (made.embedding)
        made.dict = (gpuvec_dict *)gpuvec_private_embedding_dict(made.embedding);
    if (made.dict)
        made.v = (gpuvec *)gpuvec_dict_keys(made.dict);
    if (array)
        *array = made;
    if (!add_handle(call, array, 0))
        return GPUVEC_OK;
    free(array);
    if (made.dict)
        destroy_now(&made);
    else
        gpuvec_destroy_async(made.v, GV_LEGACY);
    return GPUVEC_ERR_NO_MEMORY;
}

/* The numbers are the arguments of create(): see _native.pyi. */
static gpuvec_status make_options(const size_t *n, gpuvec_options **options)
{
    gpuvec_status status = gpuvec_options_create(options);

    if (status)
        return status;
    gpuvec_options_set_max_size(*options, n[1]);
    gpuvec_options_set_compressible(*options, n[2] != 0);
    if (n[3] != SIZE_MAX)
        gpuvec_options_set_push_timeout(*options, (unsigned)n[3]);
    gpuvec_options_set_spill(*options, n[4], n[5]);
    return GPUVEC_OK;
}

/* Only a shared array has a label. */
static gpuvec_status create(struct gv_call *call)
{
    const char *path = call->text[0], *label = call->text[1];
    gpuvec_options *options = NULL;
    gpuvec *v;
    gpuvec_status status = make_options(call->n, &options);

    if (!status && *label)
        status = gpuvec_options_set_shared(options, path);
    if (!status && *label)
        status = gpuvec_private_options_set_label(options, label, strlen(label));
    if (!status)
        status = gpuvec_create(&v, call->device, call->n[0], options);
    gpuvec_options_destroy(options);
    return status ? status : adopt(call, (struct gv_array){.v = v, .shared = *label});
}

static gpuvec_status create_dict(struct gv_call *call)
{
    gpuvec_options *options = NULL;
    gpuvec_dict *dict;
    gpuvec_status status = gv_refuse_in_capture(call, call->device, NULL);

    if (!status)
        status = make_options(call->n, &options);
    if (!status)
        status = gpuvec_dict_create(&dict, call->device, call->n[0], options);
    gpuvec_options_destroy(options);
    return status ? status : adopt(call, (struct gv_array){.dict = dict});
}

static gpuvec_status create_embedding(struct gv_call *call)
{
    gpuvec_options *options = NULL;
    gpuvec_embedding *embedding;
    gpuvec_status status = gv_refuse_in_capture(call, call->device, NULL);

    if (!status)
        status = make_options(call->n, &options);
    if (!status)
        status = gpuvec_embedding_create(&embedding, call->device, call->n[0], options);
    gpuvec_options_destroy(options);
    return status ? status : adopt(call, (struct gv_array){.embedding = embedding});
}

static gpuvec_status writer_device(struct gv_call *call)
{
    gpuvec_status status = gpuvec_private_writer_device(call->text[0], &call->index);

    call->result = (size_t)call->index;
    return status;
}

/* It also copies the writer's label to an address. */
static gpuvec_status attach(struct gv_call *call)
{
    gpuvec *v;
    gpuvec_status status = gpuvec_attach(&v, call->device, call->text[0]);
    const void *label = status ? "" : gpuvec_private_label(v, &call->result);

    memcpy(gv_address(call->n[0]), label, call->result);
    return status ? status : adopt(call, (struct gv_array){.v = v});
}

/* Makes another handle. While that is open, shrinking keeps the memory of its first n[0] rows. */
static gpuvec_status view(struct gv_call *call)
{
    if (gpuvec_state_of(call->array->v) == GPUVEC_STATE_SUSPENDED)
        return gv_refuse(call, GPUVEC_ERR_INVALID, "the array is suspended; resume it first");
    return add_handle(call, call->array, gv_min(call->n[0], gpuvec_size(call->array->v)));
}

/* Where views still need the memory, or a graph is being captured, the freeing comes later. */
static gpuvec_status close_array(struct gv_call *call)
{
    struct gv_handle *handle = call->handles[0];
    struct gv_array *array = call->array;
    gpuvec_status status = GPUVEC_OK;
    bool alone;

    if (handle->closed)
        return GPUVEC_OK;
    if (gpuvec_state_of(array->v) == GPUVEC_STATE_PUSHING)
        return gv_refuse(call, GPUVEC_ERR_INVALID, "a push is open; leave its `with` block first");
    gv_guard();
    alone = LIST_FIRST(&array->open) == handle && !LIST_NEXT(handle, link);
    gv_unguard();
    if (alone && !gv_capturing(array->device, array->stream, &call->current))
        status = destroy_now(array);
    if (!status)
        close_handle(handle);
    return status;
}

const struct gv_operation gv_life_operations[] = {
    {"device_index", "d", 0, device_index},
    {"trim", "d", GV_NEEDS_STREAMS, trim},
    {"finish", "dn", GV_NEEDS_STREAMS, finish},
    {"create", "dnnnnnntt", GV_NEEDS_STREAMS, create},
    {"create_dict", "dnnnnnn", GV_NEEDS_STREAMS, create_dict},
    {"create_embedding", "dnnnnnn", GV_NEEDS_STREAMS, create_embedding},
    {"writer_device", "t", 0, writer_device},
    {"attach", "dtn", GV_NEEDS_STREAMS, attach},
    {"view", "hn", 0, view},
    {"close", "h", GV_NEEDS_STREAMS | GV_ALLOWS_CLOSED, close_array},
    {0},
};
