/* SPDX-License-Identifier: MIT */
#ifndef GV_OPTIONS_H
#define GV_OPTIONS_H

#include "backend.h"

/* What share/ asks of a new array. */
struct gv_sharing {
    /* Runs last in gpuvec_create(), which fails with it. NULL: the array is not shared. */
    gpuvec_status (*start)(gpuvec *v, const struct gv_sharing *sharing);
    bool reader; /* the array is read-only, and gets its memory by importing */
    char path[108];
    unsigned char label[256];
    size_t label_bytes;
};

struct gv_policy {
    size_t max_size; /* 0: as many as there is memory for */
    bool spills;
    bool spares_framework; /* a push does not ask for the framework's memory ahead of its need */
    double factor;         /* 0 unless the caller has chosen one */
    double threshold;
    unsigned push_timeout_ms;
};

struct gpuvec_options {
    gpuvec_storage storage;
    enum gv_memory memory; /* what moving storage allocates */
    struct gv_policy policy;
    bool has_push_timeout; /* otherwise the device decides */
    bool compressible;
    size_t device_bytes;
    size_t host_bytes;
    struct gv_sharing sharing;
};

extern const struct gpuvec_options gv_default_options;

#endif
