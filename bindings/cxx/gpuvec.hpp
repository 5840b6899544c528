// SPDX-License-Identifier: MIT
// gpuvec.h for C++17, and under nvcc gpuvec.cuh too. See gpuvec-cxx(7). A member does what the C
// function of its name does, and throws where that fails.
#ifndef GPUVEC_HPP
#define GPUVEC_HPP

#if __cplusplus < 201703L
#error "gpuvec.hpp needs C++17 or newer: pass -std=c++17"
#endif

#include <gpuvec.h>

#include <exception>
#include <memory>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#ifdef __CUDACC__
#include <gpuvec.cuh>
#include <thrust/device_ptr.h>
#endif

// A namespace cannot share its name with the C type gpuvec.
namespace gpuvecxx
{

class error : public std::runtime_error
{
  public:
    error(gpuvec_status status, const char *message) : std::runtime_error(message), status_(status)
    {
    }

    gpuvec_status status() const noexcept { return status_; }

  private:
    gpuvec_status status_;
};

// Some of a push was refused. The arrays hold the rest.
class refusal : public error
{
  public:
    refusal(size_t count, const char *message) : error(GPUVEC_ERR_FULL, message), count_(count) {}

    size_t count() const noexcept { return count_; }

  private:
    size_t count_;
};

namespace detail
{

struct checker {
    void operator()(gpuvec_status status) const
    {
        if (status != GPUVEC_OK)
            throw error(status, gpuvec_last_error());
    }
};

template <auto Release> struct releaser {
    template <class Object> void operator()(Object *object) const noexcept { Release(object); }
};

// Thrust would take a plain pointer for the host's, and crash on it.
#ifdef __CUDACC__
template <class Item> using iterator = thrust::device_ptr<Item>;
#else
template <class Item> using iterator = Item *;
#endif

template <class Flag> const unsigned char *mask_bytes(const Flag *flags) noexcept
{
    static_assert(sizeof(Flag) == 1, "a mask has one byte for each element");
    return reinterpret_cast<const unsigned char *>(flags);
}

} // namespace detail

// Also for the C functions that have no member here. It is an object, since a function would be
// ambiguous beside a program's own check(gpuvec_status).
inline constexpr detail::checker check{};

class device
{
  public:
    explicit device(int index = GPUVEC_DEVICE_AUTO)
    {
        gpuvec_device *opened;

        check(gpuvec_device_open(&opened, index));
        handle_.reset(opened);
    }

    gpuvec_device *get() const noexcept { return handle_.get(); }
    int index() const noexcept { return gpuvec_device_index(get()); }
    const char *name() const noexcept { return gpuvec_device_name(get()); }
    void sync(gpuvec_stream stream = nullptr) const { check(gpuvec_sync(get(), stream)); }
    void trim() const { check(gpuvec_device_trim(get())); }

  private:
    std::unique_ptr<gpuvec_device, detail::releaser<gpuvec_device_close>> handle_;
};

class options
{
  public:
    options()
    {
        gpuvec_options *created;

        check(gpuvec_options_create(&created));
        handle_.reset(created);
    }

    gpuvec_options *get() const noexcept { return handle_.get(); }
    options &storage(gpuvec_storage kind) { return set(gpuvec_options_set_storage, kind); }
    options &max_size(size_t count) { return set(gpuvec_options_set_max_size, count); }
    options &factor(double value) { return set(gpuvec_options_set_factor, value); }
    options &threshold(double value) { return set(gpuvec_options_set_threshold, value); }
    options &push_timeout(unsigned ms) { return set(gpuvec_options_set_push_timeout, ms); }
    options &compressible(bool on = true) { return set(gpuvec_options_set_compressible, on); }
    options &shared(const char *path) { return set(gpuvec_options_set_shared, path); }

    options &spill(size_t device_bytes, size_t host_bytes)
    {
        return set(gpuvec_options_set_spill, device_bytes, host_bytes);
    }

  private:
    template <class Setter, class... Values> options &set(Setter setter, Values... values)
    {
        check(setter(get(), values...));
        return *this;
    }

    std::unique_ptr<gpuvec_options, detail::releaser<gpuvec_options_destroy>> handle_;
};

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

    std::vector<Item> to_host() const
    {
        std::vector<Item> host(size());

        if constexpr (std::is_same_v<Item, bool>) { // std::vector packs these into bits
            std::vector<unsigned char> bytes(size());

            if (!bytes.empty())
                read(0, bytes.size(), reinterpret_cast<bool *>(bytes.data()));
            host.assign(bytes.begin(), bytes.end());
        } else if (!host.empty()) {
            read(0, host.size(), host.data());
        }
        return host;
    }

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

template <class... Columns> class push;

// A kernel's argument, from push::sink(). It converts no item: each must have its column's type.
template <class... Columns> class sink
{
  public:
    template <size_t Nth> using column_type = std::tuple_element_t<Nth, std::tuple<Columns...>>;

#ifdef __CUDACC__
    __host__ __device__ const gpuvec_sink &get() const
    {
        return sink_;
    }

    template <size_t Nth = 0> __host__ __device__ column_type<Nth> *data() const
    {
        return static_cast<column_type<Nth> *>(columns_[Nth]);
    }

    __device__ size_t size() const
    {
        return gpuvec_sink_size(sink_);
    }
    __device__ void truncate(size_t size) const
    {
        gpuvec_sink_truncate(sink_, size);
    }
    __device__ size_t claim_index(size_t count) const
    {
        return gpuvec_claim_index(sink_, count);
    }

    __device__ size_t claim_ordered(size_t count) const
    {
        return gpuvec_claim_ordered(sink_, count);
    }

    // Writes a row that was claimed.
    __device__ void put(size_t index, const Columns &...row) const
    {
        void *const *column = columns_;

        (gpuvec_detail::copy_item(*column++, index, row), ...);
    }

    __device__ bool push(const Columns &...row) const
    {
        if constexpr (sizeof...(Columns) == 1) {
            return gpuvec_push(sink_, row...);
        } else {
            size_t index = claim_index(1);

            if (index != GPUVEC_REFUSED)
                put(index, row...);
            return index != GPUVEC_REFUSED;
        }
    }

    template <class Item, int Each, class = std::enable_if_t<std::is_same_v<sink<Item>, sink>>>
    __device__ bool push_block(const Item (&items)[Each], const bool (&keep)[Each]) const
    {
        return gpuvec_push_block(sink_, items, keep);
    }

    template <class... Wrong> __device__ void put(size_t, const Wrong &...) const = delete;
    template <class... Wrong> __device__ bool push(const Wrong &...) const = delete;
#else
    const gpuvec_sink &get() const
    {
        return sink_;
    }
#endif

  private:
    friend class gpuvecxx::push<Columns...>;

    gpuvec_sink sink_;
    void *columns_[sizeof...(Columns)];
};

#ifdef __CUDACC__
// gpuvec_buffer, for a sink of its own type alone. Declare it __shared__.
template <class Item, int Room> class buffer
{
  public:
    __device__ void open() { buffer_.open(); }
    __device__ void push(const sink<Item> &to, const Item &item) { buffer_.push(to.get(), item); }
    __device__ bool flush(const sink<Item> &to) { return buffer_.flush(to.get()); }

    template <class Wrong> __device__ void push(const sink<Item> &, const Wrong &) = delete;

  private:
    gpuvec_buffer<Item, Room> buffer_;
};
#endif

// A push into one vector, or several in step, on the stream of the first.
template <class... Columns> class push
{
    static_assert(sizeof...(Columns) > 0, "a push needs a vector");

  public:
    explicit push(vector<Columns> &...vectors)
        : first_(first_of(vectors...).get()), stream_(first_of(vectors...).stream())
    {
        gpuvec *const arrays[] = {vectors.get()...};

        check(gpuvec_push_begin_columns(arrays, sizeof...(Columns), &sink_.sink_, stream_));
        for (size_t i = 0; i < sizeof...(Columns); i++)
            sink_.columns_[i] = gpuvec_data(arrays[i]);
    }

    push(const push &) = delete;
    push &operator=(const push &) = delete;

    // It throws, so that no refusal passes unseen, unless another exception is on its way.
    ~push() noexcept(false)
    {
        if (first_ && std::uncaught_exceptions() > exceptions_)
            gpuvec_push_end(first_, nullptr, stream_);
        else
            end();
    }

    gpuvecxx::sink<Columns...> sink() const noexcept { return sink_; }
    void order(size_t block_count) { check(gpuvec_push_order(first_, block_count, stream_)); }

    void sync()
    {
        size_t refused = 0;
        gpuvec_status status = gpuvec_push_sync(first_, &refused, stream_);

        report(status, refused);
    }

    // Once the push has ended, later calls do nothing. A call that could not end it may be
    // repeated.
    void end()
    {
        size_t refused = 0;
        gpuvec_status status = first_ ? gpuvec_push_end(first_, &refused, stream_) : GPUVEC_OK;

        if (first_ && gpuvec_state_of(first_) != GPUVEC_STATE_PUSHING)
            first_ = nullptr;
        report(status, refused);
    }

  private:
    template <class First, class... Rest> static First &first_of(First &first, Rest &...)
    {
        return first;
    }

    static void report(gpuvec_status status, size_t refused)
    {
        if (status == GPUVEC_ERR_FULL)
            throw refusal(refused, gpuvec_last_error());
        check(status);
    }

    gpuvec *first_;
    gpuvec_stream stream_;
    gpuvecxx::sink<Columns...> sink_;
    int exceptions_ = std::uncaught_exceptions();
};

} // namespace gpuvecxx

#endif
