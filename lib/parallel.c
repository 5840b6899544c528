/* SPDX-License-Identifier: MIT */
#include "parallel.h"

#include "sizes.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#define MAX_THREADS 64

struct crew {
    atomic_size_t next;
    size_t parts;
    void (*work)(void *job, size_t part);
    void *job;
};

static pid_t process;

static void note_process(void)
{
    process = getpid();
}

__attribute__((constructor)) static void follow_forks(void)
{
    note_process();
    pthread_atfork(NULL, NULL, note_process);
}

pid_t gv_process(void)
{
    return process;
}

int gv_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    int error;

    sigfillset(&all);
    /* A fault belongs to the thread that caused it, and blocking one would bypass its handler. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static void *take_parts(void *argument)
{
    struct crew *crew = argument;
    size_t part;

    while ((part = atomic_fetch_add(&crew->next, 1)) < crew->parts)
        crew->work(crew->job, part);
    return NULL;
}

void gv_parallel(size_t parts, size_t threads, void (*work)(void *job, size_t part), void *job)
{
    struct crew crew = {.parts = parts, .work = work, .job = job};
    pthread_t helpers[MAX_THREADS];
    size_t started = 0;
    cpu_set_t cpus;

    threads = gv_min(gv_min(threads, parts), MAX_THREADS);
    if (threads > 1 && sched_getaffinity(0, sizeof cpus, &cpus) == 0)
        threads = gv_min(threads, (size_t)CPU_COUNT(&cpus));
    while (started + 1 < threads && gv_thread_start(&helpers[started], take_parts, &crew) == 0)
        started++;
    take_parts(&crew);
    while (started)
        pthread_join(helpers[--started], NULL);
}
