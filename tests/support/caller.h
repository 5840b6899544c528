/* SPDX-License-Identifier: MIT */
/* Plays a program that uses CUDA itself, beside the library. */
#ifndef TESTS_CALLER_H
#define TESTS_CALLER_H

#include "cuda/gpu.h"
#include "fake/calls.h"
#include "harness.h"

#define CU(call) EQUAL(call, CUDA_SUCCESS)

/* Filled in by enter_context(). The other calls are in gv_cu. */
extern struct test_driver {
    TEST_DRIVER_CALLS(GV_DRIVER_MEMBER)
} cu;

/* Makes the device's primary context current, as the CUDA runtime would. */
void enter_context(void);
void leave_context(void);

/* It does not wait for the legacy stream, nor that for it. */
CUstream new_stream(void);

/* Doubles the first `bytes` of an array with one thread, which keeps a real GPU busy for long. */
void double_slowly(gpuvec *v, size_t bytes, CUstream stream);

#endif
