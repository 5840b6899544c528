// SPDX-License-Identifier: MIT
// A cloud of points spreads out, and each step sums them in a grid of voxels. One graph clears the
// grid, fills it and reads it, step after step, while the voxels grow from eight to a million.
//
//   nvcc -std=c++17 -arch=sm_75 voxels.cu $(pkg-config --cflags --libs gpuvec)
#include "example.cuh"

#include <array>
#include <gpuvec.hpp>
#include <map>

namespace gv = gpuvecxx;

constexpr unsigned points = 1 << 20, steps = 200, threads = 256;

struct Sum {
    unsigned points;
    unsigned weight;
};
using Grid = gv::dictionary_sink<int3, Sum>;

__host__ __device__ static int3 voxel_of(unsigned point, unsigned step)
{
    size_t bits = scramble(point);
    auto along = [&](int axis) {
        int speed = static_cast<int>(bits >> 16 * axis & 0xffff) - 0x8000;

        return speed * static_cast<int>(step + 1) >> 16;
    };

    return {along(0), along(1), along(2)};
}

__device__ static unsigned step_now;

__global__ static void add_points(Grid grid)
{
    unsigned point = blockIdx.x * threads + threadIdx.x;
    size_t row = grid.insert(voxel_of(point, step_now)); // a new voxel's sum starts as zeros

    if (row != GPUVEC_REFUSED) {
        atomicAdd(&grid.data()[row].points, 1);
        atomicAdd(&grid.data()[row].weight, point % 100);
    }
}

// Only the device knows how many voxels there are.
__global__ static void find_heaviest(Grid grid, unsigned *heaviest)
{
    for (size_t row = blockIdx.x * threads + threadIdx.x; row < grid.size();
         row += size_t{gridDim.x} * threads)
        atomicMax(&heaviest[step_now], grid.data()[row].weight);
}

__global__ static void end_step()
{
    step_now++;
}

using PlainGrid = std::map<std::array<int, 3>, Sum>;

static PlainGrid plain_grid(unsigned step, unsigned &heaviest)
{
    PlainGrid grid;

    heaviest = 0;
    for (unsigned point = 0; point < points; point++) {
        int3 voxel = voxel_of(point, step);
        Sum &sum = grid[{voxel.x, voxel.y, voxel.z}];

        sum.points++;
        sum.weight += point % 100;
        heaviest = std::max(heaviest, sum.weight);
    }
    return grid;
}

int main()
try {
    cudaStream_t stream = cudaStreamPerThread;
    gv::device gpu(0);
    gv::dictionary<int3> voxels(gpu, stream);
    gv::vector<Sum> sums(gpu, stream);
    gv::vector<unsigned> heaviest(gpu, stream);
    gv::dictionary_push push(voxels, sums);
    cudaGraph_t graph;

    heaviest.resize(steps);
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    voxels.clear();
    add_points<<<points / threads, threads, 0, stream>>>(push.sink());
    find_heaviest<<<128, threads, 0, stream>>>(push.sink(), heaviest.data());
    end_step<<<1, 1, 0, stream>>>();
    check(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t step = instantiate(graph);

    for (unsigned i = 0; i < steps; i++)
        check(cudaGraphLaunch(step, stream));
    push.end();
    check(cudaGraphExecDestroy(step));

    std::vector<int3> keys = voxels.to_host();
    std::vector<Sum> found = sums.to_host();
    std::vector<unsigned> weights = heaviest.to_host();
    unsigned expected;
    PlainGrid plain;
    bool right = true;

    for (unsigned i : {0U, 20U, steps - 1}) {
        plain = plain_grid(i, expected);
        right &= weights[i] == expected;
    }
    right &= keys.size() == plain.size();
    for (size_t row = 0; row < keys.size(); row++) {
        Sum sum = plain[{keys[row].x, keys[row].y, keys[row].z}];

        right &= sum.points == found[row].points && sum.weight == found[row].weight;
    }
    printf("%zu voxels after %u steps: %s\n", keys.size(), steps, right ? "right" : "WRONG");
    return !right;
} catch (const gv::error &error) {
    fail(error.what());
}
