/* SPDX-License-Identifier: MIT */
#include "sharing.h"

const enum target target = CPU;

int main(void)
{
    add_wire_tests();
    add_shortage_tests();
    return run_sharing_tests();
}
