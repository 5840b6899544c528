// SPDX-License-Identifier: MIT
// Appending to a gpuvec from a kernel, between gpuvec_push_begin() and gpuvec_push_end(). See
// gpuvec_push(3). It needs sm_70 or newer, and compiles under NVRTC.
#ifndef GPUVEC_CUH
#define GPUVEC_CUH

#include "gpuvec-sink.h"

#ifndef __CUDACC_RTC__
#include "gpuvec.h"

#include <new>
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "gpuvec.cuh needs sm_70 or newer: pass nvcc -arch=sm_70, or your GPU's own"
#endif

// NVRTC has no standard library, so this is plain PTX where libcu++ would otherwise serve.
namespace gpuvec_detail
{

typedef unsigned long long u64;

__device__ inline u64 acquire_on_device(const u64 *address)
{
    u64 value;

    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}

__device__ inline u64 acquire_from_host(const u64 *address)
{
    u64 value;

    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
    return value;
}

__device__ inline void tell_host(u64 *address, u64 value)
{
    asm volatile("st.relaxed.sys.u64 [%0], %1;" : : "l"(address), "l"(value) : "memory");
}

__device__ inline u64 nanoseconds()
{
    u64 time;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__device__ inline unsigned lanes_below()
{
    unsigned mask;

    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(mask));
    return mask;
}

__device__ inline void close_sink(const gpuvec_sink &sink)
{
    atomicOr(&sink.counters->limit, GPUVEC_SINK_CLOSED);
}

// Reports progress and fetches the host's limit. A closed limit wins over every open one, but two
// closed ones must not compete, so the value and the bit go separately.
__device__ inline void visit_mailbox(const gpuvec_sink &sink, u64 reached)
{
    tell_host(&sink.mailbox->reached, reached);
    u64 limit = acquire_from_host(&sink.mailbox->limit);
    asm volatile("red.release.gpu.max.u64 [%0], %1;"
                 :
                 : "l"(&sink.counters->limit), "l"(limit & ~GPUVEC_SINK_CLOSED)
                 : "memory");
    if (limit & GPUVEC_SINK_CLOSED)
        close_sink(sink);
}

// Waits until the limit reaches `end` or is closed, and returns it. Of all that wait, exactly one
// claim lies across the limit, and it alone talks to the host.
__device__ inline u64 await_limit(const gpuvec_sink &sink, u64 start, u64 end)
{
    u64 deadline = 0;

    for (unsigned pause = 256;; pause += pause < 4096 ? pause : 0) {
        u64 word = acquire_on_device(&sink.counters->limit);
        u64 limit = max(word & ~GPUVEC_SINK_CLOSED, sink.capacity);

        if (end <= limit || (word & GPUVEC_SINK_CLOSED))
            return limit;
        if (deadline == 0)
            deadline = nanoseconds() + sink.timeout_ms * 1000000ULL;
        if (nanoseconds() > deadline || (start <= limit && end > sink.max_size)) {
            close_sink(sink);
        } else if (start <= limit) {
            tell_host(&sink.mailbox->needed, end);
            visit_mailbox(sink, sink.first + acquire_on_device(&sink.counters->claimed));
        } else {
            __nanosleep(pause);
        }
    }
}

__device__ inline u64 take_slots(const gpuvec_sink &sink, u64 count)
{
    return sink.first + atomicAdd(&sink.counters->claimed, count);
}

// Whether the slots that were taken from `start` on may be used: all of them, or none.
__device__ inline bool secure(const gpuvec_sink &sink, u64 start, u64 count)
{
    u64 end = start + count;

    if (((start ^ end) >> sink.report_bits) != 0)
        visit_mailbox(sink, end);
    if (end <= sink.capacity)
        return true;
    u64 limit = await_limit(sink, start, end);
    if (start <= limit && limit < end)
        sink.counters->cut = 1 + start; // NOLINT(clang-analyzer-core.NullDereference): never NULL
    return end <= limit;
}

template <class T> __device__ inline bool fits(const gpuvec_sink &sink, u64 count)
{
    static_assert(__is_trivially_copyable(T), "gpuvec holds only trivially copyable items");
    if (sizeof(T) == sink.element_size)
        return true;
    atomicAdd(&sink.counters->mismatched, count);
    return false;
}

// The box lets arrays and types with const members be copied too.
template <class T> __device__ inline void store(const gpuvec_sink &sink, u64 index, const T &item)
{
    struct Box {
        T item;
    };

    ::new (static_cast<Box *>(sink.data) + index) Box(reinterpret_cast<const Box &>(item));
}

} // namespace gpuvec_detail

// Appends one item, from any thread in any branch. True means that the item is kept.
template <class T> __device__ inline bool gpuvec_push(gpuvec_sink sink, const T &item)
{
    using namespace gpuvec_detail;

    if (!fits<T>(sink, 1))
        return false;
    // The threads that happen to be here together, with the same sink, share one atomic. Nothing
    // may wait between the match and the shuffle: with a leader that slept there for its peers, a
    // warp that pushes in several places lost items on sm_90. So each secures its own slot.
    unsigned peers = __match_any_sync(__activemask(), reinterpret_cast<u64>(sink.counters));
    unsigned rank = __popc(peers & lanes_below());
    u64 start = rank == 0 ? take_slots(sink, __popc(peers)) : 0;
    u64 slot = __shfl_sync(peers, start, __ffs(static_cast<int>(peers)) - 1) + rank;

    if (!secure(sink, slot, 1))
        return false;
    store(sink, slot, item);
    return true;
}

// Returns `count` adjacent slots for the caller to fill, or NULL. A slot's index is its distance
// from gpuvec_data().
template <class T> __device__ inline T *gpuvec_claim(gpuvec_sink sink, size_t count)
{
    using namespace gpuvec_detail;

    if (count == 0) // An empty moving array has no address, and NULL would read as a refusal.
        return static_cast<T *>(sink.data ? sink.data : sink.counters);
    if (!fits<T>(sink, count))
        return nullptr;
    u64 counted = min(static_cast<u64>(count), sink.max_size + 1);
    if (count >> 16 && (acquire_on_device(&sink.counters->limit) & GPUVEC_SINK_CLOSED))
        counted = 0;
    if (counted < count)
        atomicAdd(&sink.counters->excess, count - counted);
    if (counted == 0)
        return nullptr;
    u64 start = take_slots(sink, counted);
    return secure(sink, start, counted) ? static_cast<T *>(sink.data) + start : nullptr;
}

// Appends each items[i] whose keep[i] is true, with one claim for the whole block. Every thread of
// the block must call it, with the same sink, and all get the same answer: all kept, or none.
template <class T, int N>
__device__ inline bool gpuvec_push_block(gpuvec_sink sink, const T (&items)[N],
                                         const bool (&keep)[N])
{
    using namespace gpuvec_detail;

    // Two arrays, so that a call in a loop can write the one while stragglers read the other.
    __shared__ unsigned warp_counts[32];
    __shared__ u64 warp_starts[32];
    const u64 refused = ~0ULL;
    unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    unsigned warp = thread / 32, lanes = ~0U >> (32 - min(threads - 32 * warp, 32U));
    unsigned count = 0;

#pragma unroll
    for (int i = 0; i < N; i++)
        count += __popc(__ballot_sync(lanes, keep[i]));
    if (thread % 32 == 0)
        warp_counts[warp] = count;
    __syncthreads();
    if (thread == 0) {
        unsigned warps = (threads + 31) / 32, total = 0;

        for (unsigned w = 0; w < warps; w++)
            total += warp_counts[w];
        bool accepted = total == 0 || fits<T>(sink, total);
        u64 next = total && accepted ? take_slots(sink, total) : 0;
        accepted = accepted && secure(sink, next, total);
        for (unsigned w = 0; w < warps; w++) {
            warp_starts[w] = accepted ? next : refused;
            next += warp_counts[w];
        }
    }
    __syncthreads();

    u64 start = warp_starts[warp];
    if (start == refused || count == 0)
        return start != refused;
    unsigned offset = 0;
#pragma unroll
    for (int i = 0; i < N; i++) {
        unsigned keepers = __ballot_sync(lanes, keep[i]);

        if (keep[i])
            store(sink, start + (offset + __popc(keepers & lanes_below())), items[i]);
        offset += __popc(keepers);
    }
    return true;
}

#endif
