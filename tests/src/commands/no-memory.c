/* SPDX-License-Identifier: MIT */
/*
 * Preloaded, this fails the Nth allocation or thread start of a command, for GPUVEC_TEST_FAIL=N,
 * and every one from there on for N+. It says so on standard error when it gets that far.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

static bool fails(void)
{
    static const char reached[] = "failing\n";
    static atomic_ulong calls;
    const char *setting = getenv("GPUVEC_TEST_FAIL");
    unsigned long call = ++calls, nth = setting ? strtoul(setting, NULL, 10) : 0;

    if (nth == 0 || call < nth || (call > nth && !strchr(setting, '+')))
        return false;
    if (call == nth && write(STDERR_FILENO, reached, sizeof reached - 1) < 0)
        abort();
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

void *malloc(size_t size)
{
    return fails() ? NULL : real_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : real_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return fails() ? NULL : real_realloc(memory, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    *memory = fails() ? NULL : real_memalign(alignment, size);
    return *memory ? 0 : ENOMEM;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
    void *symbol = dlsym(RTLD_NEXT, "pthread_create");
    __typeof__(pthread_create) *real;

    memcpy(&real, &symbol, sizeof real);
    return fails() ? EAGAIN : real(thread, attributes, run, argument);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
