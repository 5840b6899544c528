/* SPDX-License-Identifier: MIT */
#ifndef GV_DEVICE_H
#define GV_DEVICE_H

#include "backend.h"
#include "push/grower.h"

#include <stdatomic.h>

/* A process has one of these for each device, so that budgets hold however often it is opened. */
struct gpuvec_device {
    const struct gv_backend *backend;
    struct gpuvec_facts facts;
    size_t granularity;
    bool runs_kernels;
    int index;
    struct gv_grower grower;
    atomic_size_t slack; /* bytes that mapped arrays hold beyond what they were asked for */
    size_t references;   /* this and `next` are under the registry's lock */
    gpuvec_device *next;
};

void gv_device_retain(gpuvec_device *device);

/* Reports that `bytes` more cannot be had, beside what is free. */
gpuvec_status gv_device_exhausted(gpuvec_device *device, size_t bytes);

#endif
