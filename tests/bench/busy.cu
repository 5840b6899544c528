// SPDX-License-Identifier: MIT
// Appending from the host while a long kernel keeps a stream busy.
#include "bench.cuh"

#include <cstring>

__device__ static unsigned long long now()
{
    unsigned long long time;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__global__ static void stay_busy(unsigned long long nanoseconds)
{
    for (unsigned long long start = now(); now() - start < nanoseconds;)
        __nanosleep(1000);
}

// The time is the host's alone, so it does not include the kernel's.
struct Trial {
    cudaStream_t busy, stream;
    size_t backlog;
    gpuvec *v, *other;
    size_t wrong, held;
};

constexpr size_t appends = 500, piece = 64;
static char source[2 * MiB];

static int start_kernel(void *argument)
{
    Trial &t = *static_cast<Trial *>(argument);

    check(gpuvec_reserve(t.v = new_array(1), 1, nullptr));
    check(gpuvec_reserve(t.other = new_array(1), t.backlog, nullptr));
    if (t.busy)
        stay_busy<<<1, 1, 0, t.busy>>>(300000000);
    for (size_t done = 0; done < t.backlog; done += sizeof source)
        check(gpuvec_append(t.other, source, sizeof source, t.busy));
    return 0;
}

static int append_all(void *argument)
{
    Trial &t = *static_cast<Trial *>(argument);

    for (size_t i = 0; i < appends; i++)
        check(gpuvec_append(t.v, source + i * piece, piece, t.stream));
    if (t.stream != t.busy)
        check(gpuvec_sync(gpu, t.stream));
    return 0;
}

static int verify(void *argument)
{
    Trial &t = *static_cast<Trial *>(argument);
    std::vector<char> found(appends * piece);

    check(cudaDeviceSynchronize());
    check(gpuvec_read(t.v, 0, found.size(), found.data(), nullptr));
    t.wrong += memcmp(found.data(), source, found.size()) != 0;
    t.held = gpuvec_bytes_held(t.v);
    check(gpuvec_destroy(t.v, nullptr));
    check(gpuvec_destroy(t.other, nullptr));
    return 0;
}

static void bench_busy()
{
    cudaStream_t a, b;

    for (size_t i = 0; i < sizeof source; i++)
        source[i] = static_cast<char>(i * i / 7);
    check(cudaStreamCreateWithFlags(&a, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking));
    Trial cases[] = {{nullptr, a}, {a, a}, {b, a, 32 * MiB}};
    Result times[3];

    for (size_t i = 0; i < 3; i++) {
        trial one = {start_kernel, append_all, verify, &cases[i]};

        time_trials(&one, 1, 3, &times[i]);
        times[i].held = cases[i].held;
    }
    report("500 appends behind 300 ms", times[1], "on an idle stream", times[0],
           {Target::time_at_most, 0}, cases[0].wrong + cases[1].wrong);
    report("the same beside a full stream", times[2], "on an idle stream", times[0],
           {Target::time_at_most, 0}, cases[2].wrong);
    check(cudaStreamDestroy(a));
    check(cudaStreamDestroy(b));
}

static const Group busy_group("busy", bench_busy);
