// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: columns with a push that is always open.
#ifndef GPUVEC_TABLE_HPP
#define GPUVEC_TABLE_HPP

#include "push.hpp"

namespace gpuvecxx
{

#ifdef __CUDACC__
namespace detail
{

template <class Sink> __global__ void clear_rows(Sink emptied)
{
    emptied.truncate(0);
}

} // namespace detail
#endif

// Kernels and graphs may hold its sink for as long as it lives, so it cannot be moved. As a push
// does, its destructor throws for a refusal that no sync() has reported.
template <class... Columns> class table
{
  public:
    template <size_t Nth> using column_type = std::tuple_element_t<Nth, std::tuple<Columns...>>;

    explicit table(const device &on, gpuvec_stream stream = nullptr)
        : table(vector<Columns>(on, stream)...)
    {
    }

    table(const device &on, const options &chosen, gpuvec_stream stream = nullptr)
        : table(vector<Columns>(on, chosen, stream)...)
    {
    }

    // Takes over vectors of one size, as its first rows.
    explicit table(vector<Columns> &&...filled)
        : columns_(std::move(filled)...),
          push_(std::make_from_tuple<push<Columns...>>(
              std::apply([](auto &...each) { return std::tie(each...); }, columns_)))
    {
    }

    gpuvecxx::sink<Columns...> sink() const noexcept { return push_.sink(); }
    gpuvec_stream stream() const noexcept { return column().stream(); }
    void order(size_t block_count) { push_.order(block_count); }

    // A column's size, like the table's, is that of the last sync().
    template <size_t Nth = 0> const vector<column_type<Nth>> &column() const noexcept
    {
        return std::get<Nth>(columns_);
    }

    template <size_t Nth = 0> column_type<Nth> *data() noexcept
    {
        return std::get<Nth>(columns_).data();
    }

    size_t size() const noexcept { return column().size(); }

    size_t bytes_held() const noexcept
    {
        return std::apply([](auto &...each) { return (each.bytes_held() + ...); }, columns_);
    }

    // Waits for the stream, and returns the size.
    size_t sync()
    {
        push_.sync();
        return size();
    }

#ifdef __CUDACC__
    // Queues a kernel, which may be captured.
    void clear()
    {
        detail::clear_rows<<<1, 1, 0, stream()>>>(sink());
        detail::check_cuda(cudaGetLastError());
    }
#endif

  private:
    std::tuple<vector<Columns>...> columns_;
    push<Columns...> push_;
};

} // namespace gpuvecxx

#endif
