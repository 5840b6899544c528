// SPDX-License-Identifier: MIT
// The example's neighbour list in one pass, beside the same search run twice: to count, then to
// fill.
#include "../../examples/pairs.cuh"
#include "bench.cuh"

#include <cub/device/device_scan.cuh>

constexpr unsigned count = 1 << 19, blocks = count / pair_threads;
constexpr float cutoff = 20; // about 16 neighbours each

__global__ static void place_points(float4 *points)
{
    auto *bits =
        reinterpret_cast<uint4 *>(points + size_t{blockIdx.x} * pair_threads + threadIdx.x);

    *reinterpret_cast<float4 *>(bits) = {float(bits->x % 1024), float(bits->y % 1024),
                                         float(bits->z % 1024), 0};
}

__global__ static void count_pairs(const float4 *points, unsigned *counts)
{
    unsigned found = 0;

    each_neighbour(points, count, cutoff, [&](Pair) { found++; });
    counts[blockIdx.x * pair_threads + threadIdx.x] = found;
}

__global__ static void fill_pairs(const float4 *points, const unsigned *starts, Pair *pairs)
{
    pairs += starts[blockIdx.x * pair_threads + threadIdx.x];
    each_neighbour(points, count, cutoff, [&](Pair pair) { *pairs++ = pair; });
}

static void bench_pairs()
{
    Buffer<unsigned> starts(count + 1);
    Buffer<float4> points(count);
    unsigned long long expected = 0;
    Buffer<> scratch(MiB);
    size_t wrong = 0;
    unsigned total;
    Pair *pairs;
    gpuvec *v;

    randomize(points, count * sizeof(float4), 7);
    place_points<<<blocks, pair_threads>>>(points);
    auto two_passes = [&] {
        size_t bytes = MiB;

        count_pairs<<<blocks, pair_threads>>>(points, starts);
        check(cub::DeviceScan::ExclusiveSum(scratch, bytes, static_cast<unsigned *>(starts),
                                            count + 1));
        check(cudaMemcpy(&total, starts + count, sizeof total, cudaMemcpyDeviceToHost));
        check(cudaMalloc(&pairs, total * sizeof(Pair)));
        fill_pairs<<<blocks, pair_threads>>>(points, starts, pairs);
    };
    auto one_pass = [&] {
        gpuvec_sink sink;

        check(gpuvec_push_begin(v, &sink, nullptr));
        push_pairs<<<blocks, pair_threads>>>(points, count, cutoff, sink);
        check(gpuvec_push_end(v, nullptr, nullptr));
    };
    auto note_answer = [&] {
        expected = checksum(pairs, total * sizeof(Pair));
        check(cudaFree(pairs));
    };
    auto check_answer = [&] {
        wrong +=
            gpuvec_size(v) != total || checksum(gpuvec_data(v), total * sizeof(Pair)) != expected;
        destroy(v);
    };
    auto times = time_in_turn({{two_passes, {}, note_answer},
                               {one_pass, [&] { v = new_array(sizeof(Pair)); }, check_answer}},
                              5);
    report("pairs among 524,288 points", times[1], "count, then fill",
           {times[0], total * sizeof(Pair)}, {Target::speed_at_least, 1.7}, wrong);
}

static const Group pairs_group("pairs", bench_pairs);
