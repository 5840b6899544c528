// SPDX-License-Identifier: MIT
// A program for thrust::device_vector gives the same numbers with only its type changed.
#include "program.hpp"

#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

struct Odd {
    __device__ bool operator()(int n) const
    {
        return n % 2;
    }
};

struct Body {
    float mass = 1;
};

struct thrust_kit {
    cudaStream_t looking;

    static thrust::device_vector<int> make()
    {
        return {};
    }

    std::vector<int> look(const thrust::device_vector<int> &v, size_t first, size_t count) const
    {
        std::vector<int> items(count);

        EXPECT(cudaMemcpyAsync(items.data(), v.data().get() + first, count * sizeof(int),
                               cudaMemcpyDeviceToHost, looking) == cudaSuccess);
        EXPECT(cudaStreamSynchronize(looking) == cudaSuccess);
        return items;
    }
};

static cudaStream_t new_stream()
{
    cudaStream_t stream;

    EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    return stream;
}

// Writes after a tenth of a second.
__global__ static void write_late(int *item, int value)
{
    for (int i = 0; i < 1000; i++)
        __nanosleep(100000);
    *item = value;
}

template <template <class...> class Vector> static void has_thrusts_idioms()
{
    const thrust::counting_iterator<int> counting(0);
    const thrust::host_vector<int> host(3, 7);
    Vector<int> v = host, counted(counting, counting + 1000), standard(std::vector<int>{9, 8, 9});
    const thrust::host_vector<double> wider = v;
    thrust::device_vector<int> theirs = v;
    thrust::host_vector<int> direct(standard);
    Vector<Body> bodies(1);

    EXPECT(v == host && host == v && v == theirs && theirs == v && v == wider);
    EXPECT(v == std::vector<int>(3, 7) && std::vector<int>(3, 8) != v && v != standard);
    EXPECT(direct == standard && (direct = v) == host && (theirs = standard) == standard);
    EXPECT(thrust::reduce(counted.cbegin(), counted.cend()) == 499500 && v.max_size() > 1000);
    thrust::sort(standard.begin(), standard.end());
    standard.erase(thrust::unique(standard.begin(), standard.end()), standard.end());
    EXPECT(standard == std::vector<int>{8, 9} && *standard.erase(standard.begin()) == 9);
    EXPECT(thrust::raw_pointer_cast(&v[2]) - thrust::raw_pointer_cast(v.data()) == 2);
    bodies.resize(2);
    EXPECT(static_cast<Body>(bodies[1]).mass == 1);
    try {
        Vector<int> too_large(size_t{1} << 48);
        EXPECT(false);
    } catch (const std::bad_alloc &) {
        cudaGetLastError();
    }
}

// Thrust frees with cudaFree(), which waits, so programs leave kernels running on their vectors.
template <class Vector> static void outlasts_its_kernels(cudaStream_t stream)
{
    {
        Vector v(1);

        write_late<<<1, 1, 0, stream>>>(thrust::raw_pointer_cast(v.data()), 1);
    }
    EXPECT(cudaStreamQuery(stream) == cudaSuccess);
}

static void sees_earlier_kernels(cudaStream_t stream)
{
    thrust::device_vector<int> theirs(1);
    gv::vector<int> v(gv::device(0), stream);

    write_late<<<1, 1>>>(theirs.data().get(), 5);
    v = theirs;
    EXPECT(v[0] == 5);
    write_late<<<1, 1, 0, stream>>>(v.data(), 6);
    EXPECT(thrust::reduce(v.cbegin(), v.cend()) == 6);
    write_late<<<1, 1, 0, stream>>>(v.data(), 7);
    EXPECT(gv::vector<long>(v) == std::vector<long>{7});
}

// The capture is spoilt, so there is no graph to keep the vector, and a kernel still needs it.
static void may_go_during_a_failed_capture(cudaStream_t stream)
{
    cudaGraph_t graph;

    {
        gv::vector<int> v(gv::device(0), stream);

        v.resize(1);
        write_late<<<1, 1, 0, stream>>>(v.data(), 1);
        EXPECT(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
        EXPECT(cudaStreamQuery(stream) != cudaSuccess);
    }
    EXPECT(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureInvalidated);
    cudaGetLastError();
    EXPECT(cudaStreamSynchronize(stream) == cudaSuccess);
}

static void appends_by_predicate()
{
    const thrust::counting_iterator<int> counting(0);
    const thrust::device_vector<int> theirs(counting, counting + 5);
    const int host[] = {7, 8, 9};
    gv::vector<int> v = theirs;

    v.append_if(theirs.begin(), theirs.end(), Odd());
    v.append_if(host, host + 3, Odd());
    v.append_if(counting + 10, counting + 14, Odd());
    v.append_if(v.begin(), v.begin() + 2, Odd());
    EXPECT(holds(v, {0, 1, 2, 3, 4, 1, 3, 7, 9, 11, 13, 1}));
}

int main()
try {
    cudaStream_t looking = new_stream(), working = new_stream();

    expect_same_programs(thrust_kit{looking}, looking, working, 1 << 25);
    has_thrusts_idioms<thrust::device_vector>();
    has_thrusts_idioms<gv::vector>();
    outlasts_its_kernels<thrust::device_vector<int>>(working);
    outlasts_its_kernels<gv::vector<int>>(working);
    sees_earlier_kernels(working);
    may_go_during_a_failed_capture(working);
    appends_by_predicate();
    std::printf("as Thrust's: right\n");
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
