/* SPDX-License-Identifier: MIT */
/* Arrays, sources and masks in every kind of memory. */
#include "cases.h"

#define ROWS ((size_t)20000)
#define ROW_BYTES 6

static const struct kind *kind_or_pageable(size_t index)
{
    return index < KIND_COUNT ? &kinds[index] : NULL;
}

static void select_between(struct twin *twin, size_t count, const struct kind *source_kind,
                           const struct kind *mask_kind)
{
    size_t bytes = count * twin->row_bytes, flag_count = twin->size + count;
    unsigned char *rows = random_bytes(bytes), *mask = new_mask(flag_count, HALF);
    struct placed source = place(source_kind, rows, bytes, 2);
    struct placed flags = place(mask_kind, mask, flag_count, 3);

    OK(gpuvec_append_if(twin->v, source.at, flags.at, count, NULL));
    expect_append_if(twin, rows, mask, count);
    AGREES(*twin);
    OK(gpuvec_keep_if(twin->v, flags.at, NULL));
    expect_keep_if(twin, mask);
    AGREES(*twin);
    free_placed(&source);
    free_placed(&flags);
    free(rows);
    free(mask);
}

START_TEST(source_and_mask_may_be_in_any_memory)
{
    struct twin twin = new_twin(new_mapped(ROW_BYTES), 0);

    for (size_t source = 0; source <= KIND_COUNT; source++) {
        for (size_t mask = 0; mask <= KIND_COUNT; mask++) {
            note("source %zu, mask %zu", source, mask);
            select_between(&twin, ROWS, kind_or_pageable(source), kind_or_pageable(mask));
        }
    }
    free_twin(&twin);
}
END_TEST

START_TEST(every_kind_of_storage_selects_and_erases)
{
    /* There the host must keep off managed memory while a kernel runs. */
    pose_as("MANAGED", "exclusive");
    EACH_KIND (kind) {
        struct twin twin = new_twin(new_array(ROW_BYTES, kind->recipe), ROWS);

        select_between(&twin, ROWS, kind, kind);
        select_between(&twin, ROWS, NULL, NULL);
        try_erase(&twin, 5, 3);
        try_erase(&twin, 1, twin.size - 9);
        free_twin(&twin);
    }
}
END_TEST

/* It passes through a buffer that is smaller than the kept rows, and whose end falls inside a row.
 */
START_TEST(a_pageable_source_may_be_large)
{
    const unsigned char mask[] = {0, 1, 1, 0, 1, 1};
    const size_t size = 17 * GV_MIB + 1, count = sizeof mask;
    unsigned char *rows = random_bytes(count * size);
    struct twin twin = new_twin(new_mapped(size), 0);

    OK(gpuvec_append_if(twin.v, rows, mask, count, NULL));
    expect_append_if(&twin, rows, mask, count);
    AGREES(twin);
    free_twin(&twin);
    free(rows);
}
END_TEST

START_TEST(the_array_may_be_its_own_source_and_mask)
{
    EACH_KIND (kind) {
        struct twin twin = {new_array(1, kind->recipe), new_mask(5 * ROWS, HALF), 5 * ROWS, 1};

        OK(gpuvec_append(twin.v, twin.bytes, twin.size, NULL));
        OK(gpuvec_shrink_to_fit(twin.v, NULL)); /* so that all but mapped storage must move */
        OK(gpuvec_append_if(twin.v, at(twin.v, 1), gpuvec_data(twin.v), twin.size - 1, NULL));
        expect_append_if(&twin, twin.bytes + 1, twin.bytes, twin.size - 1);
        AGREES(twin);
        OK(gpuvec_keep_if(twin.v, gpuvec_data(twin.v), NULL));
        expect_keep_if(&twin, twin.bytes);
        AGREES(twin);
        free_twin(&twin);
    }
}
END_TEST

START_TEST(the_source_may_lie_in_the_spare_capacity)
{
    const size_t gaps[] = {0, 1, ROWS / 4, ROWS};

    for (size_t i = 0; i < GV_LENGTH(gaps); i++) {
        size_t first = (7 + gaps[i]) * ROW_BYTES;
        struct twin twin = new_twin(new_mapped(ROW_BYTES), 7 + gaps[i] + ROWS);
        unsigned char *mask = new_mask(ROWS, HALF);

        note("a gap of %zu", gaps[i]);
        OK(gpuvec_set_size(twin.v, twin.size = 7));
        OK(gpuvec_append_if(twin.v, at(twin.v, first), mask, ROWS, NULL));
        expect_append_if(&twin, twin.bytes + first, mask, ROWS);
        AGREES(twin);
        free_twin(&twin);
        free(mask);
    }
}
END_TEST

START_TEST(a_gpu_that_cannot_map_selects_and_erases)
{
    struct twin twin;

    pose_as("MAPPING", "no");
    twin = new_twin(new_array(ROW_BYTES, kinds[1].recipe), ROWS);
    try_erase(&twin, 0, 1);
    try_keep_if(&twin, HALF);
    try_append_if(&twin, ROWS, HALF);
    free_twin(&twin);
}
END_TEST

START_TEST(rows_cross_the_seam_of_an_array_that_spills)
{
    const size_t seam = 2 * GV_MIB, size = 1000, rows = 2 * seam / size;
    gpuvec *v = new_array(size, (struct recipe){.device_bytes = seam, .host_bytes = 8 * seam});
    struct twin twin = new_twin(v, rows / 4), other = new_twin(new_mapped(size), 0);
    unsigned char *mask = new_mask(rows, HALF);

    try_append_if(&twin, 2 * rows, HALF);
    TRUE(target == CPU || gpuvec_bytes_spilled(v) > 0);

    OK(gpuvec_append_if(other.v, gpuvec_data(v), mask, rows, NULL));
    expect_append_if(&other, twin.bytes, mask, rows);
    AGREES(other);
    try_erase(&twin, 3, 1);
    try_keep_if(&twin, MOST);
    try_erase(&twin, rows / 4, 3 * rows / 5);
    free_twin(&twin);
    free_twin(&other);
    free(mask);
}
END_TEST

void add_place_tests(void)
{
    ADD_TESTS("places", "", source_and_mask_may_be_in_any_memory,
              every_kind_of_storage_selects_and_erases, a_pageable_source_may_be_large,
              the_array_may_be_its_own_source_and_mask, the_source_may_lie_in_the_spare_capacity);
    if (target == FAKE)
        ADD_TESTS("poses", "", a_gpu_that_cannot_map_selects_and_erases);
    ADD_TESTS("spill", "", rows_cross_the_seam_of_an_array_that_spills);
}
