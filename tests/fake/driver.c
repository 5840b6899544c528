/* SPDX-License-Identifier: MIT */
/* The way in: finding the calls, what all of them check, and failing them on request. */
#include "internal.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;
static const char *call_name; /* without "cu" */
static bool configured, initialized, forked, shut_down;
static size_t calls;
static _Thread_local size_t delay;

static struct {
    size_t countdown;
    bool persistent;
    CUresult result;
    const char *call;
} failure;

void violation(const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "fake libcuda: %s%s: ", call_name ? "cu" : "", call_name ?: "outside a call");
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(FAKE_VIOLATION);
}

void lock(void)
{
    pthread_mutex_lock(&big_lock);
}

void unlock(void)
{
    call_name = NULL;
    pthread_mutex_unlock(&big_lock);
}

static void note_fork(void)
{
    forked = true;
}

__attribute__((destructor)) static void check_at_exit(void)
{
    if (forked)
        return;
    lock();
    if (!settings.leaks)
        report_leaks();
    unlock();
}

static void configure(void)
{
    const char *code;

    configured = true;
    read_settings();
    if (!settings.fail)
        return;
    code = strchr(settings.fail, ':');
    failure.countdown = parse_size(settings.fail);
    failure.persistent = strchr(settings.fail, '+');
    failure.result = code ? (CUresult)parse_size(code + 1) : CUDA_ERROR_UNKNOWN;
}

static CUresult failure_due(unsigned rules)
{
    bool due;

    if (shut_down)
        return CUDA_ERROR_DEINITIALIZED;
    if (rules & ENTRY && failure.result != CUDA_ERROR_DEINITIALIZED)
        return CUDA_SUCCESS;
    due = failure.countdown == 1;
    failure.countdown = gv_excess(failure.countdown, 1);
    if (due) {
        failure.call = call_name;
        if (settings.fail)
            fprintf(stderr, "fake libcuda: failing cu%s\n", call_name);
    } else if (!failure.call || !failure.persistent) {
        return CUDA_SUCCESS;
    }
    if (failure.result == CUDA_ERROR_ILLEGAL_ADDRESS && current_gpu())
        lose_context(current_gpu(), failure.result);
    shut_down = failure.result == CUDA_ERROR_DEINITIALIZED;
    for (size_t i = 0; i < MAX_GPUS && shut_down; i++)
        lose_context(&gpus[i], failure.result);
    return failure.result;
}

void last_context_released(void)
{
    if (!shut_down)
        return;
    shut_down = false;
    free_all_memory();
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        while (next_object(kind, NULL))
            free_object(kind, next_object(kind, NULL));
    }
    for (size_t i = 0; i < MAX_GPUS; i++)
        gpus[i].lost = CUDA_SUCCESS;
}

static void hang_if_asked(const struct gpu *gpu)
{
    if (gpu->number != settings.hang.gpu || strcmp(settings.hang.detail + 2, call_name) != 0)
        return;
    settings.leaks = true;
    unlock();
    for (;;)
        pause();
}

CUresult begin_call(const char *function, unsigned rules)
{
    CUresult result;

    RULE(!forked, "%s in a child: CUDA does not survive fork()", function);
    lock();
    call_name = function + strlen("serve_");
    if (!configured)
        configure();
    RULE(initialized || rules & ANY_TIME, "cuInit has not succeeded");
    RULE(current_gpu() || !(rules & IN_CONTEXT), "no context is current");
    calls++;
    result = failure_due(rules);
    if (rules & IN_CONTEXT) {
        hang_if_asked(current_gpu());
        if (current_gpu()->lost)
            return current_gpu()->lost;
    }
    return !result && rules & NOT_CAPTURED ? capture_forbids_call() : result;
}

void delay_caller(size_t milliseconds)
{
    delay += milliseconds;
}

void end_call(const CUresult *verdict)
{
    (void)verdict;
    unlock();
    for (; delay; delay--)
        usleep(1000);
}

void fake_fail(size_t nth, bool persistent, int result)
{
    lock();
    failure.countdown = nth;
    failure.persistent = persistent;
    failure.result = (CUresult)result;
    failure.call = NULL;
    unlock();
}

static size_t locked_read(const size_t *value)
{
    size_t copy;

    lock();
    copy = *value;
    unlock();
    return copy;
}

const char *fake_failed_call(void)
{
    const char *call;

    lock();
    call = failure.call;
    unlock();
    return call;
}

size_t fake_calls(void)
{
    return locked_read(&calls);
}

size_t fake_queued(void)
{
    size_t count = 0;

    for (size_t i = 0; i < MAX_GPUS; i++)
        count += locked_read(&gpus[i].queued);
    return count;
}

size_t fake_objects(void)
{
    size_t count;

    lock();
    count = count_objects();
    unlock();
    return count;
}

CUresult serve_Init(unsigned flags)
{
    CALL_OR_FAIL(ANY_TIME);
    RULE(flags == 0, "the flags must be 0");
    if (settings.init)
        return settings.init;
    if (!initialized && find_gpus() == 0)
        return CUDA_ERROR_NO_DEVICE;
    if (!initialized)
        pthread_atfork(NULL, NULL, note_fork);
    initialized = true;
    return CUDA_SUCCESS;
}

#define ERROR(name, words) \
    { \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, words \
    }

static const struct error {
    CUresult result;
    const char *name, *words;
} errors[] = {
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(DEINITIALIZED, "driver shutting down"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(SYSTEM_DRIVER_MISMATCH, "the driver and its kernel module differ"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is capturing"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing one"),
    ERROR(UNKNOWN, "unknown error"),
};

static struct error error_for(CUresult result)
{
    for (size_t i = 0; i < GV_LENGTH(errors); i++) {
        if (errors[i].result == result)
            return errors[i];
    }
    return (struct error){0};
}

CUresult serve_GetErrorName(CUresult result, const char **name)
{
    *name = error_for(result).name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult serve_GetErrorString(CUresult result, const char **words)
{
    *words = error_for(result).words;
    return *words ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version)
{
    lock();
    if (!configured)
        configure();
    unlock();
    *version = settings.stub ? 0 : settings.version;
    return settings.stub ? CUDA_ERROR_STUB_LIBRARY : CUDA_SUCCESS;
}

#define TABLE_ENTRY(name, version) {"cu" #name, version, (void (*)(void))serve_##name},

static const struct {
    const char *name;
    int version;
    void (*call)(void);
} table[] = {GV_DRIVER_CALLS(TABLE_ENTRY) TEST_DRIVER_CALLS(TABLE_ENTRY)};

/* The first version of this call, which newer headers rename. A missing symbol is no error. */
#undef cuGetProcAddress
CUresult cuGetProcAddress(const char *name, void **call, int version,
                          cuuint64_t flags); /* NOLINT */
CUresult cuGetProcAddress(const char *name, void **call, int version, cuuint64_t flags)
{
    int newest;
    CUresult result = cuDriverGetVersion(&newest);

    RULE(flags == CU_GET_PROC_ADDRESS_LEGACY_STREAM, "%s: NULL must be the legacy stream", name);
    *call = NULL;
    for (size_t i = 0; i < GV_LENGTH(table) && version <= newest; i++) {
        if (strcmp(table[i].name, name) == 0 && table[i].version == version)
            memcpy(call, &table[i].call, sizeof *call);
    }
    return result;
}
