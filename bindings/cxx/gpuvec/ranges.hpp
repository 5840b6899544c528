// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: how a vector works with iterators, on the host or under nvcc through Thrust.
#ifndef GPUVEC_RANGES_HPP
#define GPUVEC_RANGES_HPP

#include "device.hpp"

#include <iterator>
#include <type_traits>
#include <vector>

#ifdef __CUDACC__
#include <thrust/copy.h>
#include <thrust/device_ptr.h>
#include <thrust/equal.h>
#include <thrust/execution_policy.h>
#include <thrust/host_vector.h>
#include <thrust/iterator/reverse_iterator.h>
#include <thrust/transform.h>
#include <thrust/type_traits/is_contiguous_iterator.h>
#endif

namespace gpuvecxx::detail
{

template <class Iter> using item_of = typename std::iterator_traits<Iter>::value_type;
template <class Iter, class Item>
constexpr bool has_items = std::is_same_v<std::remove_cv_t<item_of<Iter>>, Item>;

struct host_ranges {
    // Whether a range is items that lie side by side, and then whether mark() can read them there.
    template <class Iter, class Item>
    static constexpr bool holds_dense = std::is_pointer_v<Iter> &&has_items<Iter, Item>;
    template <class Iter, class Item> static constexpr bool reads_in_place = false;

    static int default_device() { return GPUVEC_DEVICE_AUTO; }
    template <class Item> static const Item *address_of(const Item *position) { return position; }

    template <class Vector, class Iter> static void append_each(Vector &into, Iter from, Iter to)
    {
        struct boxed { // as std::vector packs bools into bits
            typename Vector::value_type item;
        };
        std::vector<boxed> items;

        for (; from != to; ++from)
            items.push_back({static_cast<typename Vector::value_type>(*from)});
        into.append(reinterpret_cast<const typename Vector::value_type *>(items.data()),
                    items.size());
    }

    // Sets a flag for each item at `source`, in the memory of the device that `like` is on.
    template <class Vector, class Item, class Flags, class Predicate>
    static void mark(const Vector &like, const Item *source, Flags &flags, Predicate keeps)
    {
        Vector staged(device(like.device_index()), like.stream());
        std::vector<unsigned char> kept;

        staged.append(source, flags.size());
        for (const Item &item : staged.to_host())
            kept.push_back(static_cast<bool>(keeps(item)));
        flags.write(0, kept.size(), kept.data());
    }

    template <class Vector> static bool equal(const Vector &one, const Vector &other)
    {
        return one.to_host() == other.to_host();
    }
};

#ifdef __CUDACC__
// Thrust would take a plain pointer for the host's, and crash on it.
template <class Item> using iterator = thrust::device_ptr<Item>;
template <class Iter> using reversed = thrust::reverse_iterator<Iter>;

template <class Predicate> struct as_flag {
    Predicate keeps;

    template <class Item> __device__ unsigned char operator()(const Item &item)
    {
        return keeps(item) ? 1 : 0;
    }
};

struct thrust_ranges {
    template <class Iter>
    static constexpr bool on_gpu =
        std::is_convertible_v<typename thrust::iterator_system<Iter>::type,
                              thrust::device_system_tag>;
    template <class Iter, class Item>
    static constexpr bool holds_dense =
        thrust::is_contiguous_iterator<Iter>::value &&has_items<Iter, Item>;
    template <class Iter, class Item>
    static constexpr bool reads_in_place = holds_dense<Iter, Item> &&on_gpu<Iter>;

    // The runtime's current device, as for a thrust::device_vector.
    static int default_device()
    {
        int index;

        return cudaGetDevice(&index) == cudaSuccess ? index : 0;
    }

    template <class Iter> static auto address_of(Iter position)
    {
        return thrust::raw_pointer_cast(&*position);
    }

    template <class Vector, class Iter> static void append_each(Vector &into, Iter from, Iter to)
    {
        if constexpr (on_gpu<Iter>) {
            Vector staged(device(into.device_index()), into.stream());

            staged.resize(static_cast<size_t>(to - from));
            thrust::copy(policy_for(staged), from, to, staged.begin());
            into.append(staged.data(), staged.size());
        } else {
            host_ranges::append_each(into, from, to);
        }
    }

    template <class Vector, class Item, class Flags, class Predicate>
    static void mark(const Vector &like, const Item *source, Flags &flags, Predicate keeps)
    {
        thrust::transform(policy_for(like), source, source + flags.size(), flags.data(),
                          as_flag<Predicate>{keeps});
    }

    template <class Vector> static bool equal(const Vector &one, const Vector &other)
    {
        if (one.device_index() != other.device_index() || one.device_index() == GPUVEC_DEVICE_CPU)
            return host_ranges::equal(one, other);
        device(other.device_index()).sync(other.stream());
        return thrust::equal(policy_for(one), one.begin(), one.end(), other.begin());
    }

    template <class Vector> static auto policy_for(const Vector &items)
    {
        if (items.device_index() != default_device())
            throw error(GPUVEC_ERR_UNSUPPORTED,
                        "this runs a kernel, and the vector is not on CUDA's current device");
        return thrust::cuda::par.on(items.stream());
    }
};

using ranges = thrust_ranges;
#else
template <class Item> using iterator = Item *;
template <class Iter> using reversed = std::reverse_iterator<Iter>;
using ranges = host_ranges;
#endif

template <class Iter> using if_iterator = std::conditional_t<true, ranges, item_of<Iter>>;

// Another kind of container, such as a std::vector or one of Thrust's.
template <class Range>
using if_range = std::conditional_t<true, ranges, decltype(std::declval<const Range &>().begin())>;

} // namespace gpuvecxx::detail

#endif
