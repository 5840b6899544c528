// SPDX-License-Identifier: MIT
// A copy of the real header and of the kernels, to be included in a namespace. Shared memory is
// static here, so blocks can run at the same time only in different copies.
#undef GPUVEC_CUH
#undef GPUVEC_CLAIM_CUH
#undef GPUVEC_INSERT_CUH
#undef GPUVEC_ORDER_CUH
#undef GPUVEC_SEARCH_CUH

namespace gpuvec_detail
{
using namespace ptx;
}

#include <gpuvec.cuh>

#include "../kernels.cuh"
