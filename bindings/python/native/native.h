/* SPDX-License-Identifier: MIT */
/*
 * The part of the Python package that owns the library's arrays, and all their state. Each change
 * is one call from Python, in which no exception can come between two steps.
 *
 * The package loads this module with ctypes, after libgpuvec. It links neither that library nor
 * Python's, and finds both in the process.
 */
#ifndef GV_NATIVE_H
#define GV_NATIVE_H

#include "gpuvec-private.h"
#include "python.h"

#include <pthread.h>
#include <sys/queue.h>

#define GV_LEGACY ((gpuvec_stream)0x1)

/* Streams from Python, and an object that keeps them, as CuPy destroys those that it drops. */
struct gv_streams {
    gpuvec_stream first, second; /* NULL where there are fewer */
    PyObject *owner;
};

/* A lock that threads get in the order in which they ask for it. */
struct gv_lock {
    unsigned next, serving;
    unsigned forks; /* gv_forks() of the process that set the other members */
    bool held;
    bool orphaned; /* it was held at a fork, by a thread that this process does not have */
    pthread_t holder;
};

/* Something that cannot be done yet, most often because a graph is being captured. */
struct gv_chore {
    bool (*attempt)(struct gv_chore *chore); /* with the GIL; says whether it is done and gone */
    STAILQ_ENTRY(gv_chore) link;
};

struct gv_array {
    struct gv_chore freeing;
    gpuvec_device *device;
    int index;
    bool shared;

    /* Under gv_guard(). The library's array is freed with the last open handle. */
    LIST_HEAD(, gv_handle) open;
    size_t references; /* to this structure: all handles, and the chore */

    struct gv_lock following; /* taken before `lock`, and held during a reader's wait */
    struct gv_lock lock;      /* over the rest */
    gpuvec *v;
    gpuvec_dict *dict;           /* if `v` is its keys */
    gpuvec_embedding *embedding; /* if that dictionary is a part of it */
    /* The stream of the array's latest work, if that may still run. The next stream waits for it.
     */
    gpuvec_stream stream;
    PyObject *stream_owner;
    bool lent;                   /* a view was taken, so work on any stream may use the memory */
    size_t sink;                 /* the address of the open push's sink, which names that push */
    PyObject *_Atomic on_change; /* is called when rows have been replaced */
    struct gv_streams captured;  /* the capture that put off the last attempt to free it */
};

/* What Python holds, in a capsule. An Array has one, which it can close, and each view another. */
struct gv_handle {
    struct gv_array *array;
    size_t rows; /* that existed when the view was taken, and that shrinking must spare */
    bool closed;
    LIST_ENTRY(gv_handle) link;
};

/* One call from Python. Its operation runs without the GIL, and with the arrays' locks. */
struct gv_call {
    struct gv_handle **handles;
    size_t handle_count;
    struct gv_array *array; /* of the first handle */
    int index;              /* of a device that is an argument */
    gpuvec_device *device;
    size_t n[6];
    const char *text[2];
    PyObject *object; /* borrowed; NULL for None */
    struct gv_streams given, current;
    gpuvec_stream stream; /* for the operation's work */

    size_t result;
    struct gv_handle *made; /* the result, if it is a handle */
    bool replaced_rows;
    void *mark;            /* `object` is kept until the GPU has passed this */
    bool interrupted;      /* Python has raised an exception within the call */
    const char *complaint; /* the message of a failure that is not the library's */
    bool value_error;
};

/* What module.c does for an operation, besides running it. */
enum gv_operation_flag {
    /* It finds the frameworks' current streams, and chooses the call's `stream`. */
    GV_NEEDS_STREAMS = 1,
    /* It also makes that stream wait for the array's earlier work. */
    GV_QUEUES_WORK = GV_NEEDS_STREAMS | 2,
    /* Before the operation, the host waits for all work that may use the arrays. */
    GV_WAITS_BEFORE = GV_NEEDS_STREAMS | 4,
    /* After the operation, the host waits for the array's own work. */
    GV_WAITS_AFTER = 8,
    /* The operation runs even if Python has raised an exception while the streams were found. */
    GV_RUNS_DESPITE_EXCEPTION = 16,
    /* A closed handle is no error. */
    GV_ALLOWS_CLOSED = 32,
    /* It takes the lock `following`, and not `lock`. */
    GV_TAKES_READER_LOCK = 64,
    /* Python gets the call's `object` back, and not its `result`. */
    GV_RETURNS_OBJECT = 128,
    /* The handle of a dictionary's keys is an error. */
    GV_REFUSES_DICT = 256
};

struct gv_operation {
    const char *name; /* NULL ends a table */
    /*
     * A letter for each: h a handle, H a tuple of handles, d a device's index, n a number, t bytes
     * of text, s a tuple of streams, and o any object. It is the function's __doc__ too.
     */
    const char *arguments;
    unsigned flags;
    gpuvec_status (*run)(struct gv_call *call);
};

extern const struct gv_operation gv_life_operations[], gv_row_operations[], gv_push_operations[],
    gv_pool_operations[], gv_dict_operations[], gv_embedding_operations[];

#define gv_refuse(call, status, words) ((call)->complaint = (words), (gpuvec_status)(status))
#define gv_reject(call, words) \
    ((call)->value_error = true, gv_refuse(call, GPUVEC_ERR_INVALID, words))
#define gv_refuse_keys(call) \
    gv_refuse(call, GPUVEC_ERR_INVALID, "a dictionary's keys change only through the dictionary")
#define gv_out_of_memory(call) gv_refuse(call, GPUVEC_ERR_NO_MEMORY, "the host is out of memory")

static inline void *gv_address(size_t number)
{
    return (void *)number; /* NOLINT(performance-no-int-to-ptr) */
}

/* lock.c. The guard is for short work that calls neither Python nor the library. */
void gv_guard(void);
void gv_unguard(void);
unsigned gv_forks(void);
gpuvec_status gv_lock_take(struct gv_lock *lock, struct gv_call *call);
bool gv_lock_is_sound(const struct gv_lock *lock); /* under the guard */
void gv_lock_give(struct gv_lock *lock);

/* module.c, with the GIL. On false an exception is set. Either way the caller drops the owner. */
bool gv_current_streams(int index, struct gv_streams *streams);

/* rows.c: the most rows that any view shows. */
size_t gv_rows_viewed(const struct gv_array *array);

/* streams.c */
bool gv_captured(gpuvec_device *device, gpuvec_stream stream);
bool gv_capturing(gpuvec_device *device, gpuvec_stream own, const struct gv_streams *streams);
gpuvec_status gv_refuse_in_capture(struct gv_call *call, gpuvec_device *device, gpuvec_stream own);
gpuvec_status gv_order(struct gv_call *call, gpuvec_stream first, gpuvec_stream then);
gpuvec_status gv_switch_stream(struct gv_call *call);
gpuvec_status gv_queue_or_capture(struct gv_call *call);
gpuvec_status gv_wait(struct gv_array *array);
gpuvec_status gv_wait_for_views_too(struct gv_call *call, struct gv_array *array);

/* chores.c. Only the last two need the GIL. */
void gv_chore_add(struct gv_chore *chore, bool for_any_thread);
void gv_chores_end(void);
bool gv_chores_do(void); /* false if an exception is set */
void gv_keep_until(gpuvec_device *device, void *mark, PyObject *object);

/* life.c. Opening keeps the device until the program ends. */
gpuvec_status gv_open_device(int index, gpuvec_device **device);
void gv_handle_free(struct gv_handle *handle); /* with the GIL */

/* Called through ctypes. */

/* Fills a dict with the operations, given None and the functions that _library.py describes. */
void gpuvec_python_start(PyObject *dict, PyObject *hooks);

/* Gives an array its `on_change` unless it has one, and returns the one that it then has. */
PyObject *gpuvec_python_watch(PyObject *handle, PyObject *on_change);

/* Calls a function until it returns true: now, and then as a chore. */
void gpuvec_python_defer(PyObject *function);

/* A DLPack capsule of a Tensor of _dlpack.py. It keeps `owner`. Only a versioned one has flags. */
PyObject *gpuvec_python_capsule(PyObject *facts, PyObject *owner, bool versioned, uint64_t flags);
/* The members of the Tensor in a capsule, or an empty tuple if it holds none that we can read. */
PyObject *gpuvec_python_tensor(PyObject *capsule);

/* Called by PyTorch, as its pluggable allocator. */
void *gpuvec_python_allocate(size_t bytes, int index, gpuvec_stream stream);
void gpuvec_python_free(void *address, size_t bytes, int index, gpuvec_stream stream);

#endif
