/* SPDX-License-Identifier: MIT */
#include "tables.h"

const enum target target = CPU;

int main(void)
{
    add_table_cases();
    add_table_model();
    add_table_threads();
    add_table_host_faults();
    return run_tests();
}
