/* SPDX-License-Identifier: MIT */
/* The real gpuvec.cuh, for tests in C that play one thread of a kernel. */
#ifndef TESTS_SHIMS_CALLS_H
#define TESTS_SHIMS_CALLS_H

#include <gpuvec.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

size_t shim_claim_index(gpuvec_sink sink, size_t count);
bool shim_push_byte(gpuvec_sink sink);
void shim_truncate(gpuvec_sink sink, size_t size);

#ifdef __cplusplus
}
#endif

#endif
