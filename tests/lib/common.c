/* SPDX-License-Identifier: MIT */
#include "../support/harness.h"

void add_common_tests(void)
{
    add_array_tests();
    add_growth_tests();
    add_spare_tests();
    add_contents_tests();
    add_arithmetic_tests();
    add_pattern_tests();
    add_memory_tests();
    add_model_tests();
    add_dict_tests();
}
