/* SPDX-License-Identifier: MIT */
#include "cases.h"

const enum target target = CPU;

int main(void)
{
    add_sleep_tests();
    add_spill_tests();
    add_cache_tests();
    return run_tests();
}
