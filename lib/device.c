/* SPDX-License-Identifier: MIT */
/* The registry of open devices, and what can be asked of one. */
#include "device.h"

#include "error.h"

#include <pthread.h>

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static gpuvec_device *registry;

static void lock_registry(void)
{
    pthread_mutex_lock(&registry_lock);
}

static void unlock_registry(void)
{
    pthread_mutex_unlock(&registry_lock);
}

/* A child must not inherit the lock from a thread that it does not have. */
__attribute__((constructor)) static void guard_registry(void)
{
    pthread_atfork(lock_registry, unlock_registry, unlock_registry);
}

static gpuvec_status open_index(gpuvec_device **out, int index)
{
    gpuvec_status status = GPUVEC_OK;
    gpuvec_device *device;

    lock_registry();
    for (device = registry; device && device->index != index;)
        device = device->next;
    if (!device) {
        status = index == GPUVEC_DEVICE_CPU ? gv_cpu_open(&device) : gv_cuda_open(&device, index);
        if (status)
            goto unlock;
        device->index = index;
        gv_grower_init(&device->grower);
        device->next = registry;
        registry = device;
    } else if (device->backend->lost(device)) {
        status = device->backend->admit(device, NULL);
        goto unlock;
    }
    device->references++;
    *out = device;
unlock:
    unlock_registry();
    return status;
}

gpuvec_status gpuvec_device_open(gpuvec_device **out, int index)
{
    gpuvec_status status;

    if (!out)
        return gv_fail_null("out");
    if (index < GPUVEC_DEVICE_AUTO)
        return gv_fail(GPUVEC_ERR_INVALID, "%d is not a device index", index);
    if (index != GPUVEC_DEVICE_AUTO)
        return open_index(out, index);
    status = open_index(out, 0);
    return status == GPUVEC_ERR_NO_DEVICE ? open_index(out, GPUVEC_DEVICE_CPU) : status;
}

void gv_device_retain(gpuvec_device *device)
{
    lock_registry();
    device->references++;
    unlock_registry();
}

void gpuvec_device_close(gpuvec_device *device)
{
    gpuvec_device **link = &registry;
    bool last;

    if (!device)
        return;
    lock_registry();
    last = --device->references == 0;
    if (last) {
        while (*link != device)
            link = &(*link)->next;
        *link = device->next;
    }
    unlock_registry();
    if (last) {
        gv_grower_close(device);
        device->backend->close(device);
    }
}

int gpuvec_device_index(const gpuvec_device *device)
{
    return device->index;
}

const char *gpuvec_device_name(const gpuvec_device *device)
{
    return device->facts.name;
}

const struct gpuvec_facts *gpuvec_private_facts(const gpuvec_device *device)
{
    return &device->facts;
}

gpuvec_status gpuvec_device_memory(gpuvec_device *device, size_t *free_bytes, size_t *total_bytes)
{
    gpuvec_status status;
    size_t bytes;

    if (!device)
        return gv_fail_null("the device");
    status = device->backend->free_memory(device, &bytes);
    if (status)
        return status;
    if (free_bytes)
        *free_bytes = bytes;
    if (total_bytes)
        *total_bytes = device->facts.memory;
    return GPUVEC_OK;
}

gpuvec_status gv_device_exhausted(gpuvec_device *device, size_t bytes)
{
    size_t left;

    if (device->backend->free_memory(device, &left))
        return gv_fail(GPUVEC_ERR_NO_MEMORY, "%s: out of memory: %zu more bytes are needed",
                       device->facts.name, bytes);
    return gv_fail(GPUVEC_ERR_NO_MEMORY,
                   "%s: out of memory: %zu more bytes are needed, and %zu are free",
                   device->facts.name, bytes, left);
}

gpuvec_status gpuvec_sync(gpuvec_device *device, gpuvec_stream stream)
{
    gpuvec_status status;

    if (!device)
        return gv_fail_null("the device");
    status = device->backend->admit(device, stream);
    return status ? status : device->backend->sync(device, stream);
}

const char *gpuvec_version(void)
{
    return PACKAGE_VERSION;
}
