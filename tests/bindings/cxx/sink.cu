// SPDX-License-Identifier: MIT
// gpuvec.hpp under nvcc: what a typed sink rejects, and each of its calls in a kernel.
#include "expect.hpp"

#include <algorithm>
#include <cuda_fp16.h>
#include <numeric>

template <class Call, class... Arguments>
constexpr bool takes = std::is_invocable_v<Call, Arguments...>;

#define CALL_OF(member) \
    struct Call_##member { \
        template <class Object, class... Arguments> \
        __host__ __device__ auto operator()(Object &&object, Arguments &&...arguments) const \
            -> decltype(object.member(arguments...)); \
    }
CALL_OF(push);
CALL_OF(put);
CALL_OF(push_block);

static_assert(std::is_same_v<gv::vector<__half2>::value_type, __half2>);
static_assert(takes<Call_push, gv::sink<int>, int>);
static_assert(!takes<Call_push, gv::sink<int>, float>, "of the same size, which C would store");
static_assert(!takes<Call_push, gv::sink<int>, unsigned>);
static_assert(!takes<Call_push, gv::sink<int>, int, int>);
static_assert(takes<Call_push, gv::sink<int, char>, int, char>);
static_assert(!takes<Call_push, gv::sink<int, char>, char, int>);
static_assert(!takes<Call_push, gv::sink<int, char>, int>);
static_assert(takes<Call_put, gv::sink<int, char>, int, int, char>);
static_assert(!takes<Call_put, gv::sink<int, char>, int, int, int>);
static_assert(takes<Call_push_block, gv::sink<int>, int (&)[2], bool (&)[2]>);
static_assert(!takes<Call_push_block, gv::sink<int>, float (&)[2], bool (&)[2]>);
static_assert(!takes<Call_push_block, gv::sink<int, int>, int (&)[2], bool (&)[2]>);
static_assert(takes<Call_push, gv::buffer<int, 8>, gv::sink<int>, int>);
static_assert(!takes<Call_push, gv::buffer<int, 8>, gv::sink<int>, float>);
static_assert(!takes<Call_push, gv::buffer<int, 8>, gv::sink<float>, int>);
static_assert(std::is_same_v<decltype(std::declval<const gv::vector<int>>().end()),
                             thrust::device_ptr<const int>>);

constexpr int blocks = 4096, threads = 256, count = blocks * threads;

__device__ static int me()
{
    return static_cast<int>(blockIdx.x * threads + threadIdx.x);
}

__global__ void push_rows(gv::sink<int, char, double> sink)
{
    sink.push(me(), static_cast<char>(me() % 100), me() * 0.5);
}

__global__ void push_in_order(gv::sink<int> sink)
{
    size_t index = sink.claim_ordered(1);

    if (index != GPUVEC_REFUSED)
        sink.put(index, me());
}

__global__ void push_in_two_ways(gv::sink<int> sink)
{
    __shared__ gv::buffer<int, 64> buffer;

    buffer.open();
    if (me() % 2)
        buffer.push(sink, me());
    else
        sink.push(me());
    buffer.flush(sink);
}

__global__ void push_late(gv::sink<int> sink)
{
    for (int i = 0; i < 100; i++)
        __nanosleep(100000);
    sink.push(me());
}

__global__ void halve(gv::sink<int> sink)
{
    sink.truncate(sink.size() / 2);
    sink.data()[0] = -1;
}

static bool counts_up(const std::vector<int> &numbers)
{
    std::vector<int> expected(count);

    std::iota(expected.begin(), expected.end(), 0);
    return numbers == expected;
}

static bool has_each_once(std::vector<int> numbers)
{
    std::sort(numbers.begin(), numbers.end());
    return counts_up(numbers);
}

static void columns_stay_in_step(const gv::device &gpu)
{
    gv::vector<int> a(gpu);
    gv::vector<char> b(gpu);
    gv::vector<double> c(gpu);

    push_rows<<<blocks, threads>>>(gv::push(a, b, c).sink());

    auto numbers = a.to_host();
    auto bytes = b.to_host();
    auto halves = c.to_host();
    EXPECT(has_each_once(numbers));
    for (size_t i = 0; i < count; i++)
        EXPECT(bytes.at(i) == numbers[i] % 100 && halves.at(i) == numbers[i] * 0.5);
}

static void an_open_push_orders_and_truncates(const gv::device &gpu)
{
    gv::vector<int> v(gpu);
    gv::push push(v);

    push.order(blocks);
    push_in_order<<<blocks, threads>>>(push.sink());
    push.sync();
    EXPECT(counts_up(v.to_host()));
    halve<<<1, 1>>>(push.sink());
    push.end();
    EXPECT(v.size() == count / 2 && *v.begin() == -1 && *(v.end() - 1) == count / 2 - 1);
}

static void a_refusal_is_thrown(const gv::device &gpu)
{
    gv::vector<int> whole(gpu), small(gpu, gv::options().max_size(1000));
    size_t refused = 0;

    push_in_two_ways<<<blocks, threads>>>(gv::push(whole).sink());
    EXPECT(has_each_once(whole.to_host()));
    try {
        gv::push push(small);

        push_in_two_ways<<<blocks, threads>>>(push.sink());
    } catch (const gv::refusal &refusal) {
        refused = refusal.count();
    }
    EXPECT(small.size() <= 1000 && small.size() + refused == count);
}

// Its destructor waits for every stream, and the kernel that it waits for still needs memory.
static void a_vector_goes_while_another_grows(const gv::device &gpu)
{
    cudaStream_t stream;

    EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
    gv::vector<int> v(gpu, stream);
    gv::push push(v);

    {
        const gv::vector<int> brief(1);

        push_late<<<blocks, threads, 0, v.stream()>>>(push.sink());
    }
    push.end();
    EXPECT(has_each_once(v.to_host()));
}

int main()
try {
    gv::device gpu(0);

    columns_stay_in_step(gpu);
    an_open_push_orders_and_truncates(gpu);
    a_refusal_is_thrown(gpu);
    a_vector_goes_while_another_grows(gpu);
    std::puts("typed sinks: right");
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
