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
#define GV_PEEK GV_GET
#define GV_POST GV_PUT
#define gv_fence()
#define gv_count_bits(word) (unsigned)__builtin_popcount(word)

static uint32_t gv_swap_if(uint32_t *address, uint32_t expected, uint32_t value)
{
    uint32_t found = GV_GET(uint32_t, address);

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
    unsigned long long counted = 0;

    running_on = work->stream.gpu;
    /* Any number of items can share the work of these two, and one takes the least time. */
    if (index.step == GV_DICT_clear || index.step == GV_DICT_link)
        index.count = 1;
    for (size_t i = index.count; i-- > 0;)
        counted += gv_dict_run(&index, i, i + 1);
    if (index.tally)
        GV_PUT(unsigned long long, index.tally, GV_GET(unsigned long long, index.tally) + counted);
}
