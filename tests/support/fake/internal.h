/* SPDX-License-Identifier: MIT */
/* One lock covers everything here. */
#ifndef FAKE_INTERNAL_H
#define FAKE_INTERNAL_H

#include "calls.h"
#include "fake.h"
#include "probe/kernels/arguments.h"
#include "sizes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* serve_NAME is cuNAME, with the signature of its pinned version. */
#define DECLARE_CALL(name, version) __typeof__(*(PFN_cu##name##_v##version)NULL) serve_##name;
GV_DRIVER_CALLS(DECLARE_CALL)
TEST_DRIVER_CALLS(DECLARE_CALL)

/* The library does without this one where the driver lacks it. */
#define RECORD_CONTEXT_SINCE 12050
CUresult serve_CtxRecordEvent(CUcontext context, CUevent event);

#define MAX_GPUS 8
#define MULTIPROCESSORS 4
#define SHARED_MEMORY (227 * GV_KIB)

/* Headers before CUDA 12.2, and for the last before 12.9, lack these. */
#define LOCATION_HOST_NUMA ((CUmemLocationType)3)
#define ATTRIBUTE_HOST_NUMA_ID ((CUdevice_attribute)134)
#define ATTRIBUTE_HOST_NUMA_MAPPING ((CUdevice_attribute)141)
#define HOST_NUMA_SINCE 12020
#define HOST_NUMA_MAPPING_ATTRIBUTE_SINCE 12090

/* settings.c */
struct ability {
    bool claimed, works;
};

struct quirk {
    int gpu; /* -1 for none */
    const char *detail;
};

extern struct settings {
    size_t gpus, memory, granularity, addresses, host_memory;
    struct ability mapping, host_numa, compression, rdma, descriptors, peers;
    bool managed, concurrent, pageable, watchdog, no_image, stub, leaks;
    int version, host_node;
    CUresult init;
    struct quirk taken, lose, hang, slow, flip;
    const char *fail;
} settings;

void read_settings(void);
size_t parse_size(const char *text);

/* devices.c and contexts.c */
struct CUctx_st {
    struct gpu *gpu;
};

struct CUstream_st {
    struct gpu *gpu;
    size_t id;     /* 0 for the legacy stream */
    bool blocking; /* it and the legacy stream wait for each other */
};

struct gpu {
    struct CUctx_st primary;
    size_t retains;
    bool active; /* retained since the last reset */
    size_t used, managed;
    struct work *queue; /* of all its streams, oldest first */
    size_t queued, queued_kernels, kernels_run;
    struct CUstream_st legacy;
    int number;
    CUresult lost;
};

extern struct gpu gpus[MAX_GPUS];
int find_gpus(void);
struct gpu *gpu_at(CUdevice ordinal);
int ordinal_of(int number);    /* -1 for a GPU that this process does not see */
struct gpu *current_gpu(void); /* or NULL */
bool context_is_reset(void);   /* the current one */

/* driver.c */
enum {
    ANY_TIME = 1,     /* may come before cuInit */
    IN_CONTEXT = 2,   /* needs a current context, and fails in a lost one */
    NOT_CAPTURED = 4, /* spoils a capture, unless the thread's mode is relaxed */
    ENTRY = 8         /* only makes a context current */
};

/* Holds the lock until the function returns, and gives `verdict`: the failure that is due. */
#define CALL(rules) \
    __attribute__((cleanup(end_call))) CUresult verdict = begin_call(__func__, rules)
/* For a call that does nothing when it fails. */
#define CALL_OR_FAIL(rules) \
    CALL(rules); \
    if (verdict) \
    return verdict
CUresult begin_call(const char *function, unsigned rules);
void end_call(const CUresult *verdict);
void lock(void);
void unlock(void);
void last_context_released(void);
void delay_caller(size_t milliseconds);
void wait_unlocked(pthread_cond_t *condition); /* gives the lock up meanwhile */

#define RULE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
__attribute__((format(printf, 1, 2))) _Noreturn void violation(const char *format, ...);

/* interference.c: the failures and delays that a test asks for, and the counts of calls. */
void fail_as_set(void); /* by GPUVEC_FAKE_FAIL */
CUresult interfere(const char *call, unsigned rules);
bool restart_driver(void); /* false unless a failure had shut it down */

/* objects.c: all that a program must give back. */
enum kind {
    CONTEXT,
    MODULE,
    STREAM,
    EVENT,
    GRAPH,
    USER_OBJECT,
    REGION,
    BLOCK,
    KIND_COUNT
};
void *new_object(enum kind kind, size_t bytes);
void *live_object(enum kind kind, void *object); /* any other pointer is a violation */
bool is_live(enum kind kind, const void *object);
void *next_object(enum kind kind, void *object); /* starts from NULL */
void free_object(enum kind kind, void *object);
/* These end one, or all that were made on a GPU, so that any later use is sure to be noticed. */
void bury_object(enum kind kind, void *object);
void bury_objects(enum kind kind, const struct gpu *gpu);
size_t count_objects(void);
void report_leaks(void);

/* memory.c */
struct block {
    struct gpu *gpu; /* NULL for host memory */
    char *memory;
    size_t bytes;
    size_t mappings;
    bool released;
    unsigned long long id;
    CUmemAllocationProp properties; /* zeros, unless it has a handle */
    enum backing {
        PRIVATE,
        EXPORTABLE,
        IMPORTED,
        CALLERS
    } backing;
    size_t file_offset; /* if it is exportable */
};

struct mapping {
    size_t offset;
    struct block *block;
    unsigned readers, writers; /* a bit for each GPU */
    struct mapping *next;
};

struct region {
    enum region_kind {
        RESERVED,
        DEVICE,
        MANAGED,
        PINNED,
        REGISTERED
    } kind;
    struct gpu *gpu;
    char *start;
    size_t bytes;
    struct mapping *mappings;
};

struct range {
    const char *start;
    size_t bytes;
};

static inline char *pointer_to(CUdeviceptr address)
{
    return (char *)(uintptr_t)address;
}

#define ALL_GPUS (~0U)

static inline unsigned bit_of(const struct gpu *gpu)
{
    return 1U << gpu->number;
}

/* Both make a copy of the model. The first finds its memory too, and gives NULL if there is none.
 */
struct block *new_block(const struct block *model);
struct block *adopt_block(const struct block *model);
void drop_block(struct block *block); /* if it is unmapped and released */
char *closed_addresses(size_t bytes); /* or NULL */
struct region *new_region(enum region_kind kind, char *start, size_t bytes);
struct region *region_at(const void *address);
struct mapping *mapping_at(const struct region *region, const void *address);
void add_mapping(struct region *region, size_t offset, struct block *block, unsigned open_to);
void remove_mapping(struct region *region, struct mapping *mapping);
void free_all_memory(void);
void free_region(struct region *region);
void guard_managed(const struct gpu *gpu, bool from_host);
/* `gpu` is the one whose kernel does this, or NULL for a copy, which reaches any memory. */
void load(const struct gpu *gpu, void *to, const void *from, size_t bytes);
void store(const struct gpu *gpu, void *to, const void *from, size_t bytes);

/* allocations.c */
void end_allocations(const struct gpu *gpu);
void end_canaries(const struct gpu *gpu); /* see fake.h */

/* handles.c */
struct block *block_of(CUmemGenericAllocationHandle handle);
void require_granules(CUdeviceptr address, size_t bytes);

/* descriptors.c */
char *map_exportable(struct block *block); /* or MAP_FAILED */
void forget_exportable(void);              /* once for each, after it is unmapped */

/* streams.c and events.c */
#define CHUNK (16 * GV_KIB)

struct work {
    void (*run)(const struct work *work); /* NULL for a mere mark */
    const char *name;
    bool kernel;
    bool endless;                           /* polling does not end it */
    CUmodule module;                        /* of a kernel */
    struct range ranges[GV_SUM_INPUTS + 1]; /* all that it touches; it writes the first */
    size_t range_count;
    union {
        unsigned char value;
        struct gv_add_arguments add;
        struct gv_sum_arguments sum;
        struct gv_matrices matrices;
        struct gv_fill_arguments fill;
        struct gpuvec_pattern pattern;
        struct gv_check_arguments check;
        struct gv_copy_arguments copy;
        struct gv_shared_arguments shared;
        struct gv_marking marking;
        struct gv_marks marks;
        struct gv_selection selection;
        struct gv_move move;
        struct gv_dict_work index;
    } arguments;

    struct CUstream_st stream;
    CUevent event;        /* that this completes */
    struct work *awaited; /* on any GPU; it must run first */
    bool waits;           /* for an event, which may have happened */
    bool follows_all;     /* the earlier work of every stream */
    bool has_waiters;
    size_t polls;
    struct work *next;
};

struct CUevent_st {
    struct gpu *gpu;
    struct work *pending;
};

CUstream resolve_stream(CUstream stream);
CUresult submit(CUstream stream, const struct work *work);
void mark_all_streams(struct gpu *gpu, CUevent event);
CUresult wait_for(CUstream stream);
CUresult finish(struct work *goal);
CUresult poll_work(struct work *work); /* which may be NULL */
void sleep_while_held(CUevent event);
void finish_all(struct gpu *gpu);
void lose_context(struct gpu *gpu, CUresult cause);
void require_idle(const char *start, size_t bytes);

/* capture.c. Each returns the error of a call that a capture forbids, and spoils that capture. */
CUresult capture_forbids_call(void);
CUresult capture_forbids_wait(CUstream stream);
CUresult capture_forbids_wait_for_all(const struct gpu *gpu);
CUresult capture_work(CUstream stream, const struct work *work, bool *captured);

/* kernels.c */
struct kernel {
    const char *name;
    size_t argument_bytes;
    size_t static_shared;
    void (*list_ranges)(struct work *work);
    void (*run)(const struct work *work);
};
const struct kernel *kernel_named(const char *name); /* or NULL */

#endif
