// SPDX-License-Identifier: MIT
// Thousands of arrays: what each costs should not depend on how many there are.
#include "bench.cuh"

#include <gpuvec-private.h>
#include <gpuvec.cuh>

constexpr unsigned items_each = 1000, threads = 256;

__global__ static void scatter(const gpuvec_sink *sinks, unsigned count)
{
    unsigned n = blockIdx.x * threads + threadIdx.x;

    if (n < count * items_each)
        gpuvec_push(sinks[n % count], n / count);
}

// Ends when the host says so, or after ten seconds.
__global__ static void keep_busy(const volatile int *stop)
{
    for (unsigned i = 0; i < 100000 && !*stop; i++)
        __nanosleep(100000);
}

static size_t wrong_items(gpuvec *v)
{
    unsigned items[items_each], sum = 0;

    if (gpuvec_size(v) != items_each)
        return 1;
    check(gpuvec_read(v, 0, items_each, items, nullptr));
    for (unsigned item : items)
        sum += item;
    return sum != items_each * (items_each - 1) / 2;
}

// Opens a push on each of the empty arrays, scatters items into all with one kernel, and ends them.
static Result time_pushes(unsigned count, size_t &wrong)
{
    std::vector<gpuvec *> arrays(count);
    std::vector<gpuvec_sink> sinks(count);
    Buffer<gpuvec_sink> for_kernel(count);
    auto push = [&] {
        for (unsigned i = 0; i < count; i++)
            check(gpuvec_push_begin(arrays[i], &sinks[i], nullptr));
        check(cudaMemcpy(for_kernel, sinks.data(), count * sizeof sinks[0], cudaMemcpyDefault));
        scatter<<<(count * items_each + threads - 1) / threads, threads>>>(for_kernel, count);
        for (gpuvec *v : arrays)
            wrong += gpuvec_push_end(v, nullptr, nullptr) != GPUVEC_OK;
    };
    auto create = [&] {
        for (gpuvec *&v : arrays)
            v = new_array(sizeof(unsigned));
    };
    auto compare = [&] {
        for (gpuvec *v : arrays) {
            wrong += wrong_items(v);
            destroy(v);
        }
    };

    return time_alone({push, create, compare}, 1);
}

// Creates small arrays and destroys them without a wait, every other one behind a busy stream.
// The memory is what is not free yet while that stream is still busy.
static Result time_brief_lives(unsigned count)
{
    cudaStream_t streams[2];
    size_t held = 0;
    int *stop;

    check(cudaMallocHost(&stop, sizeof *stop));
    for (cudaStream_t &stream : streams)
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    Result time = time_alone({[&] {
                                 *stop = 0;
                                 keep_busy<<<1, 1, 0, streams[0]>>>(stop);
                                 for (unsigned i = 0; i < count; i++) {
                                     gpuvec *v = new_array(1);

                                     check(gpuvec_reserve(v, 1, streams[i % 2]));
                                     check(gpuvec_destroy_async(v, streams[i % 2]));
                                 }
                                 held = gpuvec_private_bytes_deferred(gpu);
                                 *stop = 1;
                                 check(gpuvec_device_trim(gpu));
                             }},
                             1);
    for (cudaStream_t stream : streams)
        check(cudaStreamDestroy(stream));
    check(cudaFreeHost(stop));
    return {time, held};
}

static void bench_many()
{
    size_t wrong = 0;
    Result few = time_pushes(600, wrong), many = time_pushes(4800, wrong);

    report("4,800 open pushes, one kernel", many, "600", few, {Target::time_at_most, 16}, wrong);
    few = time_brief_lives(2000);
    many = time_brief_lives(20000);
    report("20,000 destroy_async, half busy", many, "2,000", few, {Target::time_at_most, 20}, 0);
}

static const Group many_group("many", bench_many);
