/* SPDX-License-Identifier: MIT */
#include "../support/harness.h"

const enum target target = FAKE;

int main(void)
{
    /* It speaks of the machine's real GPUs. */
    unsetenv("CUDA_VISIBLE_DEVICES");
    add_common_tests();
    add_driver_tests();
    add_pose_tests();
    add_company_tests();
    add_mishap_tests();
    add_pushing_tests();
    add_host_fault_tests();
    add_driver_fault_tests();
    return run_tests();
}
