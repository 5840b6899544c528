/* SPDX-License-Identifier: MIT */
/*
 * Pushing without a GPU: the real gpuvec.cuh on the threads of shims/, over the CPU back end, where
 * a store ahead of the mapping faults. This is where ThreadSanitizer sees the protocol.
 */
#include "rounds.h"

const enum target target = CPU;
const struct scale scale = {.numbers = 800, .blocks = 4, .threads = 34, .most_threads = 64};

static gpuvec_status open_window(gpuvec_device *cpu, size_t bytes, struct gv_window *window)
{
    (void)cpu;
    window->for_host = window->for_kernels = zero_bytes(bytes);
    return GPUVEC_OK;
}

static void close_window(gpuvec_device *cpu, const struct gv_window *window)
{
    (void)cpu;
    free(window->for_host);
}

void prepare_device(void)
{
    static struct gv_backend with_kernels;

    with_kernels = *device()->backend;
    with_kernels.open_window = open_window;
    with_kernels.close_window = close_window;
    device()->backend = &with_kernels;
    device()->runs_kernels = true;
}

int main(void)
{
    add_call_tests();
    add_refusal_tests();
    add_order_tests();
    add_insertion_tests();
    add_truncation_tests();
    return run_tests();
}
