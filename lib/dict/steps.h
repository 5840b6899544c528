/* SPDX-License-Identifier: MIT */
/*
 * What each step of work.h does for one item, on any back end. No kernel of the caller's inserts
 * meanwhile, so unlike in gpuvec/search.cuh no link is ever taken, and no step waits. The includer
 * defines:
 *
 *   GV_STEP                   how these functions are declared
 *   GV_GET(type, address)     a read; of 16 bytes only if they are aligned, and nothing in the step
 *                             has written them
 *   GV_PUT(type, address, x)  a write
 *   GV_GET_ONCE, GV_PUT_ONCE  the same, for memory that is not worth a place in the cache
 *   GV_PEEK, GV_POST          the same, but atomic, for memory that other items use too
 *   gv_swap_if(address, expected, x)  an atomic exchange of 32 bits, which returns what was there
 *   gv_fence()                makes earlier writes visible before a later exchange
 *   gv_count_bits(x)          the bits that are set among 32
 */
#ifndef GV_DICT_STEPS_H
#define GV_DICT_STEPS_H

#include "dict/steps/insertion.h"
#include "dict/steps/removal.h"
#include "dict/steps/table.h"

#define GV_DICT_STEP_CASE(name) \
    case GV_DICT_##name: \
        for (uint64_t item = first; item < end; item++) \
            counted += gv_dict_##name(work, item); \
        break;

/* For a back end without a thread for each item. Returns what these add to the tally. */
GV_STEP uint64_t gv_dict_run(const struct gv_dict_work *work, uint64_t first, uint64_t end)
{
    uint64_t counted = 0;

    switch (work->step) {
        GV_DICT_STEPS(GV_DICT_STEP_CASE)
    }
    return counted;
}

#endif
