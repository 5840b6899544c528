// SPDX-License-Identifier: MIT
// Lines of varying length, filtered in order in one pass; beside count, scan, allocate and write.
#include "bench.cuh"

#include <gpuvec.cuh>

#include <cub/device/device_scan.cuh>

// Lines have 16 to 176 bytes, 1.5 GiB in all. Those that hold a '!' are kept: about one in three.
constexpr unsigned lines = 1 << 24, longest = 176, threads = 512, blocks = lines / threads;

struct Text {
    const unsigned char *bytes;
    const unsigned *starts; // and one more for the end
};

__global__ static void choose_lengths(unsigned *bits)
{
    unsigned line = blockIdx.x * threads + threadIdx.x;

    bits[line] = 16 + bits[line] % (longest - 15);
}

// The line's length if it is kept, and otherwise 0. It is searched 8 bytes at a time.
__device__ static unsigned kept_length(Text text, unsigned line)
{
    const auto *words = reinterpret_cast<const unsigned long long *>(text.bytes);
    const unsigned long long ones = 0x0101010101010101, low_bits = 0x7f * ones;
    unsigned start = text.starts[line], last = text.starts[line + 1] - 1;
    unsigned long long inside = ~0ULL << start % 8 * 8, found = 0;

    for (unsigned word = start / 8; word <= last / 8; word++, inside = ~0ULL) {
        unsigned long long differs = words[word] ^ '!' * ones;

        if (word == last / 8)
            inside &= ~0ULL >> (7 - last % 8) * 8;
        found |= ~(((differs & low_bits) + low_bits) | differs | low_bits) & inside;
    }
    return found ? last + 1 - start : 0;
}

// The warp copies its threads' lines together, one after the other.
__device__ static void copy_lines(Text text, unsigned line, unsigned length, unsigned char *output,
                                  size_t position)
{
    unsigned start = text.starts[line];

    for (unsigned left = __ballot_sync(~0U, length != 0); left; left &= left - 1) {
        int owner = __ffs(static_cast<int>(left)) - 1;
        const unsigned char *from = text.bytes + __shfl_sync(~0U, start, owner);
        unsigned char *to = output + __shfl_sync(~0U, position, owner);
        unsigned count = __shfl_sync(~0U, length, owner);

        for (unsigned i = threadIdx.x % 32; i < count; i += 32)
            to[i] = __ldg(from + i);
    }
}

__global__ static void __launch_bounds__(threads)
    filter_in_order(Text text, unsigned char *output, gpuvec_sink sink)
{
    unsigned line = blockIdx.x * threads + threadIdx.x, length = kept_length(text, line);
    size_t position = gpuvec_claim_ordered(sink, length);

    copy_lines(text, line, position == GPUVEC_REFUSED ? 0 : length, output, position);
}

__global__ static void __launch_bounds__(threads) count_lines(Text text, unsigned *lengths)
{
    unsigned line = blockIdx.x * threads + threadIdx.x;

    lengths[line] = kept_length(text, line);
}

__global__ static void __launch_bounds__(threads)
    write_lines(Text text, const unsigned *positions, unsigned char *output)
{
    unsigned line = blockIdx.x * threads + threadIdx.x;

    copy_lines(text, line, positions[line + 1] - positions[line], output, positions[line]);
}

static void sum_before_each(void *scratch, unsigned *values)
{
    size_t bytes = 16 * MiB;

    check(cub::DeviceScan::ExclusiveSum(scratch, bytes, values, lines + 1));
}

static void bench_lines()
{
    Buffer<unsigned char> bytes(size_t{lines} * longest);
    Buffer<unsigned> starts(lines + 1), positions(lines + 1);
    Buffer<> scratch(16 * MiB);
    const Text text{bytes, starts};
    unsigned char *output;
    size_t wrong = 0;
    unsigned total;
    gpuvec *v;

    randomize(bytes, size_t{lines} * longest, 8);
    randomize(starts, lines * sizeof(unsigned), 9);
    choose_lengths<<<blocks, threads>>>(starts);
    sum_before_each(scratch, starts);
    auto two_passes = [&] {
        count_lines<<<blocks, threads>>>(text, positions);
        sum_before_each(scratch, positions);
        check(cudaMemcpy(&total, positions + lines, sizeof total, cudaMemcpyDeviceToHost));
        check(cudaMalloc(&output, total));
        write_lines<<<blocks, threads>>>(text, positions, output);
    };
    auto one_pass = [&] {
        gpuvec_sink sink;

        check(gpuvec_push_begin(v, &sink, nullptr));
        check(gpuvec_push_order(v, blocks, nullptr));
        filter_in_order<<<blocks, threads>>>(text, static_cast<unsigned char *>(gpuvec_data(v)),
                                             sink);
        check(gpuvec_push_end(v, nullptr, nullptr));
    };
    two_passes();
    unsigned char *expected = output;
    auto compare = [&] {
        wrong += gpuvec_size(v) != total || differences(gpuvec_data(v), expected, total) != 0;
        destroy(v);
    };
    auto times = time_in_turn({{two_passes, {}, [&] { check(cudaFree(output)); }},
                               {one_pass, [&] { v = new_array(1); }, compare}},
                              9);
    report("lines in order, claim_ordered", times[1], "count, scan and write", {times[0], total},
           {Target::speed_at_least, 1}, wrong);
    check(cudaFree(expected));
}

static const Group lines_group("lines", bench_lines);
