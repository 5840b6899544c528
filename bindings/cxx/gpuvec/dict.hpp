// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: a dictionary, and kernels that insert into it.
#ifndef GPUVEC_DICT_HPP
#define GPUVEC_DICT_HPP

#include "push.hpp"

namespace gpuvecxx
{

namespace detail
{

// A dictionary and its stream. An open push shares this, so that it outlasts the push.
struct dict_owner {
    dict_owner(int device_index, gpuvec_stream its_stream) : on(device_index), stream(its_stream) {}
    dict_owner(const dict_owner &) = delete;
    dict_owner &operator=(const dict_owner &) = delete;
    ~dict_owner() { gpuvec_dict_destroy(dict, stream); }

    device on;
    gpuvec_stream stream;
    gpuvec_dict *dict = nullptr;
};

} // namespace detail

template <class Key> class dictionary;
template <class Key, class... Columns> class dictionary_push;

// A kernel's argument, from dictionary::view(). It needs no push, and converts no key.
template <class Key> class dictionary_view
{
  public:
    GPUVEC_ANYWHERE const gpuvec_dict_view &get() const { return view_; }

#ifdef __CUDACC__
    __device__ size_t find(const Key &given) const
    {
        return gpuvec_find(view_, given);
    }

    __device__ const Key &key_at(size_t position) const
    {
        return static_cast<const Key *>(view_.closed_sink.key_sink.data)[position];
    }

    template <class Wrong> __device__ size_t find(const Wrong &) const = delete;
#endif

  private:
    friend class dictionary<Key>;

    gpuvec_dict_view view_;
};

// Gives each distinct key a row. All its work goes to its stream, which must outlive it. Once moved
// from, it is empty, and whatever would use it throws.
template <class Key> class dictionary
{
    static_assert(std::has_unique_object_representations_v<Key>, GPUVEC_KEY_RULE);

  public:
    using key_type = Key;

    explicit dictionary(const device &on, gpuvec_stream stream = nullptr)
        : dictionary(on, options(), stream)
    {
    }

    dictionary(const device &on, const options &chosen, gpuvec_stream stream = nullptr)
        : owner_(std::make_shared<detail::dict_owner>(on.index(), stream))
    {
        check(gpuvec_dict_create(&owner_->dict, on.get(), sizeof(Key), chosen.get()));
    }

    dictionary(dictionary &&) noexcept = default;
    dictionary &operator=(dictionary &&) noexcept = default;

    gpuvec_dict *get() const noexcept { return owner_ ? owner_->dict : nullptr; }
    gpuvec_stream stream() const noexcept { return owner_ ? owner_->stream : nullptr; }

    // Waits for the old stream, so that no work on the new one can overtake it.
    void set_stream(gpuvec_stream stream)
    {
        if (!owner_ || stream == owner_->stream)
            return;
        check(detail::await(owner_->on.get(), owner_->stream));
        owner_->stream = stream;
    }

    // The keys by row, in the device's memory.
    const Key *data() const noexcept
    {
        return owner_ ? static_cast<const Key *>(gpuvec_data(key_array())) : nullptr;
    }
    size_t size() const noexcept { return owner_ ? gpuvec_size(key_array()) : 0; }
    bool empty() const noexcept { return size() == 0; }
    size_t bytes_held() const noexcept { return owner_ ? gpuvec_dict_bytes_held(get()) : 0; }

    void insert(const Key *given, size_t count, int64_t *found = nullptr)
    {
        check(gpuvec_dict_insert(get(), given, count, found, stream()));
    }

    void find(const Key *given, size_t count, int64_t *found) const
    {
        check(gpuvec_dict_find(get(), given, count, found, stream()));
    }

    dictionary_view<Key> view() const
    {
        dictionary_view<Key> made;

        check(gpuvec_dict_get_view(get(), &made.view_, stream()));
        return made;
    }

    // The vectors' rows move with the keys. Within a push, give none: the push's own move.
    template <class... Columns>
    void remove(const Key *given, size_t count, vector<Columns> &...vectors)
    {
        gpuvec *const arrays[] = {column_of(vectors)..., nullptr};

        check(gpuvec_dict_remove(get(), given, count, arrays, sizeof...(Columns), stream()));
    }

    template <class Flag> void keep_if(const Flag *flags)
    {
        check(gpuvec_dict_keep_if(get(), detail::mask_bytes(flags), stream()));
    }

    void clear() { check(gpuvec_dict_clear(get(), stream())); }
    void reserve(size_t count) { check(gpuvec_dict_reserve(get(), count, stream())); }
    void shrink_to_fit() { check(gpuvec_dict_shrink_to_fit(get(), stream())); }

    std::vector<Key> to_host() const
    {
        return detail::copy_to_host<Key>(owner_ ? key_array() : nullptr, stream());
    }

  private:
    template <class, class...> friend class dictionary_push;

    const gpuvec *key_array() const noexcept { return gpuvec_dict_keys(get()); }

    // The rows move on the dictionary's stream, so a vector's work on another has to end first.
    template <class Column> gpuvec *column_of(vector<Column> &column) const
    {
        if (column.stream() != stream())
            check(detail::await(device(column.device_index()).get(), column.stream()));
        return column.get();
    }

    std::shared_ptr<detail::dict_owner> owner_;
};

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
        return insert(given, [this](size_t position) { zero_row(position); });
    }

    template <class Start> __device__ size_t insert(const Key &given, Start start_row) const
    {
        return gpuvec_insert(sink_, given, start_row);
    }

    // The whole block calls these.
    __device__ size_t insert_block(const Key &given, bool has_key) const
    {
        return insert_block(given, has_key, [this](size_t position) { zero_row(position); });
    }

    template <class Start>
    __device__ size_t insert_block(const Key &given, bool has_key, Start start_row) const
    {
        return gpuvec_insert_block(sink_, given, has_key, start_row);
    }

    template <class Wrong> __device__ size_t find(const Wrong &) const = delete;
    template <class Wrong> __device__ size_t insert(const Wrong &) const = delete;
    template <class Wrong, class Start>
    __device__ size_t insert(const Wrong &, Start) const = delete;
    template <class Wrong> __device__ size_t insert_block(const Wrong &, bool) const = delete;
    template <class Wrong, class Start>
    __device__ size_t insert_block(const Wrong &, bool, Start) const = delete;
#endif

  private:
    friend class dictionary_push<Key, Columns...>;

#ifdef __CUDACC__
    __device__ void zero_row([[maybe_unused]] size_t position) const
    {
        [[maybe_unused]] void *const *column = columns_;

        (gpuvec_detail::copy_item(*column++, position, Columns{}), ...);
    }
#endif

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
        gpuvec *const arrays[] = {hold(vectors)..., nullptr};

        hold(into.owner_);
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
