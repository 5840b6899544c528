/* SPDX-License-Identifier: MIT */
#include "../support/harness.h"

const enum target target = CPU;

int main(void)
{
    add_common_tests();
    add_cpu_tests();
    add_host_fault_tests();
    if (setting("GPUVEC_TEST_HUGE", 0))
        add_huge_tests();
    return run_tests();
}
