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
#define gv_peek(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define gv_swap_if __sync_val_compare_and_swap
#define gv_fence() /* the exchange is one */

#include "dict/steps.h"

static void do_run(void *job, size_t run)
{
    const struct gv_dict_work work = *(struct gv_dict_work *)job;
    size_t end = gv_min((run + 1) * RUN, work.count), misses = 0;

    for (size_t i = run * RUN; i < end; i++) {
        if (work.step == GV_DICT_LOOK)
            misses += gv_dict_look(&work, i);
        else if (work.step == GV_DICT_SIFT)
            gv_dict_sift(&work, i);
        else if (work.step == GV_DICT_LINK)
            gv_dict_link(&work, i);
        else
            gv_dict_clear(&work, i);
    }
    if (work.misses)
        __atomic_fetch_add(work.misses, misses, __ATOMIC_RELAXED);
}

gpuvec_status gv_cpu_index(gpuvec_device *device, const struct gv_dict_work *work,
                           gpuvec_stream stream)
{
    (void)device;
    (void)stream;
    gv_parallel(gv_divide_up(work->count, RUN), work->count / THREAD_SHARE, do_run, (void *)work);
    return GPUVEC_OK;
}
