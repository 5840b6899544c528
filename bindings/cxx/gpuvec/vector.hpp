// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: an array of one type, with the members of a thrust::device_vector.
#ifndef GPUVEC_VECTOR_HPP
#define GPUVEC_VECTOR_HPP

#include "array.hpp"
#include "ranges.hpp"

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>

namespace gpuvecxx
{

// All its work goes to its stream, which must outlive it. The members that Thrust has are here, and
// have finished when they return. Those of the base class only queue their work.
//
// Members that differ under nvcc are templates, so that one program may have both kinds.
template <class Item> class vector : public detail::typed_array<Item>
{
    using base = detail::typed_array<Item>;

  public:
    using value_type = Item;
    using size_type = size_t;
    using difference_type = std::ptrdiff_t;
    using pointer = detail::ranges::pointer<Item>;
    using const_pointer = detail::ranges::pointer<const Item>;
    using iterator = detail::ranges::iterator<Item>;
    using const_iterator = detail::ranges::iterator<const Item>;
    using reference = typename std::iterator_traits<iterator>::reference;
    using const_reference = typename std::iterator_traits<const_iterator>::reference;
    using reverse_iterator = detail::ranges::reversed<iterator>;
    using const_reverse_iterator = detail::ranges::reversed<const_iterator>;

    using base::append;
    using base::append_if;
    using base::data;
    using base::erase;
    using base::set_size;
    using base::size;

    explicit vector(const device &on, gpuvec_stream stream = nullptr)
        : base({on.index(), stream, false})
    {
        this->create(nullptr);
    }

    vector(const device &on, const options &chosen, gpuvec_stream stream = nullptr)
        : base({on.index(), stream, false})
    {
        this->create(chosen.get());
        if (alignof(Item) > 256 && gpuvec_storage_kind(this->get()) != GPUVEC_STORAGE_MAPPED)
            detail::fail(GPUVEC_ERR_UNSUPPORTED,
                         "storage that moves aligns items to at most 256 bytes");
    }

    static vector attach(const device &on, const char *path, gpuvec_stream stream = nullptr)
    {
        vector reader(without_array(), {on.index(), stream, false});

        reader.open_with(
            [&](gpuvec **out, gpuvec_device *opened) { return gpuvec_attach(out, opened, path); });
        if (gpuvec_element_size(reader.get()) != sizeof(Item))
            detail::fail(GPUVEC_ERR_INVALID, "the shared array's elements have another size");
        return reader;
    }

    // These are on the default device.
    template <class How = detail::ranges>
    vector() : vector(as_thrusts(), device(How::default_device()))
    {
    }
    template <class How = detail::ranges> explicit vector(size_t count) : vector()
    {
        resize(count);
    }

    template <class How = detail::ranges> vector(size_t count, const Item &element) : vector()
    {
        assign(count, element);
    }

    template <class How = detail::ranges> vector(std::initializer_list<Item> items) : vector()
    {
        assign(items);
    }

    template <class Iter, class How = detail::if_iterator<Iter>>
    vector(Iter from, Iter to) : vector()
    {
        assign(from, to);
    }

    template <class Range, class How = detail::if_range<Range>>
    vector(const Range &other) : vector()
    {
        assign_container(other);
    }

    // A copy has the same device and stream, and the default options.
    vector(const vector &other) : base(other.place_)
    {
        append(other.data(), other.size());
        finish();
    }

    vector(vector &&) noexcept = default;
    ~vector() = default;

    vector &operator=(const vector &other)
    {
        if (this != &other) {
            other.finish();
            overwrite(other.data(), other.size());
        }
        return *this;
    }

    template <class Range, class How = detail::if_range<Range>>
    vector &operator=(const Range &other)
    {
        assign_container(other);
        return *this;
    }

    vector &operator=(std::initializer_list<Item> items)
    {
        assign(items);
        return *this;
    }

    vector &operator=(vector &&other) noexcept
    {
        vector old(std::move(other));

        swap(old);
        return *this;
    }

    void swap(vector &other) noexcept
    {
        std::swap(owner_, other.owner_);
        std::swap(this->place_, other.place_);
    }

    friend void swap(vector &one, vector &other) noexcept { one.swap(other); }

#ifdef __CUDACC__
    template <class Other, class Allocator> operator thrust::host_vector<Other, Allocator>() const
    {
        return this->to_host();
    }

    template <class Other, class Allocator> operator thrust::device_vector<Other, Allocator>() const
    {
        if (this->device_index() != detail::ranges::default_device())
            return this->to_host();
        return thrust::device_vector<Other, Allocator>(begin(), end());
    }
#endif

    template <class Iter = iterator> Iter begin() noexcept
    {
        return at_index<Iter>(0);
    }
    template <class Iter = iterator> Iter end() noexcept
    {
        return at_index<Iter>(size());
    }
    template <class Iter = const_iterator> Iter begin() const noexcept
    {
        return at_index<Iter>(0);
    }
    template <class Iter = const_iterator> Iter end() const noexcept
    {
        return at_index<Iter>(size());
    }
    template <class Iter = const_iterator> Iter cbegin() const noexcept
    {
        return begin();
    }
    template <class Iter = const_iterator> Iter cend() const noexcept
    {
        return end();
    }

    template <class Iter = reverse_iterator> Iter rbegin() noexcept
    {
        return Iter(end());
    }
    template <class Iter = reverse_iterator> Iter rend() noexcept
    {
        return Iter(begin());
    }
    template <class Iter = const_reverse_iterator> Iter rbegin() const noexcept
    {
        return crbegin();
    }
    template <class Iter = const_reverse_iterator> Iter rend() const noexcept
    {
        return crend();
    }
    template <class Iter = const_reverse_iterator> Iter crbegin() const noexcept
    {
        return Iter(end());
    }
    template <class Iter = const_reverse_iterator> Iter crend() const noexcept
    {
        return Iter(begin());
    }

    template <class Ref = reference> Ref operator[](size_t at)
    {
        return *at_index<iterator>(at);
    }
    template <class Ref = const_reference> Ref operator[](size_t at) const
    {
        return *at_index<const_iterator>(at);
    }
    template <class Ref = reference> Ref front()
    {
        return (*this)[0];
    }
    template <class Ref = const_reference> Ref front() const
    {
        return (*this)[0];
    }
    template <class Ref = reference> Ref back()
    {
        return (*this)[size() - 1];
    }
    template <class Ref = const_reference> Ref back() const
    {
        return (*this)[size() - 1];
    }

    size_t max_size() const noexcept
    {
        return PTRDIFF_MAX / sizeof(Item);
    }

    // Mapped storage queues nothing for this, and other storage waits for its copy.
    void reserve(size_t count)
    {
        check(gpuvec_reserve(to_change(), count, this->stream()));
    }

    void resize(size_t count)
    {
        if constexpr (std::is_default_constructible_v<Item> &&
                      !std::is_trivially_default_constructible_v<Item>)
            resize(count, Item());
        else if (grow_with_zeros(count))
            finish();
    }

    void resize(size_t count, const Item &element)
    {
        const Item kept = element;
        size_t before = size();

        if (grow_with_zeros(count)) {
            this->fill(before, count - before, kept);
            finish();
        }
    }

    void clear()
    {
        set_size(0);
    }
    void pop_back()
    {
        set_size(size() - 1);
    }

    void push_back(const Item &element)
    {
        append(std::addressof(element), 1);
        finish();
    }

    void shrink_to_fit()
    {
        if (!owner_)
            return;
        owner_->await_other_streams();
        check(gpuvec_shrink_to_fit(owner_->array, this->stream()));
        finish();
    }

    template <class Iter, class How = detail::if_iterator<Iter>> iterator erase(Iter position)
    {
        return erase(position, position + 1);
    }

    template <class Iter, class Last, class How = detail::if_iterator<Iter>,
              class = detail::if_iterator<Last>>
    iterator erase(Iter from, Last to)
    {
        size_t first = index_of(from);

        erase(first, index_of(to) - first);
        finish();
        return at_index<iterator>(first);
    }

    template <class Iter, class How = detail::if_iterator<Iter>> void assign(Iter from, Iter to)
    {
        if constexpr (How::template holds_dense<Iter, Item>) {
            if (from != to && !contains(How::address_of(from))) {
                How::await_source(*this, from);
                return overwrite(How::address_of(from), static_cast<size_t>(to - from));
            }
        }
        replace(0, size(), from, to);
    }

    void assign(std::initializer_list<Item> items)
    {
        overwrite(items.begin(), items.size());
    }

    void assign(size_t count, const Item &element)
    {
        const Item kept = element;

        reserve(count);
        set_size(count);
        this->fill(0, count, kept);
        finish();
    }

    template <class Place, class Iter, class How = detail::if_iterator<Iter>>
    iterator insert(Place position, Iter from, Iter to)
    {
        size_t first = index_of(position);

        replace(first, first, from, to);
        return at_index<iterator>(first);
    }

    template <class Place, class How = detail::ranges>
    iterator insert(Place position, size_t count, const Item &element)
    {
        vector copies = detail::scratch_like<Item>(*this);

        copies.assign(count, element);
        return insert(position, copies.data(), copies.data() + count);
    }

    template <class Place, class How = detail::ranges>
    iterator insert(Place position, const Item &element)
    {
        return insert(position, std::addressof(element), std::addressof(element) + 1);
    }

    // Appends those of a range for which the predicate is true, in order.
    template <class Iter, class Predicate, class How = detail::if_iterator<Iter>,
              class = std::enable_if_t<!std::is_convertible_v<Predicate, size_t>>>
    void append_if(Iter from, Iter to, Predicate keeps)
    {
        auto flags = detail::scratch_like<unsigned char>(*this);
        vector staged = detail::scratch_like<Item>(*this);
        const Item *source = nullptr;

        How::await_source(*this, from);
        if constexpr (How::template reads_in_place<Iter, Item>)
            source = How::address_of(from);
        if (!source)
            staged.append_range(from, to);
        flags.resize(source ? static_cast<size_t>(std::distance(from, to)) : staged.size());
        source = source ? source : staged.data();
        How::mark(*this, source, flags, keeps);
        append_if(source, flags.data(), flags.size());
    }

  private:
    using base::finish;
    using base::owner_;
    using base::to_change;

    struct as_thrusts {
    };
    struct without_array {
    };

    vector(as_thrusts, const device &on) : base({on.index(), nullptr, true})
    {
        this->create(nullptr);
    }
    vector(without_array, const detail::placement &place) noexcept : base(place) {}

    template <class Iter> Iter at_index(size_t at) const noexcept
    {
        return detail::ranges::iterator_at(owner_.get(), const_cast<Item *>(data()) + at);
    }

    template <class Iter> size_t index_of(Iter position) const
    {
        return static_cast<size_t>(detail::ranges::address_of(position) - data());
    }

    bool contains(const Item *address) const noexcept
    {
        auto offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data());

        return offset < this->capacity() * sizeof(Item);
    }

    // Sets the size, and returns whether that added items, and so queued work.
    bool grow_with_zeros(size_t count)
    {
        size_t before = size();

        check(gpuvec_resize(to_change(), count, this->stream()));
        return count > before;
    }

    // Makes the vector a copy of items that lie outside it.
    void overwrite(const Item *source, size_t count)
    {
        size_t before = size();

        reserve(count);
        set_size(count);
        gpuvec_status status = gpuvec_write(this->get(), 0, count, source, this->stream());
        if (status != GPUVEC_OK)
            gpuvec_set_size(this->get(), before);
        check(status);
        finish();
    }

    template <class Range, class How = detail::ranges> void assign_container(const Range &other)
    {
        if constexpr (detail::is_vector<Range>) {
            // One copy in place of one for each item, or of a kernel that could not reach them.
            if (std::is_same_v<How, detail::host_ranges> ||
                other.device_index() != this->device_index())
                return assign_container(other.to_host());
        }
        assign(other.begin(), other.end());
    }

    template <class Iter, class How = detail::ranges> void append_range(Iter from, Iter to)
    {
        if constexpr (How::template holds_dense<Iter, Item>) {
            if (from != to)
                append(How::address_of(from), static_cast<size_t>(to - from));
        } else {
            How::append_each(*this, from, to);
        }
    }

    // Puts a range in place of the items from `first` to `last`. The range may lie in the vector.
    template <class Iter, class How = detail::ranges>
    void replace(size_t first, size_t last, Iter from, Iter to)
    {
        How::await_source(*this, from);
        if (first == size()) {
            append_range(from, to);
        } else {
            vector rest = detail::scratch_like<Item>(*this);

            rest.append_range(from, to);
            rest.append(data() + last, size() - last);
            reserve(first + rest.size());
            set_size(first);
            append(rest.data(), rest.size());
        }
        finish();
    }
};

template <class Item, class Range, class How = detail::if_range<Range>>
bool operator==(const vector<Item> &one, const Range &other)
{
    return one.size() == std::size(other) && How::equal(one, other);
}

template <class Item, class Range, class How = detail::if_range<Range>>
bool operator!=(const vector<Item> &one, const Range &other)
{
    return !(one == other);
}

template <class Item, class Range, class How = detail::if_foreign_range<Range>>
bool operator==(const Range &one, const vector<Item> &other)
{
    return other.size() == std::size(one) && How::equal(other, one);
}

template <class Item, class Range, class How = detail::if_foreign_range<Range>>
bool operator!=(const Range &one, const vector<Item> &other)
{
    return !(one == other);
}

} // namespace gpuvecxx

#endif
