// SPDX-License-Identifier: MIT
// A sensor drives down a tunnel, and keeps a map of the voxels around it. At each frame one graph
// adds the points that the sensor sees ahead, and removes the slice of the map that has fallen
// behind. The map has no capacity, and once it has its full length its memory stays level.
//
//   nvcc -std=c++17 -arch=sm_75 voxels.cu $(pkg-config --cflags --libs gpuvec)
#include "example.cuh"

#include <array>
#include <gpuvec.hpp>
#include <map>

namespace gv = gpuvecxx;

constexpr unsigned points = 1 << 14, frames = 2000, threads = 256;
constexpr int width = 128, ahead = 16, behind = 64; // in voxels; the sensor moves one a frame

struct Sum {
    unsigned points;
    unsigned weight;
};
using Map = gv::dictionary_sink<int3, Sum>;

__host__ __device__ static int3 voxel_of(unsigned point, unsigned frame)
{
    size_t bits = scramble(size_t{frame} * points + point);

    return {static_cast<int>(frame + bits % ahead), static_cast<int>((bits >> 16) % width),
            static_cast<int>((bits >> 32) % width)};
}

__device__ static unsigned frame_now;

// A new voxel's sum starts as zeros. Where not every thread can take part, there is map.insert().
__global__ static void add_points(Map map)
{
    unsigned point = blockIdx.x * threads + threadIdx.x;
    size_t row = map.insert_block(voxel_of(point, frame_now), point < points);

    if (row != GPUVEC_REFUSED) {
        atomicAdd(&map.data()[row].points, 1);
        atomicAdd(&map.data()[row].weight, point % 100);
    }
}

// It lists every voxel of the slice, as removing passes over those that are not in the map.
__global__ static void list_last_slice(int3 *slice)
{
    int y = static_cast<int>(blockIdx.x), z = static_cast<int>(threadIdx.x);

    slice[y * width + z] = {static_cast<int>(frame_now) - behind, y, z};
}

__global__ static void end_frame()
{
    frame_now++;
}

// Only the last frames can have left anything in the map.
static bool is_right(const std::vector<int3> &voxels, const std::vector<Sum> &sums)
{
    std::map<std::array<int, 3>, Sum> plain;
    bool right = true;

    for (unsigned frame = frames - behind - ahead; frame < frames; frame++) {
        for (unsigned point = 0; point < points; point++) {
            int3 voxel = voxel_of(point, frame);

            if (voxel.x < static_cast<int>(frames) - behind)
                continue;
            Sum &sum = plain[{voxel.x, voxel.y, voxel.z}];
            sum.points++;
            sum.weight += point % 100;
        }
    }
    for (size_t row = 0; row < voxels.size(); row++) {
        auto found = plain.extract({voxels[row].x, voxels[row].y, voxels[row].z});

        right &= found && found.mapped().points == sums[row].points &&
                 found.mapped().weight == sums[row].weight;
    }
    return right && plain.empty();
}

int main()
try {
    cudaStream_t stream = cudaStreamPerThread;
    gv::device gpu(0);
    gv::dictionary<int3> voxels(gpu, stream);
    gv::vector<Sum> sums(gpu, stream);
    gv::vector<int3> slice(gpu, stream);
    gv::dictionary_push push(voxels, sums);
    cudaGraph_t graph;

    slice.resize(size_t{width} * width);
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add_points<<<points / threads, threads, 0, stream>>>(push.sink());
    list_last_slice<<<width, width, 0, stream>>>(slice.data());
    voxels.remove(slice.data(), slice.size()); // the sums move with their voxels
    end_frame<<<1, 1, 0, stream>>>();
    check(cudaStreamEndCapture(stream, &graph));
    cudaGraphExec_t frame = instantiate(graph);

    for (unsigned done = 1; done <= frames; done++) {
        check(cudaGraphLaunch(frame, stream));
        if (done % (frames / 4) != 0)
            continue;
        push.sync();
        printf("frame %u: %zu voxels in %zu MiB\n", done, voxels.size(),
               (voxels.bytes_held() + sums.bytes_held()) >> 20);
    }
    push.end();
    check(cudaGraphExecDestroy(frame));

    bool right = is_right(voxels.to_host(), sums.to_host());
    printf("%zu voxels after %u frames: %s\n", voxels.size(), frames, right ? "right" : "WRONG");
    return !right;
} catch (const gv::error &error) {
    fail(error.what());
}
