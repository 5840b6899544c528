/* SPDX-License-Identifier: MIT */
/* Kernels that write word_at() of each index. Each returns the launch's error, and does not wait.
 */
#ifndef TESTS_SHARE_KERNELS_H
#define TESTS_SHARE_KERNELS_H

#include <gpuvec.h>

#define WORD_STEP 0x9e3779b97f4a7c15ULL

#ifdef __cplusplus
extern "C" {
#endif

/* Dawdles for milliseconds before it writes the words from `first` to the array's end. */
int launch_late_words(gpuvec *v, size_t first, gpuvec_stream stream);

/* Pushes `count` words, a multiple of 256, into the array that begins at `data`. */
int launch_pushes(gpuvec_sink sink, const void *data, size_t count, gpuvec_stream stream);

#ifdef __cplusplus
}
#endif

#endif
