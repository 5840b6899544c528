/* SPDX-License-Identifier: MIT */
/* The one way to get memory back when the device has too little. */
#ifndef GV_RECLAIM_H
#define GV_RECLAIM_H

#include "device.h"

/* What the memory that a caller asks for is worth. */
enum gv_need {
    GV_SPARE,         /* nothing: no wait, no emptying of the cache and no spill */
    GV_NEED_NO_WAIT,  /* all but a wait for a stream, whose kernel may be waiting for the caller */
    GV_NEED_MAY_WAIT, /* everything */
};

/* One request's tries. The caller sets the first two members, and leaves the rest zero. */
struct gv_shortage {
    gpuvec_device *device;
    enum gv_need need;
    unsigned tries;
    size_t deferred_frees; /* the device's count, before the last try */
    bool asked_framework;
};

/*
 * Given the status of a try, frees memory if that is what was lacking, and returns whether to try
 * again. The caller holds no lock.
 *
 *     do
 *         status = try();
 *     while (gv_reclaim(&shortage, status));
 */
bool gv_reclaim(struct gv_shortage *shortage, gpuvec_status status);

/* Asks the framework for its idle memory. It may wait. */
void gv_reclaim_from_framework(const gpuvec_device *device);
/* The same, if the device is nearly full. */
void gv_reclaim_ahead(gpuvec_device *device);

/* The back end's allocate(), with gv_reclaim(). */
gpuvec_status gv_allocate(gpuvec_device *device, enum gv_memory kind, size_t bytes,
                          enum gv_need need, char **address);

#endif
