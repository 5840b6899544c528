/* SPDX-License-Identifier: MIT */
/*
 * A libcuda.so.1 without a GPU, so that the library's driver code runs anywhere. It proves nothing
 * about kernels: it knows them by name, and does their work in plain C.
 *
 * The host cannot touch device memory. Queued work runs only when something waits for it. A call
 * that breaks one of the driver's rules, or an object that is still alive at exit, is named on
 * standard error and ends the process with FAKE_VIOLATION.
 *
 * The first call reads these variables. A SIZE may end in K, M or G, and a GPU is counted before
 * CUDA_VISIBLE_DEVICES, which takes indices and UUIDs.
 *
 *   GPUVEC_FAKE_GPUS=N            how many, from 0 to 8 (1)
 *   GPUVEC_FAKE_MEMORY=SIZE       of each (1G); the host pays only for what is written
 *   GPUVEC_FAKE_GRANULARITY=SIZE  of mappings (2M)
 *   GPUVEC_FAKE_ADDRESSES=SIZE    that can be reserved in all (32768G)
 *   GPUVEC_FAKE_MAPPING=no        cannot map; =refused: says that it can, and then does not
 *   GPUVEC_FAKE_MANAGED=no        has no managed memory; =exclusive: no concurrent access to it
 *   GPUVEC_FAKE_PAGEABLE=1        kernels reach memory from malloc()
 *   GPUVEC_FAKE_VERSION=N         the driver's CUDA, as in 12040 (the toolkit's)
 *   GPUVEC_FAKE_NO_IMAGE=1        no kernel suits the GPU
 *   GPUVEC_FAKE_STUB=1            is the toolkit's stub
 *   GPUVEC_FAKE_INIT=CODE         what cuInit returns
 *   GPUVEC_FAKE_LEAKS=1           objects may be alive at exit
 *
 *   GPUVEC_FAKE_TAKEN=GPU:SIZE    another process holds this much
 *   GPUVEC_FAKE_LOSE=GPU[:N]      its Nth kernel (1) loses the context
 *   GPUVEC_FAKE_HANG=GPU[:CALL]   CALL (cuStreamSynchronize) never returns in its context
 *   GPUVEC_FAKE_SLOW=GPU[:MS]     each kernel, copy and fill takes this much longer (100)
 *   GPUVEC_FAKE_FLIP=GPU[:KERNEL] flips one bit of what each kernel, or one such as gv_add, writes
 *
 *   GPUVEC_FAKE_FAIL=N[+][:CODE]  fake_fail(N, with +, CODE or 999); names the call on stderr
 */
#ifndef FAKE_H
#define FAKE_H

#include <stdbool.h>
#include <stddef.h>

#define FAKE_VIOLATION 70

/*
 * Fails the nth call from now, or none for 0, with a CUresult, and if `persistent` all later ones.
 * A wait fails after waiting, and a call that gives something back after giving it back.
 *
 * CUDA_ERROR_ILLEGAL_ADDRESS also loses the context. CUDA_ERROR_DEINITIALIZED shuts the driver down
 * until the last context is released, which frees everything. It is the only way that the calls
 * which make a context current can fail, so for any other result they do not count.
 */
void fake_fail(size_t nth, bool persistent, int result);

/* The first call that fake_fail() has failed, without its "cu", or NULL. */
const char *fake_failed_call(void);

size_t fake_calls(void);   /* so far */
size_t fake_objects(void); /* that are alive: allocations, mappings, streams and so on */
size_t fake_queued(void);  /* work that has not run */

/* For a thread that plays a kernel: copies at once, to and from any memory that GPU 0 reaches. */
void fake_load(void *to, const void *from, size_t bytes);
void fake_store(void *to, const void *from, size_t bytes);

#endif
