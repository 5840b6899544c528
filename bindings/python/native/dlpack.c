/* SPDX-License-Identifier: MIT */
/* DLPack's capsules, with the structures of its specification 1.x. */
#include "native.h"

#include <stdlib.h>

#define DL_MAJOR 1
#define DL_MINOR 1 /* the first with 8-bit floats */

static const char plain_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

struct dl_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t ndim;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
};

struct dl_plain {
    struct dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_plain *self);
};

struct dl_versioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    struct dl_tensor tensor;
};

/* The consumer gets one of the two forms. Either has the loan as its context. */
struct loan {
    struct gv_chore ending;
    struct dl_plain plain;
    struct dl_versioned versioned;
    PyObject *owner;
    int64_t sizes[]; /* the shape, then the strides */
};

static bool drop_owner(struct gv_chore *chore)
{
    Py_DecRef(((struct loan *)chore)->owner);
    free(chore);
    return true;
}

/* Any thread may come here, with or without the GIL. */
static void end_loan(struct loan *loan)
{
    if (!Py_IsInitialized())
        return;
    /* The holder of the GIL may be waiting for a framework's own thread, such as one of JAX's. */
    if (PyGILState_GetThisThreadState()) {
        PyGILState_STATE state = PyGILState_Ensure();

        drop_owner(&loan->ending);
        PyGILState_Release(state);
    } else {
        gv_chore_add(&loan->ending, true);
    }
}

static void delete_plain(struct dl_plain *self)
{
    end_loan(self->context);
}

static void delete_versioned(struct dl_versioned *self)
{
    end_loan(self->context);
}

/* A consumer renames the capsule when it takes the tensor, and then calls the deleter itself. */
static void delete_if_unused(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, versioned_name))
        delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
    else if (PyCapsule_IsValid(capsule, plain_name))
        delete_plain(PyCapsule_GetPointer(capsule, plain_name));
}

static bool parse_sizes(PyObject *tuple, int64_t *sizes, ssize_t count)
{
    for (ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *size = PyTuple_GetItem(tuple, i);

        sizes[i] = size ? PyLong_AsSsize_t(size) : 0;
    }
    return !PyErr_Occurred();
}

/* Returns a loan whose plain form has the tensor, or NULL with an exception set. */
static struct loan *new_loan(PyObject *facts)
{
    struct dl_tensor tensor = {0};
    PyObject *shape, *strides;
    struct loan *loan;
    ssize_t address, axes;

    if (!PyArg_ParseTuple(facts, "n(ii)(bbH)OO", &address, &tensor.device_type, &tensor.device_id,
                          &tensor.code, &tensor.bits, &tensor.lanes, &shape, &strides))
        return NULL;
    axes = PyTuple_Size(shape);
    if (axes < 0)
        return NULL;
    loan = malloc(sizeof *loan + 2 * (size_t)axes * sizeof *loan->sizes);
    if (!loan) {
        PyErr_NoMemory();
        return NULL;
    }
    tensor.data = gv_address((size_t)address);
    tensor.ndim = (int32_t)axes;
    tensor.shape = loan->sizes;
    tensor.strides = loan->sizes + axes;
    loan->plain = (struct dl_plain){tensor, loan, delete_plain};
    if (parse_sizes(shape, tensor.shape, axes) && parse_sizes(strides, tensor.strides, axes))
        return loan;
    free(loan);
    return NULL;
}

PyObject *gpuvec_python_capsule(PyObject *facts, PyObject *owner, bool versioned, uint64_t flags)
{
    struct loan *loan = new_loan(facts);
    PyObject *capsule;

    if (!loan)
        return NULL;
    loan->versioned = (struct dl_versioned){DL_MAJOR,         DL_MINOR, loan,
                                            delete_versioned, flags,    loan->plain.tensor};
    loan->ending.attempt = drop_owner;
    loan->owner = owner;
    capsule = versioned ? PyCapsule_New(&loan->versioned, versioned_name, delete_if_unused)
                        : PyCapsule_New(&loan->plain, plain_name, delete_if_unused);
    if (capsule)
        Py_IncRef(owner);
    else
        free(loan);
    return capsule;
}

static const struct dl_tensor *tensor_in(PyObject *capsule)
{
    const struct dl_versioned *versioned;

    if (PyCapsule_IsValid(capsule, plain_name))
        return PyCapsule_GetPointer(capsule, plain_name);
    if (!PyCapsule_IsValid(capsule, versioned_name))
        return NULL;
    versioned = PyCapsule_GetPointer(capsule, versioned_name);
    return versioned->major == DL_MAJOR ? &versioned->tensor : NULL;
}

static PyObject *tuple_of(const int64_t *sizes, ssize_t count)
{
    PyObject *tuple = PyTuple_New(count);

    for (ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, PyLong_FromSsize_t(sizes[i]));
    return tuple;
}

PyObject *gpuvec_python_tensor(PyObject *capsule)
{
    const struct dl_tensor *tensor = tensor_in(capsule);

    if (!tensor)
        return PyTuple_New(0);
    return Py_BuildValue("n(ii)(iii)NN", (ssize_t)((uintptr_t)tensor->data + tensor->byte_offset),
                         tensor->device_type, tensor->device_id, tensor->code, tensor->bits,
                         tensor->lanes, tuple_of(tensor->shape, tensor->ndim),
                         tuple_of(tensor->strides, tensor->strides ? tensor->ndim : 0));
}
