/* SPDX-License-Identifier: MIT */
#include "cases.h"

int run_select_tests(void)
{
    add_row_tests();
    add_place_tests();
    add_limit_tests();
    add_refusal_tests();
    return run_tests();
}
