// SPDX-License-Identifier: MIT
#include "kernels.h"

#include <gpuvec.cuh>

#include "kernels.cuh"

int launch_offer(const offer *o, gpuvec_stream stream)
{
    dim3 grid(o->grid[0], o->grid[1], o->grid[2]), shape(o->shape[0], o->shape[1], o->shape[2]);

    kernel_for(*o)<<<grid, shape, 0, stream>>>(*o);
    return cudaGetLastError();
}
