// SPDX-License-Identifier: MIT
// The dictionary's peer: cuCollections' static_map, made from a warm pool. Linear probing by one
// thread is its fastest way for these keys. It does less than a dictionary, which numbers its keys
// densely.
#pragma once

#include "keys.cuh"

#include <cuco/extent.cuh>
#include <cuco/storage.cuh>

// The release of December 2025 calls this from static_map::rehash(), but does not define it.
namespace cuco
{
template <class Map> auto make_valid_extent(size_t slots)
{
    return make_valid_extent<typename Map::probing_scheme_type, storage<Map::bucket_size>>(slots);
}
} // namespace cuco

#include <cuco/static_map.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

template <class T> struct FromPool {
    using value_type = T;

    FromPool() = default;
    template <class Other> FromPool(const FromPool<Other> &)
    {
    }

    T *allocate(size_t count, cuda::stream_ref stream)
    {
        T *memory;

        check(cudaMallocAsync(&memory, count * sizeof(T), stream.get()));
        return memory;
    }

    void deallocate(T *memory, size_t, cuda::stream_ref stream)
    {
        check(cudaFreeAsync(memory, stream.get()));
    }
};

using PeerMap = cuco::static_map<
    Key, Key, cuco::extent<size_t>, cuda::thread_scope_device, cuda::std::equal_to<Key>,
    cuco::linear_probing<1, cuco::default_hash_function<Key>>, FromPool<cuco::pair<Key, Key>>>;

struct WithPosition {
    const Key *keys;

    __device__ cuco::pair<Key, Key> operator()(size_t i) const
    {
        return {keys[i], i};
    }
};

inline auto with_positions(const Key *keys)
{
    return thrust::make_transform_iterator(thrust::counting_iterator<size_t>(0),
                                           WithPosition{keys});
}

inline size_t bytes_of(const PeerMap &map)
{
    return map.capacity() * sizeof(PeerMap::value_type);
}

// While this lives, memory that a map frees stays in the pool.
class WarmPool
{
  public:
    WarmPool()
    {
        uint64_t keep_all = ~uint64_t{0};

        check(cudaDeviceGetDefaultMemPool(&pool, 0));
        check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
    }
    WarmPool(const WarmPool &) = delete;
    WarmPool &operator=(const WarmPool &) = delete;
    ~WarmPool()
    {
        check(cudaDeviceSynchronize());
        check(cudaMemPoolTrimTo(pool, 0));
    }

  private:
    cudaMemPool_t pool = nullptr;
};

constexpr cuco::empty_key<Key> no_key{~0ULL};
constexpr cuco::empty_value<Key> no_value{~0ULL};
