// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: an array of one type.
#ifndef GPUVEC_VECTOR_HPP
#define GPUVEC_VECTOR_HPP

#include "gpuvec-device.hpp"

#include <type_traits>
#include <utility>
#include <vector>

#ifdef __CUDACC__
#include <thrust/device_ptr.h>
#endif

namespace gpuvecxx
{

namespace detail
{

// Thrust would take a plain pointer for the host's, and crash on it.
#ifdef __CUDACC__
template <class Item> using iterator = thrust::device_ptr<Item>;
#else
template <class Item> using iterator = Item *;
#endif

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
// whatever would change it throws.
template <class Item> class vector
{
    // Not is_trivially_copyable, which CUDA's own __half2 fails.
    static_assert(std::is_trivially_destructible_v<Item>, "gpuvec copies items as plain bytes");
    static_assert(alignof(Item) <= 4096, "gpuvec aligns items to at most a page of 4096 bytes");

  public:
    using value_type = Item;
    using size_type = size_t;

    explicit vector(const device &on, gpuvec_stream stream = nullptr) : stream_(stream)
    {
        check(gpuvec_create(&v_, on.get(), sizeof(Item), nullptr));
    }

    vector(const device &on, const options &chosen, gpuvec_stream stream = nullptr) : vector(stream)
    {
        check(gpuvec_create(&v_, on.get(), sizeof(Item), chosen.get()));
        if (alignof(Item) > 256 && gpuvec_storage_kind(v_) != GPUVEC_STORAGE_MAPPED)
            throw error(GPUVEC_ERR_UNSUPPORTED,
                        "storage that moves aligns items to at most 256 bytes");
    }

    static vector attach(const device &on, const char *path, gpuvec_stream stream = nullptr)
    {
        vector reader(stream);

        check(gpuvec_attach(&reader.v_, on.get(), path));
        if (gpuvec_element_size(reader.v_) != sizeof(Item))
            throw error(GPUVEC_ERR_INVALID, "the shared array's elements have another size");
        return reader;
    }

    vector(vector &&other) noexcept : v_(std::exchange(other.v_, nullptr)), stream_(other.stream_)
    {
    }

    vector &operator=(vector &&other) noexcept
    {
        vector old(std::move(other));

        std::swap(v_, old.v_);
        std::swap(stream_, old.stream_);
        return *this;
    }

    ~vector() { gpuvec_destroy(v_, stream_); }

    void destroy_async()
    {
        check(gpuvec_destroy_async(v_, stream_));
        v_ = nullptr;
    }

    gpuvec *get() const noexcept { return v_; }
    gpuvec_stream stream() const noexcept { return stream_; }
    void set_stream(gpuvec_stream stream) noexcept { stream_ = stream; }

    Item *data() noexcept { return v_ ? static_cast<Item *>(gpuvec_data(v_)) : nullptr; }
    const Item *data() const noexcept { return const_cast<vector *>(this)->data(); }
    size_t size() const noexcept { return v_ ? gpuvec_size(v_) : 0; }
    bool empty() const noexcept { return size() == 0; }
    size_t capacity() const noexcept { return v_ ? gpuvec_capacity(v_) : 0; }
    size_t bytes_held() const noexcept { return v_ ? gpuvec_bytes_held(v_) : 0; }
    size_t bytes_spilled() const noexcept { return v_ ? gpuvec_bytes_spilled(v_) : 0; }
    gpuvec_state state() const noexcept { return v_ ? gpuvec_state_of(v_) : GPUVEC_STATE_READY; }

    // Templates, so that nvcc's and the host compiler's get different symbols in one program.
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

    void reserve(size_t count) { check(gpuvec_reserve(v_, count, stream_)); }
    void resize(size_t count) { check(gpuvec_resize(v_, count, stream_)); }
    void set_size(size_t count) { check(gpuvec_set_size(v_, count)); }
    void clear() { set_size(0); }
    void shrink_to_fit() { check(gpuvec_shrink_to_fit(v_, stream_)); }

    void append(const Item *source, size_t count)
    {
        check(gpuvec_append(v_, source, count, stream_));
    }
    void push_back(const Item &element) { append(std::addressof(element), 1); }
    void erase(size_t first, size_t count) { check(gpuvec_erase(v_, first, count, stream_)); }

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

    void suspend(gpuvec_contents how = GPUVEC_KEEP) { check(gpuvec_suspend(v_, how, stream_)); }
    void resume() { check(gpuvec_resume(v_, stream_)); }

    void publish() { check(gpuvec_publish(v_, stream_)); }
    void grant(const device &peer) { check(gpuvec_grant(v_, peer.get())); }

    // False once the writer is gone and all is taken in.
    bool follow(size_t count, unsigned milliseconds)
    {
        gpuvec_status status = gpuvec_follow(v_, count, milliseconds);

        if (status != GPUVEC_ERR_ENDED)
            check(status);
        return status == GPUVEC_OK;
    }

  private:
    explicit vector(gpuvec_stream stream) noexcept : stream_(stream) {}

    gpuvec *v_ = nullptr;
    gpuvec_stream stream_;
};

} // namespace gpuvecxx

#endif
