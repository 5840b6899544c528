// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: the life of a vector's array.
#ifndef GPUVEC_OWNER_HPP
#define GPUVEC_OWNER_HPP

#include "device.hpp"

#include <initializer_list>

namespace gpuvecxx::detail
{

// Where a vector lives and works. It keeps this when its array is moved away.
struct placement {
    int device_index;
    gpuvec_stream stream;
    // It was made as a thrust::device_vector is, so kernels on any stream may be using its memory.
    bool on_every_stream;
};

// Shared by a vector and the push into it, so that the array outlives both.
struct array_owner {
    explicit array_owner(const placement &given) : on(given.device_index), place(given) {}
    array_owner(const array_owner &) = delete;
    array_owner &operator=(const array_owner &) = delete;

    ~array_owner()
    {
        if (array && gpuvec_state_of(array) == GPUVEC_STATE_PUSHING) // begun by the C function
            gpuvec_push_end(array, nullptr, place.stream);
        await_other_streams();
        gpuvec_destroy(array, place.stream);
    }

    gpuvec_status await_stream() const noexcept { return await(on.get(), place.stream); }

    // Thrust waits for every stream before it frees memory, because cudaFree() does. Freeing an
    // array that moves has the same effect, and unlike a wait for the device it spoils no capture.
    // The second kind of storage is for a full card.
    void await_other_streams() const noexcept
    {
        gpuvec_options *chosen = nullptr;

        if (!place.on_every_stream || !array || gpuvec_bytes_held(array) == 0 ||
            gpuvec_options_create(&chosen) != GPUVEC_OK)
            return;
        for (gpuvec_storage kind : {GPUVEC_STORAGE_MOVING, GPUVEC_STORAGE_MANAGED}) {
            gpuvec *block = nullptr;
            bool allocated = gpuvec_options_set_storage(chosen, kind) == GPUVEC_OK &&
                             gpuvec_create(&block, on.get(), 1, chosen) == GPUVEC_OK &&
                             gpuvec_reserve(block, 1, place.stream) == GPUVEC_OK;

            gpuvec_destroy(block, place.stream);
            if (allocated)
                break;
        }
        gpuvec_options_destroy(chosen);
    }

    device on;
    placement place;
    gpuvec *array = nullptr;
};

} // namespace gpuvecxx::detail

#endif
