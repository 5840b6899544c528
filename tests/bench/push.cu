// SPDX-License-Identifier: MIT
// A filter that pushes its output, beside CUB's selection.
#include "bench.cuh"
#include "filter.cuh"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/transform_iterator.h>

struct CountBelow {
    Below keep;

    __host__ __device__ size_t operator()(unsigned word) const
    {
        return keep(word);
    }
};

__global__ static void __launch_bounds__(threads)
    filter_by_buffer(const unsigned *input, Below below, gpuvec_sink sink)
{
    __shared__ gpuvec_buffer<unsigned, threads * items> buffer;
    alignas(uint4) unsigned mine[items];

    load_items(input, mine);
    buffer.open();
#pragma unroll
    for (unsigned word : mine) {
        if (below(word))
            buffer.push(sink, word);
    }
    buffer.flush(sink);
}

__global__ static void __launch_bounds__(threads)
    filter_by_item(const unsigned *input, Below below, gpuvec_sink sink)
{
    alignas(uint4) unsigned mine[items];

    load_items(input, mine);
#pragma unroll
    for (unsigned word : mine) {
        if (below(word))
            gpuvec_push(sink, word);
    }
}

namespace
{
struct Filter {
    const unsigned *input;
    Below below;
    Buffer<> scratch{64 * MiB};
    Buffer<size_t> device_count{1};
    size_t kept = 0, wrong = 0;
    unsigned long long expected = 0;

    size_t read_count() const
    {
        size_t count;

        check(cudaMemcpy(&count, device_count, sizeof count, cudaMemcpyDeviceToHost));
        return count;
    }

    void select(unsigned *output) const
    {
        size_t bytes = 64 * MiB;

        check(cub::DeviceSelect::If(scratch, bytes, input, output,
                                    static_cast<size_t *>(device_count), words, below));
    }

    // Also finds the right answer, so it runs first.
    Result worst_case_buffer()
    {
        Buffer<unsigned> output(words);
        Result time = time_alone({[&] { select(output); }}, 9);

        kept = read_count();
        expected = checksum(output, kept * sizeof(unsigned));
        return {time, words * sizeof(unsigned)};
    }

    Result count_first()
    {
        unsigned *output;

        Result time = time_alone(
            {[&] {
                 size_t bytes = 64 * MiB;

                 check(cub::DeviceReduce::Sum(
                     scratch, bytes, thrust::make_transform_iterator(input, CountBelow{below}),
                     static_cast<size_t *>(device_count), words));
                 check(cudaMalloc(&output, read_count() * sizeof(unsigned)));
                 select(output);
             },
             {},
             [&] {
                 wrong += checksum(output, kept * sizeof(unsigned)) != expected;
                 check(cudaFree(output));
             }},
            9);

        return {time, kept * sizeof(unsigned)};
    }

    Result push(decltype(filter_by_block) *kernel, size_t rounds, size_t capacity = 0)
    {
        gpuvec_sink sink;
        gpuvec *v;

        return time_alone({[&] {
                               check(gpuvec_push_begin(v, &sink, nullptr));
                               kernel<<<filter_blocks, threads>>>(input, below, sink);
                               check(gpuvec_push_end(v, nullptr, nullptr));
                           },
                           [&] {
                               v = new_array(sizeof(unsigned));
                               check(gpuvec_reserve(v, capacity, nullptr));
                           },
                           [&] {
                               wrong +=
                                   gpuvec_size(v) != kept ||
                                   checksum(gpuvec_data(v), kept * sizeof(unsigned)) != expected;
                               destroy(v);
                           }},
                          rounds);
    }
};
} // namespace

static void bench_push()
{
    const char *cub_select = "cub::DeviceSelect::If";
    Buffer<unsigned> input(words);

    randomize(input, words * sizeof(unsigned), 6);
    Filter half{input, {UINT32_MAX / 2}};
    Result theirs = half.worst_case_buffer(), ours = half.push(filter_by_block, 9);
    Result two_passes = half.count_first(), singly = half.push(filter_by_item, 3);
    report("keep half, push_block", ours, cub_select, theirs, {Target::speed_at_least, 0.9},
           half.wrong);
    report("keep half, push_block", ours, "count, allocate, select", two_passes,
           {Target::speed_at_least, 1.65}, half.wrong);
    report("keep half, push", singly, cub_select, theirs, {Target::time_at_most, 0}, half.wrong);
    ours = half.push(filter_by_buffer, 9, half.kept);
    report("keep half, buffer, reserved", ours, cub_select, theirs, {Target::speed_at_least, 0.8},
           half.wrong);
    ours = half.push(filter_by_buffer, 9);
    report("keep half, buffer", ours, cub_select, theirs, {Target::speed_at_least, 0.7},
           half.wrong);

    Filter few{input, {UINT32_MAX / 1000}};
    theirs = few.worst_case_buffer();
    ours = few.push(filter_by_block, 9);
    singly = few.push(filter_by_item, 9);
    report("keep 1 in 1000, push_block", ours, cub_select, theirs, {Target::speed_at_least, 1.3},
           few.wrong);
    report("keep 1 in 1000, push", singly, cub_select, theirs, {Target::time_at_most, 1.75},
           few.wrong);
    ours = few.push(filter_by_buffer, 9);
    report("keep 1 in 1000, buffer", ours, cub_select, theirs, {Target::speed_at_least, 0},
           few.wrong);
    report_share("keep 1 in 1000: memory held, of CUB's output buffer",
                 double(ours.held) / (words * sizeof(unsigned)), false, 0.05, few.wrong);
}

static const Group push_group("push", bench_push);
