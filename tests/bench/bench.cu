// SPDX-License-Identifier: MIT
// Runs the groups named on the command line, or all. Only a wrong result fails: a miss is reported.
#include "bench.cuh"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <unistd.h>

gpuvec_device *gpu;
static size_t total_wrong, destroyed_bytes;

constexpr unsigned helper_blocks = 4096, helper_threads = 256;

void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "bench: %s\n", cudaGetErrorString(error));
        exit(4);
    }
}

void check(gpuvec_status status)
{
    if (status != GPUVEC_OK) {
        fprintf(stderr, "bench: %s\n", gpuvec_last_error());
        exit(4);
    }
}

gpuvec *new_array(size_t element_size, gpuvec_storage storage)
{
    gpuvec_options *options;
    gpuvec *v;

    check(gpuvec_options_create(&options));
    check(gpuvec_options_set_storage(options, storage));
    check(gpuvec_create(&v, gpu, element_size, options));
    gpuvec_options_destroy(options);
    return v;
}

void destroy(gpuvec *v)
{
    destroyed_bytes += gpuvec_bytes_held(v);
    check(gpuvec_destroy(v, nullptr));
}

void settle()
{
    gpuvec *v = new_array(1);

    usleep(100000);
    check(gpuvec_reserve(v, 1, nullptr));
    check(gpuvec_destroy(v, nullptr));
}

__device__ static unsigned long long scramble(unsigned long long x)
{
    x = (x + 1) * 0x9e3779b97f4a7c15ULL;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL;
    return x ^ x >> 32;
}

template <class Term> __global__ void sum_terms(size_t count, Term term, unsigned long long *total)
{
    unsigned long long sum = 0;

    for (size_t i = blockIdx.x * helper_threads + threadIdx.x; i < count;
         i += size_t{helper_blocks} * helper_threads)
        sum += term(i);
    if (sum)
        atomicAdd(total, sum);
}

__device__ static unsigned long long device_total;

template <class Term> static unsigned long long sum_over_words(size_t bytes, Term term)
{
    unsigned long long total = 0, *address;

    check(cudaGetSymbolAddress(reinterpret_cast<void **>(&address), device_total));
    check(cudaMemset(address, 0, sizeof total));
    sum_terms<<<helper_blocks, helper_threads>>>(bytes / 4, term, address);
    check(cudaMemcpy(&total, address, sizeof total, cudaMemcpyDeviceToHost));
    return total;
}

void randomize(void *memory, size_t bytes, unsigned seed)
{
    sum_over_words(bytes, [=] __device__(size_t i) {
        static_cast<unsigned *>(memory)[i] = scramble(i + (size_t{seed} << 40)) & 0xbfffbfff;
        return 0;
    });
}

size_t differences(const void *a, const void *b, size_t bytes)
{
    return sum_over_words(bytes, [=] __device__(size_t i) {
        return static_cast<const unsigned *>(a)[i] != static_cast<const unsigned *>(b)[i];
    });
}

unsigned long long checksum(const void *memory, size_t bytes)
{
    return sum_over_words(bytes, [=] __device__(size_t i) {
        return scramble(static_cast<const unsigned *>(memory)[i]);
    });
}

cudaGraphExec_t captured(cudaStream_t stream, const std::function<void()> &queue)
{
    cudaGraphExec_t runnable;
    cudaGraph_t graph;

    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    queue();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    check(cudaGraphDestroy(graph));
    return runnable;
}

static int run_step(const std::function<void()> &step, int repeats)
{
    for (int i = 0; i < repeats && step; i++)
        step();
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    return 0;
}

static int finish_round(Way &way)
{
    destroyed_bytes = 0;
    run_step(way.after, 1);
    way.held = std::max(way.held, destroyed_bytes);
    return 0;
}

std::vector<Result> time_in_turn(std::vector<Way> ways, size_t rounds)
{
    std::vector<timing> timings(ways.size());
    std::vector<Result> results;
    std::vector<trial> trials;

    trials.reserve(ways.size());
    for (Way &way : ways)
        trials.push_back({
            [](void *w) { return run_step(static_cast<Way *>(w)->before, 1); },
            [](void *w) {
                return run_step(static_cast<Way *>(w)->work, static_cast<Way *>(w)->repeats);
            },
            [](void *w) { return finish_round(*static_cast<Way *>(w)); },
            &way,
        });
    time_trials(trials.data(), trials.size(), rounds, timings.data());
    for (size_t i = 0; i < ways.size(); i++) {
        for (double *seconds : {&timings[i].median, &timings[i].least, &timings[i].most})
            *seconds /= ways[i].repeats;
        results.emplace_back(timings[i], ways[i].held);
    }
    return results;
}

Result time_alone(const Way &way, size_t rounds)
{
    return time_in_turn({way}, rounds)[0];
}

static void finish_row(double ratio, const char *of, bool at_least, double target, size_t wrong)
{
    printf("%8.3f x %-5s", ratio, of);
    if (target > 0)
        printf(" %s %-5g %-4s", at_least ? ">=" : "<=", target,
               (at_least ? ratio >= target : ratio <= target) ? "met" : "MISS");
    else
        printf("%14s", "");
    printf(" %zu\n", wrong);
    fflush(stdout);
    total_wrong += wrong;
}

static std::string in_mib(size_t bytes)
{
    return bytes ? std::to_string((bytes + MiB - 1) / MiB) : "";
}

void report(const std::string &work, Result ours, const char *peer, Result theirs, Target target,
            size_t wrong)
{
    bool by_time = target.kind == Target::time_at_most;
    char range[32];

    snprintf(range, sizeof range, "%.4g-%.4g", ours.least * 1e3, ours.most * 1e3);
    printf("%-32s %8.4g %-17s %6s %-22s %8.4g %6s ", work.c_str(), ours.median * 1e3, range,
           in_mib(ours.held).c_str(), peer, theirs.median * 1e3, in_mib(theirs.held).c_str());
    finish_row(by_time ? ours.median / theirs.median : theirs.median / ours.median,
               by_time ? "time" : "speed", !by_time, target.ratio, wrong);
}

void report_share(const std::string &work, double share, bool at_least, double target, size_t wrong)
{
    printf("%-106s", work.c_str());
    finish_row(share, "", at_least, target, wrong);
}

static std::vector<Group> &groups()
{
    static std::vector<Group> all;

    return all;
}

Group::Group(const char *its_name, void (*its_run)()) noexcept : name(its_name), run(its_run)
{
    // Growth is timed first, before other groups have freed memory: see settle().
    groups().insert(strcmp(name, "grow") == 0 ? groups().begin() : groups().end(), *this);
}

int main(int argc, char **argv)
{
    int found = 0;

    check(gpuvec_device_open(&gpu, 0));
    check(cudaSetDevice(0));
    printf("%s; times are medians in ms, and memory held is in MiB\n"
           "%-32s %8s %-17s %6s %-22s %8s %6s %-16s %-13s wrong\n",
           gpuvec_device_name(gpu), "work", "gpuvec", "range", "held", "peer", "its time", "held",
           "   ratio", "target");
    for (const auto &group : groups()) {
        auto named = [&](const char *name) { return strcmp(name, group.name) == 0; };

        if (argc == 1 || std::any_of(argv + 1, argv + argc, named)) {
            group.run();
            found++;
        }
    }
    gpuvec_device_close(gpu);
    if (found < argc - 1) {
        fputs("bench: the groups are", stderr);
        for (const auto &group : groups())
            fprintf(stderr, " %s", group.name);
        fputs("\n", stderr);
        return 2;
    }
    return total_wrong ? 1 : 0;
}
