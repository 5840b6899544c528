// SPDX-License-Identifier: MIT
// Growth in place, beside allocating and copying; and how much of the card growth can fill.
#include "bench.cuh"

#include <algorithm>
#include <unistd.h>

constexpr size_t first_bytes = 256 * KiB, last_bytes = 16 * GiB, word = sizeof(uint64_t);
constexpr size_t rounds = 5;

static size_t next_step(size_t bytes)
{
    return std::min(bytes / 32 * 48, last_bytes);
}

static void write_pattern(void *data, size_t from, size_t to)
{
    gpuvec_pattern pattern = {static_cast<uint64_t *>(data), from / word, (to - from) / word, 0};

    check(gpuvec_private_pattern_write(gpu, &pattern, nullptr));
}

static size_t wrong_words(void *data, size_t bytes)
{
    gpuvec_pattern pattern = {static_cast<uint64_t *>(data), 0, bytes / word, 0};
    gpuvec_fault fault;

    check(gpuvec_private_pattern_check(gpu, &pattern, &fault, nullptr));
    return fault.count;
}

// The first contents must have survived, and all the rest must be usable.
static size_t use_all(void *data)
{
    write_pattern(data, first_bytes, last_bytes);
    return wrong_words(data, last_bytes);
}

__global__ static void copy_vectors(uint4 *to, const uint4 *from, size_t count)
{
    size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;

    if (i < count)
        to[i] = from[i];
}

static timing grow_by_copying(bool pool, const std::function<void()> &pause, size_t &wrong)
{
    auto allocate = [&](size_t bytes) {
        uint4 *data;

        check(pool ? cudaMallocAsync(&data, bytes, nullptr) : cudaMalloc(&data, bytes));
        return data;
    };
    auto release = [&](uint4 *data) {
        check(pool ? cudaFreeAsync(data, nullptr) : cudaFree(data));
    };
    uint4 *data;

    return time_alone(
        {[&] {
             for (size_t bytes = first_bytes; bytes < last_bytes; bytes = next_step(bytes)) {
                 uint4 *larger = allocate(next_step(bytes));

                 copy_vectors<<<(bytes / 16 + 255) / 256, 256>>>(larger, data, bytes / 16);
                 release(data);
                 data = larger;
             }
         },
         [&] {
             write_pattern(data = allocate(first_bytes), 0, first_bytes);
             pause();
         },
         [&] {
             wrong += use_all(data);
             release(data);
         }},
        rounds);
}

static timing grow_in_place(const std::function<void()> &pause, size_t &held, size_t &wrong)
{
    gpuvec *v;

    return time_alone({[&] {
                           for (size_t bytes = first_bytes; bytes < last_bytes;
                                bytes = next_step(bytes))
                               check(gpuvec_reserve(v, next_step(bytes), nullptr));
                       },
                       [&] {
                           check(gpuvec_reserve(v = new_array(1), first_bytes, nullptr));
                           write_pattern(gpuvec_data(v), 0, first_bytes);
                           pause();
                       },
                       [&] {
                           wrong += use_all(gpuvec_data(v));
                           held = gpuvec_bytes_held(v);
                           check(gpuvec_destroy(v, nullptr));
                       }},
                      rounds);
}

static void bench_grow()
{
    uint64_t keep_all = UINT64_MAX;
    size_t held = 0, wrong = 0;
    cudaMemPool_t pool;

    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
    const struct {
        const char *name;
        std::function<void()> pause;
        double targets[2];
    } cases[] = {
        {"grow by 1.5 to 16 GiB", [] {}, {30, 10}},
        {"the same, after 100 ms idle", [] { usleep(100000); }, {}},
        {"the same, driver settled", settle, {}},
    };
    for (const auto &c : cases) {
        timing ours = grow_in_place(c.pause, held, wrong);
        timing plain = grow_by_copying(false, c.pause, wrong);
        timing pooled = grow_by_copying(true, c.pause, wrong);

        check(cudaMemPoolTrimTo(pool, 0));
        report(c.name, ours, "cudaMalloc and copy", plain, {Target::speed_at_least, c.targets[0]},
               wrong);
        report(c.name, ours, "warm pool and copy", pooled, {Target::speed_at_least, c.targets[1]},
               wrong);
    }
    report_share("memory held, of the capacity asked for", double(held) / last_bytes, false, 1.03,
                 wrong);
}

static void fill_card(size_t array_count, size_t step)
{
    std::vector<gpuvec *> arrays(array_count);
    size_t free_bytes, total = 0, wrong = 0;
    gpuvec_status status = GPUVEC_OK;

    check(gpuvec_device_memory(gpu, &free_bytes, nullptr));
    for (gpuvec *&v : arrays)
        v = new_array(1);
    for (size_t i = 0; status == GPUVEC_OK; i++) {
        gpuvec *v = arrays[i % array_count];
        size_t size = gpuvec_size(v);

        status = gpuvec_resize(v, size + step, nullptr);
        write_pattern(gpuvec_data(v), size, gpuvec_size(v));
    }
    if (status != GPUVEC_ERR_NO_MEMORY)
        check(status);
    for (gpuvec *v : arrays) {
        total += gpuvec_size(v);
        wrong += wrong_words(gpuvec_data(v), gpuvec_size(v));
        check(gpuvec_destroy(v, nullptr));
    }
    report_share("elements in " + std::to_string(array_count) +
                     " grown until refused, of free memory",
                 double(total) / double(free_bytes), true, 0.995, wrong);
}

static void bench_fill_card()
{
    fill_card(1, 100 * MiB + 8);
    fill_card(160, 11 * MiB + 8);
}

static const Group grow_group("grow", bench_grow);
static const Group card_group("card", bench_fill_card);
