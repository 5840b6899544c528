/* SPDX-License-Identifier: MIT */
#include "../support/harness.h"

const enum target target = GPU;

int main(void)
{
    int status = without_gpu();

    if (status)
        return status;
    add_common_tests();
    add_huge_tests();
#ifdef GV_KERNELS_BUILT
    add_driver_tests();
#endif
    return run_tests();
}
