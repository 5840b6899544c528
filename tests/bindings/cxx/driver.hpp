// SPDX-License-Identifier: MIT
// Streams and graphs for a program without CUDA's headers, from the real driver or the fake one.
#pragma once

#include "expect.hpp"

#include <cstdint>
#include <dlfcn.h>

// Calls the driver's function of that name and version, which must succeed.
template <class... Arguments>
void call_driver(const char *name, int version, Arguments... arguments)
{
    using Find = int(const char *, void **, int, uint64_t);
    static auto *const find =
        reinterpret_cast<Find *>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress"));
    const uint64_t null_is_legacy = 1;
    void *function = nullptr;

    EXPECT(find(name, &function, version, null_is_legacy) == 0 && function);
    EXPECT(reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0);
}

// A stream of GPU 0. Unless it is blocking, it and the legacy stream do not wait for each other.
class own_stream
{
  public:
    explicit own_stream(bool blocking = false)
    {
        call_driver("cuDevicePrimaryCtxRetain", 7000, &context_, 0);
        call_driver("cuCtxPushCurrent", 4000, context_);
        call_driver("cuStreamCreate", 2000, &stream_, blocking ? 0U : 1U);
    }

    own_stream(const own_stream &) = delete;
    own_stream &operator=(const own_stream &) = delete;

    ~own_stream()
    {
        call_driver("cuStreamDestroy", 4000, stream_);
        call_driver("cuCtxPopCurrent", 4000, &context_);
        call_driver("cuDevicePrimaryCtxRelease", 11000, 0);
    }

    operator gpuvec_stream() const
    {
        return stream_;
    }

    // Captures the work, and launches its graph once.
    template <class Work> void capture_and_launch(Work work) const
    {
        void *graph = nullptr, *runnable = nullptr;

        call_driver("cuStreamBeginCapture", 10010, stream_, 0);
        work();
        call_driver("cuStreamEndCapture", 10000, stream_, &graph);
        call_driver("cuGraphInstantiateWithFlags", 11040, &runnable, graph, 0ULL);
        call_driver("cuGraphDestroy", 10000, graph);
        call_driver("cuGraphLaunch", 10000, runnable, stream_);
        call_driver("cuStreamSynchronize", 2000, stream_);
        call_driver("cuGraphExecDestroy", 10000, runnable);
    }

  private:
    void *context_ = nullptr;
    gpuvec_stream stream_ = nullptr;
};

// Whether a GPU's memory lies at the address. A stream must exist, so that a context is current.
inline bool is_mapped(const void *address)
{
    int memory_type_attribute = 2;
    unsigned type = 0;
    void *answer = &type;

    call_driver("cuPointerGetAttributes", 7000, 1U, &memory_type_attribute, &answer, address);
    return type != 0;
}
