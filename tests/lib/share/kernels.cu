// SPDX-License-Identifier: MIT
#include "kernels.h"

#include <gpuvec.cuh>

using word = unsigned long long;

constexpr unsigned threads = 256;

__global__ static void write_late(word *words, size_t first, size_t end)
{
    for (long long start = clock64(); clock64() - start < 5000000;)
        continue;
    for (size_t i = first + threadIdx.x; i < end; i += threads)
        words[i] = (i + 1) * WORD_STEP;
}

int launch_late_words(gpuvec *v, size_t first, gpuvec_stream stream)
{
    write_late<<<1, threads, 0, stream>>>(static_cast<word *>(gpuvec_data(v)), first,
                                          gpuvec_size(v));
    return cudaGetLastError();
}

__global__ static void push_words(gpuvec_sink sink, const word *words)
{
    word *slot = gpuvec_claim<word>(sink, 1);

    if (slot)
        *slot = (slot - words + 1) * WORD_STEP;
}

int launch_pushes(gpuvec_sink sink, const void *data, size_t count, gpuvec_stream stream)
{
    push_words<<<count / threads, threads, 0, stream>>>(sink, static_cast<const word *>(data));
    return cudaGetLastError();
}
