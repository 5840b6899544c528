// SPDX-License-Identifier: MIT
// A breadth-first search of a maze, thousands of levels deep, whose frontiers grow as they need
// to: first with the host between the levels, and then as one launch of a graph that loops.
//
//     nvcc -arch=native bfs.cu $(pkg-config --cflags --libs gpuvec) -o bfs
#include "example.cuh"

#include <algorithm>
#include <chrono>
#include <gpuvec.cuh>

constexpr int side = 2048, cells = side * side, blocks = 32, threads = 128, unseen = -1;

// The cell in one of four directions, or this one where the edge or a wall is in the way.
__host__ __device__ static int neighbour(int cell, int way)
{
    int x = cell % side + (way == 0) - (way == 1), y = cell / side + (way == 2) - (way == 3);
    int other = y * side + x;

    return x < 0 || x == side || y < 0 || y == side || scramble(other) % 5 == 0 ? cell : other;
}

__device__ static void expand(const int *frontier, size_t count, int *levels, gpuvec_sink next)
{
    for (size_t i = blockIdx.x * threads + threadIdx.x; i < count; i += size_t{blocks} * threads) {
        int cell = frontier[i], level = levels[cell] + 1, ways = 0;

        for (int way = 0; way < 4; way++)
            ways |= (atomicCAS(&levels[neighbour(cell, way)], unseen, level) == unseen) << way;

        // An accepted claim is never dropped. A refused one takes its marks back, for another try.
        int *slot = gpuvec_claim<int>(next, __popc(ways));
        for (; ways; ways &= ways - 1) {
            int other = neighbour(cell, __ffs(ways) - 1);

            if (slot)
                *slot++ = other;
            else
                atomicExch(&levels[other], unseen);
        }
    }
}

static int *data(const gpuvec *v)
{
    return static_cast<int *>(gpuvec_data(v));
}

__global__ void expand_for_host(const int *frontier, size_t count, int *levels, gpuvec_sink next)
{
    expand(frontier, count, levels, next);
}

// The frontiers take turns as in the graph below, which so finds whatever had to be reserved here.
static void search_through_host(gpuvec *levels, gpuvec *const *frontiers, cudaStream_t stream)
{
    gpuvec *now = frontiers[0], *next = frontiers[1], *spare = frontiers[2];

    while (gpuvec_size(now) > 0) {
        gpuvec_sink sink;
        size_t refused;

        check(gpuvec_push_begin(next, &sink, stream));
        expand_for_host<<<blocks, threads, 0, stream>>>(data(now), gpuvec_size(now), data(levels),
                                                        sink);
        gpuvec_status status = gpuvec_push_end(next, &refused, stream);
        if (status == GPUVEC_ERR_FULL) {
            // Keep what was accepted. The next pass finds only the cells that are still unseen.
            printf("%s\n", gpuvec_last_error());
            check(gpuvec_reserve(next, gpuvec_size(next) + refused, stream));
        } else {
            check(status);
            check(gpuvec_set_size(now, 0));
            std::swap(now, next);
            std::swap(next, spare);
        }
    }
}

// A graph can loop from CUDA 12.4 on.
#if CUDART_VERSION >= 12040
#if CUDART_VERSION < 13000
#define cudaGraphAddNode cudaGraphAddNode_v2
#endif

// Three frontiers take turns, so that one kernel reads the first, fills the second and empties the
// third.
__global__ void expand_in_graph(const int *frontier, int *levels, gpuvec_sink now, gpuvec_sink next,
                                gpuvec_sink spare, cudaGraphConditionalHandle again)
{
    size_t count = gpuvec_sink_size(now);

    if (blockIdx.x == 0 && threadIdx.x == 0) {
        gpuvec_sink_truncate(spare, 0);
        if (count == 0)
            cudaGraphSetConditional(again, 0);
    }
    expand(frontier, count, levels, next);
}

static void search_in_graph(gpuvec *levels, gpuvec *const *frontiers, cudaStream_t stream)
{
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    gpuvec_sink sinks[3];
    cudaGraph_t graph, body;
    cudaGraphNode_t node;

    for (int i = 0; i < 3; i++)
        check(gpuvec_push_begin(frontiers[i], &sinks[i], stream));

    check(cudaGraphCreate(&graph, 0));
    check(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    loop.conditional.type = cudaGraphCondTypeWhile;
    loop.conditional.size = 1;
    check(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
    body = loop.conditional.phGraph_out[0];
    check(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0,
                                        cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 3; i++)
        expand_in_graph<<<blocks, threads, 0, stream>>>(data(frontiers[i]), data(levels), sinks[i],
                                                        sinks[(i + 1) % 3], sinks[(i + 2) % 3],
                                                        loop.conditional.handle);
    check(cudaStreamEndCapture(stream, &body));

    cudaGraphExec_t runnable = instantiate(graph);
    check(cudaGraphLaunch(runnable, stream));
    for (int i = 0; i < 3; i++)
        check(gpuvec_push_end(frontiers[i], nullptr, stream));
    check(cudaGraphExecDestroy(runnable));
}
#endif

static std::vector<int> search_on_cpu()
{
    std::vector<int> levels(cells, unseen), queue = {0};

    levels[0] = 0;
    for (size_t i = 0; i < queue.size(); i++) {
        for (int way = 0; way < 4; way++) {
            int cell = neighbour(queue[i], way);

            if (levels[cell] == unseen) {
                levels[cell] = levels[queue[i]] + 1;
                queue.push_back(cell);
            }
        }
    }
    return levels;
}

int main()
{
    std::vector<int> expected = search_on_cpu();
    gpuvec *levels = nullptr, *frontiers[3] = {};
    gpuvec_device *device;
    cudaStream_t stream;
    bool right = true;

    check(gpuvec_device_open(&device, 0));
    check(cudaStreamCreate(&stream));
    for (gpuvec **v : {&levels, &frontiers[0], &frontiers[1], &frontiers[2]})
        check(gpuvec_create(v, device, sizeof(int), nullptr));
    check(gpuvec_resize(levels, cells, stream));

    auto run = [&](const char *name, auto search) {
        const int source = 0, none = unseen;
        size_t held = 0;

        check(gpuvec_fill(levels, 1, cells - 1, &none, stream));
        check(gpuvec_append(frontiers[0], &source, 1, stream));
        check(gpuvec_sync(device, stream));
        auto start = std::chrono::steady_clock::now();
        search(levels, frontiers, stream);
        std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
        for (const gpuvec *v : frontiers)
            held += gpuvec_bytes_held(v);
        printf("%-16s %7.1f ms, frontiers of %zu MiB\n", name, time.count(), held >> 20);
        right = right && to_host<int>(levels) == expected;
    };
    run("through the host", search_through_host);
#if CUDART_VERSION >= 12040
    run("one graph launch", search_in_graph);
#endif
    printf("%d levels among %d cells: %s\n", *std::max_element(expected.begin(), expected.end()),
           cells, right ? "right" : "WRONG");

    for (gpuvec *v : {levels, frontiers[0], frontiers[1], frontiers[2]})
        check(gpuvec_destroy(v, stream));
    check(cudaStreamDestroy(stream));
    gpuvec_device_close(device);
    return right ? 0 : 1;
}
