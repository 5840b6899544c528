// SPDX-License-Identifier: MIT
// A breadth-first search whose two frontiers grow as they need to.
//
//     nvcc -arch=native bfs.cu $(pkg-config --cflags --libs gpuvec) -o bfs
#include "example.h"

#include <gpuvec.cuh>
#include <utility>
#include <vector>

constexpr unsigned vertices = 1 << 22, degree = 4, threads = 256;
constexpr int unseen = -1;

// A random graph, computed instead of stored.
__host__ __device__ static unsigned neighbour(unsigned vertex, unsigned edge)
{
    unsigned long long mixed = (vertex * degree + edge + 1) * 0x9e3779b97f4a7c15ULL;

    return static_cast<unsigned>((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9ULL >> 32) % vertices;
}

__global__ void expand(const unsigned *frontier, size_t count, int *levels, int level,
                       gpuvec_sink next)
{
    size_t i = size_t{blockIdx.x} * threads + threadIdx.x;

    for (unsigned edge = 0; edge < degree && i < count; edge++) {
        unsigned vertex = neighbour(frontier[i], edge);

        // An accepted push is never dropped. A refused one takes its mark back, for the next try.
        if (atomicCAS(&levels[vertex], unseen, level) == unseen && !gpuvec_push(next, vertex))
            atomicExch(&levels[vertex], unseen);
    }
}

static void next_frontier(const gpuvec *frontier, gpuvec *next, gpuvec *levels, int level)
{
    size_t count = gpuvec_size(frontier), refused;
    gpuvec_sink sink;

    check(gpuvec_set_size(next, 0));
    for (;;) {
        check(gpuvec_push_begin(next, &sink, nullptr));
        expand<<<(count + threads - 1) / threads, threads>>>(
            static_cast<const unsigned *>(gpuvec_data(frontier)), count,
            static_cast<int *>(gpuvec_data(levels)), level, sink);
        gpuvec_status status = gpuvec_push_end(next, &refused, nullptr);
        if (status != GPUVEC_ERR_FULL)
            return check(status);

        // Keep what was accepted. The next pass pushes only the vertices that are still unseen.
        printf("%s\n", gpuvec_last_error());
        check(gpuvec_reserve(next, gpuvec_size(next) + refused, nullptr));
    }
}

static std::vector<int> search_on_cpu()
{
    std::vector<int> levels(vertices, unseen);
    std::vector<unsigned> queue = {0};

    levels[0] = 0;
    for (size_t i = 0; i < queue.size(); i++) {
        for (unsigned edge = 0; edge < degree; edge++) {
            unsigned vertex = neighbour(queue[i], edge);

            if (levels[vertex] == unseen) {
                levels[vertex] = levels[queue[i]] + 1;
                queue.push_back(vertex);
            }
        }
    }
    return levels;
}

int main()
{
    std::vector<int> found(vertices, unseen);
    gpuvec *levels, *frontier, *next;
    gpuvec_device *device;
    unsigned source = 0;
    int level = 0;

    found[source] = 0;
    check(gpuvec_device_open(&device, 0));
    check(gpuvec_create(&levels, device, sizeof(int), nullptr));
    check(gpuvec_create(&frontier, device, sizeof(unsigned), nullptr));
    check(gpuvec_create(&next, device, sizeof(unsigned), nullptr));
    check(gpuvec_append(levels, found.data(), vertices, nullptr));
    check(gpuvec_append(frontier, &source, 1, nullptr));

    while (gpuvec_size(frontier) > 0) {
        next_frontier(frontier, next, levels, ++level);
        std::swap(frontier, next);
    }

    check(gpuvec_read(levels, 0, vertices, found.data(), nullptr));
    bool right = found == search_on_cpu();
    printf("%d levels among %u vertices: %s\n", level, vertices, right ? "right" : "WRONG");

    for (gpuvec *v : {levels, frontier, next})
        check(gpuvec_destroy(v, nullptr));
    gpuvec_device_close(device);
    return right ? 0 : 1;
}
