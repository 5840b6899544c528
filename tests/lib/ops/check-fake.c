/* SPDX-License-Identifier: MIT */
#include "cases.h"

const enum target target = FAKE;

int main(void)
{
    /* It speaks of the machine's real GPUs. */
    unsetenv("CUDA_VISIBLE_DEVICES");
    add_order_tests();
    return run_select_tests();
}
