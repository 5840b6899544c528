// SPDX-License-Identifier: MIT
// Finds every state that a sliding puzzle of 2 by 5 can reach, breadth first. Nobody says how many
// there are. The dictionary is the set of the states seen, and its keys are the queue too: the rows
// that one level adds are the next level.
//
//   nvcc -std=c++17 -arch=sm_75 puzzle.cu $(pkg-config --cflags --libs gpuvec)
#include "example.cuh"

#include <gpuvec.hpp>
#include <unordered_set>

namespace gv = gpuvecxx;

// Four bits for the tile at each place, and 0 for the gap.
using State = unsigned long long;
constexpr int width = 5, places = 2 * width, moves = 3, threads = 256;
constexpr State solved = 0x0987654321;

// The state after the gap has gone left, right or across. At an edge it stays.
__host__ __device__ static State moved(State state, int move)
{
    int gap = 0;

    while (state >> 4 * gap & 15)
        gap++;
    int left = gap - (gap % width > 0), right = gap + (gap % width < width - 1);
    int next = move == 0 ? left : move == 1 ? right : (gap + width) % places;
    State tile = state >> 4 * next & 15;

    return state - (tile << 4 * next) + (tile << 4 * gap);
}

__global__ static void expand(gv::dictionary_sink<State> seen, size_t first, size_t end)
{
    size_t row = first + size_t{blockIdx.x} * threads + threadIdx.x;

    for (int move = 0; move < moves && row < end; move++)
        seen.insert(moved(seen.key_at(row), move));
}

// How many states lie within each number of moves.
static std::vector<size_t> plain_search()
{
    std::unordered_set<State> seen{solved};
    std::vector<State> queue{solved};
    std::vector<size_t> within;

    for (size_t row = 0; row < queue.size();) {
        for (within.push_back(queue.size()); row < within.back(); row++) {
            for (int move = 0; move < moves; move++) {
                if (State next = moved(queue[row], move); seen.insert(next).second)
                    queue.push_back(next);
            }
        }
    }
    return within;
}

int main()
try {
    gv::device gpu(0);
    gv::dictionary<State> seen(gpu);
    std::vector<size_t> within;

    seen.insert(&solved, 1);
    gv::dictionary_push push(seen);
    for (size_t first = 0; first < seen.size(); first = within.back()) {
        auto blocks = static_cast<unsigned>((seen.size() - first + threads - 1) / threads);

        within.push_back(seen.size());
        expand<<<blocks, threads>>>(push.sink(), first, seen.size());
        push.sync();
    }
    push.end();

    bool right = within == plain_search();
    printf("%zu states within %zu moves: %s\n", seen.size(), within.size() - 1,
           right ? "right" : "WRONG");
    return !right;
} catch (const gv::error &error) {
    fail(error.what());
}
