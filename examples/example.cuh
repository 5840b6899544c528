// SPDX-License-Identifier: MIT
// The same error handling for the CUDA runtime's calls.
#ifndef EXAMPLE_CUH
#define EXAMPLE_CUH

#include "example.h"

[[noreturn]] static inline void fail(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static inline void check(cudaError_t error)
{
    if (error != cudaSuccess)
        fail(cudaGetErrorString(error));
}

#endif
