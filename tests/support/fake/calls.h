/* SPDX-License-Identifier: MIT */
/* The driver's calls that the tests make and the library need not, as in GV_DRIVER_CALLS. */
#ifndef TESTS_CALLS_H
#define TESTS_CALLS_H

#include "cuda/driver.h"

#define TEST_DRIVER_CALLS(X) \
    X(CtxCreate, 3020) \
    X(CtxDestroy, 4000) \
    X(DevicePrimaryCtxReset, 11000) \
    X(GraphDestroy, 10000) \
    X(GraphExecDestroy, 10000) \
    X(GraphInstantiateWithFlags, 11040) \
    X(GraphLaunch, 10000) \
    X(StreamBeginCapture, 10010) \
    X(StreamEndCapture, 10000) \
    X(StreamQuery, 2000)

#endif
