// SPDX-License-Identifier: MIT
// Plain C++, in which smart pointers own the device and the array, and failures are exceptions.
#include <cstdio>
#include <gpuvec.h>
#include <memory>
#include <stdexcept>
#include <vector>

struct Release {
    void operator()(gpuvec_device *device) const
    {
        gpuvec_device_close(device);
    }

    void operator()(gpuvec *v) const
    {
        gpuvec_destroy(v, nullptr);
    }
};

static void check(gpuvec_status status)
{
    if (status != GPUVEC_OK)
        throw std::runtime_error(gpuvec_last_error());
}

static std::unique_ptr<gpuvec, Release> make_array(size_t element_size)
{
    gpuvec_device *opened;
    gpuvec *v;

    check(gpuvec_device_open(&opened, GPUVEC_DEVICE_AUTO));
    std::unique_ptr<gpuvec_device, Release> device(opened); // the array keeps it alive
    check(gpuvec_create(&v, device.get(), element_size, nullptr));
    return std::unique_ptr<gpuvec, Release>(v);
}

int main()
try {
    auto v = make_array(sizeof(long));
    std::vector<long> squares;

    for (long i = 0; i < 1000; i++) {
        squares.push_back(i * i);
        check(gpuvec_append(v.get(), &squares.back(), 1, nullptr));
    }

    std::vector<long> found(gpuvec_size(v.get()));
    check(gpuvec_read(v.get(), 0, found.size(), found.data(), nullptr));
    std::printf("%zu squares: %s\n", found.size(), found == squares ? "right" : "WRONG");
    return found == squares ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
