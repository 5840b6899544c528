/* SPDX-License-Identifier: MIT */
/* Makes a Python function of each operation, and is the only way in which one runs. */
#include "native.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const char handle_name[] = "gpuvec.handle";
static PyObject *none, *fail, *find_streams, *relieve_shortage;
static _Thread_local struct gv_call *running;

/* Takes over the reference to a tuple of at most two (handle, owner). */
static bool parse_streams(PyObject *tuple, struct gv_streams *streams)
{
    PyObject *unused;
    ssize_t first = 0, second = 0;
    bool parsed = tuple && PyArg_ParseTuple(tuple, "|(nO)(nO)", &first, &unused, &second, &unused);

    *streams = (struct gv_streams){gv_address((size_t)first), gv_address((size_t)second), tuple};
    return parsed;
}

bool gv_current_streams(int index, struct gv_streams *streams)
{
    *streams = (struct gv_streams){0};
    return index == GPUVEC_DEVICE_CPU ||
           parse_streams(PyObject_CallFunction(find_streams, "i", index), streams);
}

static int by_array(const void *a, const void *b)
{
    uintptr_t one = (uintptr_t)(*(struct gv_handle *const *)a)->array;
    uintptr_t other = (uintptr_t)(*(struct gv_handle *const *)b)->array;

    return (one > other) - (one < other);
}

/* The handles are followed by a copy in the order in which their arrays are locked. */
static void parse_handles(PyObject *tuple, struct gv_call *call)
{
    ssize_t count = PyTuple_Size(tuple);
    struct gv_handle **handles =
        count > 0 ? calloc(2 * (size_t)count, sizeof(struct gv_handle *)) : NULL;

    if (!handles) {
        PyErr_NoMemory();
        return;
    }
    call->handles = handles;
    call->handle_count = (size_t)count;
    for (ssize_t i = 0; i < count; i++)
        call->handles[i] = call->handles[count + i] =
            PyCapsule_GetPointer(PyTuple_GetItem(tuple, i), handle_name);
    if (!PyErr_Occurred())
        qsort(call->handles + count, (size_t)count, sizeof(struct gv_handle *), by_array);
}

/* Arguments beyond those that the operation names are ignored, as __exit__() gets some. */
static bool parse(const char *letters, PyObject *const *arguments, ssize_t count,
                  struct gv_call *call)
{
    const char **text = call->text;
    size_t *n = call->n;

    for (; *letters && !PyErr_Occurred(); letters++, arguments++) {
        if (count-- == 0) {
            PyErr_BadArgument();
        } else if (*letters == 'h') {
            call->handles[0] = call->handles[1] = PyCapsule_GetPointer(*arguments, handle_name);
            call->handle_count = 1;
        } else if (*letters == 'H') {
            parse_handles(*arguments, call);
        } else if (*letters == 'd') {
            call->index = (int)PyLong_AsSsize_t(*arguments);
        } else if (*letters == 'n') {
            *n++ = (size_t)PyLong_AsSsize_t(*arguments);
        } else if (*letters == 't') {
            *text++ = PyBytes_AsString(*arguments);
        } else if (*letters == 's') {
            Py_IncRef(*arguments);
            parse_streams(*arguments, &call->given);
        } else {
            call->object = *arguments == none ? NULL : *arguments;
        }
    }
    if (PyErr_Occurred())
        return false;
    call->array = call->handle_count ? call->handles[0]->array : NULL;
    return true;
}

/* All the Python code that a call needs runs here, before anything has changed. */
static bool prepare(unsigned flags, struct gv_call *call)
{
    if (!(flags & GV_NEEDS_STREAMS))
        return true;
    if (!gv_chores_do())
        return false;
    if (call->given.first && (flags & GV_WAITS_BEFORE) != GV_WAITS_BEFORE)
        return true;
    return gv_current_streams(call->array ? call->array->index : call->index, &call->current);
}

static gpuvec_status run_locked(const struct gv_operation *operation, struct gv_call *call)
{
    unsigned flags = operation->flags;
    gpuvec_status status =
        strchr(operation->arguments, 'd') ? gv_open_device(call->index, &call->device) : GPUVEC_OK;

    for (size_t i = 0; i < call->handle_count && !status; i++) {
        if (call->handles[i]->closed && !(flags & GV_ALLOWS_CLOSED))
            status = gv_reject(call, "the array is closed");
        else if (flags & GV_REFUSES_DICT && call->array->dict)
            status = gv_refuse_keys(call);
        else if ((flags & GV_WAITS_BEFORE) == GV_WAITS_BEFORE)
            status = gv_wait_for_views_too(call, call->handles[i]->array);
    }
    call->stream = call->given.first ? call->given.first : call->current.first;
    if (!call->stream && call->array && flags & GV_NEEDS_STREAMS)
        call->stream = call->array->stream ? call->array->stream : GV_LEGACY;
    if (!status && (flags & GV_QUEUES_WORK) == GV_QUEUES_WORK)
        status = gv_switch_stream(call);
    if (!status)
        status = operation->run(call);
    return !status && flags & GV_WAITS_AFTER ? gv_wait(call->array) : status;
}

/* NULL for an array that is named a second time. */
static struct gv_lock *lock_at(const struct gv_call *call, unsigned flags, size_t place)
{
    struct gv_handle **sorted = call->handles + call->handle_count;
    struct gv_array *array = sorted[place]->array;

    if (place && sorted[place - 1]->array == array)
        return NULL;
    return flags & GV_TAKES_READER_LOCK ? &array->following : &array->lock;
}

static gpuvec_status run(const struct gv_operation *operation, struct gv_call *call)
{
    PyThreadState *thread = PyEval_SaveThread();
    struct gv_call *outer = running;
    gpuvec_status status = GPUVEC_OK;
    struct gv_lock *lock;
    size_t locked = 0;

    for (; locked < call->handle_count && !status; locked += !status) {
        lock = lock_at(call, operation->flags, locked);
        if (lock)
            status = gv_lock_take(lock, call);
    }
    running = call;
    if (!status)
        status = run_locked(operation, call);
    running = outer;
    while (locked) {
        lock = lock_at(call, operation->flags, --locked);
        if (lock)
            gv_lock_give(lock);
    }
    PyEval_RestoreThread(thread);
    return status;
}

/*
 * Asks the frameworks for their idle memory, when the library finds too little. It does so only
 * within a call from Python: PyTorch's allocator also calls the library, and must not be entered
 * again.
 */
static void on_shortage(int index)
{
    struct gv_call *call = running;
    PyGILState_STATE state;
    gpuvec_device *device;

    if (!call || call->interrupted || index == GPUVEC_DEVICE_CPU ||
        gv_open_device(index, &device) || gv_capturing(device, call->given.first, &call->current))
        return;
    running = NULL;
    state = PyGILState_Ensure();
    if (gv_chores_do())
        Py_DecRef(PyObject_CallFunction(relieve_shortage, "i", index));
    call->interrupted = PyErr_Occurred() != NULL;
    PyGILState_Release(state);
    running = call;
}

static void free_handle(PyObject *capsule)
{
    gv_handle_free(PyCapsule_GetPointer(capsule, handle_name));
}

/* `on_change` is written in C, so Ctrl-C cannot come between a change and the call that reports it.
 */
static void tell_of_change(PyObject *on_change)
{
    PyObject *kind, *value, *traceback;

    PyErr_Fetch(&kind, &value, &traceback);
    Py_DecRef(PyObject_CallFunction(on_change, NULL));
    if (kind)
        PyErr_Restore(kind, value, traceback);
}

PyObject *gpuvec_python_watch(PyObject *handle, PyObject *on_change)
{
    struct gv_array *array = ((struct gv_handle *)PyCapsule_GetPointer(handle, handle_name))->array;

    if (atomic_compare_exchange_strong(&array->on_change, &(PyObject *){NULL}, on_change))
        Py_IncRef(on_change);
    Py_IncRef(array->on_change);
    return array->on_change;
}

static PyObject *conclude(unsigned flags, struct gv_call *call, gpuvec_status status)
{
    PyObject *result = NULL;

    if (call->mark)
        gv_keep_until(call->array->device, call->mark, call->object);
    for (size_t i = 0; i < call->handle_count && call->replaced_rows; i++) {
        if (call->handles[i]->array->on_change)
            tell_of_change(call->handles[i]->array->on_change);
    }
    if (status && !PyErr_Occurred())
        Py_DecRef(PyObject_CallFunction(fail, "iy", call->value_error ? 0 : (int)status,
                                        call->complaint ? call->complaint : gpuvec_last_error()));
    if (!PyErr_Occurred() && flags & GV_RETURNS_OBJECT)
        Py_IncRef(result = call->object);
    else if (!PyErr_Occurred())
        result = call->made ? PyCapsule_New(call->made, handle_name, free_handle)
                            : PyLong_FromSsize_t((ssize_t)call->result);
    if (call->made && !result)
        gv_handle_free(call->made);
    return result;
}

static PyObject *dispatch(PyObject *self, PyObject *const *arguments, ssize_t count)
{
    const struct gv_operation *operation = PyCapsule_GetPointer(self, NULL);
    struct gv_handle *single[2];
    struct gv_call call = {.handles = single};
    PyObject *result = NULL;

    if (parse(operation->arguments, arguments, count, &call)) {
        call.interrupted = !prepare(operation->flags, &call);
        if (!call.interrupted || operation->flags & GV_RUNS_DESPITE_EXCEPTION)
            result = conclude(operation->flags, &call, run(operation, &call));
    }
    Py_DecRef(call.given.owner);
    Py_DecRef(call.current.owner);
    if (call.handles != single)
        free(call.handles);
    return result;
}

/* Python keeps a pointer to the method for good. */
static void define(PyObject *dict, const struct gv_operation *operation)
{
    struct gv_method *method = malloc(sizeof *method);
    PyObject *self = method ? PyCapsule_New((void *)operation, NULL, NULL) : PyErr_NoMemory(),
             *function;

    if (!method || !self) {
        free(method);
        return;
    }
    *method = (struct gv_method){operation->name, dispatch, GV_FASTCALL, operation->arguments};
    function = PyCMethod_New(method, self, NULL, NULL);
    if (function)
        PyDict_SetItemString(dict, operation->name, function);
    Py_DecRef(function);
    Py_DecRef(self);
}

void gpuvec_python_start(PyObject *dict, PyObject *hooks)
{
    const struct gv_operation *const tables[] = {gv_life_operations,
                                                 gv_row_operations,
                                                 gv_push_operations,
                                                 gv_pool_operations,
                                                 gv_dict_operations,
                                                 gv_embedding_operations,
                                                 NULL};

    if (!PyArg_ParseTuple(hooks, "OOOO", &none, &fail, &find_streams, &relieve_shortage))
        return;
    Py_IncRef(hooks);
    gpuvec_private_on_shortage(on_shortage);
    for (const struct gv_operation *const *table = tables; *table; table++) {
        for (const struct gv_operation *operation = *table; operation->name && !PyErr_Occurred();
             operation++)
            define(dict, operation);
    }
}
