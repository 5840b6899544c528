/* SPDX-License-Identifier: MIT */
#include "../../support/faults.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

static atomic_size_t calls, fail_at_call, objects;
static atomic_bool fail_later;
static const char *_Atomic failed;

void host_fail(size_t nth, bool persistent, int result)
{
    (void)result;
    if (nth)
        failed = NULL;
    fail_later = persistent;
    fail_at_call = nth ? calls + nth : 0;
}

const char *host_failed_call(void)
{
    return failed;
}

size_t host_objects(void)
{
    return objects;
}

static bool fails(const char *call)
{
    if (++calls == fail_at_call)
        failed = call;
    else if (!failed || !fail_later)
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name;
WRAP(malloc)
WRAP(calloc)
WRAP(realloc)
WRAP(reallocarray)
WRAP(posix_memalign)
WRAP(free)
WRAP(mmap)
WRAP(munmap)
WRAP(mprotect)
WRAP(pthread_create)

static void *counted(void *memory, bool is_new)
{
    objects += memory && is_new;
    return memory;
}

void *__wrap_malloc(size_t bytes)
{
    return fails("malloc") ? NULL : counted(__real_malloc(bytes), true);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails("calloc") ? NULL : counted(__real_calloc(count, size), true);
}

void *__wrap_realloc(void *old, size_t bytes)
{
    return fails("realloc") ? NULL : counted(__real_realloc(old, bytes), !old);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
    return fails("reallocarray") ? NULL : counted(__real_reallocarray(old, count, size), !old);
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    int error = fails("posix_memalign") ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);

    objects += !error;
    return error;
}

void __wrap_free(void *memory)
{
    objects -= memory != NULL;
    __real_free(memory);
}

void *__wrap_mmap(void *address, size_t bytes, int access, int flags, int file, off_t offset)
{
    void *start =
        fails("mmap") ? MAP_FAILED : __real_mmap(address, bytes, access, flags, file, offset);

    objects += start != MAP_FAILED && !(flags & MAP_FIXED);
    return start;
}

int __wrap_munmap(void *address, size_t bytes)
{
    objects--;
    return __real_munmap(address, bytes);
}

/* Only opening pages needs memory. */
int __wrap_mprotect(void *address, size_t bytes, int access)
{
    return access != PROT_NONE && fails("mprotect") ? -1 : __real_mprotect(address, bytes, access);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    return fails("pthread_create") ? EAGAIN
                                   : __real_pthread_create(thread, attributes, run, argument);
}

START_TEST(every_host_allocation_and_thread_may_fail)
{
    sweep(&(struct fault){host_fail, host_failed_call, host_objects, .persistent = _i % 2,
                          .status = GPUVEC_ERR_NO_MEMORY, .words = ""},
          (size_t)_i / 2);
}
END_TEST

void add_host_fault_tests(void)
{
    tcase_add_loop_test(ADD_TESTS("host-faults", "", NULL),
                        every_host_allocation_and_thread_may_fail, 0, 2 * SWEEP_PARTS);
}
