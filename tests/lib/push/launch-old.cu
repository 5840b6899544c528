// SPDX-License-Identifier: MIT
// The kernels as a program would have built them with release 0.1. Its headers must come first.
#include "v0.1/gpuvec.cuh"

#include "kernels.h"

#include "kernels.cuh"

#if defined(GPUVEC_REFUSED) || defined(GPUVEC_SINK_TIMED_OUT)
#error "today's headers have taken the place of 0.1's"
#endif

int launch_old_offer(const offer *o, gpuvec_stream stream)
{
    return launch(*o, stream);
}
