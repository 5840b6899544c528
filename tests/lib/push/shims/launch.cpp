// SPDX-License-Identifier: MIT
// The real gpuvec.cuh, compiled for the host.
#include "builtins.h"
#include "calls.h"

#include <new>

// NOLINTBEGIN(readability-duplicate-include)
namespace first
{
#include "multiprocessor.h"
}
namespace second
{
#include "multiprocessor.h"
}
namespace third
{
#include "multiprocessor.h"
}
// NOLINTEND(readability-duplicate-include)

int launch_offer(const offer *o, gpuvec_stream)
{
    first::kernel_type *const kernels[MULTIPROCESSORS] = {
        first::kernel_for(*o), second::kernel_for(*o), third::kernel_for(*o)};

    shim_launch(kernels, o);
    return 0;
}

size_t shim_claim_index(gpuvec_sink sink, size_t count)
{
    return first::gpuvec_claim_index(sink, count);
}

bool shim_push_byte(gpuvec_sink sink)
{
    return first::gpuvec_push(sink, 'x');
}

void shim_truncate(gpuvec_sink sink, size_t size)
{
    first::gpuvec_sink_truncate(sink, size);
}
