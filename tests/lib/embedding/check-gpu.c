/* SPDX-License-Identifier: MIT */
#include "tables.h"

const enum target target = GPU;

int main(void)
{
    int status = without_gpu();

    if (status)
        return status;
    add_table_cases();
    add_table_model();
    add_table_threads();
    return run_tests();
}
