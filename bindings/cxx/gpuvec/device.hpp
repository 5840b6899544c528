// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: devices and options.
#ifndef GPUVEC_DEVICE_HPP
#define GPUVEC_DEVICE_HPP

#include "error.hpp"

#include <memory>

namespace gpuvecxx
{

namespace detail
{

template <auto Release> struct releaser {
    template <class Object> void operator()(Object *object) const noexcept { Release(object); }
};

// Waits for a stream. While it is being captured, its work belongs to the graph instead.
inline gpuvec_status await(gpuvec_device *on, gpuvec_stream stream) noexcept
{
    gpuvec_status status = gpuvec_sync(on, stream);

    return status == GPUVEC_ERR_UNSUPPORTED ? GPUVEC_OK : status;
}

} // namespace detail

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
