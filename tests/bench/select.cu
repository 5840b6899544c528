// SPDX-License-Identifier: MIT
// Selecting by a mask and erasing, beside CUB and the runtime's copy.
#include "bench.cuh"

#include <algorithm>
#include <cub/device/device_select.cuh>
#include <memory>

namespace
{
constexpr size_t most_rows = size_t{1} << 31, most_bytes = 8 * GiB;
constexpr size_t rounds = 7;
constexpr Target no_target = {Target::speed_at_least, 0};

template <class Word, size_t Count> struct Row {
    Word words[Count];
};

__global__ void keep_below(unsigned char *mask, const unsigned *random, unsigned bound)
{
    size_t row = size_t{blockIdx.x} * blockDim.x + threadIdx.x;

    // Multiplying spreads a word's 30 random bits evenly.
    mask[row] = random[row] * 0x9e3779b1U < bound;
}

// CUB has its output and its scratch memory beforehand, and its count stays on the device.
struct Scene {
    Buffer<> input{most_bytes}, expected{most_bytes};
    std::unique_ptr<Buffer<>> scratch;
    size_t scratch_bytes = 0;
    Buffer<unsigned char> mask{most_rows};
    Buffer<size_t> device_count{1};
    gpuvec *v = nullptr;
    size_t wrong = 0;

    Scene()
    {
        randomize(input, most_bytes, 11);
    }

    void choose(double share)
    {
        randomize(expected, most_bytes, 12);
        keep_below<<<most_rows / 256, 256>>>(mask, as<unsigned>(expected),
                                             static_cast<unsigned>(share * UINT_MAX));
    }

    template <class T> static T *as(char *memory)
    {
        return reinterpret_cast<T *>(memory);
    }

    size_t count() const
    {
        size_t kept;

        check(cudaMemcpy(&kept, device_count, sizeof kept, cudaMemcpyDeviceToHost));
        return kept;
    }

    // Takes a call to CUB, and returns it with its scratch memory made.
    template <class Call> auto with_scratch(Call call)
    {
        check(call(nullptr, scratch_bytes));
        scratch = std::make_unique<Buffer<>>(scratch_bytes);
        return [this, call] { check(call(*scratch, scratch_bytes)); };
    }

    template <class T> auto flagged(size_t rows)
    {
        return with_scratch([this, rows](char *memory, size_t &bytes) {
            return cub::DeviceSelect::Flagged(memory, bytes, as<T>(input), &mask[0],
                                              as<T>(expected), &device_count[0],
                                              static_cast<int64_t>(rows));
        });
    }

    timing copy(const char *from, size_t bytes)
    {
        return time_alone(
            {[&] { check(cudaMemcpyAsync(expected, from, bytes, cudaMemcpyDefault)); }}, rounds);
    }

    void compare(size_t rows)
    {
        wrong += gpuvec_size(v) != rows ||
                 differences(gpuvec_data(v), expected, rows * gpuvec_element_size(v));
    }

    void refill()
    {
        check(gpuvec_set_size(v, 0));
        check(gpuvec_append(v, input, most_bytes / gpuvec_element_size(v), nullptr));
    }

    void finish(const std::string &work, timing ours, const char *peer, timing theirs,
                Target target = no_target)
    {
        report(work, ours, peer, theirs, target, wrong);
        wrong = 0;
    }
};

template <class T>
void append_if(Scene &s, const std::string &what, double with_room = 0, double from_empty = 0)
{
    size_t rows = std::min(most_rows, most_bytes / sizeof(T));
    auto flagged = s.flagged<T>(rows);
    timing peer = time_alone({std::ref(flagged)}, rounds);
    size_t kept = s.count();
    auto append = [&] { check(gpuvec_append_if(s.v, s.input, s.mask, rows, nullptr)); };

    check(gpuvec_reserve(s.v = new_array(sizeof(T)), kept, nullptr));
    timing ours = time_alone(
        {append, [&] { check(gpuvec_resize(s.v, 0, nullptr)); }, [&] { s.compare(kept); }}, rounds);
    s.finish("append_if " + what + ", room", ours, "cub Flagged", peer,
             {Target::speed_at_least, with_room});
    check(gpuvec_destroy(s.v, nullptr));
    // CUB is not made for wide rows, so there the least that any way must do stands beside it.
    if (sizeof(T) > 64) {
        s.finish("the same", ours, "cudaMemcpy, kept rows", s.copy(s.input, kept * sizeof(T)));
        flagged(); // the copy overwrote the right answer
    }

    Way grow = {append, [&] { s.v = new_array(sizeof(T)); },
                [&] {
                    s.compare(kept);
                    check(gpuvec_destroy(s.v, nullptr));
                }};
    s.finish("append_if " + what + ", empty", time_alone(grow, rounds), "cub Flagged", peer,
             {Target::speed_at_least, from_empty});
    if (from_empty == 0)
        return;
    grow.before = [&] {
        settle();
        s.v = new_array(sizeof(T));
    };
    s.finish("the same, driver settled", time_alone(grow, 3), "cub Flagged", peer);
}

// Both must bring the count to the host.
void append_few(Scene &s)
{
    constexpr size_t rows = 4096;
    auto flagged = s.flagged<unsigned>(rows);
    size_t kept = 0;

    s.v = new_array(sizeof(unsigned));
    auto times = time_in_turn({{[&] {
                                    flagged();
                                    kept = s.count();
                                },
                                nullptr, nullptr, 200},
                               {[&] {
                                    check(gpuvec_set_size(s.v, 0));
                                    check(gpuvec_append_if(s.v, s.input, s.mask, rows, nullptr));
                                },
                                nullptr, [&] { s.compare(kept); }, 200}},
                              rounds);
    s.finish("append_if 4,096 rows", times[1], "cub Flagged, and count", times[0]);
    check(gpuvec_destroy(s.v, nullptr));
}

// The peers are an upload of both followed by CUB, and a loop without a branch on one thread.
void append_from_host(Scene &s)
{
    constexpr size_t rows = size_t{1} << 28, bytes = rows * sizeof(unsigned);
    std::vector<unsigned> source(rows), kept(rows + 1);
    std::vector<unsigned char> mask(rows);
    auto flagged = s.flagged<unsigned>(rows);
    Way ours = {[&] { check(gpuvec_append_if(s.v, source.data(), mask.data(), rows, nullptr)); },
                [&] { check(gpuvec_set_size(s.v, 0)); }, [&] { s.compare(s.count()); }};
    size_t count = 0;
    gpuvec_device *cpu;

    check(cudaMemcpy(source.data(), s.input, bytes, cudaMemcpyDeviceToHost));
    check(cudaMemcpy(mask.data(), s.mask, rows, cudaMemcpyDeviceToHost));
    timing peer =
        time_alone({[&] {
                       check(cudaMemcpy(s.input, source.data(), bytes, cudaMemcpyDefault));
                       check(cudaMemcpy(s.mask, mask.data(), rows, cudaMemcpyDefault));
                       flagged();
                   }},
                   3);
    s.v = new_array(sizeof(unsigned));
    s.finish("append_if 1 GiB, pageable", time_alone(ours, 3), "cudaMemcpy, Flagged", peer);
    check(gpuvec_destroy(s.v, nullptr));

    peer = time_alone({[&] {
                          size_t n = 0;

                          for (size_t i = 0; i < rows; i++) {
                              kept[n] = source[i];
                              n += mask[i] != 0;
                          }
                          count = n;
                      }},
                      3);
    ours.after = [&] {
        s.wrong += gpuvec_size(s.v) != count ||
                   !std::equal(&kept[0], &kept[count], static_cast<unsigned *>(gpuvec_data(s.v)));
    };
    check(gpuvec_device_open(&cpu, GPUVEC_DEVICE_CPU));
    check(gpuvec_create(&s.v, cpu, sizeof(unsigned), nullptr));
    s.finish("append_if 1 GiB, on the CPU", time_alone(ours, 3), "a loop, one thread", peer);
    check(gpuvec_destroy(s.v, nullptr));
    gpuvec_device_close(cpu);
}

void keep_if(Scene &s, const std::string &what)
{
    auto flagged = s.with_scratch([&](char *memory, size_t &bytes) {
        return cub::DeviceSelect::Flagged(memory, bytes, Scene::as<unsigned>(s.expected),
                                          &s.mask[0], &s.device_count[0],
                                          static_cast<int64_t>(most_rows));
    });
    timing peer = time_alone(
        {std::ref(flagged),
         [&] { check(cudaMemcpy(s.expected, s.input, most_bytes, cudaMemcpyDeviceToDevice)); }},
        rounds);

    s.v = new_array(sizeof(unsigned));
    timing ours = time_alone({[&] { check(gpuvec_keep_if(s.v, s.mask, nullptr)); },
                              [&] { s.refill(); }, [&] { s.compare(s.count()); }},
                             rounds);
    s.finish("keep_if " + what, ours, "cub Flagged, in place", peer);
    check(gpuvec_destroy(s.v, nullptr));
}

// The runtime cannot copy in place, so the peer copies to a second buffer, and not back.
void erase(Scene &s, const std::string &what, size_t bytes)
{
    size_t left = most_bytes - bytes;
    timing peer = s.copy(s.input + bytes, left);

    s.v = new_array(1);
    timing ours = time_alone({[&] { check(gpuvec_erase(s.v, 0, bytes, nullptr)); },
                              [&] { s.refill(); }, [&] { s.compare(left); }},
                             rounds);
    s.finish("erase the first " + what, ours, "cudaMemcpy elsewhere", peer);
    check(gpuvec_destroy(s.v, nullptr));
}

void bench_select()
{
    Scene s;

    s.choose(0.5);
    append_if<unsigned>(s, "4 B, half", 1.15, 0.97);
    append_if<unsigned char>(s, "1 B, half");
    append_if<Row<unsigned, 3>>(s, "12 B, half");
    append_few(s);
    append_from_host(s);
    keep_if(s, "4 B, half");
    append_if<Row<uint4, 32>>(s, "512 B, half");
    s.choose(0.999);
    keep_if(s, "4 B, 999/1000");
    s.choose(0.001);
    append_if<unsigned>(s, "4 B, 1/1000");
    erase(s, "byte", 1);
    erase(s, "GiB", GiB);
}

const Group select_group("select", bench_select);
} // namespace
