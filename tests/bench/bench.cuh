// SPDX-License-Identifier: MIT
// What the benchmarks share: errors, buffers, timing and the table.
#pragma once

#include "base/timing.h"

#include <probe/probe.h>

#include <cuda_runtime.h>
#include <functional>
#include <string>
#include <vector>

constexpr size_t KiB = size_t{1} << 10, MiB = size_t{1} << 20, GiB = size_t{1} << 30;

extern gpuvec_device *gpu;

void check(cudaError_t error);
void check(gpuvec_status status);

// Plain device memory, for the peers and for inputs.
template <class T = char> class Buffer
{
  public:
    explicit Buffer(size_t count)
    {
        check(cudaMalloc(&data, count * sizeof(T)));
    }
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;
    ~Buffer()
    {
        check(cudaFree(data));
    }
    operator T *() const
    {
        return data;
    }

  private:
    T *data = nullptr;
};

gpuvec *new_array(size_t element_size, gpuvec_storage storage = GPUVEC_STORAGE_MAPPED);

// In the step after a timed one, this also notes the memory that the array held.
void destroy(gpuvec *v);

// Lets the driver finish its work on memory that was freed: see docs/performance.md.
void settle();

// What `queue` puts on the stream, as a graph that can be launched.
cudaGraphExec_t captured(cudaStream_t stream, const std::function<void()> &queue);

// Random bits, in which no f16, bf16, f32 or f64 is an infinity or a NaN.
void randomize(void *memory, size_t bytes, unsigned seed);
// The 4-byte words that differ.
size_t differences(const void *a, const void *b, size_t bytes);
// Of 4-byte words in any order.
unsigned long long checksum(const void *memory, size_t bytes);

// A way to do the work. The device is idle when work() starts, and the time includes its finishing.
struct Way {
    std::function<void()> work;
    std::function<void()> before = nullptr;
    std::function<void()> after = nullptr;
    int repeats = 1; // of work() in one timing; the result is for one
    size_t held = 0;
};

struct Result : timing {
    Result(timing time = {}, size_t bytes = 0) : timing(time), held(bytes)
    {
    }

    size_t held; // the most bytes that the output took, or 0 if that is not of interest
};

std::vector<Result> time_in_turn(std::vector<Way> ways, size_t rounds);
Result time_alone(const Way &way, size_t rounds);

struct Target {
    enum {
        none,
        speed_at_least, // times the peer's speed
        time_at_most    // times the peer's time
    } kind;
    double ratio;
};

void report(const std::string &work, Result ours, const char *peer, Result theirs, Target target,
            size_t wrong);
void report_share(const std::string &work, double share, bool at_least, double target,
                  size_t wrong);

// A file adds a group of rows by defining one of these.
struct Group {
    Group(const char *its_name, void (*its_run)()) noexcept;

    const char *name;
    void (*run)();
};
