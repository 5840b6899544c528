// SPDX-License-Identifier: MIT
// The cost of a small round of pushing, through the host and inside a graph.
#include "bench.cuh"

#include <gpuvec.cuh>

constexpr unsigned count = 100;

__global__ static void push_own_index(gpuvec_sink sink)
{
    gpuvec_push(sink, threadIdx.x);
}

__global__ static void count_by_hand(unsigned *output, unsigned *counter)
{
    output[atomicAdd(counter, 1)] = threadIdx.x;
}

// A simulation's step: it reads one array, fills the next from it, and empties the third.
__global__ static void step(gpuvec_sink last, const unsigned *items, gpuvec_sink next,
                            gpuvec_sink spare)
{
    if (threadIdx.x < gpuvec_sink_size(last))
        gpuvec_push(next, items[threadIdx.x] + 1);
    if (threadIdx.x == 0)
        gpuvec_sink_truncate(spare, 0);
}

constexpr unsigned graph_rounds = 999;

static cudaGraphExec_t capture_rounds(gpuvec *const (&arrays)[3], const gpuvec_sink (&sinks)[3])
{
    return captured(cudaStreamPerThread, [&] {
        for (unsigned i = 0; i < graph_rounds; i++)
            step<<<1, count, 0, cudaStreamPerThread>>>(
                sinks[i % 3], static_cast<unsigned *>(gpuvec_data(arrays[i % 3])),
                sinks[(i + 1) % 3], sinks[(i + 2) % 3]);
    });
}

static Result rounds_in_a_graph(size_t &wrong)
{
    std::vector<unsigned> items(count);
    gpuvec_sink sinks[3];
    gpuvec *arrays[3];
    unsigned rounds = 0;

    for (gpuvec *&v : arrays)
        v = new_array(sizeof(unsigned));
    check(gpuvec_resize(arrays[0], count, nullptr));
    for (unsigned i = 0; i < 3; i++)
        check(gpuvec_push_begin(arrays[i], &sinks[i], nullptr));
    cudaGraphExec_t graph = capture_rounds(arrays, sinks);
    Result time = time_alone({[&] {
                                 check(cudaGraphLaunch(graph, nullptr));
                                 rounds += graph_rounds;
                             }},
                             9);
    for (gpuvec *v : arrays)
        check(gpuvec_push_end(v, nullptr, nullptr));
    check(gpuvec_read(arrays[0], 0, count, items.data(), nullptr));
    wrong += gpuvec_size(arrays[0]) != count || items != std::vector<unsigned>(count, rounds);
    for (gpuvec *v : arrays) {
        time.held += gpuvec_bytes_held(v);
        destroy(v);
    }
    check(cudaGraphExecDestroy(graph));
    for (double *seconds : {&time.median, &time.least, &time.most})
        *seconds /= graph_rounds;
    return time;
}

static void bench_rounds()
{
    Buffer<unsigned> output(count), counter(1);
    gpuvec *v = new_array(sizeof(unsigned));
    size_t wrong = 0;
    unsigned *counted;

    check(cudaMallocHost(&counted, sizeof *counted));
    auto round = [&] {
        gpuvec_sink sink;

        check(gpuvec_set_size(v, 0));
        check(gpuvec_push_begin(v, &sink, nullptr));
        push_own_index<<<1, count>>>(sink);
        check(gpuvec_push_end(v, nullptr, nullptr));
        wrong += gpuvec_size(v) != count;
    };
    auto by_hand = [&] {
        check(cudaMemsetAsync(counter, 0, sizeof(unsigned)));
        count_by_hand<<<1, count>>>(output, counter);
        check(cudaMemcpyAsync(counted, counter, sizeof *counted, cudaMemcpyDeviceToHost));
        check(cudaStreamSynchronize(nullptr));
        wrong += *counted != count;
    };
    auto times = time_in_turn({{round, {}, {}, 1000}, {by_hand, {}, {}, 1000}}, 9);
    wrong += checksum(gpuvec_data(v), count * sizeof(unsigned)) !=
             checksum(output, count * sizeof(unsigned));
    times[1].held = (count + 1) * sizeof(unsigned);
    report("a round that pushes 100", {times[0], gpuvec_bytes_held(v)}, "counter read back",
           times[1], {Target::time_at_most, 1.5}, wrong);
    Result in_a_graph = rounds_in_a_graph(wrong);
    report("the same inside a graph", in_a_graph, "counter read back", times[1],
           {Target::speed_at_least, 5}, wrong);
    check(cudaFreeHost(counted));
    check(gpuvec_destroy(v, nullptr));
}

static const Group rounds_group("rounds", bench_rounds);
