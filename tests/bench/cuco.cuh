// SPDX-License-Identifier: MIT
// The dictionary's peer: cuCollections' static_map at half load, made from a warm pool. Linear
// probing by one thread is its fastest way for these keys. It maps each key to a position at which
// that came, and so does less than a dictionary, which numbers its keys densely.
#pragma once

#include "bench.cuh"

#include <cuco/static_map.cuh>
#include <optional>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#define HAS_CUCO

using Word = unsigned long long;

template <class T> struct FromPool {
    using value_type = T;

    FromPool() = default;
    template <class Other> FromPool(const FromPool<Other> &)
    {
    }

    T *allocate(size_t count)
    {
        T *memory;

        check(cudaMallocAsync(&memory, count * sizeof(T), nullptr));
        return memory;
    }

    void deallocate(T *memory, size_t)
    {
        check(cudaFreeAsync(memory, nullptr));
    }
};

using PeerMap = cuco::static_map<
    Word, Word, cuco::extent<size_t>, cuda::thread_scope_device, thrust::equal_to<Word>,
    cuco::linear_probing<1, cuco::default_hash_function<Word>>, FromPool<cuco::pair<Word, Word>>>;

struct WithPosition {
    const Word *keys;

    __device__ cuco::pair<Word, Word> operator()(size_t i) const
    {
        return {keys[i], i};
    }
};

struct PeerTimes {
    Result inserting, finding;
};

// For a table with room for that many keys, of which `distinct` must turn up.
static PeerTimes time_peer(const Word *keys, int64_t *rows, size_t count, size_t room,
                           size_t distinct, size_t &wrong)
{
    auto pairs =
        thrust::make_transform_iterator(thrust::counting_iterator<size_t>(0), WithPosition{keys});
    Word *values = reinterpret_cast<Word *>(rows), keep_all = ~0ULL;
    std::optional<PeerMap> map;
    cudaMemPool_t pool;
    auto insert = [&] {
        map.emplace(2 * room, cuco::empty_key<Word>{~0ULL}, cuco::empty_value<Word>{~0ULL});
        map->insert_and_find(pairs, pairs + count, values, thrust::make_discard_iterator());
    };

    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
    PeerTimes times{time_alone({insert, [&] { map.reset(); }}, 3),
                    time_alone({[&] { map->find(keys, keys + count, values); }}, 3)};

    times.inserting.held = times.finding.held = map->capacity() * sizeof(cuco::pair<Word, Word>);
    wrong += map->size() != distinct;
    map.reset();
    check(cudaDeviceSynchronize());
    check(cudaMemPoolTrimTo(pool, 0));
    return times;
}
