// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: an array of one type.
#ifndef GPUVEC_VECTOR_HPP
#define GPUVEC_VECTOR_HPP

#include "device.hpp"
#include "ranges.hpp"

#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

namespace gpuvecxx
{

namespace detail
{

template <class Item> std::vector<Item> copy_to_host(const gpuvec *from, gpuvec_stream stream)
{
    // std::vector packs bools into bits.
    using stored = std::conditional_t<std::is_same_v<Item, bool>, unsigned char, Item>;
    std::vector<stored> host(from ? gpuvec_size(from) : 0);

    if (!host.empty())
        check(gpuvec_read(from, 0, host.size(), host.data(), stream));
    if constexpr (std::is_same_v<Item, bool>)
        return {host.begin(), host.end()};
    else
        return host;
}

} // namespace detail

// All its work goes to its stream, which must outlive it. Once moved from, it is empty, and
// whatever would change it throws, but for giving it a whole new value.
//
// Members that differ under nvcc are templates, so that one program may have both kinds.
template <class Item> class vector
{
    // Not is_trivially_copyable, which CUDA's own __half2 fails.
    static_assert(std::is_trivially_destructible_v<Item>, "gpuvec copies items as plain bytes");
    static_assert(alignof(Item) <= 4096, "gpuvec aligns items to at most a page of 4096 bytes");

  public:
    using value_type = Item;
    using size_type = size_t;

    using difference_type = std::ptrdiff_t;
    using iterator = detail::iterator<Item>;
    using const_iterator = detail::iterator<const Item>;
    using pointer = iterator;
    using const_pointer = const_iterator;
    using reference = typename std::iterator_traits<iterator>::reference;
    using const_reference = typename std::iterator_traits<const_iterator>::reference;
    using reverse_iterator = detail::reversed<iterator>;
    using const_reverse_iterator = detail::reversed<const_iterator>;

    explicit vector(const device &on, gpuvec_stream stream = nullptr)
        : vector(on.index(), stream, {})
    {
        check(gpuvec_create(&v_, on.get(), sizeof(Item), nullptr));
    }

    vector(const device &on, const options &chosen, gpuvec_stream stream = nullptr)
        : vector(on.index(), stream, {})
    {
        check(gpuvec_create(&v_, on.get(), sizeof(Item), chosen.get()));
        if (alignof(Item) > 256 && gpuvec_storage_kind(v_) != GPUVEC_STORAGE_MAPPED)
            throw error(GPUVEC_ERR_UNSUPPORTED,
                        "storage that moves aligns items to at most 256 bytes");
    }

    // These are on the default device.
    template <class How = detail::ranges> vector() : vector(device(How::default_device())) {}

    template <class How = detail::ranges> explicit vector(size_t count) : vector()
    {
        resize(count, Item{});
    }

    template <class How = detail::ranges> vector(size_t count, const Item &element) : vector()
    {
        resize(count, element);
    }

    template <class How = detail::ranges> vector(std::initializer_list<Item> items) : vector()
    {
        append(items.begin(), items.size());
    }

    template <class Iter, class How = detail::if_iterator<Iter>>
    vector(Iter from, Iter to) : vector()
    {
        append_range(from, to);
    }

    template <class Range, class How = detail::if_range<Range>>
    vector(const Range &other) : vector(other.begin(), other.end())
    {
    }

    // A copy has the same device and stream, and the default options.
    vector(const vector &other) : vector(device(other.device_), other.stream_)
    {
        append(other.data(), other.size());
    }

    static vector attach(const device &on, const char *path, gpuvec_stream stream = nullptr)
    {
        vector reader(on.index(), stream, {});

        check(gpuvec_attach(&reader.v_, on.get(), path));
        if (gpuvec_element_size(reader.v_) != sizeof(Item))
            throw error(GPUVEC_ERR_INVALID, "the shared array's elements have another size");
        return reader;
    }

    vector(vector &&other) noexcept : vector(other.device_, other.stream_, {})
    {
        v_ = std::exchange(other.v_, nullptr);
    }

    vector &operator=(const vector &other)
    {
        if (!v_)
            return *this = vector(other);
        if (this != &other) {
            other.finish_before(stream_);
            assign(other.data(), other.data() + other.size());
        }
        return *this;
    }

    template <class Range, class How = detail::if_range<Range>>
    vector &operator=(const Range &other)
    {
        assign(other.begin(), other.end());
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
        std::swap(v_, other.v_);
        std::swap(device_, other.device_);
        std::swap(stream_, other.stream_);
    }

    friend void swap(vector &one, vector &other) noexcept { one.swap(other); }

    ~vector() { gpuvec_destroy(v_, stream_); }

    void destroy_async()
    {
        check(gpuvec_destroy_async(v_, stream_));
        v_ = nullptr;
    }

    gpuvec *get() const noexcept { return v_; }
    int device_index() const noexcept { return device_; }
    gpuvec_stream stream() const noexcept { return stream_; }
    void set_stream(gpuvec_stream stream) noexcept { stream_ = stream; }

    // A raw pointer, which Thrust takes for the host's. Give Thrust begin().
    Item *data() noexcept { return v_ ? static_cast<Item *>(gpuvec_data(v_)) : nullptr; }
    const Item *data() const noexcept { return const_cast<vector *>(this)->data(); }
    size_t size() const noexcept { return v_ ? gpuvec_size(v_) : 0; }
    bool empty() const noexcept { return size() == 0; }
    size_t capacity() const noexcept { return v_ ? gpuvec_capacity(v_) : 0; }
    size_t bytes_held() const noexcept { return v_ ? gpuvec_bytes_held(v_) : 0; }
    size_t bytes_spilled() const noexcept { return v_ ? gpuvec_bytes_spilled(v_) : 0; }
    gpuvec_state state() const noexcept { return v_ ? gpuvec_state_of(v_) : GPUVEC_STATE_READY; }

    template <class Iter = detail::iterator<Item>> Iter begin() noexcept { return Iter(data()); }
    template <class Iter = detail::iterator<Item>> Iter end() noexcept
    {
        return Iter(data() + size());
    }
    template <class Iter = detail::iterator<const Item>> Iter begin() const noexcept
    {
        return Iter(data());
    }
    template <class Iter = detail::iterator<const Item>> Iter end() const noexcept
    {
        return Iter(data() + size());
    }

    template <class Iter = const_iterator> Iter cbegin() const noexcept { return begin(); }
    template <class Iter = const_iterator> Iter cend() const noexcept { return end(); }
    template <class Iter = reverse_iterator> Iter rbegin() noexcept { return Iter(end()); }
    template <class Iter = reverse_iterator> Iter rend() noexcept { return Iter(begin()); }
    template <class Iter = const_reverse_iterator> Iter rbegin() const noexcept
    {
        return Iter(end());
    }
    template <class Iter = const_reverse_iterator> Iter rend() const noexcept
    {
        return Iter(begin());
    }

    template <class Ref = reference> Ref operator[](size_t at) { return *iterator(data() + at); }
    template <class Ref = const_reference> Ref operator[](size_t at) const
    {
        return *const_iterator(data() + at);
    }
    template <class Ref = reference> Ref front() { return (*this)[0]; }
    template <class Ref = const_reference> Ref front() const { return (*this)[0]; }
    template <class Ref = reference> Ref back() { return (*this)[size() - 1]; }
    template <class Ref = const_reference> Ref back() const { return (*this)[size() - 1]; }

    void reserve(size_t count) { check(gpuvec_reserve(v_, count, stream_)); }
    void resize(size_t count) { check(gpuvec_resize(v_, count, stream_)); }

    void resize(size_t count, const Item &element)
    {
        const Item kept = element;
        size_t before = size();

        resize(count);
        if (count > before)
            fill(before, count - before, kept);
    }

    void set_size(size_t count) { check(gpuvec_set_size(v_, count)); }
    void clear() { set_size(0); }
    void shrink_to_fit() { check(gpuvec_shrink_to_fit(v_, stream_)); }

    void append(const Item *source, size_t count)
    {
        check(gpuvec_append(v_, source, count, stream_));
    }
    void push_back(const Item &element) { append(std::addressof(element), 1); }
    void pop_back() { set_size(size() - 1); }
    void erase(size_t first, size_t count) { check(gpuvec_erase(v_, first, count, stream_)); }

    template <class Iter, class How = detail::if_iterator<Iter>> iterator erase(Iter position)
    {
        return erase(position, position + 1);
    }

    template <class Iter, class Last, class How = detail::if_iterator<Iter>,
              class = detail::if_iterator<Last>>
    iterator erase(Iter from, Last to)
    {
        erase(index_of(from), index_of(to) - index_of(from));
        return iterator(data() + index_of(from));
    }

    template <class Iter, class How = detail::if_iterator<Iter>> void assign(Iter from, Iter to)
    {
        if (!v_)
            *this = sibling();
        replace(0, size(), from, to);
    }

    template <class How = detail::ranges> void assign(std::initializer_list<Item> items)
    {
        assign(items.begin(), items.end());
    }

    void assign(size_t count, const Item &element)
    {
        const Item kept = element;

        if (!v_)
            *this = sibling();
        reserve(count);
        set_size(count);
        fill(0, count, kept);
    }

    template <class Place, class Iter, class How = detail::if_iterator<Iter>>
    iterator insert(Place position, Iter from, Iter to)
    {
        size_t first = index_of(position);

        replace(first, first, from, to);
        return iterator(data() + first);
    }

    template <class Place, class How = detail::ranges>
    iterator insert(Place position, size_t count, const Item &element)
    {
        vector copies = sibling();

        copies.resize(count, element);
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
        vector<unsigned char> flags(device(device_), stream_);
        vector staged = sibling();
        const Item *source = nullptr;

        if constexpr (How::template reads_in_place<Iter, Item>)
            source = How::address_of(from);
        if (!source)
            staged.append_range(from, to);
        flags.resize(source ? static_cast<size_t>(std::distance(from, to)) : staged.size());
        source = source ? source : staged.data();
        How::mark(*this, source, flags, keeps);
        append_if(source, flags.data(), flags.size());
    }

    template <class Flag> void append_if(const Item *source, const Flag *flags, size_t count)
    {
        check(gpuvec_append_if(v_, source, detail::mask_bytes(flags), count, stream_));
    }

    template <class Flag> void keep_if(const Flag *flags)
    {
        check(gpuvec_keep_if(v_, detail::mask_bytes(flags), stream_));
    }

    void write(size_t first, size_t count, const Item *source)
    {
        check(gpuvec_write(v_, first, count, source, stream_));
    }

    void fill(size_t first, size_t count, const Item &element)
    {
        check(gpuvec_fill(v_, first, count, std::addressof(element), stream_));
    }

    void read(size_t first, size_t count, Item *host) const
    {
        check(gpuvec_read(v_, first, count, host, stream_));
    }

    std::vector<Item> to_host() const { return detail::copy_to_host<Item>(v_, stream_); }

#ifdef __CUDACC__
    operator thrust::host_vector<Item>() const
    {
        return to_host();
    }
#endif

    void suspend(gpuvec_contents how = GPUVEC_KEEP)
    {
        check(gpuvec_suspend(v_, how, stream_));
    }
    void resume()
    {
        check(gpuvec_resume(v_, stream_));
    }

    void publish()
    {
        check(gpuvec_publish(v_, stream_));
    }
    void grant(const device &peer)
    {
        check(gpuvec_grant(v_, peer.get()));
    }

    // False once the writer is gone and all is taken in.
    bool follow(size_t count, unsigned milliseconds)
    {
        gpuvec_status status = gpuvec_follow(v_, count, milliseconds);

        if (status != GPUVEC_ERR_ENDED)
            check(status);
        return status == GPUVEC_OK;
    }

  private:
    struct without_array {
    };

    vector(int index, gpuvec_stream stream, without_array) noexcept
        : device_(index), stream_(stream)
    {
    }

    vector sibling() const
    {
        return vector(device(device_), stream_);
    }

    void finish_before(gpuvec_stream other) const
    {
        if (other != stream_)
            device(device_).sync(stream_);
    }

    template <class Iter> size_t index_of(Iter position) const
    {
        return static_cast<size_t>(detail::ranges::address_of(position) - data());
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
        if (first == size())
            return append_range(from, to);
        vector rest = sibling();

        rest.append_range(from, to);
        rest.append(data() + last, size() - last);
        reserve(first + rest.size());
        set_size(first);
        append(rest.data(), rest.size());
    }

    gpuvec *v_ = nullptr;
    int device_;
    gpuvec_stream stream_;
};

template <class Item, class How = detail::ranges>
bool operator==(const vector<Item> &one, const vector<Item> &other)
{
    return one.size() == other.size() && How::equal(one, other);
}

template <class Item, class How = detail::ranges>
bool operator!=(const vector<Item> &one, const vector<Item> &other)
{
    return !(one == other);
}

} // namespace gpuvecxx

#endif
