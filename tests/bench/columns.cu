// SPDX-License-Identifier: MIT
// Four columns that grow from empty, beside the same kernel with all its memory beforehand.
#include "bench.cuh"

#include <gpuvec.cuh>

constexpr unsigned candidates = 1 << 28, threads = 256;
constexpr size_t element_sizes[] = {sizeof(uint4), sizeof(uint2), sizeof(unsigned),
                                    sizeof(unsigned)};

__global__ static void __launch_bounds__(threads)
    keep_odd(const unsigned *input, uint4 *places, uint2 *speeds, unsigned *masses, unsigned *names,
             gpuvec_sink sink)
{
    unsigned name = blockIdx.x * threads + threadIdx.x, word = input[name];

    if (word % 2 == 0)
        return;
    size_t row = gpuvec_claim_index(sink, 1);
    if (row == GPUVEC_REFUSED)
        return;
    places[row] = {word, word + 1, word + 2, word + 3};
    speeds[row] = {~word, word ^ name};
    masses[row] = word;
    names[row] = name;
}

namespace
{
struct Table {
    gpuvec *columns[4];

    void create(size_t capacity)
    {
        for (unsigned i = 0; i < 4; i++) {
            columns[i] = new_array(element_sizes[i]);
            check(gpuvec_reserve(columns[i], capacity, nullptr));
        }
    }

    template <class T> T *data(unsigned column) const
    {
        return static_cast<T *>(gpuvec_data(columns[column]));
    }

    void fill(const unsigned *input)
    {
        gpuvec_sink sink;

        check(gpuvec_push_begin_columns(columns, 4, &sink, nullptr));
        keep_odd<<<candidates / threads, threads>>>(input, data<uint4>(0), data<uint2>(1),
                                                    data<unsigned>(2), data<unsigned>(3), sink);
        check(gpuvec_push_end(columns[0], nullptr, nullptr));
    }

    // Returns a checksum of all that the columns held.
    unsigned long long retire()
    {
        unsigned long long sum = 0;

        for (gpuvec *v : columns) {
            sum = 3 * sum + checksum(gpuvec_data(v), gpuvec_size(v) * gpuvec_element_size(v));
            destroy(v);
        }
        return sum;
    }
};
} // namespace

static void bench_columns()
{
    Buffer<unsigned> input(candidates);
    size_t wrong = 0;
    Table table;

    randomize(input, candidates * sizeof(unsigned), 10);
    table.create(candidates);
    table.fill(input);
    size_t rows = gpuvec_size(table.columns[3]);
    unsigned long long expected = table.retire();

    auto fill = [&] { table.fill(input); };
    auto compare = [&] { wrong += table.retire() != expected; };
    auto times = time_in_turn(
        {{fill, [&] { table.create(0); }, compare}, {fill, [&] { table.create(rows); }, compare}},
        9);
    report("four columns, 4 GiB, from empty", times[0], "all memory beforehand", times[1],
           {Target::speed_at_least, 0.8}, wrong);
}

static const Group columns_group("columns", bench_columns);
