// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: a dictionary, and kernels that insert into it.
#ifndef GPUVEC_DICT_HPP
#define GPUVEC_DICT_HPP

#include "push.hpp"

namespace gpuvecxx
{

// Gives each distinct key a row. Keys are compared as bytes, padding too. All its work goes to its
// stream, which must outlive it. Once moved from, it is empty, and whatever would use it throws.
template <class Key> class dictionary
{
    static_assert(std::is_trivially_destructible_v<Key>, "gpuvec copies keys as plain bytes");

  public:
    using key_type = Key;

    explicit dictionary(const device &on, gpuvec_stream stream = nullptr) : stream_(stream)
    {
        check(gpuvec_dict_create(&d_, on.get(), sizeof(Key), nullptr));
    }

    dictionary(const device &on, const options &chosen, gpuvec_stream stream = nullptr)
        : stream_(stream)
    {
        check(gpuvec_dict_create(&d_, on.get(), sizeof(Key), chosen.get()));
    }

    dictionary(dictionary &&other) noexcept
        : d_(std::exchange(other.d_, nullptr)), stream_(other.stream_)
    {
    }

    dictionary &operator=(dictionary &&other) noexcept
    {
        dictionary old(std::move(other));

        std::swap(d_, old.d_);
        std::swap(stream_, old.stream_);
        return *this;
    }

    ~dictionary() { gpuvec_dict_destroy(d_, stream_); }

    gpuvec_dict *get() const noexcept { return d_; }
    gpuvec_stream stream() const noexcept { return stream_; }
    void set_stream(gpuvec_stream stream) noexcept { stream_ = stream; }

    // The keys by row, in the device's memory.
    const Key *data() const noexcept
    {
        return d_ ? static_cast<const Key *>(gpuvec_data(gpuvec_dict_keys(d_))) : nullptr;
    }
    size_t size() const noexcept { return d_ ? gpuvec_size(gpuvec_dict_keys(d_)) : 0; }
    bool empty() const noexcept { return size() == 0; }
    size_t bytes_held() const noexcept { return d_ ? gpuvec_dict_bytes_held(d_) : 0; }

    void insert(const Key *given, size_t count, int64_t *found = nullptr)
    {
        check(gpuvec_dict_insert(d_, given, count, found, stream_));
    }

    void find(const Key *given, size_t count, int64_t *found) const
    {
        check(gpuvec_dict_find(d_, given, count, found, stream_));
    }

    template <class Flag> void keep_if(const Flag *flags)
    {
        check(gpuvec_dict_keep_if(d_, detail::mask_bytes(flags), stream_));
    }

    void clear() { check(gpuvec_dict_clear(d_, stream_)); }

    std::vector<Key> to_host() const
    {
        return detail::copy_to_host<Key>(d_ ? gpuvec_dict_keys(d_) : nullptr, stream_);
    }

  private:
    gpuvec_dict *d_ = nullptr;
    gpuvec_stream stream_;
};

template <class Key, class... Columns> class dictionary_push;

// A kernel's argument, from dictionary_push::sink(). It converts no key.
template <class Key, class... Columns> class dictionary_sink
{
  public:
    template <size_t Nth> using column_type = std::tuple_element_t<Nth, std::tuple<Columns...>>;

    GPUVEC_ANYWHERE const gpuvec_dict_sink &get() const { return sink_; }

    template <size_t Nth = 0> GPUVEC_ANYWHERE column_type<Nth> *data() const
    {
        return static_cast<column_type<Nth> *>(columns_[Nth]);
    }

#ifdef __CUDACC__
    __device__ size_t size() const
    {
        return gpuvec_sink_size(sink_);
    }
    __device__ size_t find(const Key &given) const
    {
        return gpuvec_find(sink_, given);
    }

    __device__ const Key &key_at(size_t position) const
    {
        return static_cast<const Key *>(sink_.key_sink.data)[position];
    }

    // A new key's row starts as zeros in every column.
    __device__ size_t insert(const Key &given) const
    {
        return gpuvec_insert(sink_, given, [this](size_t position) {
            [[maybe_unused]] void *const *column = columns_;

            (gpuvec_detail::copy_item(*column++, position, Columns{}), ...);
            (void)position;
        });
    }

    template <class Start> __device__ size_t insert(const Key &given, Start start_row) const
    {
        return gpuvec_insert(sink_, given, start_row);
    }

    template <class Wrong> __device__ size_t find(const Wrong &) const = delete;
    template <class Wrong> __device__ size_t insert(const Wrong &) const = delete;
    template <class Wrong, class Start>
    __device__ size_t insert(const Wrong &, Start) const = delete;
#endif

  private:
    friend class dictionary_push<Key, Columns...>;

    gpuvec_dict_sink sink_;
    void *columns_[sizeof...(Columns) + 1]; // one more, as there may be no columns
};

// A push into a dictionary, with vectors that grow in step, on the dictionary's stream.
template <class Key, class... Columns>
class dictionary_push
    : public detail::open_push<gpuvec_dict, gpuvec_dict_push_sync, gpuvec_dict_push_end>
{
  public:
    explicit dictionary_push(dictionary<Key> &into, vector<Columns> &...vectors)
        : open_push(into.stream())
    {
        gpuvec *const arrays[] = {vectors.get()..., nullptr};

        check(
            gpuvec_dict_push_begin(into.get(), arrays, sizeof...(Columns), &sink_.sink_, stream_));
        owner_ = into.get();
        watched_ = gpuvec_dict_keys(owner_);
        for (size_t i = 0; arrays[i]; i++)
            sink_.columns_[i] = gpuvec_data(arrays[i]);
    }

    dictionary_sink<Key, Columns...> sink() const noexcept { return sink_; }

  private:
    dictionary_sink<Key, Columns...> sink_{};
};

} // namespace gpuvecxx

#endif
