/* SPDX-License-Identifier: MIT */
/* Counts the calls, and fails or stalls them as a test asks. */
#include "internal.h"

#include <stdio.h>

static struct failure {
    const char *only; /* or NULL for any call */
    size_t countdown, again, count;
    bool persistent;
    CUresult result;
    const char *call; /* the first that failed */
} failure;
static bool shut_down;

static const char *call_to_stall;
static bool stalled;
static pthread_cond_t stall_changed = PTHREAD_COND_INITIALIZER;

static struct tally {
    const char *call;
    size_t count;
} tallies[128];

void fail_as_set(void)
{
    const char *code;

    if (!settings.fail)
        return;
    code = strchr(settings.fail, ':');
    failure.countdown = parse_size(settings.fail);
    failure.persistent = strchr(settings.fail, '+');
    failure.result = code ? (CUresult)parse_size(code + 1) : CUDA_ERROR_UNKNOWN;
}

static bool loses_context(CUresult result)
{
    return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_MPS_CLIENT_TERMINATED ||
           result == CUDA_ERROR_EXTERNAL_DEVICE;
}

static CUresult failure_due(const char *call, unsigned rules)
{
    bool due;

    if (shut_down)
        return CUDA_ERROR_DEINITIALIZED;
    if ((rules & ENTRY && failure.result != CUDA_ERROR_DEINITIALIZED) ||
        (failure.only && strcmp(failure.only, call) != 0))
        return CUDA_SUCCESS;
    due = failure.countdown == 1;
    failure.countdown = gv_excess(failure.countdown, 1);
    if (due) {
        failure.call = failure.call ?: call;
        failure.countdown = failure.count++ ? 0 : failure.again;
        if (settings.fail)
            fprintf(stderr, "fake libcuda: failing cu%s\n", call);
    } else if (!failure.call || !failure.persistent) {
        return CUDA_SUCCESS;
    }
    if (loses_context(failure.result) && current_gpu())
        lose_context(current_gpu(), failure.result);
    shut_down = failure.result == CUDA_ERROR_DEINITIALIZED;
    for (size_t i = 0; i < MAX_GPUS && shut_down; i++)
        lose_context(&gpus[i], failure.result);
    return failure.result;
}

CUresult interfere(const char *call, unsigned rules)
{
    struct tally *tally = tallies;

    /* Each call always brings the same string. */
    while (tally->call && tally->call != call)
        tally++;
    *tally = (struct tally){call, tally->count + 1};
    if (call_to_stall && strcmp(call_to_stall, call) == 0) {
        call_to_stall = NULL;
        stalled = true;
        pthread_cond_broadcast(&stall_changed);
        while (stalled)
            wait_unlocked(&stall_changed);
    }
    return failure_due(call, rules);
}

bool restart_driver(void)
{
    bool was_shut_down = shut_down;

    shut_down = false;
    return was_shut_down;
}

void fake_fail_only(const char *call, size_t nth, bool persistent, int result)
{
    lock();
    failure.countdown = 0;
    failure.persistent = false;
    if (nth)
        failure = (struct failure){
            .only = call, .countdown = nth, .persistent = persistent, .result = (CUresult)result};
    unlock();
}

void fake_fail(size_t nth, bool persistent, int result)
{
    fake_fail_only(NULL, nth, persistent, result);
}

void fake_fail_again(size_t nth)
{
    lock();
    failure.again = nth;
    unlock();
}

size_t fake_failures(void)
{
    size_t count;

    lock();
    count = failure.count;
    unlock();
    return count;
}

const char *fake_failed_call(void)
{
    const char *call;

    lock();
    call = failure.call;
    unlock();
    return call;
}

void fake_stall(const char *call)
{
    lock();
    call_to_stall = call;
    unlock();
}

void fake_await_stall(void)
{
    lock();
    while (!stalled)
        wait_unlocked(&stall_changed);
    unlock();
}

bool fake_stalled(void)
{
    bool answer;

    lock();
    answer = stalled;
    unlock();
    return answer;
}

void fake_proceed(void)
{
    lock();
    call_to_stall = NULL;
    stalled = false;
    pthread_cond_broadcast(&stall_changed);
    unlock();
}

size_t fake_calls_to(const char *call)
{
    size_t count = 0;

    lock();
    for (const struct tally *tally = tallies; tally->call; tally++)
        count += !call || strcmp(tally->call, call) == 0 ? tally->count : 0;
    unlock();
    return count;
}

size_t fake_calls(void)
{
    return fake_calls_to(NULL);
}
