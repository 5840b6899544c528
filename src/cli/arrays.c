/* SPDX-License-Identifier: MIT */
/* Arrays and additions for the commands, with failures recorded in the run. */
#include "cli/run.h"

int free_memory(struct run *run, size_t *bytes)
{
    return run_check(run, gpuvec_device_memory(run->device, bytes, NULL));
}

int array_create(struct run *run, gpuvec **v, size_t element_size, gpuvec_storage storage)
{
    const struct grow_settings *grow = &run->settings->grow;
    gpuvec_options *options = NULL;
    gpuvec_status status = gpuvec_options_create(&options);

    if (!status && storage == STORAGE_PINNED)
        gpuvec_private_options_set_pinned(options);
    else if (!status)
        status = gpuvec_options_set_storage(options, storage);
    if (!status && grow->factor > 0)
        status = gpuvec_options_set_factor(options, grow->factor);
    if (!status && grow->threshold > 0)
        status = gpuvec_options_set_threshold(options, grow->threshold);
    if (!status)
        status = gpuvec_create(v, run->device, element_size, options);
    gpuvec_options_destroy(options);
    return run_check(run, status);
}

int array_allocate(struct run *run, gpuvec **v, size_t element_size, size_t count,
                   gpuvec_storage storage)
{
    int status = array_create(run, v, element_size, storage);

    if (!status)
        status = run_check(run, gpuvec_reserve(*v, count, NULL));
    return status ? status : run_check(run, gpuvec_set_size(*v, count));
}

int arrays_destroy(struct run *run, gpuvec *const *arrays, size_t count)
{
    for (size_t i = 0; i < count; i++)
        run_check(run, gpuvec_destroy(arrays[i], NULL));
    return run->status;
}

int timed_add(struct run *run, gpuvec_type type, void *out, const void *a, const void *b,
              size_t count, bool staged)
{
    struct gpuvec_launch launch = run->settings->launch;
    double start = now(), seconds;

    launch.staged = staged;
    if (run_check(run, gpuvec_private_add(run->device, type, out, a, b, count, &launch, NULL)) ||
        run_check(run, gpuvec_sync(run->device, NULL)))
        return run->status;
    seconds = now() - start;
    run_detail(run, "added %zu elements in %.3f ms: %.1f GB/s", count, seconds * 1e3,
               3 * (double)(count * gv_type_size(type)) / seconds / 1e9);
    run_set(run, "count", json_integer((json_int_t)count));
    run_set(run, "add_seconds", json_real(seconds));
    return EXIT_DONE;
}
