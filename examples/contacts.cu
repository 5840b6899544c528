// SPDX-License-Identifier: MIT
// A contact code with no capacity, whose whole step is one graph. That includes CUB's sort, which
// wants its count on the host, although only the device knows it. It needs CUDA 12.8.
//
//     nvcc -O2 -std=c++17 -arch=native contacts.cu $(pkg-config --cflags --libs gpuvec) -o contacts
#include "contacts.cuh"
#include "example.cuh"

#if CUDART_VERSION < 12080
#error "gpuvecxx::size_switch needs CUDA 12.8 or newer"
#endif

using namespace contacts;

constexpr int steps = 50, swelling = 20;

__global__ static void swell(int *reach)
{
    *reach += swelling;
}

int main()
try {
    cudaStream_t stream = cudaStreamPerThread;
    gv::device gpu(0);
    gv::vector<int> reach(gpu, stream), pressure(gpu, stream);
    Contacts found(gpu, stream);
    gv::size_switch<unsigned, unsigned, int, int> sorter(gpu, stream);
    cudaGraph_t graph;

    reach.resize(1);
    pressure.resize(spheres);
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    swell<<<1, 1, 0, stream>>>(reach.data());
    find(found, reach.data());
    sorter.capture(found.sink(), [&](size_t count, cudaStream_t on) {
        auto scratch = [&](size_t bytes) { return sorter.scratch(bytes); };

        check(sort_and_press(found, sorter.sink(), count, pressure.data(), scratch, on));
    });
    check(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t step = instantiate(graph);

    check(cudaGraphLaunch(step, stream));
    size_t first = found.sync();
    for (int i = 1; i < steps; i++)
        check(cudaGraphLaunch(step, stream));
    found.sync();
    sorter.sync(); // Both throw if they were refused any rows.
    check(cudaGraphExecDestroy(step));

    std::vector<int> pressures = pressure.to_host();
    size_t expected = 0;
    bool right = true;
    for (unsigned sphere = 0; sphere < spheres; sphere++) {
        int sum = 0;

        visit(sphere, steps * swelling, [&](unsigned, int overlap) {
            sum += overlap;
            expected++;
        });
        right &= pressures[sphere] == sum;
    }
    right &= found.size() == expected;
    printf("from %zu to %zu contacts, in %zu MiB: %s\n", first, found.size(),
           (found.bytes_held() + sorter.bytes_held()) >> 20, right ? "right" : "WRONG");
    return !right;
} catch (const gv::error &error) {
    fail(error.what());
}
