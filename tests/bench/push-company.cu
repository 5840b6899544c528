// SPDX-License-Identifier: MIT
// Growth inside a larger program: beside idle arrays, on one core, and in a push that stays open.
#include "bench.cuh"
#include "filter.cuh"

#include <ctime>
#include <filesystem>
#include <map>
#include <sched.h>
#include <unistd.h>

namespace
{
// Half of the input is kept, so all of it makes 4 GiB.
struct Pusher {
    Buffer<unsigned> input{words};
    std::map<size_t, unsigned long long> expected; // the first checksum for each size
    size_t wrong = 0;

    void push(gpuvec *v, size_t bytes) const
    {
        gpuvec_sink sink;

        check(gpuvec_push_begin(v, &sink, nullptr));
        filter_by_block<<<2 * bytes / sizeof(unsigned) / threads / items, threads>>>(
            input, {UINT32_MAX / 2}, sink);
        check(gpuvec_push_end(v, nullptr, nullptr));
    }

    Result time_push(size_t bytes, size_t capacity = 0)
    {
        gpuvec *v;

        return time_alone(
            {[&] { push(v, bytes); },
             [&] { check(gpuvec_reserve(v = new_array(sizeof(unsigned)), capacity, nullptr)); },
             [&] {
                 auto sum = checksum(gpuvec_data(v), gpuvec_size(v) * sizeof(unsigned));

                 wrong += expected.emplace(bytes, sum).first->second != sum;
                 destroy(v);
             }},
            9);
    }

    Result time_appends()
    {
        const size_t piece = MiB / sizeof(unsigned);
        gpuvec *v;

        return time_alone({[&] {
                               for (size_t i = 0; i < 4096; i++)
                                   check(gpuvec_append(v, input + i * piece, piece, nullptr));
                           },
                           [&] { v = new_array(sizeof(unsigned)); },
                           [&] {
                               wrong += differences(gpuvec_data(v), input, 4 * GiB);
                               destroy(v);
                           }},
                          9);
    }

    void report_beside(size_t count, size_t bytes, const std::string &company, Result push_alone,
                       Result appends_alone)
    {
        std::vector<gpuvec *> idle(count);

        for (gpuvec *&v : idle)
            push(v = new_array(sizeof(unsigned)), bytes);
        Result pushing = time_push(4 * GiB), appending = time_appends();
        for (gpuvec *v : idle)
            destroy(v);
        report("push 4 GiB by " + company, pushing, "alone", push_alone,
               {Target::time_at_most, 1.25}, wrong);
        report("4,096 appends by " + company, appending, "alone", appends_alone,
               {Target::time_at_most, 1.25}, wrong);
    }
};
} // namespace

// Of every thread, the driver's too, as a batch system would set it.
static void set_affinity(const cpu_set_t &cores)
{
    for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
        if (sched_setaffinity(std::stoi(task.path().filename()), sizeof cores, &cores) != 0)
            perror("bench: sched_setaffinity");
    }
}

static Result on_one_core(const std::function<Result()> &measure)
{
    cpu_set_t all, one;

    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    set_affinity(one);
    Result time = measure();
    set_affinity(all);
    return time;
}

// Of the whole process, while it sleeps with a push open.
static double idle_share_of_a_core()
{
    constexpr unsigned seconds = 2;
    gpuvec *v = new_array(1);
    gpuvec_sink sink;

    check(gpuvec_push_begin(v, &sink, nullptr));
    usleep(200000);
    std::clock_t before = std::clock();
    sleep(seconds);
    double share = double(std::clock() - before) / CLOCKS_PER_SEC / seconds;
    check(gpuvec_push_end(v, nullptr, nullptr));
    destroy(v);
    return share;
}

static void bench_push_company()
{
    Pusher pusher;

    randomize(pusher.input, words * sizeof(unsigned), 6);
    for (auto [mib, limit] : {std::pair{14, 32}, {128, 260}}) {
        Result ours = pusher.time_push(mib * MiB),
               reserved = pusher.time_push(mib * MiB, mib * MiB);
        std::string work = "push " + std::to_string(mib) + " MiB";

        report(work + " from empty", ours, "with the capacity", reserved, {Target::time_at_most, 0},
               pusher.wrong);
        report_share(work + ": memory held, of 1 MiB", double(ours.held) / MiB, false, limit, 0);
    }
    Result alone = pusher.time_push(4 * GiB), appends_alone = pusher.time_appends();
    pusher.report_beside(5, GiB, "5 of 1 GiB", alone, appends_alone);
    pusher.report_beside(48, 64 * KiB, "48 of 64 KiB", alone, appends_alone);
    Result time = on_one_core([&] { return pusher.time_push(4 * GiB); });
    report("push 4 GiB on one core", time, "on all cores", alone, {Target::time_at_most, 1.5},
           pusher.wrong);
    time = on_one_core([&] { return pusher.time_appends(); });
    report("4,096 appends on one core", time, "on all cores", appends_alone,
           {Target::time_at_most, 1.5}, pusher.wrong);
    report_share("an open and idle push: processor time, of one core", idle_share_of_a_core(),
                 false, 0.01, 0);
}

static const Group push_company_group("push-company", bench_push_company);
