// SPDX-License-Identifier: MIT
// Appending from device memory and from the host, always to a new array.
#include "bench.cuh"

#include <memory>
#include <thrust/device_vector.h>

static void from_device()
{
    constexpr size_t piece = 16 * MiB, total = 16 * GiB, sources = 16;
    Buffer<> source(sources * piece), fixed(total); // more sources than the cache holds
    std::unique_ptr<thrust::device_vector<unsigned>> vector;
    size_t wrong = 0, thrust_bytes = 0;
    gpuvec *v;

    randomize(source, sources * piece, 4);
    auto each_piece = [&](auto append) {
        return [&, append] {
            for (size_t done = 0; done < total; done += piece)
                append(source + done % (sources * piece), done);
        };
    };
    Result beforehand =
        time_alone({each_piece([&](const char *from, size_t done) {
                       check(cudaMemcpyAsync(fixed + done, from, piece, cudaMemcpyDeviceToDevice));
                   })},
                   5);
    Way grow = {each_piece([&](const char *from, size_t) {
                    check(gpuvec_append(v, from, piece, nullptr));
                }),
                [&] { v = new_array(1); },
                [&] {
                    wrong += differences(gpuvec_data(v), fixed, total);
                    destroy(v);
                }};
    Result ours = time_alone(grow, 9);
    Result settled = time_alone({grow.work,
                                 [&] {
                                     settle();
                                     grow.before();
                                 },
                                 grow.after},
                                3);
    Result reserved = time_alone({grow.work,
                                  [&] {
                                      settle();
                                      check(gpuvec_reserve(v = new_array(1), total, nullptr));
                                  },
                                  grow.after},
                                 3);
    Result thrust_insert =
        time_alone({each_piece([&](const char *from, size_t) {
                        auto first =
                            thrust::device_pointer_cast(reinterpret_cast<const unsigned *>(from));

                        vector->insert(vector->end(), first, first + piece / sizeof(unsigned));
                    }),
                    [&] { vector = std::make_unique<thrust::device_vector<unsigned>>(); },
                    [&] {
                        wrong += differences(vector->data().get(), fixed, total);
                        thrust_bytes = vector->capacity() * sizeof(unsigned);
                        vector.reset();
                    }},
                   5);

    beforehand.held = total;
    thrust_insert.held = thrust_bytes;
    const char *name = "append 16 GiB, 16 MiB pieces";
    report(name, ours, "cudaMemcpyAsync, fixed", beforehand, {Target::speed_at_least, 0.9}, wrong);
    report(name, ours, "thrust insert", thrust_insert, {Target::speed_at_least, 2.8}, wrong);
    report(name, ours, "gpuvec, reserved", reserved, {Target::time_at_most, 0}, wrong);
    report("the same, driver settled", settled, "gpuvec, reserved", reserved,
           {Target::time_at_most, 0}, wrong);
}

static void from_host()
{
    constexpr size_t total = 4 * GiB;
    std::unique_ptr<char[]> host(new char[total]);
    Buffer<> fixed(total);
    size_t wrong = 0;
    gpuvec *v;

    randomize(fixed, total, 5);
    check(cudaMemcpy(host.get(), fixed, total, cudaMemcpyDeviceToHost));
    auto times = time_in_turn(
        {{[&] { check(gpuvec_append(v, host.get(), total, nullptr)); }, [&] { v = new_array(1); },
          [&] {
              wrong += differences(gpuvec_data(v), fixed, total);
              destroy(v);
          }},
         {[&] { check(cudaMemcpy(fixed, host.get(), total, cudaMemcpyHostToDevice)); }}},
        3);
    report("append 4 GiB, pageable host", times[0], "cudaMemcpy", {times[1], total},
           {Target::speed_at_least, 3}, wrong);
}

static void bench_append()
{
    from_device();
    from_host();
}

static const Group append_group("append", bench_append);
