// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: how a vector works with iterators, on the host or under nvcc through Thrust.
#ifndef GPUVEC_RANGES_HPP
#define GPUVEC_RANGES_HPP

#include "iterator.hpp"

#include <iterator>
#include <type_traits>
#include <vector>

#ifdef __CUDACC__
#include <thrust/copy.h>
#include <thrust/device_ptr.h>
#include <thrust/device_vector.h>
#include <thrust/equal.h>
#include <thrust/execution_policy.h>
#include <thrust/host_vector.h>
#include <thrust/iterator/reverse_iterator.h>
#include <thrust/transform.h>
#include <thrust/type_traits/is_contiguous_iterator.h>
#endif

namespace gpuvecxx
{
template <class Item> class vector;
}

namespace gpuvecxx::detail
{

template <class Iter> using item_of = typename std::iterator_traits<Iter>::value_type;
template <class Iter, class Item>
constexpr bool has_items = std::is_same_v<std::remove_cv_t<item_of<Iter>>, Item>;

template <class Range> inline constexpr bool is_vector = false;
template <class Item> inline constexpr bool is_vector<vector<Item>> = true;

// An empty vector for work in between, on the same device and stream. It is mapped only if `like`
// is, since the device may be unable to map, and a small vector should not pay for 2 MiB.
template <class Item, class Vector> vector<Item> scratch_like(const Vector &like)
{
    bool mapped = !like.get() || gpuvec_storage_kind(like.get()) == GPUVEC_STORAGE_MAPPED;

    return vector<Item>(device(like.device_index()),
                        options().storage(mapped ? GPUVEC_STORAGE_MAPPED : GPUVEC_STORAGE_MOVING),
                        like.stream());
}

struct host_ranges {
    template <class Item> using pointer = Item *;
    template <class Item> using iterator = item_iterator<Item>;
    template <class Iter> using reversed = std::reverse_iterator<Iter>;

    // Whether a range is items that lie side by side, and then whether mark() can read them there.
    template <class Iter, class Item>
    static constexpr bool holds_dense = (std::is_pointer_v<Iter> ||
                                         is_item_iterator<Iter>)&&has_items<Iter, Item>;
    template <class Iter, class Item> static constexpr bool reads_in_place = false;

    static int default_device() { return GPUVEC_DEVICE_AUTO; }

    template <class Item>
    static iterator<Item> iterator_at(const array_owner *owner, Item *address) noexcept
    {
        return {owner, address};
    }

    template <class Iter> static const item_of<Iter> *address_of(Iter position) { return position; }

    // Waits for the work that may be writing a range, before `reader` reads it on its own stream.
    template <class Vector, class Iter>
    static void await_source(const Vector &reader, [[maybe_unused]] Iter from)
    {
        if constexpr (is_item_iterator<Iter>) {
            if (from.owner() && (from.owner()->place.stream != reader.stream() ||
                                 from.owner()->place.device_index != reader.device_index()))
                check(from.owner()->await_stream());
        }
    }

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
        Vector staged = scratch_like<Item>(like);
        std::vector<unsigned char> kept;

        staged.append(source, flags.size());
        for (const Item &item : staged.to_host())
            kept.push_back(static_cast<bool>(keeps(item)));
        flags.write(0, kept.size(), kept.data());
    }

    // Their sizes are the same.
    template <class Vector, class Range> static bool equal(const Vector &one, const Range &other)
    {
        if constexpr (is_vector<Range>) {
            return equal(one, other.to_host());
        } else {
            auto theirs = other.begin();

            // Not std::equal: <algorithm> uses names that programs define as macros.
            for (const auto &item : one.to_host()) {
                if (!(item == static_cast<item_of<decltype(theirs)>>(*theirs++)))
                    return false;
            }
            return true;
        }
    }
};

#ifdef __CUDACC__
template <class Predicate> struct as_flag {
    Predicate keeps;

    template <class Item> __device__ unsigned char operator()(const Item &item)
    {
        return keeps(item) ? 1 : 0;
    }
};

struct thrust_ranges {
    // Thrust would take a plain pointer for the host's, and crash on it.
    template <class Item> using pointer = thrust::device_ptr<Item>;
    template <class Item> using iterator = thrust::device_ptr<Item>;
    template <class Iter> using reversed = thrust::reverse_iterator<Iter>;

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

    // Thrust follows an iterator on the default stream, which need not wait for any other. If this
    // wait fails, the context is lost, and following the iterator fails too.
    template <class Item>
    static iterator<Item> iterator_at(const array_owner *owner, Item *address) noexcept
    {
        if (owner && owner->place.stream)
            owner->await_stream();
        return iterator<Item>(address);
    }

    template <class Iter> static auto address_of(Iter position)
    {
        return thrust::raw_pointer_cast(&*position);
    }

    // Thrust would read the range on the default stream, after the kernels that were launched
    // there.
    template <class Vector, class Iter>
    static void await_source([[maybe_unused]] const Vector &reader, Iter)
    {
        if constexpr (on_gpu<Iter>) {
            if (reader.stream())
                check(await(device(reader.device_index()).get(), nullptr));
        }
    }

    template <class Vector, class Iter> static void append_each(Vector &into, Iter from, Iter to)
    {
        if constexpr (on_gpu<Iter>) {
            Vector staged = scratch_like<typename Vector::value_type>(into);

            staged.reserve(static_cast<size_t>(to - from));
            staged.set_size(static_cast<size_t>(to - from));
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

    template <class Vector, class Range> static bool equal(const Vector &one, const Range &other)
    {
        if constexpr (on_gpu<decltype(other.begin())>) {
            bool both_here = one.device_index() == default_device();

            if constexpr (is_vector<Range>)
                both_here &= other.device_index() == one.device_index();
            if (both_here) {
                await_source(one, other.begin());
                return thrust::equal(policy_for(one), one.begin(), one.end(), other.begin());
            }
        }
        return host_ranges::equal(one, other);
    }

    template <class Vector> static auto policy_for(const Vector &items)
    {
        if (items.device_index() != default_device())
            fail(GPUVEC_ERR_UNSUPPORTED,
                 "this runs a kernel, and the vector is not on CUDA's current device");
        return thrust::cuda::par.on(items.stream());
    }
};

using ranges = thrust_ranges;
#else
using ranges = host_ranges;
#endif

template <class Iter> using if_iterator = std::conditional_t<true, ranges, item_of<Iter>>;

// Another kind of container, such as a std::vector or one of Thrust's.
template <class Range>
using if_range = std::conditional_t<true, ranges, decltype(std::declval<const Range &>().begin())>;
template <class Range>
using if_foreign_range = std::enable_if_t<!is_vector<Range>, if_range<Range>>;

} // namespace gpuvecxx::detail

#endif
