// SPDX-License-Identifier: MIT
// The simulation of contacts.cu, which the benchmark times too. Spheres swell in a box, so their
// contacts grow from a few to millions. Each step sorts the contacts by sphere, and sums each
// one's.
#ifndef CONTACTS_CUH
#define CONTACTS_CUH

#include <cub/device/device_radix_sort.cuh>
#include <gpuvec.hpp>

namespace contacts
{

namespace gv = gpuvecxx;

constexpr int side = 64, cells = side * side * side, cell_width = 1024;
constexpr unsigned spheres = 4 * cells, sphere_bits = 21, blocks = 1024, threads = 256;
constexpr size_t stride = size_t{blocks} * threads;

using Contacts = gv::table<unsigned, unsigned, int>; // the two spheres, and their overlap
using Work = gv::sink<unsigned, unsigned, int, int>; // the sort's keys and values, twice each

// Four spheres lie in each cell, so a sphere's number says where its neighbours are.
__host__ __device__ inline int3 place_of(unsigned sphere)
{
    unsigned long long bits = (sphere + 1ULL) * 0x9e3779b97f4a7c15ULL;
    int cell = static_cast<int>(sphere / 4);

    bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9ULL >> 20;
    return {cell % side * cell_width + static_cast<int>(bits % cell_width),
            cell / side % side * cell_width + static_cast<int>((bits >> 10) % cell_width),
            cell / side / side * cell_width + static_cast<int>((bits >> 20) % cell_width)};
}

// Calls touch(other, overlap) for each sphere within reach, which is at most a cell's width.
#pragma nv_exec_check_disable
template <class Touch> __host__ __device__ void visit(unsigned sphere, int reach, Touch touch)
{
    int3 own = place_of(sphere);

    for (int near = 0; near < 27 * 4; near++) {
        int x = own.x / cell_width + near / 4 % 3 - 1, y = own.y / cell_width + near / 12 % 3 - 1;
        int z = own.z / cell_width + near / 36 - 1;

        if (x < 0 || y < 0 || z < 0 || x >= side || y >= side || z >= side)
            continue;
        unsigned other = 4 * ((z * side + y) * side + x) + near % 4;
        int3 its = place_of(other), gap = {its.x - own.x, its.y - own.y, its.z - own.z};
        int overlap = reach * reach - gap.x * gap.x - gap.y * gap.y - gap.z * gap.z;

        if (other != sphere && overlap > 0)
            touch(other, overlap);
    }
}

__device__ inline size_t first_row()
{
    return blockIdx.x * threads + threadIdx.x;
}

static __global__ void collide(gv::sink<unsigned, unsigned, int> out, const int *reach)
{
    auto sphere = static_cast<unsigned>(first_row());

    visit(sphere, *reach, [&](unsigned other, int overlap) { out.push(sphere, other, overlap); });
}

// The sort takes more rows than there are contacts, so the others get a key that sorts last.
static __global__ void fill(gv::sink<unsigned, unsigned, int> found, Work work, size_t count)
{
    for (size_t row = first_row(), size = found.size(); row < count; row += stride) {
        work.data<0>()[row] = row < size ? found.data<0>()[row] : spheres;
        work.data<2>()[row] = row < size ? found.data<2>()[row] : 0;
    }
}

// The first contact of each sphere sums them all.
static __global__ void press(const unsigned *owners, const int *overlaps, size_t count,
                             int *pressure)
{
    for (size_t row = first_row(); row < count && owners[row] < spheres; row += stride) {
        int sum = 0;

        if (row && owners[row - 1] == owners[row])
            continue;
        for (size_t next = row; next < count && owners[next] == owners[row]; next++)
            sum += overlaps[next];
        pressure[owners[row]] = sum;
    }
}

inline void find(Contacts &found, const int *reach)
{
    found.clear();
    collide<<<spheres / threads, threads, 0, found.stream()>>>(found.sink(), reach);
}

// scratch(bytes) gives CUB its temporary storage.
template <class Scratch>
cudaError_t sort_and_press(const Contacts &found, Work work, size_t count, int *pressure,
                           Scratch scratch, cudaStream_t stream)
{
    cub::DoubleBuffer<unsigned> owners(work.data<0>(), work.data<1>());
    cub::DoubleBuffer<int> overlaps(work.data<2>(), work.data<3>());
    size_t bytes = 0;
    auto sort = [&](void *storage) {
        return cub::DeviceRadixSort::SortPairs(storage, bytes, owners, overlaps,
                                               static_cast<int>(count), 0, sphere_bits, stream);
    };

    fill<<<blocks, threads, 0, stream>>>(found.sink(), work, count);
    cudaError_t error = sort(nullptr);
    if (!error)
        error = sort(scratch(bytes));
    if (error)
        return error;
    press<<<blocks, threads, 0, stream>>>(owners.Current(), overlaps.Current(), count, pressure);
    return cudaGetLastError();
}

} // namespace contacts

#endif
