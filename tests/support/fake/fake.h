/* SPDX-License-Identifier: MIT */
/*
 * A libcuda.so.1 without a GPU, so that the library's driver code runs anywhere. It proves nothing
 * about kernels: it knows them by name, and does their work in plain C.
 *
 * The host cannot touch device memory. Queued work runs only when something waits for it. A call
 * that breaks one of the driver's rules, or an object that is still alive at exit, is named on
 * standard error and ends the process with FAKE_VIOLATION.
 *
 * cuDevicePrimaryCtxReset() ends a GPU's modules, streams, events, allocations and registrations,
 * and leaves reserved addresses and what cuMemCreate() made. The context keeps its value, and
 * starts again when it is next retained. The last release of a context ends its modules, and any
 * pinned allocation of one byte, which is how the library tells one context from the next.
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
 *   GPUVEC_FAKE_WATCHDOG=1        drives a display, and says that it ends long kernels
 *   GPUVEC_FAKE_HOST_NUMA=no      cannot map the host's memory; =refused: as for MAPPING
 *   GPUVEC_FAKE_HOST_NODE=N       the host's node next to the GPUs (0); -1 for a host without NUMA
 *   GPUVEC_FAKE_HOST_MEMORY=SIZE  of the host's, that can be mapped (64G)
 *   GPUVEC_FAKE_COMPRESSION=no    has no compressible memory; =refused: gives plain memory instead
 *   GPUVEC_FAKE_RDMA=no           does not take gpuDirectRDMACapable; =refused: as for MAPPING
 *   GPUVEC_FAKE_DESCRIPTORS=no    cannot export or import memory; =refused: as for MAPPING
 *   GPUVEC_FAKE_PEERS=no          no GPU reaches another's memory; =refused: as for MAPPING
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
 * CUDA_ERROR_ILLEGAL_ADDRESS, _MPS_CLIENT_TERMINATED and _EXTERNAL_DEVICE also lose the context.
 * CUDA_ERROR_DEINITIALIZED shuts the driver down until the last context is released, which frees
 * everything. It is the only way that the calls which make a context current can fail, so for any
 * other result they do not count.
 */
void fake_fail(size_t nth, bool persistent, int result);

/* The same, but only calls of this name count and fail. Names here lack their "cu". */
void fake_fail_only(const char *call, size_t nth, bool persistent, int result);

/* After either of these: the nth call after the one that fails fails too. */
void fake_fail_again(size_t nth);
size_t fake_failures(void); /* since then */

/* The first call that has been failed, or NULL. An nth of 0 leaves this and the count alone. */
const char *fake_failed_call(void);

/* The next call of this name stands still at its start, until fake_proceed(). */
void fake_stall(const char *call);
void fake_await_stall(void); /* returns once it does */
bool fake_stalled(void);
void fake_proceed(void);

/* Queues a long kernel in the current context: a wait gets past it, and no amount of polling. */
struct CUstream_st;
void fake_occupy(struct CUstream_st *stream);
size_t fake_occupied(void); /* such kernels that have not ended */

/*
 * While work is held, polling runs none, and cuEventSynchronize() sleeps until its event has
 * happened. Any other wait still runs the work that it needs.
 */
void fake_hold(bool held);

/* The memory that is mapped behind an address. All is zero where there is none. */
struct fake_piece {
    size_t bytes;
    bool host, compressed, rdma, exportable;
    unsigned readers, writers; /* a bit for each GPU, as counted before CUDA_VISIBLE_DEVICES */
};
struct fake_piece fake_piece_at(const void *address);

size_t fake_calls_to(const char *call); /* so far */
size_t fake_host_mapped(void);          /* bytes of the host's that cuMemCreate() holds */

size_t fake_calls(void);   /* so far */
size_t fake_objects(void); /* that are alive: allocations, mappings, streams and so on */
size_t fake_queued(void);  /* work that has not run */

/* For a thread that plays a kernel: copies at once, to and from any memory that GPU 0 reaches. */
void fake_load(void *to, const void *from, size_t bytes);
void fake_store(void *to, const void *from, size_t bytes);

#endif
