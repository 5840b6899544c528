/* SPDX-License-Identifier: MIT */
/* The steps of work on a dictionary's index, in runs of items that threads share. */
#include "cpu/ops.h"

#include "parallel.h"

#define RUN ((size_t)1 << 14)
#define THREAD_SHARE ((size_t)1 << 16) /* the items with which a thread pays for itself */

#define GV_STEP static inline
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define GV_GET(type, address) (*(type *)__builtin_memcpy((type[1]){0}, address, sizeof(type)))
#define GV_PUT(type, address, value) __builtin_memcpy(address, (type[1]){value}, sizeof(type))
/* NOLINTEND(bugprone-macro-parentheses) */
#define GV_GET_ONCE GV_GET
#define GV_PUT_ONCE GV_PUT
#define GV_PEEK(type, address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define GV_POST(type, address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
#define gv_swap_if __sync_val_compare_and_swap
#define gv_fence() /* the exchange is one */
#define gv_count_bits(word) (unsigned)__builtin_popcount(word)

#include "dict/steps.h"

static void do_run(void *job, size_t run)
{
    const struct gv_dict_work work = *(struct gv_dict_work *)job;
    uint64_t counted = gv_dict_run(&work, run * RUN, gv_min((run + 1) * RUN, work.count));

    if (work.tally)
        __atomic_fetch_add(work.tally, counted, __ATOMIC_RELAXED);
}

gpuvec_status gv_cpu_index(gpuvec_device *device, const struct gv_dict_work *work,
                           gpuvec_stream stream)
{
    (void)device;
    (void)stream;
    gv_parallel(gv_divide_up(work->count, RUN), work->count / THREAD_SHARE, do_run, (void *)work);
    return GPUVEC_OK;
}
