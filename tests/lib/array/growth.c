/* SPDX-License-Identifier: MIT */
/* The growth policy, and shrinking. */
#include "../../support/harness.h"

static void follow_default_policy(gpuvec *v)
{
    OK(gpuvec_resize(v, 100, NULL));
    EQUAL(gpuvec_capacity(v), 100);
    OK(gpuvec_resize(v, 101, NULL));
    EQUAL(gpuvec_capacity(v), 150);
    OK(gpuvec_resize(v, 149, NULL));
    OK(gpuvec_append(v, "four", 1, NULL));
    EQUAL(gpuvec_capacity(v), 150);
    OK(gpuvec_append(v, "four", 1, NULL));
    EQUAL(gpuvec_capacity(v), 225);
    OK(gpuvec_resize(v, 1000, NULL));
    EQUAL(gpuvec_capacity(v), 1000);

    OK(gpuvec_reserve(v, 1001, NULL));
    EQUAL(gpuvec_capacity(v), 1001);
    OK(gpuvec_reserve(v, 5, NULL));
    EQUAL(gpuvec_size(v), 1000);
    OK(gpuvec_resize(v, 0, NULL));
    EQUAL(gpuvec_capacity(v), 1001);
}

static void follow_threshold(gpuvec *v)
{
    OK(gpuvec_reserve(v, 1000, NULL));
    OK(gpuvec_resize(v, 500, NULL));
    OK(gpuvec_resize(v, 501, NULL));
    EQUAL(gpuvec_capacity(v), 1000);
    OK(gpuvec_resize(v, 502, NULL));
    EQUAL(gpuvec_capacity(v), 3000);
}

START_TEST(capacity_follows_the_factor_and_the_threshold)
{
    EACH_KIND (kind) {
        struct recipe recipe = kind->recipe;
        gpuvec *v = new_array(4, recipe);

        follow_default_policy(v);
        destroy(v);

        recipe.factor = 3;
        recipe.threshold = 0.5;
        v = new_array(4, recipe);
        follow_threshold(v);
        destroy(v);

        recipe.factor = 1;
        v = new_array(4, recipe);
        for (size_t size = 1; size < 5; size++) {
            OK(gpuvec_resize(v, size, NULL));
            EQUAL(gpuvec_capacity(v), size);
        }
        destroy(v);
    }
}
END_TEST

START_TEST(the_pointer_never_moves_and_all_capacity_is_writable)
{
    size_t granule = device()->granularity, limit = 24 * GV_MIB, size = 0;
    unsigned char *host = random_bytes(2 * limit);
    gpuvec *v = new_mapped(3);
    void *data = gpuvec_data(v);

    TRUE(data);
    while (3 * size < limit / 2) {
        size_t count = size / 3 + 1000, capacity;

        note("%zu + %zu elements", size, count);
        OK(gpuvec_append(v, host + 3 * size, count, NULL));
        size += count;
        capacity = gpuvec_capacity(v);
        EQUAL(gpuvec_bytes_held(v), gv_round_up(3 * capacity, granule));
        OK(gpuvec_set_size(v, capacity));
        OK(gpuvec_write(v, size, capacity - size, host + 3 * size, NULL));
        HOLDS(v, host, capacity);
        OK(gpuvec_set_size(v, size));
        TRUE(gpuvec_data(v) == data);
    }
    OK(gpuvec_set_size(v, 0));
    OK(gpuvec_shrink_to_fit(v, NULL));
    TRUE(gpuvec_data(v) == data);
    destroy(v);
    free(host);
}
END_TEST

START_TEST(resizing_zeroes_the_tail_and_setting_the_size_does_not)
{
    const size_t count = 700001, kept = 1234, size = 5;
    unsigned char *host = random_bytes(count * size), *zeroed = zero_bytes(2 * count * size);

    memcpy(zeroed, host, kept * size);
    EACH_KIND (kind) {
        gpuvec *v = new_array(size, kind->recipe);

        OK(gpuvec_append(v, host, count, NULL));
        OK(gpuvec_resize(v, kept, NULL));
        OK(gpuvec_reserve(v, count + 1, NULL));
        OK(gpuvec_set_size(v, count));
        HOLDS(v, host, count);

        OK(gpuvec_resize(v, kept, NULL));
        OK(gpuvec_resize(v, count, NULL));
        HOLDS(v, zeroed, count);

        OK(gpuvec_write(v, 0, count, host, NULL));
        OK(gpuvec_resize(v, kept, NULL));
        OK(gpuvec_shrink_to_fit(v, NULL));
        OK(gpuvec_resize(v, 2 * count, NULL));
        HOLDS(v, zeroed, 2 * count);
        destroy(v);
    }
    free(host);
    free(zeroed);
}
END_TEST

START_TEST(shrinking_keeps_only_the_rounding)
{
    /* The pieces end at 6, 14 and 20 MiB. These fall on, beside and between their ends. */
    const size_t sizes[] = {
        20 * GV_MIB, 17 * GV_MIB + 1, 14 * GV_MIB, 6 * GV_MIB + 1, 4 * GV_MIB - 1, 1, 0};
    unsigned char *host = random_bytes(sizes[0]);

    EACH_KIND (kind) {
        size_t unit = kind == kinds ? device()->granularity : 1;
        gpuvec *v = new_array(1, kind->recipe);
        void *data = gpuvec_data(v);

        OK(gpuvec_reserve(v, 6 * GV_MIB, NULL));
        OK(gpuvec_reserve(v, 14 * GV_MIB, NULL));
        OK(gpuvec_reserve(v, 20 * GV_MIB, NULL));
        OK(gpuvec_append(v, host, sizes[0], NULL));
        for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
            note("%s, to %zu bytes", kind->name, sizes[i]);
            OK(gpuvec_resize(v, sizes[i], NULL));
            OK(gpuvec_shrink_to_fit(v, NULL));
            EQUAL(gpuvec_capacity(v), sizes[i]);
            EQUAL(gpuvec_bytes_held(v), gv_round_up(sizes[i], unit));
            TRUE(kind != kinds || gpuvec_data(v) == data);
            HOLDS(v, host, sizes[i]);
        }
        OK(gpuvec_append(v, host, 3 * GV_MIB, NULL));
        HOLDS(v, host, 3 * GV_MIB);
        destroy(v);
    }
    free(host);
}
END_TEST

void add_growth_tests(void)
{
    ADD_TESTS("growth", "", capacity_follows_the_factor_and_the_threshold,
              the_pointer_never_moves_and_all_capacity_is_writable,
              resizing_zeroes_the_tail_and_setting_the_size_does_not,
              shrinking_keeps_only_the_rounding);
}
