/* SPDX-License-Identifier: MIT */
/* The kernels of a dictionary: the library's own steps, on one item after another, backwards. */
#include "moves.h"

static const struct gpu *running_on;

static void *fetch(void *to, const void *from, size_t bytes)
{
    load(running_on, to, from, bytes);
    return to;
}

#define GV_STEP static inline
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define GV_GET(type, address) (*(type *)fetch((type[1]){0}, address, sizeof(type)))
#define GV_PUT(type, address, value) store(running_on, address, (type[1]){value}, sizeof(type))
/* NOLINTEND(bugprone-macro-parentheses) */
#define GV_GET_ONCE GV_GET
#define GV_PUT_ONCE GV_PUT
#define gv_peek(address) GV_GET(uint32_t, address)
#define gv_fence()

static uint32_t gv_swap_if(uint32_t *address, uint32_t expected, uint32_t value)
{
    uint32_t found = gv_peek(address);

    if (found == expected)
        GV_PUT(uint32_t, address, value);
    return found;
}

#include "dict/steps.h"

void list_index(struct work *work)
{
    const struct gv_dict_work *index = &work->arguments.index;

    touch(work, NULL, 0);
    touch(work, index->dict.entry_table, GPUVEC_DICT_HEADING * sizeof(gv_entry));
    if (index->keys)
        touch(work, index->keys, index->count * gv_key_size(index));
    if (index->rows)
        touch(work, index->rows, index->count * sizeof *index->rows);
    if (index->missing)
        touch(work, index->missing, index->count);
}

void run_index(const struct work *work)
{
    struct gv_dict_work index = work->arguments.index;
    unsigned long long misses = 0;

    running_on = work->stream.gpu;
    if (index.step == GV_DICT_CLEAR)
        index.count = 1;
    for (size_t i = index.count; i-- > 0;) {
        if (index.step == GV_DICT_LOOK)
            misses += gv_dict_look(&index, i);
        else if (index.step == GV_DICT_SIFT)
            gv_dict_sift(&index, i);
        else if (index.step == GV_DICT_LINK)
            gv_dict_link(&index, i);
        else
            gv_dict_clear(&index, i);
    }
    if (index.step == GV_DICT_LOOK && index.missing)
        GV_PUT(unsigned long long, index.misses, GV_GET(unsigned long long, index.misses) + misses);
}
