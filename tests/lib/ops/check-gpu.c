/* SPDX-License-Identifier: MIT */
#include "cases.h"

const enum target target = GPU;

int main(void)
{
    int status = without_gpu();

    if (status)
        return status;
    add_order_tests();
    return run_select_tests();
}
