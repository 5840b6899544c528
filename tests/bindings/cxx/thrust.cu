// SPDX-License-Identifier: MIT
// A program for thrust::device_vector gives the same numbers with only its type changed.
#include "expect.hpp"

#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

struct Odd {
    __device__ bool operator()(int n) const
    {
        return n % 2;
    }
};

template <class Vector> static std::vector<long> program()
{
    const thrust::host_vector<int> host(3, 7);
    const thrust::counting_iterator<int> counting(0);
    Vector empty, zeros(4), fives(3, 5), listed{3, 1, 2}, counted(counting, counting + 1000);
    Vector v = host, copy(v), standard(std::vector<int>{8, 9});
    std::vector<long> seen;
    auto note = [&](const Vector &of) {
        thrust::host_vector<int> items = of;

        seen.push_back(static_cast<long>(of.size()));
        seen.insert(seen.end(), items.begin(), items.end());
    };

    thrust::sequence(zeros.begin(), zeros.end(), 10);
    v[1] = 4;
    v.back() += v.front();
    v.insert(v.begin() + 1, zeros.begin(), zeros.end());
    v.insert(v.end(), 2, 1);
    seen.push_back(*v.insert(v.begin(), 6));
    v.insert(v.end(), listed.rbegin(), listed.rend());
    v.push_back(fives[0]);
    note(v);
    thrust::sort(v.begin(), v.end());
    typename Vector::iterator last = thrust::unique(v.begin(), v.end());
    v.erase(last, v.end());
    seen.push_back(*v.erase(v.begin() + 1));
    v.pop_back();
    v.resize(12, -3);
    seen.push_back(thrust::reduce(v.cbegin(), v.cend()));
    seen.push_back(thrust::raw_pointer_cast(&v[2]) - thrust::raw_pointer_cast(v.data()));
    seen.insert(seen.end(), {v == copy, v != copy});
    copy = v;
    seen.push_back(v == copy);
    empty.swap(copy);
    fives.assign(2, 9);
    listed.assign(counted.begin() + 5, counted.begin() + 9);
    zeros = host;
    for (const Vector *each : {&empty, &zeros, &fives, &listed, &counted, &v, &copy, &standard})
        note(*each);
    return seen;
}

int main()
try {
    EXPECT(program<gv::vector<int>>() == program<thrust::device_vector<int>>());

    const thrust::counting_iterator<int> counting(0);
    const thrust::device_vector<int> theirs(counting, counting + 5);
    const int host[] = {7, 8, 9};
    gv::vector<int> v = theirs;

    v.append_if(theirs.begin(), theirs.end(), Odd());
    v.append_if(host, host + 3, Odd());
    v.append_if(counting + 10, counting + 14, Odd());
    v.append_if(v.begin(), v.begin() + 2, Odd());
    EXPECT(holds(v, {0, 1, 2, 3, 4, 1, 3, 7, 9, 11, 13, 1}));
    std::printf("as Thrust's: right\n");
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
