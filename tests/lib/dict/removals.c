/* SPDX-License-Identifier: MIT */
/* Removing keys at rest, and the dictionary's memory. Removing in a push is in insertions.c. */
#include "twin.h"

#include "dict/dict.h"

static struct twin new_counting(size_t count)
{
    struct twin t = new_twin(sizeof(uint64_t), 0);
    uint64_t *numbers = (uint64_t *)zero_bytes(count * sizeof *numbers);

    for (size_t i = 0; i < count; i++)
        numbers[i] = i;
    insert_in_both(&t, (unsigned char *)numbers, count, false);
    free(numbers);
    return t;
}

START_TEST(the_first_key_given_leaves_its_row_to_the_last)
{
    const uint64_t gone[] = {4, 8, 77, 1, 4}, left[] = {0, 7, 2, 3, 9, 5, 6};
    struct twin t = new_counting(10);

    remove_in_both(&t, (const unsigned char *)gone, GV_LENGTH(gone));
    HOLDS(gpuvec_dict_keys(t.d), left, GV_LENGTH(left));
    compare_twins(&t);
    t.keys_are_own = true;
    remove_in_both(&t, t.keys, t.size);
    EQUAL(gpuvec_size(gpuvec_dict_keys(t.d)), 0);
    find_in_both(&t, (const unsigned char *)left, GV_LENGTH(left));
    destroy_twin(&t);
}
END_TEST

/* Each round removes a random share of the keys of one pair of slots, and puts some back. */
START_TEST(colliding_keys_go_from_both_slots_and_all_of_a_tree)
{
    static const size_t counts[] = {2, 3, 5, 90};

    for (size_t i = 0; i < 2 * GV_LENGTH(counts); i++) {
        struct twin t = new_twin(8 * (1 + i % 2), 0);
        size_t count = counts[i / 2], size = t.key_size;
        unsigned char *keys = colliding_keys(&t, count, count), *some = zero_bytes(count * size);

        for (size_t round = 0; round < 24; round++) {
            size_t chosen = round % 3 ? 1 + random_below(count) : count / 8 + 1;

            note("%zu keys of %zu bytes, round %zu", count, size, round);
            for (size_t j = 0; j < count; j++)
                memcpy(some + j * size, keys + random_below(count) * size, size);
            insert_in_both(&t, some, count, true);
            for (size_t j = 0; j < chosen; j++)
                memcpy(some + j * size, keys + random_below(count) * size, size);
            remove_in_both(&t, some, chosen);
            find_in_both(&t, keys, count);
        }
        destroy_twin(&t);
        free(keys);
        free(some);
    }
}
END_TEST

/* Enough for the CPU's threads, and for several sections of marks. */
START_TEST(most_keys_of_a_large_dictionary_go_at_once)
{
    struct twin t = new_counting(400000);
    unsigned char *keys = random_keys(&t, 500000, 450000);

    remove_in_both(&t, keys, 500000);
    find_in_both(&t, keys, 500000);
    compare_twins(&t);
    destroy_twin(&t);
    free(keys);
}
END_TEST

START_TEST(any_number_of_columns_move)
{
    const uint64_t gone = 0;
    struct twin t = new_counting(3);
    gpuvec *columns[130];

    for (size_t i = 0; i < GV_LENGTH(columns); i++)
        columns[i] = new_copy(kinds[i % 2].recipe, (unsigned char[]){0, 1, (unsigned char)i}, 3);
    OK(gpuvec_dict_remove(t.d, &gone, 1, columns, GV_LENGTH(columns), NULL));
    for (size_t i = 0; i < GV_LENGTH(columns); i++) {
        HOLDS(columns[i], ((unsigned char[]){(unsigned char)i, 1}), 2);
        destroy(columns[i]);
    }
    destroy_twin(&t);
}
END_TEST

START_TEST(a_column_that_does_not_suit_is_refused)
{
    const uint64_t gone = 0;
    struct twin t = new_counting(3);
    gpuvec *good = new_copy((struct recipe){0}, "abc", 3);
    gpuvec *longer = new_copy((struct recipe){0}, "abcd", 4), *elsewhere = NULL;
    gpuvec_device *cpu;

    OK(gpuvec_device_open(&cpu, GPUVEC_DEVICE_CPU));
    if (target != CPU) {
        OK(gpuvec_create(&elsewhere, cpu, 1, NULL));
        OK(gpuvec_append(elsewhere, "abc", 3, NULL));
    }
    gpuvec *const bad[] = {longer, elsewhere, good, t.d->keys, NULL};

    for (size_t i = 0; i < GV_LENGTH(bad); i++) {
        FAILS(gpuvec_dict_remove(t.d, &gone, 1, (gpuvec *[]){good, bad[i]}, 2, NULL),
              GPUVEC_ERR_INVALID);
    }
    FAILS(gpuvec_dict_remove(t.d, &gone, 1, NULL, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_remove(t.d, NULL, 1, NULL, 0, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_remove(t.d, &gone, (size_t)1 << 31, NULL, 0, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_remove(NULL, &gone, 1, NULL, 0, NULL), GPUVEC_ERR_INVALID);
    OK(gpuvec_dict_remove(t.d, NULL, 0, &good, 1, NULL));
    HOLDS(good, "abc", 3);
    compare_twins(&t);
    OK(gpuvec_destroy(elsewhere, NULL));
    gpuvec_device_close(cpu);
    destroy(good);
    destroy(longer);
    destroy_twin(&t);
}
END_TEST

START_TEST(reserving_takes_all_the_memory_and_shrinking_gives_it_back)
{
    size_t count = target == FAKE ? 5000 : 600000, held;
    struct twin t, fresh;
    unsigned char *keys;

    pose_as("GRANULARITY", "16K");
    t = new_counting(100);
    keys = random_keys(&t, count, SIZE_MAX);
    OK(gpuvec_dict_reserve(t.d, 100 + count, NULL));
    held = gpuvec_dict_bytes_held(t.d);
    insert_in_both(&t, keys, count, true);
    EQUAL(gpuvec_dict_bytes_held(t.d), held);
    TRUE(gpuvec_dict_reserve(t.d, t.d->keys->max_size + 1, NULL) != GPUVEC_OK);
    EQUAL(gpuvec_dict_bytes_held(t.d), held);

    remove_in_both(&t, keys, count / 10 * 9);
    OK(gpuvec_dict_shrink_to_fit(t.d, NULL));
    compare_twins(&t);
    fresh = new_twin(t.key_size, 0);
    insert_in_both(&fresh, t.keys, t.size, false);
    AT_MOST(gpuvec_dict_bytes_held(t.d), gpuvec_dict_bytes_held(fresh.d));
    insert_in_both(&t, keys, count, true);
    destroy_twin(&t);
    destroy_twin(&fresh);
    free(keys);
}
END_TEST

/* The working memory then lies in the host's. Shrinking has no room for its copies. */
START_TEST(a_full_card_can_still_remove_keys)
{
    size_t count = target == FAKE ? GV_MIB / 2 : 2 * GV_MIB, half = count / 2, held;
    struct twin t = new_counting(count);
    gpuvec *hog = new_mapped(1);

    OK(gpuvec_device_trim(device()));
    for (size_t step = free_memory(); step >= device()->granularity; step /= 2)
        gpuvec_reserve(hog, gpuvec_capacity(hog) + step, NULL);
    held = gpuvec_dict_bytes_held(t.d);
    OK(gpuvec_dict_remove(t.d, gpuvec_data(t.d->keys), half, NULL, 0, NULL));
    FAILS(gpuvec_dict_shrink_to_fit(t.d, NULL), GPUVEC_ERR_NO_MEMORY);
    destroy(hog);
    OK(gpuvec_dict_shrink_to_fit(t.d, NULL));
    AT_MOST(gpuvec_dict_bytes_held(t.d), held / 2);
    free(remove_from_map(&t, t.keys, half));
    compare_twins(&t);
    destroy_twin(&t);
}
END_TEST

void add_removal_tests(void)
{
    ADD_TESTS("dict-remove", "kernels", the_first_key_given_leaves_its_row_to_the_last,
              colliding_keys_go_from_both_slots_and_all_of_a_tree, any_number_of_columns_move,
              a_column_that_does_not_suit_is_refused);
    ADD_TESTS("dict-memory", "", reserving_takes_all_the_memory_and_shrinking_gives_it_back);
    if (target != CPU)
        ADD_TESTS("dict-remove-full", "alone", a_full_card_can_still_remove_keys);
    if (target != FAKE)
        ADD_TESTS("dict-remove-many", "", most_keys_of_a_large_dictionary_go_at_once);
}
