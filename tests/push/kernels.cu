// SPDX-License-Identifier: MIT
#include "kernels.h"

#include <gpuvec.cuh>

// Trivially copyable, but not assignable.
struct Triple {
    const unsigned number, complement, again;
};

template <class T> __device__ T item_for(unsigned number);

template <> __device__ unsigned item_for(unsigned number)
{
    return number;
}

template <> __device__ Triple item_for(unsigned number)
{
    return {number, ~number, number};
}

__device__ static bool chosen(const offer &o, unsigned number)
{
    return number < o.end && (number * 0x9e3779b1U >> 8) % 3 != 0;
}

__device__ static unsigned block_size()
{
    return blockDim.x * blockDim.y * blockDim.z;
}

__device__ static unsigned thread_in_block()
{
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__device__ static void judge(const offer &o, unsigned number, bool accepted)
{
    o.verdicts[number] = accepted ? ACCEPTED : REFUSED;
}

// Threads of one warp reach one call with different sinks, and different calls with the same.
template <class T> __global__ void __launch_bounds__(1024) offer_items(offer o)
{
    for (unsigned n = o.first + blockIdx.x * block_size() + thread_in_block(); n < o.end;
         n += gridDim.x * block_size()) {
        if (!chosen(o, n))
            continue;
        if (n % 5 == 0) {
            __nanosleep(n % 64);
            judge(o, n, gpuvec_push(o.sinks[n % 2], item_for<T>(n)));
        } else {
            bool accepted = gpuvec_push(o.sinks[n % 2], item_for<T>(n));

            o.verdicts[n] = accepted ? ACCEPTED : REFUSED;
        }
    }
}

template <class T> __global__ void __launch_bounds__(1024) offer_claims(offer o)
{
    for (unsigned n = o.first + (blockIdx.x * block_size() + thread_in_block()) * CLAIM_GROUP;
         n < o.end; n += gridDim.x * block_size() * CLAIM_GROUP) {
        unsigned count = min(n / CLAIM_GROUP % (CLAIM_GROUP + 1), o.end - n);
        T *slots = gpuvec_claim<T>(o.sinks[0], count);

        if (count == 0 && !slots) // Nothing can always be had.
            judge(o, n, false);
        for (unsigned i = 0; i < count; i++) {
            if (slots)
                new (slots + i) T(item_for<T>(n + i));
            judge(o, n + i, slots);
        }
    }
}

template <class T> __global__ void __launch_bounds__(1024) offer_blocks(offer o)
{
    for (unsigned base = o.first + blockIdx.x * block_size() * 3; base < o.end;
         base += gridDim.x * block_size() * 3) {
        unsigned n = base + thread_in_block() * 3;
        T items[] = {item_for<T>(n), item_for<T>(n + 1), item_for<T>(n + 2)};
        bool keep[] = {chosen(o, n), chosen(o, n + 1), chosen(o, n + 2)};
        bool accepted = gpuvec_push_block(o.sinks[0], items, keep);

        for (unsigned i = 0; i < 3; i++) {
            if (keep[i])
                judge(o, n + i, accepted);
        }
    }
}

__global__ static void __launch_bounds__(256) offer_densely(offer o, gpuvec_sink sink)
{
    unsigned first = (blockIdx.x * 256 + threadIdx.x) * 16;

#pragma unroll
    for (unsigned i = 0; i < 16; i++) {
        if (chosen(o, first + i))
            judge(o, first + i, gpuvec_push(sink, first + i));
    }
}

int launch_offer(const offer *o, gpuvec_stream stream)
{
    static void (*const kernels[PUSH_CALLS][2])(offer) = {
        {offer_items<unsigned>, offer_items<Triple>},
        {offer_claims<unsigned>, offer_claims<Triple>},
        {offer_blocks<unsigned>, offer_blocks<Triple>},
    };

    if (o->call == BY_ITEM_DENSELY) {
        offer_densely<<<o->end / 4096 + 1, 256, 0, stream>>>(*o, o->sinks[0]);
        return cudaGetLastError();
    }
    kernels[o->call][o->words ==
                     3]<<<o->blocks, dim3(o->shape[0], o->shape[1], o->shape[2]), 0, stream>>>(*o);
    return cudaGetLastError();
}

__global__ static void claim_bytes(gpuvec_sink sink, size_t count, unsigned *granted)
{
    if (gpuvec_claim<char>(sink, count))
        atomicAdd(granted, 1);
}

int launch_claims(gpuvec_sink sink, size_t count, unsigned blocks, unsigned threads,
                  unsigned *granted)
{
    claim_bytes<<<blocks, threads>>>(sink, count, granted);
    return cudaGetLastError();
}

__global__ static void push_ones(gpuvec_sink sink)
{
    char items[16];
    bool keep[16];

    for (int i = 0; i < 16; i++) {
        items[i] = 1;
        keep[i] = true;
    }
    gpuvec_push_block(sink, items, keep);
}

int launch_ones(gpuvec_sink sink, size_t count)
{
    push_ones<<<count / 4096, 256>>>(sink);
    return cudaGetLastError();
}
