/* SPDX-License-Identifier: MIT */
/*
 * What has to wait is tried again at each later call. Nothing announces the end of a capture, and
 * the program may never call again, so a thread also reminds Python's main thread now and then.
 */
#include "native.h"

#include <stdlib.h>
#include <unistd.h>

#define REMINDER_MICROSECONDS 20000

static STAILQ_HEAD(chores, gv_chore) chores = STAILQ_HEAD_INITIALIZER(chores);
static unsigned reminding; /* 1 + the forks of the process that has the thread, or 0 */
static bool reminded;      /* A reminder is waiting. Python can queue only a few, so we send one. */
static bool ended;

static int do_on_main_thread(void *unused)
{
    (void)unused;
    gv_guard();
    reminded = false;
    gv_unguard();
    return gv_chores_do() ? 0 : -1;
}

static void *remind(void *unused)
{
    for (bool needed = true; needed;) {
        usleep(REMINDER_MICROSECONDS);
        gv_guard();
        needed = !STAILQ_EMPTY(&chores) && !ended;
        if (needed && !reminded)
            reminded = Py_AddPendingCall(do_on_main_thread, NULL) == 0;
        reminding = needed ? reminding : 0;
        gv_unguard();
    }
    return unused;
}

/*
 * The main thread cannot see another thread's capture. So it is reminded only of its own chores,
 * and of those that any thread may do.
 */
void gv_chore_add(struct gv_chore *chore, bool for_any_thread)
{
    pthread_t thread;

    gv_guard();
    STAILQ_INSERT_TAIL(&chores, chore, link);
    if ((for_any_thread || gettid() == getpid()) && reminding != 1 + gv_forks() &&
        pthread_create(&thread, NULL, remind, NULL) == 0) {
        pthread_detach(thread);
        reminding = 1 + gv_forks();
    }
    gv_unguard();
}

void gv_chores_end(void)
{
    gv_guard();
    ended = true;
    gv_unguard();
}

/*
 * The GPU usually passes marks in the order in which they were made. So once gv_chores_do() has met
 * a mark that is still pending, it saves the time of asking the driver about the later ones.
 */
static _Thread_local bool a_mark_is_pending;

bool gv_chores_do(void)
{
    struct chores mine = STAILQ_HEAD_INITIALIZER(mine);
    struct gv_chore *chore;

    gv_guard();
    STAILQ_CONCAT(&mine, &chores);
    gv_unguard();
    a_mark_is_pending = false;
    while ((chore = STAILQ_FIRST(&mine))) {
        STAILQ_REMOVE_HEAD(&mine, link);
        if (PyErr_Occurred() || !chore->attempt(chore))
            gv_chore_add(chore, false);
    }
    return !PyErr_Occurred();
}

/* An object that is kept until a mark has passed, or else is called until it returns true. */
struct kept {
    struct gv_chore chore;
    gpuvec_device *device;
    void *mark;
    PyObject *object;
};

static bool let_go(struct gv_chore *chore)
{
    struct kept *kept = (struct kept *)chore;
    bool done;

    if (kept->mark) {
        done = !a_mark_is_pending && gpuvec_private_mark_passed(kept->device, kept->mark);
        a_mark_is_pending = !done;
    } else {
        PyObject *answer = PyObject_CallFunction(kept->object, NULL);

        done = answer && PyObject_IsTrue(answer) > 0;
        Py_DecRef(answer);
    }
    if (done) {
        Py_DecRef(kept->object);
        free(kept);
    }
    return done;
}

/* Without memory for the chore, the object is kept for good. */
void gv_keep_until(gpuvec_device *device, void *mark, PyObject *object)
{
    struct kept *kept = malloc(sizeof *kept);

    Py_IncRef(object);
    if (kept) {
        *kept = (struct kept){{.attempt = let_go}, device, mark, object};
        gv_chore_add(&kept->chore, mark != NULL);
    }
}

void gpuvec_python_defer(PyObject *function)
{
    gv_keep_until(NULL, NULL, function);
    gv_chores_do();
}
