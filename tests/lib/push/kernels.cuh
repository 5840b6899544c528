// SPDX-License-Identifier: MIT
// The kernels of kernels.h. The shims include this several times, in namespaces, so it is the
// includer that brings kernels.h and gpuvec.cuh.

// Trivially copyable, but not assignable.
struct Triple {
    const unsigned number, complement, again;

    __device__ Triple(unsigned n) : number(n), complement(~n), again(n)
    {
    }
};

__device__ static bool chosen(const offer &o, unsigned number)
{
    return number < o.end && (number * 0x9e3779b1U >> 8) % 3 != 0;
}

__device__ static unsigned block_size()
{
    return blockDim.x * blockDim.y * blockDim.z;
}

__device__ static unsigned grid_size()
{
    return gridDim.x * gridDim.y * gridDim.z * block_size();
}

__device__ static unsigned block_in_grid()
{
    return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
}

__device__ static unsigned thread_in_block()
{
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__device__ static unsigned thread_in_grid()
{
    return block_in_grid() * block_size() + thread_in_block();
}

__device__ static void judge(const offer &o, unsigned number, bool accepted)
{
    o.verdicts[number] = accepted ? ACCEPTED : REFUSED;
}

// Threads of one warp reach one call with different sinks, and different calls with the same.
template <class T> __global__ static void __launch_bounds__(1024) offer_items(offer o)
{
    for (unsigned n = o.first + thread_in_grid(); n < o.end; n += grid_size()) {
        if (!chosen(o, n))
            continue;
        if (n % 5 == 0) {
            __nanosleep(n % 64);
            judge(o, n, gpuvec_push(o.sinks[n % 2], T(n)));
        } else {
            bool accepted = gpuvec_push(o.sinks[n % 2], T(n));

            o.verdicts[n] = accepted ? ACCEPTED : REFUSED;
        }
    }
}

__device__ static unsigned group_size(const offer &o, unsigned n)
{
    unsigned count = n / CLAIM_GROUP % (CLAIM_GROUP + 1);

    return n >= o.end ? 0 : count < o.end - n ? count : o.end - n;
}

template <class T> __device__ static void fill_group(const offer &o, unsigned n, T *slots)
{
    for (unsigned i = 0; i < group_size(o, n); i++) {
        judge(o, n + i, slots);
        if (slots)
            new (slots + i) T(n + i);
        if (slots && o.squares) {
            size_t row = slots + i - static_cast<T *>(o.sinks[0].data);

            o.low_bytes[row] = static_cast<unsigned char>(n + i);
            o.squares[row] = 1ULL * (n + i) * (n + i);
        }
    }
}

template <class T> __global__ static void __launch_bounds__(1024) offer_claims(offer o)
{
    for (unsigned n = o.first + thread_in_grid() * CLAIM_GROUP; n < o.end;
         n += grid_size() * CLAIM_GROUP) {
        T *slots = gpuvec_claim<T>(o.sinks[0], group_size(o, n));

        if (group_size(o, n) == 0 && !slots) // Nothing can always be had.
            judge(o, n, false);
        fill_group(o, n, slots);
    }
}

template <class T> __global__ static void __launch_bounds__(1024) offer_blocks(offer o)
{
    for (unsigned base = o.first + block_in_grid() * block_size() * 3; base < o.end;
         base += grid_size() * 3) {
        unsigned n = base + thread_in_block() * 3;
        T items[] = {n, n + 1, n + 2};
        bool keep[] = {chosen(o, n), chosen(o, n + 1), chosen(o, n + 2)};
        bool accepted = gpuvec_push_block(o.sinks[0], items, keep);

        for (unsigned i = 0; i < 3; i++) {
            if (keep[i])
                judge(o, n + i, accepted);
        }
    }
}

// ptxas treats the last of several call sites differently, so the loop must be unrolled.
template <bool push(const gpuvec_sink &, unsigned)> __global__ static void offer_densely(offer o)
{
    unsigned first = o.first + thread_in_grid() * DENSE_SITES;

#pragma unroll
    for (unsigned i = 0; i < DENSE_SITES; i++) {
        if (chosen(o, first + i))
            judge(o, first + i, push(o.sinks[0], first + i));
    }
}

__device__ inline bool push_item(const gpuvec_sink &sink, unsigned n)
{
    return gpuvec_push(sink, n);
}

__device__ inline bool push_in_group(const gpuvec_sink &sink, unsigned n)
{
    unsigned group = __activemask(), rank = __popc(group & ((1U << threadIdx.x % 32) - 1));
    unsigned *slots = rank == 0 ? gpuvec_claim<unsigned>(sink, __popc(group)) : nullptr;

    slots = reinterpret_cast<unsigned *>(__shfl_sync(
        group, reinterpret_cast<unsigned long long>(slots), __ffs(static_cast<int>(group)) - 1));
    if (slots)
        slots[rank] = n;
    return slots;
}

// Whether a shuffle after the call, over the group from before it, reads from that group's leader.
template <class Call> __device__ inline bool shuffles_after(Call call)
{
    unsigned group = __activemask();
    int leader = __ffs(static_cast<int>(group)) - 1;
    bool kept = call();

    return __shfl_sync(group, kept ? threadIdx.x % 32 : 32, leader) ==
           static_cast<unsigned>(leader);
}

__device__ inline bool push_then_shuffle(const gpuvec_sink &sink, unsigned n)
{
    return shuffles_after([&] { return gpuvec_push(sink, n); });
}

// All but one of a block's items overflow the buffer, and so may wait.
__global__ static void offer_overflow(offer o)
{
    __shared__ gpuvec_buffer<unsigned, 1> buffer;
    unsigned first = o.first + thread_in_grid() * DENSE_SITES;

    buffer.open();
#pragma unroll
    for (unsigned i = 0; i < DENSE_SITES; i++) {
        auto push = [&] {
            buffer.push(o.sinks[0], first + i);
            return true;
        };

        if (chosen(o, first + i))
            judge(o, first + i, shuffles_after(push));
    }
    buffer.flush(o.sinks[0]);
}

__global__ static void claim_bytes(offer o)
{
    judge(o, thread_in_grid(), gpuvec_claim<char>(o.sinks[0], o.count));
}

__global__ static void push_ones(offer o)
{
    char items[16];
    bool keep[16];

    for (int i = 0; i < 16; i++) {
        items[i] = 1;
        keep[i] = true;
    }
    gpuvec_push_block(o.sinks[0], items, keep);
}

// Blocks of 64 threads or more overflow it, and the smallest never do.
template <class T> __global__ static void __launch_bounds__(1024) offer_buffered(offer o)
{
    __shared__ gpuvec_buffer<T, 75> buffer;

    buffer.open();
    for (unsigned base = o.first + block_in_grid() * block_size() * 3; base < o.end;
         base += grid_size() * 3) {
        unsigned first = base + thread_in_block() * 3;

        for (unsigned n = first; n < first + 3; n++) {
            if (chosen(o, n))
                buffer.push(o.sinks[0], T(n));
        }
        bool all_kept = buffer.flush(o.sinks[0]);
        for (unsigned n = first; n < first + 3; n++) {
            if (chosen(o, n))
                o.verdicts[n] = all_kept ? ACCEPTED : UNSURE;
        }
    }
}

template <class T> __device__ static T *slots_at(const gpuvec_sink &sink, size_t row)
{
    return row == GPUVEC_REFUSED ? nullptr : static_cast<T *>(sink.data) + row;
}

template <class T> __global__ static void __launch_bounds__(1024) offer_indices(offer o)
{
    for (unsigned n = o.first + thread_in_grid() * CLAIM_GROUP; n < o.end;
         n += grid_size() * CLAIM_GROUP)
        fill_group(o, n, slots_at<T>(o.sinks[0], gpuvec_claim_index(o.sinks[0], group_size(o, n))));
}

template <class T> __global__ static void __launch_bounds__(1024) offer_in_order(offer o)
{
    unsigned n = o.first + thread_in_grid() * CLAIM_GROUP;

    __nanosleep((block_in_grid() * 0x9e3779b1U >> 8) % 4096); // so that blocks claim out of order
    fill_group(o, n, slots_at<T>(o.sinks[0], gpuvec_claim_ordered(o.sinks[0], group_size(o, n))));
}

__device__ inline bool push_at_index(const gpuvec_sink &sink, unsigned n)
{
    unsigned *slot = slots_at<unsigned>(sink, gpuvec_claim_index(sink, 1));

    if (slot)
        *slot = n;
    return slot;
}

__global__ static void claim_bytes_in_order(offer o)
{
    if (block_in_grid() + 1 != o.absent)
        judge(o, thread_in_grid(), gpuvec_claim_ordered(o.sinks[0], o.count) != GPUVEC_REFUSED);
}

__global__ static void claim_bytes_mixed(offer o)
{
    if (block_in_grid() == 1 && thread_in_block() == 0) {
        const auto *first_turn = o.sinks[0].counters->order.turns;

        for (unsigned tries = 0; tries < 1000000 && !gpuvec_detail::peek_on_device(first_turn);
             tries++)
            __nanosleep(1000);
        gpuvec_claim_index(o.sinks[0], 1);
    }
    judge(o, thread_in_grid(), gpuvec_claim_ordered(o.sinks[0], o.count) != GPUVEC_REFUSED);
}

__global__ static void truncate_sink(offer o)
{
    size_t *sizes = reinterpret_cast<size_t *>(o.verdicts);
    size_t before = gpuvec_sink_size(o.sinks[0]);

    gpuvec_sink_truncate(o.sinks[0], o.count);
    if (sizes) {
        sizes[0] = before;
        sizes[1] = gpuvec_sink_size(o.sinks[0]);
    }
}

// The grid is fixed, as in a graph, so each thread takes a share of however many words there are.
__global__ static void split_words(offer o)
{
    size_t size = gpuvec_sink_size(o.sinks[1]);
    size_t first = size * thread_in_grid() / grid_size();
    size_t count = size * (thread_in_grid() + 1) / grid_size() - first;
    unsigned *to = slots_at<unsigned>(o.sinks[0], gpuvec_claim_ordered(o.sinks[0], 2 * count));

    for (unsigned i = 0; to && i < 2 * count; i++)
        to[i] = 2 * static_cast<const unsigned *>(o.sinks[1].data)[first + i / 2] + i % 2;
}

typedef void kernel_type(offer);

template <class T> static kernel_type *kernel_for_items(push_call call)
{
    switch (call) {
    case BY_ITEM:
        return offer_items<T>;
    case BY_CLAIM:
        return offer_claims<T>;
    case BY_BLOCK:
        return offer_blocks<T>;
    case BY_ITEM_DENSELY:
        return offer_densely<push_item>;
    case BY_GROUP_DENSELY:
        return offer_densely<push_in_group>;
    case BY_ITEM_IN_GROUP:
        return offer_densely<push_then_shuffle>;
    case BY_BUFFER_IN_GROUP:
        return offer_overflow;
    case CLAIM_BYTES:
        return claim_bytes;
    case PUSH_ONES:
        return push_ones;
    case BY_BUFFER:
        return offer_buffered<T>;
    case BY_INDEX:
        return offer_indices<T>;
    case BY_ORDER:
        return offer_in_order<T>;
    case BY_INDEX_DENSELY:
        return offer_densely<push_at_index>;
    case CLAIM_BYTES_IN_ORDER:
        return claim_bytes_in_order;
    case CLAIM_BYTES_MIXED:
        return claim_bytes_mixed;
    case TRUNCATE:
        return truncate_sink;
    case SPLIT:
        return split_words;
    default:
        return nullptr;
    }
}

#include "../dict/insertions.cuh"

static kernel_type *kernel_for(const offer &o)
{
    if (o.call == INSERT_KEYS)
        return kernel_for_keys(o.inserting.key_size);
    return o.words == 3 ? kernel_for_items<Triple>(o.call) : kernel_for_items<unsigned>(o.call);
}
