/* SPDX-License-Identifier: MIT */
/*
 * What this module uses of Python's stable ABI. It is declared here, so that the build needs no
 * Python, and a test holds each line against Python.h. Nothing depends on an object's layout, so
 * one binary serves every CPython, the free-threaded ones too.
 */
#ifndef GV_PYTHON_H
#define GV_PYTHON_H

#include <sys/types.h>

#ifndef Py_PYTHON_H
typedef struct python_object PyObject;
typedef struct python_type PyTypeObject;
typedef struct python_thread PyThreadState;
typedef unsigned PyGILState_STATE;
typedef struct gv_method PyMethodDef;
#endif

#define GV_FASTCALL 0x80

/* PyMethodDef, for a function with that flag. */
struct gv_method {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *const *arguments, ssize_t count);
    int flags;
    const char *doc;
};

extern PyObject *PyExc_KeyboardInterrupt;

int PyArg_ParseTuple(PyObject *tuple, const char *format, ...);
char *PyBytes_AsString(PyObject *bytes);
PyObject *PyCMethod_New(PyMethodDef *method, PyObject *self, PyObject *module, PyTypeObject *owner);
void *PyCapsule_GetPointer(PyObject *capsule, const char *name);
int PyCapsule_IsValid(PyObject *capsule, const char *name);
PyObject *PyCapsule_New(void *pointer, const char *name, void (*destructor)(PyObject *));
int PyDict_SetItemString(PyObject *dict, const char *key, PyObject *value);
int PyErr_BadArgument(void);
void PyErr_Clear(void);
int PyErr_ExceptionMatches(PyObject *kind);
void PyErr_Fetch(PyObject **kind, PyObject **value, PyObject **traceback);
PyObject *PyErr_NoMemory(void);
PyObject *PyErr_Occurred(void);
void PyErr_Restore(PyObject *kind, PyObject *value, PyObject *traceback);
void PyErr_SetInterrupt(void);
void PyErr_WriteUnraisable(PyObject *where);
void PyEval_RestoreThread(PyThreadState *thread);
PyThreadState *PyEval_SaveThread(void);
PyGILState_STATE PyGILState_Ensure(void);
PyThreadState *PyGILState_GetThisThreadState(void);
void PyGILState_Release(PyGILState_STATE state);
ssize_t PyLong_AsSsize_t(PyObject *number);
PyObject *PyLong_FromSsize_t(ssize_t number);
PyObject *PyObject_CallFunction(PyObject *function, const char *format, ...);
int PyObject_IsTrue(PyObject *object);
PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
PyObject *PyTuple_New(ssize_t count);
int PyTuple_SetItem(PyObject *tuple, ssize_t index, PyObject *item);
ssize_t PyTuple_Size(PyObject *tuple);
int Py_AddPendingCall(int (*function)(void *), void *argument);
PyObject *Py_BuildValue(const char *format, ...);
void Py_DecRef(PyObject *object);
void Py_IncRef(PyObject *object);
int Py_IsInitialized(void);

#endif
