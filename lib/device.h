/* SPDX-License-Identifier: MIT */
#ifndef GV_DEVICE_H
#define GV_DEVICE_H

#include "backend.h"
#include "facts.h"

#include <stdatomic.h>

/* What a higher layer keeps for each device. It comes first in that layer's own structure. */
struct gv_service {
    void (*close)(gpuvec_device *device, struct gv_service *service);
    /* May be NULL. Frees what is kept for later. Without `wait`, it waits for no stream. */
    gpuvec_status (*trim)(gpuvec_device *device, struct gv_service *service, bool wait);
    /* May be NULL. Runs when gpuvec_sync() has waited for a stream. */
    void (*synced)(gpuvec_device *device, struct gv_service *service);
};

/* They close in this order. */
enum gv_service_kind {
    GV_SERVICE_GROWER,
    GV_SERVICE_CHANNELS,
    GV_SERVICE_SHARE,
    GV_SERVICE_OPS,
    GV_SERVICE_CACHE,
    GV_SERVICE_COUNT
};

/* A process has one of these for each device, however often it is opened. */
struct gpuvec_device {
    const struct gv_backend *backend;
    const struct gv_ops *ops;
    struct gpuvec_facts facts;
    size_t granularity;
    bool runs_kernels;
    int index;
    struct gv_service *_Atomic services[GV_SERVICE_COUNT]; /* each NULL until it is needed */
    atomic_size_t arrays;                                  /* that exist */
    atomic_size_t deferred_frees; /* the arrays that were ever destroyed without a wait */
    atomic_size_t references; /* reaches 0 under the registry's lock, which also guards `next` */
    gpuvec_device *next;
};

void gv_device_retain(gpuvec_device *device);

/* Returns the device's service of that kind: `made`, or an earlier one, and then closes `made`. */
struct gv_service *gv_device_install(gpuvec_device *device, enum gv_service_kind kind,
                                     struct gv_service *made);

/* Trims every service. */
gpuvec_status gv_device_trim(gpuvec_device *device, bool wait);

static inline gpuvec_status gv_device_zero(gpuvec_device *device, void *start, size_t bytes,
                                           gpuvec_stream stream)
{
    struct gv_fill zeros = {.to = start, .bytes = bytes, .element = "", .element_size = 1};

    return device->backend->fill(device, &zeros, stream);
}

/* Whether the work before an event is over, or can never run. */
static inline bool gv_device_passed(gpuvec_device *device, gv_event event)
{
    bool passed;

    return device->backend->event_query(device, event, &passed) ? device->backend->lost(device)
                                                                : passed;
}

/* Reports that `bytes` more cannot be had, beside what is free. */
gpuvec_status gv_device_exhausted(gpuvec_device *device, size_t bytes);

#endif
