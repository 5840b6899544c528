/* SPDX-License-Identifier: MIT */
/* The test pattern that the commands check memory with. */
#include "../../support/harness.h"

#include "probe/pattern.h"

static void find_flipped_bits(size_t count)
{
    uint64_t *words = (uint64_t *)zero_bytes((count + 4) * sizeof *words);
    gpuvec *v = new_array(sizeof *words, kinds[1].recipe);
    struct gpuvec_pattern pattern = {.first = 3, .count = count, .seed = 6};
    const size_t victims[] = {3, count + 2, 3 + count / 2};
    struct gpuvec_fault fault;

    OK(gpuvec_resize(v, count + 4, NULL));
    pattern.words = gpuvec_data(v);
    OK(gpuvec_private_pattern_write(device(), &pattern, NULL));
    for (size_t i = 3; i < count + 3; i++)
        words[i] = gv_pattern_word(i, pattern.seed);
    HOLDS(v, words, count + 4);
    OK(gpuvec_private_pattern_check(device(), &pattern, &fault, NULL));
    EQUAL(fault.count, 0);

    for (size_t i = 0; i < GV_LENGTH(victims); i++) {
        uint64_t flipped = words[victims[i]] ^ UINT64_C(1) << random_below(64);

        note("word %zu of %zu", victims[i], count);
        OK(gpuvec_write(v, victims[i], 1, &flipped, NULL));
        OK(gpuvec_private_pattern_check(device(), &pattern, &fault, NULL));
        EQUAL(fault.count, 1);
        EQUAL(fault.index, victims[i]);
        EQUAL(fault.expected, words[victims[i]]);
        EQUAL(fault.found, flipped);
        OK(gpuvec_write(v, victims[i], 1, &words[victims[i]], NULL));
    }
    pattern.seed++;
    OK(gpuvec_private_pattern_check(device(), &pattern, &fault, NULL));
    EQUAL(fault.count, count);
    EQUAL(fault.found, ~fault.expected);
    destroy(v);
    free(words);
}

START_TEST(one_flipped_bit_is_found_and_named)
{
    find_flipped_bits(1);
    find_flipped_bits(5003);
}
END_TEST

START_TEST(faults_are_counted_across_a_long_range)
{
    find_flipped_bits(1200007);
}
END_TEST

START_TEST(all_shared_memory_is_checked_on_every_multiprocessor)
{
    const struct gpuvec_facts *facts = gpuvec_private_facts(device());
    struct gpuvec_shared_report report;

    OK(gpuvec_private_shared_check(device(), 6, &report));
    EQUAL(report.fault.count, 0);
    EQUAL((size_t)report.reached, (size_t)facts->multiprocessors);
    EQUAL(report.bytes_tested, (size_t)facts->multiprocessors * facts->shared_memory);
}
END_TEST

void add_pattern_tests(void)
{
    ADD_TESTS("pattern", "", faults_are_counted_across_a_long_range);
    ADD_TESTS("pattern-kernels", "kernels", one_flipped_bit_is_found_and_named);
    ADD_TESTS("shared", "kernels", all_shared_memory_is_checked_on_every_multiprocessor);
}
