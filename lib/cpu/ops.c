/* SPDX-License-Identifier: MIT */
#include "cpu/ops.h"

#include "ops/host.h"

static gpuvec_status mark(gpuvec_device *device, const struct gv_marking *marking,
                          gpuvec_stream stream)
{
    (void)device;
    (void)stream;
    gv_host_mark(marking);
    return GPUVEC_OK;
}

static gpuvec_status gather(gpuvec_device *device, const struct gv_selection *selection,
                            gpuvec_stream stream)
{
    (void)device;
    (void)stream;
    gv_host_gather(selection, 0, selection->move.bytes);
    return GPUVEC_OK;
}

static gpuvec_status slide(gpuvec_device *device, const struct gv_move *move, gpuvec_stream stream)
{
    (void)device;
    (void)stream;
    gv_host_slide(move);
    return GPUVEC_OK;
}

const struct gv_ops gv_cpu_ops = {
    .sum = gv_cpu_sum,
    .add_transposed = gv_cpu_add_transposed,
    .mark = mark,
    .gather = gather,
    .slide = slide,
    .index = gv_cpu_index,
    .embedding = &gv_cpu_embedding_ops,
};
