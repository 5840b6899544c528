/* SPDX-License-Identifier: MIT */
/* Growing on into the host's memory, and compressible memory. */
#include "cases.h"

#define NEAR (6 * GV_MIB)
#define FAR (10 * GV_MIB)

START_TEST(every_call_works_across_the_seam)
{
    const size_t bytes = NEAR + FAR - 3 * GV_MIB, first = NEAR - GV_MIB - 1, count = 2 * GV_MIB;
    unsigned char *host = random_bytes(NEAR + FAR), *found = zero_bytes(count);
    gpuvec *v = new_spilling(NEAR, FAR), *other = new_mapped(1);
    void *data = gpuvec_data(v);

    for (size_t size = 0; size < bytes; size += GV_MIB) {
        OK(gpuvec_append(v, host + size, GV_MIB, NULL));
        EQUAL(gpuvec_bytes_spilled(v), gv_excess(gpuvec_bytes_held(v), NEAR));
    }
    HOLDS(v, host, bytes);

    randomize(host + first, count);
    OK(gpuvec_write(v, first, count, host + first, NULL));
    OK(gpuvec_read(v, first, count, found, NULL));
    SAME_BYTES(found, host + first, count);
    memset(host + NEAR - 7, 'f', 100);
    OK(gpuvec_fill(v, NEAR - 7, 100, "f", NULL));
    OK(gpuvec_add(device(), GPUVEC_U8, at(v, first), at(v, first), at(v, 0), count, NULL));
    for (size_t i = 0; i < count; i++)
        host[first + i] = (unsigned char)(host[first + i] + host[i]);

    /* As a source: over the seam, wholly behind it, and to itself. */
    OK(gpuvec_append(other, at(v, first), count, NULL));
    OK(gpuvec_append(other, at(v, first + count), count, NULL));
    HOLDS(other, host + first, 2 * count);
    OK(gpuvec_append(v, at(v, NEAR - GV_MIB), count, NULL));
    memcpy(host + bytes, host + NEAR - GV_MIB, count);
    HOLDS(v, host, bytes + count);

    OK(gpuvec_set_size(v, first));
    OK(gpuvec_resize(v, first + count, NULL));
    memset(host + first, 0, count);
    HOLDS(v, host, first + count);
    TRUE(gpuvec_data(v) == data);
    destroy(v);
    destroy(other);
    free(host);
    free(found);
}
END_TEST

START_TEST(shrinking_gives_the_hosts_pages_back_first)
{
    gpuvec *v = new_spilling(NEAR, FAR);

    OK(gpuvec_resize(v, NEAR + FAR, NULL));
    write_words(v, 2);
    OK(gpuvec_set_size(v, NEAR + 2 * GV_MIB));
    OK(gpuvec_shrink_to_fit(v, NULL));
    EQUAL(gpuvec_bytes_spilled(v), 2 * GV_MIB);
    EQUAL(wrong_words(v, 2), 0);
    OK(gpuvec_set_size(v, 2 * GV_MIB));
    OK(gpuvec_shrink_to_fit(v, NULL));
    EQUAL(wrong_words(v, 2), 0);
    OK(gpuvec_reserve(v, NEAR, NULL));
    EQUAL(gpuvec_bytes_spilled(v), 0);
    destroy(v);
}
END_TEST

START_TEST(both_limits_hold)
{
    const size_t limits[][2] = {{NEAR + 1, FAR + 1}, {0, FAR}, {NEAR, 0}};
    gpuvec *none = NULL;

    FAILS(try_spilling(&none, 100, 100), GPUVEC_ERR_INVALID);
    for (size_t i = 0; i < GV_LENGTH(limits); i++) {
        size_t near = limits[i][0] & ~(size_t)1, far = limits[i][1] & ~(size_t)1;
        gpuvec *v = new_spilling(limits[i][0], limits[i][1]);
        struct outline before;

        note("%zu and %zu bytes", limits[i][0], limits[i][1]);
        OK(gpuvec_resize(v, near + far, NULL));
        write_words(v, 4);
        before = outline_of(v);
        FAILS(gpuvec_append(v, "x", 1, NULL), GPUVEC_ERR_NO_MEMORY);
        SAYS("limits for spilling");
        UNCHANGED(v, before);
        EQUAL(gpuvec_bytes_spilled(v), far);
        EQUAL(wrong_words(v, 4), 0);
        destroy(v);
    }
}
END_TEST

START_TEST(an_array_that_moves_cannot_spill)
{
    gpuvec_options *options;
    gpuvec *v = NULL;

    FAILS(gpuvec_options_set_spill(NULL, 0, 0), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_options_set_compressible(NULL, 1), GPUVEC_ERR_INVALID);
    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_spill(options, NEAR, FAR));
    OK(gpuvec_options_set_compressible(options, 1));
    OK(gpuvec_options_set_storage(options, GPUVEC_STORAGE_MOVING));
    FAILS(gpuvec_create(&v, device(), 1, options), GPUVEC_ERR_INVALID);
    SAYS("mapped storage");
    OK(gpuvec_options_set_spill(options, SIZE_MAX, 0));
    OK(gpuvec_create(&v, device(), 1, options));
    gpuvec_options_destroy(options);
    destroy(v);
}
END_TEST

START_TEST(a_spilled_array_sleeps_and_wakes)
{
    unsigned char *zeros = zero_bytes(NEAR + FAR);
    gpuvec *v = new_spilling(NEAR, FAR);

    OK(gpuvec_resize(v, NEAR + FAR, NULL));
    write_words(v, 2);
    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    EQUAL(gpuvec_bytes_held(v), target == CPU ? NEAR + FAR : FAR);
    OK(gpuvec_resume(v, NULL));
    EQUAL(gpuvec_bytes_spilled(v), FAR);
    EQUAL(wrong_words(v, 2), 0);
    OK(gpuvec_suspend(v, GPUVEC_DISCARD, NULL));
    EQUAL(gpuvec_bytes_held(v), 0);
    OK(gpuvec_resume(v, NULL));
    HOLDS(v, zeros, NEAR + FAR);
    destroy(v);
    free(zeros);
}
END_TEST

START_TEST(resuming_follows_the_room_that_the_card_has_now)
{
    const size_t bytes = target == GPU ? GV_GIB : 64 * GV_MIB;
    gpuvec *v = new_spilling(SIZE_MAX, bytes), *hog = new_reserved(free_memory() - bytes);
    size_t spilled;

    OK(gpuvec_resize(v, bytes / 2 * 3, NULL));
    write_words(v, 2);
    spilled = gpuvec_bytes_spilled(v);
    AT_MOST(bytes / 2, spilled);
    FAILS(gpuvec_reserve(v, 3 * bytes, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("limits for spilling");

    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    OK(gpuvec_reserve(hog, gpuvec_size(hog) + bytes / 16, NULL));
    OK(gpuvec_resume(v, NULL));
    TRUE(gpuvec_bytes_spilled(v) > spilled);
    EQUAL(wrong_words(v, 2), 0);

    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    destroy(hog);
    OK(gpuvec_resume(v, NULL));
    EQUAL(gpuvec_bytes_spilled(v), 0);
    EQUAL(wrong_words(v, 2), 0);
    destroy(v);
}
END_TEST

START_TEST(an_array_fills_the_card_and_goes_on)
{
    const size_t left = free_memory(), past = target == GPU ? 4 * GV_GIB : 16 * GV_MIB;
    gpuvec *v = new_spilling(SIZE_MAX, 2 * past);

    while (gpuvec_size(v) < left + past)
        OK(gpuvec_resize(v, gpuvec_size(v) + past / 8, NULL));
    AT_MOST(past, gpuvec_bytes_spilled(v));
    AT_MOST(left / 100 * 98, gpuvec_bytes_held(v) - gpuvec_bytes_spilled(v));
    write_words(v, 2);
    EQUAL(wrong_words(v, 2), 0);
    destroy(v);
}
END_TEST

START_TEST(compressible_memory_holds_any_contents)
{
    gpuvec *v = new_compressible();

    OK(gpuvec_resize(v, 12 * GV_MIB, NULL));
    write_words(v, 2);
    OK(gpuvec_set_size(v, 5 * GV_MIB));
    OK(gpuvec_shrink_to_fit(v, NULL));
    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    OK(gpuvec_resume(v, NULL));
    EQUAL(wrong_words(v, 2), 0);
    destroy(v);
}
END_TEST

void add_spill_tests(void)
{
    ADD_TESTS("spill", "", every_call_works_across_the_seam,
              shrinking_gives_the_hosts_pages_back_first, both_limits_hold,
              an_array_that_moves_cannot_spill, a_spilled_array_sleeps_and_wakes);
    ADD_TESTS("compress", "", compressible_memory_holds_any_contents);
    if (target != CPU)
        ADD_TESTS("full", "alone", resuming_follows_the_room_that_the_card_has_now,
                  an_array_fills_the_card_and_goes_on);
}
