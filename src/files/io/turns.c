/* SPDX-License-Identifier: MIT */
#include "files/io/turns.h"

/* One for all turns, so that a failure can wake every thread. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

int turn_wait(struct run *run, const size_t *turn, size_t first)
{
    pthread_mutex_lock(&lock);
    while (*turn != first && !run->status)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return run->status;
}

void turn_pass(size_t *turn, size_t count)
{
    pthread_mutex_lock(&lock);
    *turn += count;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void turns_abandon(void)
{
    size_t nobodys = 0;

    turn_pass(&nobodys, 0);
}
