/* SPDX-License-Identifier: MIT */
#include "memory/reclaim.h"

#include "gpuvec-private.h"

/* Other threads that go on destroying arrays must not keep a hopeless request trying for ever. */
#define MAX_TRIES 32

#define NEARLY_FULL 16 /* less than this part of the device is free */

static void (*_Atomic ask_framework)(int index);

void gpuvec_private_on_shortage(void (*ask)(int index))
{
    ask_framework = ask;
}

/*
 * The first round frees what is idle, and the second also waits for streams. More follow while
 * other threads destroy arrays, because those threads may have taken what the last round freed.
 */
bool gv_reclaim(struct gv_shortage *shortage, gpuvec_status status)
{
    gpuvec_device *device = shortage->device;
    bool may_wait = shortage->need == GV_NEED_MAY_WAIT;
    size_t deferred_frees = device->deferred_frees;
    void (*ask)(int) = ask_framework;

    if (status != GPUVEC_ERR_NO_MEMORY || shortage->need == GV_SPARE)
        return false;
    if (shortage->tries < (may_wait ? 2U : 1U) ||
        (deferred_frees != shortage->deferred_frees && shortage->tries < MAX_TRIES)) {
        shortage->deferred_frees = deferred_frees;
        gv_device_trim(device, shortage->tries++ > 0 && may_wait);
        return true;
    }
    if (!ask || !may_wait || shortage->asked_framework)
        return false;
    ask(device->index);
    shortage->asked_framework = true;
    return true;
}

void gv_reclaim_from_framework(const gpuvec_device *device)
{
    void (*ask)(int) = ask_framework;

    if (ask)
        ask(device->index);
}

void gv_reclaim_ahead(gpuvec_device *device)
{
    size_t left;

    if (ask_framework && !device->backend->free_memory(device, &left) &&
        left < device->facts.memory / NEARLY_FULL)
        gv_reclaim_from_framework(device);
}

gpuvec_status gv_allocate(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                          enum gv_need need, char **address)
{
    struct gv_shortage shortage = {.device = device, .need = need};
    gpuvec_status status;

    do
        status = device->backend->allocate(device, kind, bytes, address);
    while (gv_reclaim(&shortage, status));
    return status;
}
