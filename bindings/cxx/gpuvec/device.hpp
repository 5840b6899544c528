// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: errors, devices and options.
#ifndef GPUVEC_DEVICE_HPP
#define GPUVEC_DEVICE_HPP

#include <gpuvec.h>

#include <memory>
#include <stdexcept>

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

#ifdef __CUDACC__
inline void check_cuda(cudaError_t result)
{
    if (result != cudaSuccess)
        throw error(GPUVEC_ERR_DRIVER, cudaGetErrorString(result));
}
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

} // namespace gpuvecxx

#endif
