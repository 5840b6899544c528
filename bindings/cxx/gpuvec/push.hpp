// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: kernels that append to vectors.
#ifndef GPUVEC_PUSH_HPP
#define GPUVEC_PUSH_HPP

#include "vector.hpp"

#include <exception>
#include <memory>
#include <tuple>
#include <vector>

#ifdef __CUDACC__
#include <gpuvec.cuh>
#define GPUVEC_ANYWHERE __host__ __device__
#else
#define GPUVEC_ANYWHERE
#endif

namespace gpuvecxx
{

template <class... Columns> class push;

// A kernel's argument, from push::sink(). It converts no item: each must have its column's type.
template <class... Columns> class sink
{
  public:
    template <size_t Nth> using column_type = std::tuple_element_t<Nth, std::tuple<Columns...>>;

    GPUVEC_ANYWHERE const gpuvec_sink &get() const { return sink_; }

    template <size_t Nth = 0> GPUVEC_ANYWHERE column_type<Nth> *data() const
    {
        return static_cast<column_type<Nth> *>(columns_[Nth]);
    }

#ifdef __CUDACC__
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

namespace detail
{

// What every kind of push does on the host. `Owner` is a gpuvec or a gpuvec_dict.
template <class Owner, auto Sync, auto End> class open_push
{
  public:
    open_push(const open_push &) = delete;
    open_push &operator=(const open_push &) = delete;

    // It throws, so that no refusal passes unseen, unless another exception is on its way.
    ~open_push() noexcept(false)
    {
        if (owner_ && std::uncaught_exceptions() > exceptions_)
            End(owner_, nullptr, stream_);
        else
            end();
    }

    void sync()
    {
        size_t refused = 0;
        gpuvec_status status = Sync(owner_, &refused, stream_);

        report(status, refused);
    }

    // Once the push has ended, later calls do nothing. One that could not end it may be repeated.
    void end()
    {
        size_t refused = 0;
        gpuvec_status status = owner_ ? End(owner_, &refused, stream_) : GPUVEC_OK;
        std::vector<std::shared_ptr<void>> released; // after the report has taken its message

        if (owner_ && gpuvec_state_of(watched_) != GPUVEC_STATE_PUSHING) {
            owner_ = nullptr;
            released.swap(held_);
        }
        report(status, refused);
    }

  protected:
    explicit open_push(gpuvec_stream stream) noexcept : stream_(stream) {}

    // Keeps an object alive until the push has ended, even if its C++ owner goes before that.
    void hold(std::shared_ptr<void> object) { held_.push_back(std::move(object)); }

    // The same for a vector's array, which it returns. Its work on another stream has to end first.
    template <class Item> gpuvec *hold(typed_array<Item> &column)
    {
        gpuvec *array = column.to_change();

        if (column.stream() != stream_)
            column.finish();
        hold(column.owner_);
        return array;
    }

    Owner *owner_ = nullptr; // once the push has begun, and until it has ended
    const gpuvec *watched_ = nullptr;
    gpuvec_stream stream_;

  private:
    static void report(gpuvec_status status, size_t refused)
    {
        if (status == GPUVEC_ERR_FULL)
            throw refusal(refused, gpuvec_last_error());
        check(status);
    }

    std::vector<std::shared_ptr<void>> held_;
    int exceptions_ = std::uncaught_exceptions();
};

} // namespace detail

// A push into one vector, or several in step, on the stream of the first.
template <class... Columns>
class push : public detail::open_push<gpuvec, gpuvec_push_sync, gpuvec_push_end>
{
    static_assert(sizeof...(Columns) > 0, "a push needs a vector");

  public:
    explicit push(vector<Columns> &...vectors)
        : open_push(std::get<0>(std::tie(vectors...)).stream())
    {
        gpuvec *const arrays[] = {hold(vectors)...};

        check(gpuvec_push_begin_columns(arrays, sizeof...(Columns), &sink_.sink_, stream_));
        watched_ = owner_ = arrays[0];
        for (size_t i = 0; i < sizeof...(Columns); i++)
            sink_.columns_[i] = gpuvec_data(arrays[i]);
    }

    gpuvecxx::sink<Columns...> sink() const noexcept { return sink_; }
    void order(size_t block_count) { check(gpuvec_push_order(owner_, block_count, stream_)); }

  private:
    gpuvecxx::sink<Columns...> sink_;
};

} // namespace gpuvecxx

#endif
