/* SPDX-License-Identifier: MIT */
/* A dictionary's calls on the host. Those of kernels are in tests/lib/dict/insertions.c. */
#include "twin.h"

#include "dict/dict.h"

static void insert_random(struct twin *t, size_t count, size_t distinct)
{
    unsigned char *keys = random_keys(t, count, distinct);

    insert_in_both(t, keys, count, true);
    free(keys);
}

static void find_random(const struct twin *t, size_t count, size_t distinct)
{
    unsigned char *keys = random_keys(t, count, distinct);

    find_in_both(t, keys, count);
    free(keys);
}

START_TEST(keys_of_any_size_and_place_get_rows_in_order)
{
    static const size_t larger[] = {24, 31, 32, 33, 63, 64, 100};

    for (size_t i = 0; i < 17 + GV_LENGTH(larger); i++) {
        struct twin t = new_twin(i < 17 ? i + 1 : larger[i - 17], 0);

        for (size_t way = 0; way < PLACE_COUNT; way++) {
            note("keys of %zu bytes, way %zu", t.key_size, way);
            t.key_place = (enum place)way;
            t.row_place = (enum place)((way + i) % PLACE_COUNT);
            t.skew = i / 3 % 2 * (way + 2);
            find_random(&t, 300, 2000);
            insert_random(&t, 700, 1000);
        }
        compare_twins(&t);
        destroy_twin(&t);
    }
}
END_TEST

/* The known keys come first, so that a large part then meets far more new ones than it expects. */
START_TEST(a_batch_of_many_parts_keeps_its_order)
{
    size_t count = 12 * GV_MIB;
    uint64_t *numbers = (uint64_t *)zero_bytes(count * sizeof *numbers);

    for (size_t i = 0; i < count; i++)
        numbers[i] = i < 6 * GV_MIB ? random_below(1000) : random_below(4 * GV_MIB) << 32;
    for (int refused = 0; refused < 2; refused++) {
        struct twin t = new_twin(sizeof *numbers, refused ? 3 * GV_MIB : 0);

        t.key_place = refused ? PAGEABLE : ON_DEVICE;
        t.row_place = t.key_place;
        insert_random(&t, 100, 500);
        insert_in_both(&t, (unsigned char *)numbers, count, true);
        compare_twins(&t);
        find_in_both(&t, (unsigned char *)numbers, count);
        AT_MOST(gpuvec_dict_bytes_held(t.d), 80 * t.size + 8 * GV_MIB);
        destroy_twin(&t);
    }
    free(numbers);
}
END_TEST

/*
 * No key repeats, then one repeats a key in the guessed part, and then one before it.
 * In the last round the guessed part would pass the maximum.
 */
START_TEST(a_guess_that_keys_are_new_may_be_right_or_wrong)
{
    size_t count = GV_MIB + 100000, repeats[] = {count - 9, GV_MIB + 5, 7, 7};
    uint32_t *keys = (uint32_t *)zero_bytes(count * sizeof *keys);

    for (size_t round = 0; round < GV_LENGTH(repeats); round++) {
        struct twin t = new_twin(sizeof *keys, round == 3 ? count - 1 : 0);

        for (size_t i = 0; i < count; i++)
            keys[i] = (uint32_t)i;
        keys[count - 9] = keys[repeats[round]];
        t.key_place = t.row_place = round ? ON_DEVICE : PAGEABLE;
        insert_in_both(&t, (unsigned char *)keys, count, true);
        EQUAL(t.size, count - (round != 0));
        AT_MOST(gpuvec_dict_bytes_held(t.d), 80 * t.size);
        compare_twins(&t);
        destroy_twin(&t);
    }
    free(keys);
}
END_TEST

START_TEST(a_table_that_was_widened_in_vain_is_narrowed)
{
    struct twin t = new_twin(4, 0);
    size_t count = 4 * GV_MIB, distinct = GV_MIB + 1000;
    uint32_t *keys = (uint32_t *)zero_bytes(count * sizeof *keys);

    for (size_t i = 0; i < count; i++)
        keys[i] = (uint32_t)(i % distinct);
    t.key_place = t.row_place = ON_DEVICE;
    insert_in_both(&t, (unsigned char *)keys, count, true);
    AT_MOST(gpuvec_dict_bytes_held(t.d), 80 * distinct);
    compare_twins(&t);
    destroy_twin(&t);
    free(keys);
}
END_TEST

START_TEST(keys_whose_hashes_collide_stay_apart)
{
    for (size_t words = 1; words <= 2; words++) {
        struct twin t = new_twin(8 * words, 0);
        unsigned char *keys = colliding_keys(&t, 300, 200);

        insert_in_both(&t, keys, 100, true);
        find_in_both(&t, keys, 300);
        OK(gpuvec_dict_reserve(t.d, gv_dict_slots(t.d), NULL)); /* which splits their pair */
        insert_in_both(&t, keys, 300, true);
        EQUAL(t.size, 200);
        destroy_twin(&t);
        free(keys);
    }
}
END_TEST

/* A guess is only made after a million keys, so this makes one by hand, and only in deep trees. */
START_TEST(a_guess_among_colliding_keys_is_caught_and_undone)
{
    for (size_t words = 1; words <= 2; words++) {
        struct twin t = new_twin(8 * words, 0);
        unsigned char *keys = colliding_keys(&t, 130, 100);
        gpuvec *tally = new_copy((struct recipe){0}, &(uint64_t){0}, sizeof(uint64_t));
        struct gv_dict_work work = {GV_DICT_guess, 110, .first = 20, .tally = gpuvec_data(tally)};
        struct gv_dict_mark before;

        insert_in_both(&t, keys, 20, true);
        before = gv_dict_mark(t.d);
        OK(gpuvec_append(t.d->keys, keys + 20 * t.key_size, 110, NULL));
        OK(gpuvec_resize(t.d->nodes, 130, NULL));
        OK(gv_dict_queue(t.d, work, NULL));
        work.step = GV_DICT_retract;
        OK(gv_dict_queue(t.d, work, NULL));
        HOLDS(tally, &(uint64_t){30}, sizeof(uint64_t));
        gv_array_roll_back(t.d->keys, &before.keys);
        gv_array_roll_back(t.d->nodes, &before.nodes);
        find_in_both(&t, keys, 100);
        insert_in_both(&t, keys, 100, true);
        destroy_twin(&t);
        destroy(tally);
        free(keys);
    }
}
END_TEST

START_TEST(each_dictionary_has_a_seed_of_its_own)
{
    struct twin one = new_twin(8, 0), other = new_twin(8, 0);

    TRUE(one.d->seed != other.d->seed);
    destroy_twin(&one);
    destroy_twin(&other);
}
END_TEST

START_TEST(bad_arguments_of_a_dictionary_are_refused)
{
    struct twin t = new_twin(8, 0);
    gpuvec_options *options;
    gpuvec_dict_sink sink;
    int64_t words[4] = {0};
    gpuvec_dict *d;

    FAILS(gpuvec_dict_create(&d, device(), 0, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_create(&d, NULL, 8, NULL), GPUVEC_ERR_INVALID);
    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_max_size(options, (size_t)1 << 32));
    FAILS(gpuvec_dict_create(&d, device(), 8, options), GPUVEC_ERR_INVALID);
    SAYS("at most 4294967294 keys");
    OK(gpuvec_options_set_max_size(options, 0));
    OK(gpuvec_options_set_storage(options, GPUVEC_STORAGE_MOVING));
    FAILS(gpuvec_dict_create(&d, device(), 8, options), GPUVEC_ERR_INVALID);
    gpuvec_options_destroy(options);

    FAILS(gpuvec_dict_insert(NULL, words, 1, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_insert(t.d, NULL, 1, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_insert(t.d, words, SIZE_MAX / 4, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_insert(t.d, words, 2, words + 1, NULL), GPUVEC_ERR_INVALID);
    SAYS("overlap");
    FAILS(gpuvec_dict_find(t.d, words, 1, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_push_sync(t.d, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_dict_push_begin(t.d, NULL, 1, &sink, NULL), GPUVEC_ERR_INVALID);
    if (target == CPU)
        FAILS(gpuvec_dict_push_begin(t.d, NULL, 0, &sink, NULL), GPUVEC_ERR_UNSUPPORTED);
    OK(gpuvec_dict_insert(t.d, NULL, 0, NULL, NULL));
    OK(gpuvec_dict_destroy(NULL, NULL));
    compare_twins(&t);
    destroy_twin(&t);
}
END_TEST

START_TEST(a_full_card_refuses_new_keys_and_serves_known_ones)
{
    struct twin t = new_twin(64, 0);
    size_t count = GV_MIB / 2, held;
    unsigned char *keys = random_keys(&t, count, SIZE_MAX);
    gpuvec *hog = new_mapped(1);

    insert_random(&t, 1000, 1000);
    held = gpuvec_dict_bytes_held(t.d);
    OK(gpuvec_device_trim(device()));
    OK(gpuvec_reserve(hog, free_memory() - 24 * GV_MIB, NULL));
    FAILS(gpuvec_dict_insert(t.d, keys, count, NULL, NULL), GPUVEC_ERR_NO_MEMORY);
    EQUAL(gpuvec_dict_bytes_held(t.d), held);
    compare_twins(&t);
    find_in_both(&t, keys, 1000);
    destroy(hog);
    insert_in_both(&t, keys, 1000, true);
    destroy_twin(&t);
    free(keys);
}
END_TEST

static void remove_own(struct twin *t)
{
    size_t first = random_below(t->size + 1);

    t->keys_are_own = true;
    remove_in_both(t, t->keys + first * t->key_size, random_below(t->size - first + 1));
    t->keys_are_own = false;
}

static void take_a_step(struct twin *t, size_t distinct)
{
    size_t count = random_below((size_t)2 << random_below(target == FAKE ? 11 : 16));
    size_t choice = random_below(28);
    unsigned char *keys = random_keys(t, count, distinct), *mask = zero_bytes(t->size);

    t->key_place = (enum place)random_below(PLACE_COUNT);
    t->row_place = (enum place)random_below(PLACE_COUNT);
    t->skew = random_below(3) * 2;
    for (size_t row = 0, share = 1 + random_below(9); row < t->size; row++)
        mask[row] = (unsigned char)random_below(share);
    if (choice < 13)
        insert_in_both(t, keys, count, choice > 1);
    else if (choice < 17)
        find_in_both(t, keys, count);
    else if (choice < 20)
        remove_in_both(t, keys, count);
    else if (choice < 21 && t->size)
        remove_own(t);
    else if (choice < 22)
        keep_in_both(t, mask);
    else if (choice < 23)
        OK(gpuvec_dict_reserve(t->d, gv_min(t->size + count, t->max_size), NULL));
    else if (choice < 25)
        OK(gpuvec_dict_shrink_to_fit(t->d, NULL));
    else if (choice < 27)
        compare_twins(t);
    else
        clear_both(t);
    free(keys);
    free(mask);
}

START_TEST(a_dictionary_follows_its_model)
{
    static const size_t key_sizes[] = {1, 3, 4, 8, 12, 16, 21, 64};
    size_t steps = setting("GPUVEC_TEST_OPERATIONS", 50000) / 500;

    pose_as("GRANULARITY", "16K");
    seed_random(setting("GPUVEC_TEST_SEED", 1));
    for (size_t i = 0; i < 2 * GV_LENGTH(key_sizes); i++) {
        struct twin t = new_twin(key_sizes[i / 2], i % 2 ? 2000 : 0);

        for (size_t step = 0; step < steps; step++) {
            note("keys of %zu bytes, step %zu", t.key_size, step);
            take_a_step(&t, (size_t)4 << step % 20);
        }
        compare_twins(&t);
        destroy_twin(&t);
    }
}
END_TEST

void add_dict_tests(void)
{
    ADD_TESTS("dict", "kernels", keys_of_any_size_and_place_get_rows_in_order,
              keys_whose_hashes_collide_stay_apart,
              a_guess_among_colliding_keys_is_caught_and_undone,
              each_dictionary_has_a_seed_of_its_own, bad_arguments_of_a_dictionary_are_refused);
    add_removal_tests();
    ADD_TESTS("dict-model", "", a_dictionary_follows_its_model);
    if (target != FAKE)
        ADD_TESTS("dict-parts", "", a_batch_of_many_parts_keeps_its_order,
                  a_guess_that_keys_are_new_may_be_right_or_wrong,
                  a_table_that_was_widened_in_vain_is_narrowed);
    if (target != CPU)
        ADD_TESTS("dict-full", "alone", a_full_card_refuses_new_keys_and_serves_known_ones);
}
