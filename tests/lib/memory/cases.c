/* SPDX-License-Identifier: MIT */
#include "cases.h"

gpuvec_status try_spilling(gpuvec **out, size_t device_bytes, size_t host_bytes)
{
    gpuvec_options *options;
    gpuvec_status status;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_spill(options, device_bytes, host_bytes));
    status = gpuvec_create(out, device(), 1, options);
    gpuvec_options_destroy(options);
    return status;
}

gpuvec *new_spilling(size_t device_bytes, size_t host_bytes)
{
    gpuvec *v = NULL;

    OK(try_spilling(&v, device_bytes, host_bytes));
    return v;
}

gpuvec *new_compressible(void)
{
    gpuvec_options *options;
    gpuvec *v = NULL;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_compressible(options, 1));
    OK(gpuvec_create(&v, device(), 1, options));
    gpuvec_options_destroy(options);
    return v;
}

gpuvec *new_reserved(size_t bytes)
{
    gpuvec *v = new_mapped(1);

    OK(gpuvec_reserve(v, bytes, NULL));
    OK(gpuvec_set_size(v, bytes));
    return v;
}

void write_words(gpuvec *v, uint64_t seed)
{
    struct gpuvec_pattern pattern = {gpuvec_data(v), 0, gpuvec_size(v) / 8, seed};

    OK(gpuvec_private_pattern_write(device(), &pattern, NULL));
}

size_t wrong_words(const gpuvec *v, uint64_t seed)
{
    struct gpuvec_pattern pattern = {gpuvec_data(v), 0, gpuvec_size(v) / 8, seed};
    struct gpuvec_fault fault;

    OK(gpuvec_private_pattern_check(device(), &pattern, &fault, NULL));
    return fault.count;
}
