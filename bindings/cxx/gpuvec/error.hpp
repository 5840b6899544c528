// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: exceptions.
#ifndef GPUVEC_ERROR_HPP
#define GPUVEC_ERROR_HPP

#include <gpuvec.h>

#include <new>
#include <stdexcept>

// A namespace cannot share its name with the C type gpuvec.
namespace gpuvecxx
{

// Whatever is thrown as an error is also a std::bad_alloc or a std::runtime_error. This class
// derives from neither: an object with both as bases would slip past a catch of std::exception.
class error
{
  public:
    error(const error &) = default;
    error &operator=(const error &) = default;
    virtual ~error() = default;

    virtual const char *what() const noexcept = 0;
    gpuvec_status status() const noexcept { return status_; }

  protected:
    explicit error(gpuvec_status status) noexcept : status_(status) {}

  private:
    gpuvec_status status_;
};

namespace detail
{

class failure : public error, public std::runtime_error
{
  public:
    failure(gpuvec_status status, const char *message) : error(status), std::runtime_error(message)
    {
    }

    const char *what() const noexcept override { return std::runtime_error::what(); }
};

class out_of_memory : public error, public std::bad_alloc
{
  public:
    explicit out_of_memory(const char *message) : error(GPUVEC_ERR_NO_MEMORY), message_(message) {}

    const char *what() const noexcept override { return message_.what(); }

  private:
    std::runtime_error message_; // which, unlike a string, is copied without throwing
};

[[noreturn]] inline void fail(gpuvec_status status, const char *message)
{
    if (status == GPUVEC_ERR_NO_MEMORY)
        throw out_of_memory(message);
    throw failure(status, message);
}

struct checker {
    void operator()(gpuvec_status status) const
    {
        if (status != GPUVEC_OK)
            fail(status, gpuvec_last_error());
    }
};

#ifdef __CUDACC__
inline void check_cuda(cudaError_t result)
{
    if (result != cudaSuccess)
        fail(result == cudaErrorMemoryAllocation ? GPUVEC_ERR_NO_MEMORY : GPUVEC_ERR_DRIVER,
             cudaGetErrorString(result));
}
#endif

} // namespace detail

// Some of a push was refused. The arrays hold the rest.
class refusal : public detail::failure
{
  public:
    refusal(size_t count, const char *message) : failure(GPUVEC_ERR_FULL, message), count_(count) {}

    size_t count() const noexcept { return count_; }

  private:
    size_t count_;
};

// Also for the C functions that have no member here. It is an object, since a function would be
// ambiguous beside a program's own check(gpuvec_status).
inline constexpr detail::checker check{};

} // namespace gpuvecxx

#endif
