/* SPDX-License-Identifier: MIT */
#ifndef GV_PARALLEL_H
#define GV_PARALLEL_H

#include <pthread.h>
#include <stddef.h>
#include <sys/types.h>

/* getpid(), without a system call. State that records it can tell when a fork has taken its
 * threads. */
pid_t gv_process(void);

/* pthread_create() for a thread that takes none of the program's signals. */
int gv_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/*
 * Calls work() for each of `parts`, on up to `threads` threads with the caller's among them. No
 * thread outlives the call, so fork() and dlclose() are safe, and if none can be started the
 * caller does it all.
 */
void gv_parallel(size_t parts, size_t threads, void (*work)(void *job, size_t part), void *job);

#endif
