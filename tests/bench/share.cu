// SPDX-License-Identifier: MIT
// An array that other processes read while it grows.
#include "bench.cuh"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace
{

constexpr size_t piece = 16 * MiB, total = 16 * GiB, sources = 16;
constexpr unsigned patience_ms = 20000;

void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(4);
    }
}

// The same clock in every process.
double now()
{
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

double processor_seconds()
{
    timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

timing summarize(std::vector<double> seconds)
{
    std::sort(seconds.begin(), seconds.end());
    return {seconds[seconds.size() / 2], seconds.front(), seconds.back()};
}

enum class Verb {
    attach, // answers with the time that it took
    follow, // until the array has `count` elements, and answers with the moment of that
    idle,   // waits in vain, and answers with the share of a core that the process used
    sum,
    detach
};

struct Order {
    Verb verb;
    size_t count;
};

struct Answer {
    double seconds;
    unsigned long long sum;
};

Answer obey(Order order, gpuvec *&v, const char *path)
{
    double start = now(), used = processor_seconds();

    switch (order.verb) {
    case Verb::attach:
        check(gpuvec_attach(&v, gpu, path));
        return {now() - start, gpuvec_size(v)};
    case Verb::follow:
        while (gpuvec_size(v) < order.count)
            check(gpuvec_follow(v, gpuvec_size(v) + 1, patience_ms));
        return {now(), gpuvec_size(v)};
    case Verb::idle:
        check(gpuvec_follow(v, SIZE_MAX, 500));
        return {(processor_seconds() - used) / (now() - start), 0};
    case Verb::sum:
        return {0, checksum(gpuvec_data(v), gpuvec_size(v))};
    case Verb::detach:
        check(gpuvec_destroy(v, nullptr));
    }
    return {};
}

// CUDA does not survive fork(), so a reader is this program again, with the socket's path in its
// environment and the writer at its standard input.
void be_reader(const char *path)
{
    gpuvec *v = nullptr;
    Order order;

    while (read(STDIN_FILENO, &order, sizeof order) == sizeof order) {
        Answer answer = obey(order, v, path);

        require(write(STDIN_FILENO, &answer, sizeof answer) == sizeof answer, "answer");
    }
}

class Reader
{
  public:
    Reader()
    {
        const char *arguments[] = {"bench", "share", nullptr};
        posix_spawn_file_actions_t actions;
        int ends[2];

        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "socketpair");
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
        errno = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr,
                            const_cast<char **>(arguments), environ);
        require(errno == 0, "start a reader");
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        line = ends[0];
    }
    Reader(const Reader &) = delete;
    Reader &operator=(const Reader &) = delete;
    ~Reader()
    {
        close(line);
        waitpid(pid, nullptr, 0);
    }
    void begin(Verb verb, size_t count = 0) const
    {
        Order order = {verb, count};

        require(write(line, &order, sizeof order) == sizeof order, "order");
    }
    Answer finish() const
    {
        Answer answer;

        require(read(line, &answer, sizeof answer) == sizeof answer, "hear a reader");
        return answer;
    }
    Answer call(Verb verb) const
    {
        begin(verb);
        return finish();
    }

  private:
    pid_t pid = 0;
    int line;
};

struct Scene {
    std::string path;
    Reader readers[2];
    Buffer<> source{sources * piece}; // more sources than the cache holds

    gpuvec *new_writer() const
    {
        gpuvec_options *options;
        gpuvec *v;

        check(gpuvec_options_create(&options));
        check(gpuvec_options_set_shared(options, path.c_str()));
        check(gpuvec_create(&v, gpu, 1, options));
        gpuvec_options_destroy(options);
        return v;
    }

    void append_all(gpuvec *v, bool publish) const
    {
        for (size_t done = 0; done < total; done += piece) {
            check(gpuvec_append(v, source + done % (sources * piece), piece, nullptr));
            if (publish)
                check(gpuvec_publish(v, nullptr));
        }
    }

    // Whether a reader's contents are wrong, after append_all().
    bool is_wrong(const Reader &reader) const
    {
        return reader.call(Verb::sum).sum !=
               total / (sources * piece) * checksum(source, sources * piece);
    }
};

void report_time(const char *work, timing ours, double target, size_t wrong)
{
    report(work, ours, "the target", timing{target, target, target}, {Target::time_at_most, 1},
           wrong);
}

size_t free_bytes()
{
    size_t bytes;

    check(gpuvec_device_memory(gpu, &bytes, nullptr));
    return bytes;
}

void time_attaching(const Scene &scene)
{
    const Reader &reader = scene.readers[0];
    gpuvec *v = scene.new_writer();
    std::vector<double> seconds;
    size_t wrong = 0, taken = 0;

    scene.append_all(v, true);
    check(gpuvec_sync(gpu, nullptr));
    // A reader's context is open once it has answered.
    for (const Reader &each : scene.readers)
        each.call(Verb::detach);
    for (int round = 0; round < 9; round++) {
        size_t before = free_bytes();

        seconds.push_back(reader.call(Verb::attach).seconds);
        taken = std::max(taken, before - std::min(before, free_bytes()));
        wrong += scene.is_wrong(reader);
        reader.call(Verb::detach);
    }
    check(gpuvec_destroy(v, nullptr));
    report_time("attach to 16 GiB", summarize(seconds), 20e-3, wrong);
    report_share("the device memory that attaching takes, in MiB", static_cast<double>(taken) / MiB,
                 false, 0, wrong);
}

// The writer's own spinning wait for the stream tells when the data is complete.
void time_signals(const Scene &scene, const char *work, int fills, size_t signals)
{
    const Reader &reader = scene.readers[0];
    gpuvec *v = scene.new_writer();
    std::vector<double> seconds;
    size_t wrong = 0;

    check(gpuvec_reserve(v, signals + 1, nullptr));
    check(gpuvec_resize(v, 1, nullptr));
    check(gpuvec_publish(v, nullptr));
    reader.call(Verb::attach);
    for (size_t size = 2; size < signals + 2; size++) {
        reader.begin(Verb::follow, size);
        // Long enough for the reader to be asleep when it ends.
        for (int i = 0; i < fills; i++)
            check(cudaMemsetAsync(scene.source, 0, sources * piece));
        check(gpuvec_append(v, scene.source, 1, nullptr));
        check(gpuvec_publish(v, nullptr));
        check(cudaStreamSynchronize(nullptr));
        double complete = now();
        Answer answer = reader.finish();

        seconds.push_back(answer.seconds - complete);
        wrong += answer.sum != size;
    }
    report_time(work, summarize(seconds), 200e-6, wrong);

    double used = processor_seconds(), start = now(), share = reader.call(Verb::idle).seconds;

    share += (processor_seconds() - used) / (now() - start);
    report_share("the cores that a writer and a waiting reader keep busy", share, false, 0.05, 0);
    reader.call(Verb::detach);
    check(gpuvec_destroy(v, nullptr));
}

void time_appending(const Scene &scene)
{
    std::vector<double> lags;
    size_t wrong = 0;
    gpuvec *v;
    Way shared = {[&] { scene.append_all(v, true); },
                  [&] {
                      settle();
                      v = scene.new_writer();
                      for (const Reader &reader : scene.readers) {
                          reader.call(Verb::attach);
                          reader.begin(Verb::follow, total);
                      }
                  },
                  [&] {
                      double end = now();

                      lags.push_back(std::max(scene.readers[0].finish().seconds,
                                              scene.readers[1].finish().seconds) -
                                     end);
                      for (const Reader &reader : scene.readers) {
                          wrong += scene.is_wrong(reader);
                          reader.call(Verb::detach);
                      }
                      check(gpuvec_destroy(v, nullptr));
                  }};
    Way plain = {[&] { scene.append_all(v, false); },
                 [&] {
                     settle();
                     v = new_array(1);
                 },
                 [&] { check(gpuvec_destroy(v, nullptr)); }};
    auto times = time_in_turn({shared, plain}, 9);

    report("append 16 GiB, two readers", times[0], "gpuvec, not shared", times[1],
           {Target::speed_at_least, 0.9}, wrong);
    report_share("the time by which the slower reader trails the writer's end, in ms",
                 summarize(lags).median * 1e3, false, 0, wrong);
}

void bench_share()
{
    const char *variable = "GPUVEC_BENCH_SOCKET", *inherited = getenv(variable);
    char folder[] = "/tmp/gpuvec-bench-XXXXXX";

    if (inherited)
        return be_reader(inherited);
    require(mkdtemp(folder), folder);
    std::string path = std::string(folder) + "/array";
    setenv(variable, path.c_str(), 1);
    Scene scene = {path};

    randomize(scene.source, sources * piece, 6);
    time_attaching(scene);
    time_appending(scene);
    time_signals(scene, "to a reader, after 0.7 ms", 8, 1000);
    time_signals(scene, "to a reader, after 7 ms", 80, 300);
    rmdir(folder);
}

const Group share_group("share", bench_share);

} // namespace
