/* SPDX-License-Identifier: MIT */
#include "cases.h"

const enum target target = GPU;

int main(void)
{
    int status = without_gpu();

    if (status)
        return status;
    add_sleep_tests();
    add_spill_tests();
    add_cache_tests();
    add_memory_driver_tests();
    add_shortage_tests();
    return run_tests();
}
