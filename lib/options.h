/* SPDX-License-Identifier: MIT */
#ifndef GV_OPTIONS_H
#define GV_OPTIONS_H

#include "backend.h"

struct gpuvec_options {
    gpuvec_storage storage;
    enum gv_memory memory; /* what moving storage allocates */
    size_t max_size;       /* 0: as many as the device's memory holds */
    double factor;
    double threshold;
    unsigned push_timeout_ms;
};

extern const struct gpuvec_options gv_default_options;

#endif
