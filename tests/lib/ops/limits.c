/* SPDX-License-Identifier: MIT */
/* Only what is kept needs room, and sizes have 64 bits. */
#include "cases.h"

#define EDGE ((size_t)1 << 32)
#define PERIOD 251

/* Zeros and then `kept` sevens, to serve as both source and mask. */
static gpuvec *new_flags(size_t count, size_t kept)
{
    gpuvec *flags = new_mapped(1);

    OK(gpuvec_resize(flags, count, NULL));
    OK(gpuvec_fill(flags, count - kept, kept, "\7", NULL));
    return flags;
}

static gpuvec_status append_flags(gpuvec *v, const gpuvec *flags)
{
    return gpuvec_append_if(v, gpuvec_data(flags), gpuvec_data(flags), gpuvec_size(flags), NULL);
}

START_TEST(only_the_kept_rows_count_against_the_maximum)
{
    gpuvec *flags = new_flags(1000, 3);

    EACH_KIND (kind) {
        struct recipe recipe = kind->recipe;
        struct outline before;
        gpuvec *v;

        recipe.max_size = 6;
        v = new_copy(recipe, "abcd", 4);
        before = outline_of(v);
        FAILS(append_flags(v, flags), GPUVEC_ERR_FULL);
        UNCHANGED(v, before);
        HOLDS(v, "abcd", 4);
        OK(gpuvec_erase(v, 1, 1, NULL));
        OK(append_flags(v, flags));
        HOLDS(v, "acd\7\7\7", 6);
        destroy(v);
    }
    destroy(flags);
}
END_TEST

START_TEST(no_memory_is_kept_for_the_dropped_rows)
{
    gpuvec *flags = new_flags(24 * GV_MIB, 100), *v = new_mapped(1), *plain = new_mapped(1);
    size_t before;

    OK(gpuvec_append(plain, gpuvec_data(flags), 100, NULL));
    OK(append_flags(v, flags));
    EQUAL(gpuvec_capacity(v), gpuvec_capacity(plain));
    EQUAL(gpuvec_bytes_held(v), gpuvec_bytes_held(plain));

    /* Only the fake driver's free memory depends on nobody else. */
    OK(gpuvec_device_trim(device()));
    before = free_memory();
    OK(append_flags(v, flags));
    TRUE(target != FAKE || free_memory() == before);
    OK(gpuvec_erase(v, 0, 1, NULL));
    OK(gpuvec_device_trim(device()));
    TRUE(target != FAKE || free_memory() == before);
    destroy(flags);
    destroy(plain);
    destroy(v);
}
END_TEST

/* Takes all of the card but `spare` bytes. */
static gpuvec *fill_card(size_t spare)
{
    gpuvec *ballast = new_mapped(1), *kept_free = new_mapped(1);
    size_t held = 0;

    OK(gpuvec_device_trim(device()));
    OK(gpuvec_reserve(kept_free, spare, NULL));
    for (size_t step = 64 * GV_GIB; step >= 2 * GV_MIB; step /= 2) {
        while (gpuvec_reserve(ballast, held + step, NULL) == GPUVEC_OK)
            held += step;
    }
    destroy(kept_free);
    return ballast;
}

START_TEST(a_full_card_still_takes_the_rows_that_fit)
{
    const size_t room = 4 * GV_MIB;
    unsigned char *sevens = memset(zero_bytes(room), 7, room);
    gpuvec *flags, *v, *ballast;
    struct outline before;

    pose_as("MEMORY", "64M");
    flags = new_flags(20 * GV_MIB, room);
    v = new_mapped(1);
    ballast = fill_card(room); /* enough for the rows or for the marks, but not for both */
    OK(append_flags(v, flags));
    HOLDS(v, sevens, room);

    before = outline_of(v);
    FAILS(append_flags(v, flags), GPUVEC_ERR_NO_MEMORY);
    SAYS("out of memory");
    UNCHANGED(v, before);
    HOLDS(v, sevens, room);

    OK(gpuvec_erase(flags, 1, 5, NULL));
    OK(gpuvec_keep_if(flags, gpuvec_data(flags), NULL));
    HOLDS(flags, sevens, room);
    destroy(ballast);
    destroy(flags);
    destroy(v);
    free(sevens);
}
END_TEST

/* The array counts from `first` and starts again at `lowest` after PERIOD - 1. */
static void check_counting(const gpuvec *v, size_t size, size_t first, size_t lowest)
{
    size_t period = PERIOD - lowest, chunk = period * 256 * GV_KIB;
    unsigned char *expected = zero_bytes(chunk), *found = zero_bytes(chunk);

    EQUAL(gpuvec_size(v), size);
    for (size_t i = 0; i < chunk; i++)
        expected[i] = (unsigned char)(lowest + (first - lowest + i) % period);
    for (size_t done = 0; done < size; done += chunk) {
        note("from byte %zu", done);
        OK(gpuvec_read(v, done, gv_min(chunk, size - done), found, NULL));
        SAME_BYTES(found, expected, gv_min(chunk, size - done));
    }
    free(expected);
    free(found);
}

START_TEST(more_than_2_to_the_32_rows_are_kept)
{
    const size_t periods = EDGE / (PERIOD - 1) + 9999, size = periods * PERIOD;
    gpuvec *v = new_mapped(1), *other = new_mapped(1);

    for (size_t i = 0; i < PERIOD; i++)
        OK(gpuvec_append(v, &(unsigned char){(unsigned char)i}, 1, NULL));
    while (gpuvec_size(v) < size)
        OK(gpuvec_append(v, gpuvec_data(v), gv_min(gpuvec_size(v), size - gpuvec_size(v)), NULL));
    OK(append_flags(other, v));
    check_counting(other, size - periods, 1, 1);
    destroy(other);
    OK(gpuvec_erase(v, 0, 3, NULL));
    check_counting(v, size - 3, 3, 0);
    OK(gpuvec_keep_if(v, gpuvec_data(v), NULL));
    check_counting(v, size - periods - 2, 3, 1);
    destroy(v);
}
END_TEST

void add_limit_tests(void)
{
    ADD_TESTS("limits", "", only_the_kept_rows_count_against_the_maximum,
              no_memory_is_kept_for_the_dropped_rows);
    if (target != CPU)
        ADD_TESTS("full", "alone", a_full_card_still_takes_the_rows_that_fit);
    if (setting("GPUVEC_TEST_HUGE", target == GPU)) /* It needs 9 GiB. */
        ADD_TESTS("huge", "", more_than_2_to_the_32_rows_are_kept);
}
