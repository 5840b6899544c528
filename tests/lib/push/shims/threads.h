/* SPDX-License-Identifier: MIT */
/* A GPU made of the host's threads, one for each of a kernel's. */
#ifndef TESTS_SHIMS_THREADS_H
#define TESTS_SHIMS_THREADS_H

#include "../kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MULTIPROCESSORS 3 /* each runs one block at a time */

struct triple {
    unsigned x, y, z;
};

struct shim_thread {
    struct triple thread, block, shape, grid;
    unsigned lane;
};

/* Outside a launch, a thread is a grid to itself. */
const struct shim_thread *shim_self(void);

/* Each multiprocessor has a copy of the kernel, and so its own shared memory. This waits. */
void shim_launch(void (*const kernels[MULTIPROCESSORS])(struct offer), const struct offer *offer);

/* Returns what each of the lanes in `mask` has given. */
const unsigned long long *shim_exchange(unsigned mask, unsigned long long value);

/* Those lanes that come by the same `site` at about this time. */
unsigned shim_gather(int site);

/* A barrier for the block. It returns whether all gave true. */
bool shim_barrier(bool value);

#ifdef __cplusplus
}
#endif

#endif
