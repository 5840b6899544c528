/* SPDX-License-Identifier: MIT */
#include "cases.h"

const enum target target = CPU;

int main(void)
{
    return run_select_tests();
}
