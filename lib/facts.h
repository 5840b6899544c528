/* SPDX-License-Identifier: MIT */
/* What is known of a device. */
#ifndef GV_FACTS_H
#define GV_FACTS_H

#include <stdbool.h>
#include <stddef.h>

struct gpuvec_facts {
    char name[128];
    char uuid[48]; /* "GPU-...", empty for the CPU */
    char pci[16];
    int driver_version; /* the newest CUDA that the driver runs: 13000 for 13.0 */
    int architecture;   /* 90 for sm_90 */
    int multiprocessors;
    size_t memory;
    size_t shared_memory; /* the most that one block can have */
    double peak_rate;     /* of the memory, in bytes a second; 0 if unknown */
    bool mapping;
    bool managed;
    bool concurrent_managed; /* the host may touch managed memory while a kernel runs */
    bool watchdog; /* it drives a display, and the driver ends a kernel that runs for seconds */
    bool pageable; /* kernels can use memory from malloc() */
};

#endif
