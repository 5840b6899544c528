/* SPDX-License-Identifier: MIT */
/* DLPack's capsules, with the structures of its specification 1.x. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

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

PyObject *gpuvec_python_capsule(const struct dl_tensor *tensor, PyObject *owner, bool versioned,
                                uint64_t flags)
{
    size_t bytes = (size_t)tensor->ndim * sizeof(int64_t);
    struct loan *loan = malloc(sizeof *loan + 2 * bytes);
    struct dl_tensor copy = *tensor;
    PyObject *capsule;

    if (!loan)
        return PyErr_NoMemory();
    copy.shape = memcpy(loan->sizes, tensor->shape, bytes);
    copy.strides = memcpy(loan->sizes + tensor->ndim, tensor->strides, bytes);
    loan->plain = (struct dl_plain){copy, loan, delete_plain};
    loan->versioned =
        (struct dl_versioned){DL_MAJOR, DL_MINOR, loan, delete_versioned, flags, copy};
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

const struct dl_tensor *gpuvec_python_tensor(PyObject *capsule)
{
    const struct dl_versioned *versioned;

    if (PyCapsule_IsValid(capsule, plain_name))
        return PyCapsule_GetPointer(capsule, plain_name);
    if (!PyCapsule_IsValid(capsule, versioned_name))
        return NULL;
    versioned = PyCapsule_GetPointer(capsule, versioned_name);
    return versioned->major == DL_MAJOR ? &versioned->tensor : NULL;
}
