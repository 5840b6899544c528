// SPDX-License-Identifier: MIT
#include "kernels.h"

#include <gpuvec.cuh>

#include "kernels.cuh"

int launch_offer(const offer *o, gpuvec_stream stream)
{
    return o->old_header ? launch_old_offer(o, stream) : launch(*o, stream);
}
