/* SPDX-License-Identifier: MIT */
/* The way in: finding the calls, and what all of them check. */
#include "internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t big_lock = PTHREAD_MUTEX_INITIALIZER;
static const char *call_name; /* without "cu" */
static bool configured, initialized, forked;
static _Thread_local size_t delay;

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

void wait_unlocked(pthread_cond_t *condition)
{
    const char *name = call_name;

    call_name = NULL;
    pthread_cond_wait(condition, &big_lock);
    call_name = name;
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
    configured = true;
    read_settings();
    fail_as_set();
}

void last_context_released(void)
{
    if (!restart_driver())
        return;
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
    result = interfere(call_name, rules);
    if (rules & IN_CONTEXT) {
        hang_if_asked(current_gpu());
        if (current_gpu()->lost)
            return current_gpu()->lost;
        if (context_is_reset())
            return CUDA_ERROR_CONTEXT_IS_DESTROYED;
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

size_t fake_queued(void)
{
    size_t count = 0;

    lock();
    for (size_t i = 0; i < MAX_GPUS; i++)
        count += gpus[i].queued;
    unlock();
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
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(OPERATING_SYSTEM, "a call to the operating system failed"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(MPS_CLIENT_TERMINATED, "the MPS server has ended this client"),
    ERROR(EXTERNAL_DEVICE, "a device outside CUDA failed"),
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
} table[] = {GV_DRIVER_CALLS(TABLE_ENTRY) TEST_DRIVER_CALLS(TABLE_ENTRY)
                 TABLE_ENTRY(CtxRecordEvent, RECORD_CONTEXT_SINCE)};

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
