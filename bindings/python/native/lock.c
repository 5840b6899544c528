/* SPDX-License-Identifier: MIT */
/* Locks that starve no thread, and that refuse where waiting would never end. */
#include "native.h"

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t given = PTHREAD_COND_INITIALIZER;
static unsigned forks;

void gv_guard(void)
{
    pthread_mutex_lock(&guard);
}

void gv_unguard(void)
{
    pthread_mutex_unlock(&guard);
}

unsigned gv_forks(void)
{
    return forks;
}

static void count_fork(void)
{
    forks++;
    pthread_cond_init(&given, NULL);
    gv_unguard();
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(gv_guard, gv_unguard, count_fork);
}

bool gv_lock_is_sound(const struct gv_lock *lock)
{
    return !lock->orphaned && (lock->forks == forks || !lock->held);
}

gpuvec_status gv_lock_take(struct gv_lock *lock, struct gv_call *call)
{
    const char *complaint = NULL;

    gv_guard();
    if (lock->forks != forks)
        *lock = (struct gv_lock){.forks = forks, .orphaned = !gv_lock_is_sound(lock)};
    if (lock->orphaned) {
        complaint = "another thread was using the array when this process was forked";
    } else if (lock->held && pthread_equal(lock->holder, pthread_self())) {
        complaint =
            "a signal handler or finalizer cannot use an array in the midst of a call on it";
    } else {
        for (unsigned ticket = lock->next++; ticket != lock->serving;)
            pthread_cond_wait(&given, &guard);
        lock->held = true;
        lock->holder = pthread_self();
    }
    gv_unguard();
    return complaint ? gv_refuse(call, GPUVEC_ERR_INVALID, complaint) : GPUVEC_OK;
}

void gv_lock_give(struct gv_lock *lock)
{
    gv_guard();
    lock->held = false;
    if (++lock->serving != lock->next)
        pthread_cond_broadcast(&given);
    gv_unguard();
}
