/* SPDX-License-Identifier: MIT */
/* Devices, options, and an array's life. */
#include "../../support/harness.h"

#include <math.h>

START_TEST(a_device_describes_itself_and_outlives_its_handle)
{
    size_t left, total;
    gpuvec_device *again;
    gpuvec *v = new_mapped(1);

    EQUAL(gpuvec_device_index(device()) == GPUVEC_DEVICE_CPU, target == CPU);
    EQUAL(strcmp(gpuvec_device_name(device()), "CPU") == 0, target == CPU);
    OK(gpuvec_device_memory(device(), &left, &total));
    TRUE(left > 0 && left <= total);
    OK(gpuvec_device_memory(device(), NULL, NULL));
    EQUAL(gpuvec_private_facts(device())->memory, total);
    OK(gpuvec_device_open(&again, target == CPU ? GPUVEC_DEVICE_CPU : GPUVEC_DEVICE_AUTO));
    TRUE(again == device());
    gpuvec_device_close(again);

    close_device();
    OK(gpuvec_append(v, "alive", 5, NULL));
    HOLDS(v, "alive", 5);
    destroy(v);
}
END_TEST

START_TEST(statuses_and_versions_have_words)
{
    for (gpuvec_status a = GPUVEC_OK; a <= GPUVEC_ERR_FULL; a++) {
        for (gpuvec_status b = a + 1; b <= GPUVEC_ERR_FULL + 1; b++)
            TRUE(strcmp(gpuvec_strerror(a), gpuvec_strerror(b)) != 0);
    }
    TRUE(strcmp(gpuvec_version(), PACKAGE_VERSION) == 0);
    TRUE(target == CPU || strstr(gpuvec_private_kernels(), "sm_"));
}
END_TEST

START_TEST(bad_options_are_invalid)
{
    const double factors[] = {0.99, -2, NAN, INFINITY}, thresholds[] = {0, -1, 1.01, NAN};
    gpuvec_options *options;

    FAILS(gpuvec_options_create(NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_options_set_storage(NULL, GPUVEC_STORAGE_MOVING), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_options_set_max_size(NULL, 1), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_options_set_factor(NULL, 2), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_options_set_threshold(NULL, 1), GPUVEC_ERR_INVALID);
    OK(gpuvec_options_create(&options));
    FAILS(gpuvec_options_set_storage(options, (gpuvec_storage)5), GPUVEC_ERR_INVALID);
    for (size_t i = 0; i < GV_LENGTH(factors); i++) {
        FAILS(gpuvec_options_set_factor(options, factors[i]), GPUVEC_ERR_INVALID);
        SAYS("factor");
        FAILS(gpuvec_options_set_threshold(options, thresholds[i]), GPUVEC_ERR_INVALID);
        SAYS("threshold");
    }
    TRUE(options->policy.factor == 0 && options->policy.threshold == 1); /* 0 is "not set" */
    gpuvec_options_destroy(options);
    gpuvec_options_destroy(NULL);
}
END_TEST

START_TEST(missing_objects_are_invalid)
{
    gpuvec_device *none = NULL;
    gpuvec *v = NULL;
    char byte = 0;

    FAILS(gpuvec_device_count(NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_device_open(NULL, 0), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_device_open(&none, -3), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_device_open(&none, 1000), GPUVEC_ERR_NO_DEVICE);
    FAILS(gpuvec_device_memory(none, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_sync(none, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_create(&v, none, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_reserve(v, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_resize(v, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_set_size(v, 0), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_shrink_to_fit(v, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_append(v, &byte, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_write(v, 0, 1, &byte, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_fill(v, 0, 1, &byte, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_read(v, 0, 1, &byte, NULL), GPUVEC_ERR_INVALID);
    SAYS("gpuvec_read: the array is NULL");
    OK(gpuvec_destroy(v, NULL));
    gpuvec_device_close(none);
}
END_TEST

START_TEST(creation_holds_no_memory_or_says_what_would_help)
{
    struct recipe vast = {.max_size = (size_t)1 << 61};
    gpuvec *v = NULL;

    FAILS(gpuvec_create(NULL, device(), 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_create(&v, device(), 0, NULL), GPUVEC_ERR_INVALID);
    FAILS(try_array(&v, 8, vast), GPUVEC_ERR_INVALID);
    FAILS(try_array(&v, 1, vast), GPUVEC_ERR_NO_MEMORY);
    SAYS("maximum");
    SAYS("moving storage");
    TRUE(!v);

    vast.storage = GPUVEC_STORAGE_MAPPED_OR_MOVING;
    v = new_copy(vast, "fell back", 9);
    EQUAL(gpuvec_storage_kind(v), GPUVEC_STORAGE_MOVING);
    HOLDS(v, "fell back", 9);
    destroy(v);
    v = new_array(1, (struct recipe){.storage = GPUVEC_STORAGE_MAPPED_OR_MOVING});
    EQUAL(gpuvec_storage_kind(v), GPUVEC_STORAGE_MAPPED);
    destroy(v);

    EACH_KIND (kind) {
        v = new_array(7, kind->recipe);
        EQUAL(gpuvec_storage_kind(v), kind->recipe.storage);
        EQUAL(gpuvec_size(v) + gpuvec_capacity(v) + gpuvec_bytes_held(v), 0);
        OK(gpuvec_shrink_to_fit(v, NULL));
        destroy(v);
    }
}
END_TEST

static void refuse_bad_sizes(gpuvec *v, const void *host)
{
    size_t size = gpuvec_size(v), total = gpuvec_private_facts(device())->memory;
    char room[16];

    FAILS(gpuvec_reserve(v, SIZE_MAX / 8 + 2, NULL), GPUVEC_ERR_INVALID);
    SAYS("overflow");
    FAILS(gpuvec_resize(v, SIZE_MAX, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_append(v, host, SIZE_MAX - 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_append(v, host, SIZE_MAX / 8, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_reserve(v, total / 8 + 1, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("out of memory");
    FAILS(gpuvec_set_size(v, gpuvec_capacity(v) + 1), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_write(v, size, 1, host, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_write(v, 2, SIZE_MAX, host, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_fill(v, size - 1, 2, host, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_read(v, SIZE_MAX, 2, room, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_read(v, size + 1, 0, room, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_append(v, NULL, 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_write(v, 0, 1, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_fill(v, 0, 1, NULL, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_read(v, 0, 1, NULL, NULL), GPUVEC_ERR_INVALID);

    OK(gpuvec_append(v, NULL, 0, NULL));
    OK(gpuvec_write(v, size, 0, NULL, NULL));
    OK(gpuvec_fill(v, size, 0, NULL, NULL));
    OK(gpuvec_read(v, size, 0, NULL, NULL));
}

START_TEST(bad_sizes_change_nothing)
{
    unsigned char *host = random_bytes(800);

    EACH_KIND (kind) {
        gpuvec *v = new_array(8, kind->recipe);
        struct outline before;

        OK(gpuvec_append(v, host, 99, NULL));
        before = outline_of(v);
        refuse_bad_sizes(v, host);
        UNCHANGED(v, before);
        OK(gpuvec_append(v, host + 792, 1, NULL));
        HOLDS(v, host, 100);
        destroy(v);
    }
    free(host);
}
END_TEST

START_TEST(the_maximum_is_reached_and_not_passed)
{
    unsigned char *host = random_bytes(3000);

    EACH_KIND (kind) {
        struct recipe recipe = kind->recipe;
        struct outline before;
        gpuvec *v;

        recipe.max_size = 1000;
        v = new_array(3, recipe);
        OK(gpuvec_append(v, host, 900, NULL));
        OK(gpuvec_append(v, host + 2700, 1, NULL));
        EQUAL(gpuvec_capacity(v), 1000);
        before = outline_of(v);
        FAILS(gpuvec_append(v, host, 100, NULL), GPUVEC_ERR_FULL);
        FAILS(gpuvec_resize(v, 1001, NULL), GPUVEC_ERR_FULL);
        FAILS(gpuvec_reserve(v, 1001, NULL), GPUVEC_ERR_FULL);
        SAYS("maximum");
        UNCHANGED(v, before);
        OK(gpuvec_append(v, host + 2703, 99, NULL));
        HOLDS(v, host, 1000);
        destroy(v);
    }
    free(host);
}
END_TEST

void add_array_tests(void)
{
    ADD_TESTS("array", "", a_device_describes_itself_and_outlives_its_handle,
              statuses_and_versions_have_words, bad_options_are_invalid,
              missing_objects_are_invalid, creation_holds_no_memory_or_says_what_would_help,
              bad_sizes_change_nothing, the_maximum_is_reached_and_not_passed);
}
