/* SPDX-License-Identifier: MIT */
/* The right rows in the right order, for any size, count and alignment. */
#include "cases.h"

#include "ops/moves.h"

START_TEST(a_small_case_gives_the_rows_written_here)
{
    gpuvec *v = new_mapped(2);

    OK(gpuvec_append_if(v, "aabbccddeeff", (unsigned char[]){1, 0, 255, 2, 0, 128}, 6, NULL));
    HOLDS(v, "aaccddff", 4);
    OK(gpuvec_keep_if(v, (unsigned char[]){1, 0, 1, 1}, NULL));
    HOLDS(v, "aaddff", 3);
    OK(gpuvec_erase(v, 0, 1, NULL));
    HOLDS(v, "ddff", 2);
    OK(gpuvec_erase(v, 0, 2, NULL));
    EQUAL(gpuvec_size(v), 0);
    destroy(v);
}
END_TEST

static void try_all(size_t row_bytes, size_t count, enum density density)
{
    struct twin twin = new_twin(new_array(row_bytes, kinds[1].recipe), count);
    size_t first = random_below(count / 2 + 1);

    note("%zu rows of %zu bytes, density %d", count, row_bytes, density);
    try_erase(&twin, first, random_below(gv_min(count - first, 3) + 1));
    try_keep_if(&twin, density);
    try_append_if(&twin, count, density);
    free_twin(&twin);
}

START_TEST(every_kernel_path_is_reached)
{
    const size_t sizes[] = {1, 2, 3, 4, 8, 12, 16, 17, GV_MOVE_TILE + 16};

    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        try_all(sizes[i], 4 * (size_t)GV_MOVE_TILE / sizes[i] + 3, HALF);
        try_all(sizes[i], 2 * (size_t)GV_MOVE_TILE / sizes[i] + 3, FEW);
    }
}
END_TEST

START_TEST(rows_may_have_any_size)
{
    const size_t tile = GV_MOVE_TILE;
    const size_t sizes[] = {1,  2,  3,   4,   5,    6,        8,    12,       15,      16,
                            17, 24, 100, 512, 4099, tile - 1, tile, tile + 1, 3 * tile};

    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        for (enum density density = 0; density < DENSITY_COUNT; density++)
            try_all(sizes[i], 3 * tile / sizes[i] + 6 + random_below(3), density);
    }
}
END_TEST

START_TEST(counts_may_end_anywhere)
{
    const size_t edges[] = {
        2, 16, GV_MARK_WORD, GV_MARK_STRIP, GV_MARK_SECTION, 2 * (size_t)GV_MARK_SECTION + 16};

    for (size_t i = 0; i < GV_LENGTH(edges); i++) {
        for (size_t count = edges[i] - 1; count <= edges[i] + 1; count++) {
            try_all(1, count, HALF);
            try_all(1, count, ALL);
            try_all(4, count, MOST);
        }
    }
}
END_TEST

START_TEST(erasing_closes_a_gap_of_any_width)
{
    const size_t tile = GV_MOVE_TILE, size = 6 * tile;
    const size_t counts[] = {1, 2, 4, 15, 16, 128, 129, tile - 1, tile, tile + 1, 2 * tile + 7};

    for (size_t i = 0; i < GV_LENGTH(counts); i++) {
        size_t count = counts[i];
        /* The last four leave as many rows to move as the gap holds, one more, one, and none. */
        const size_t firsts[] = {
            0, 77, size - 2 * count, size - 2 * count - 1, size - count - 1, size - count};

        for (size_t j = 0; j < GV_LENGTH(firsts); j++) {
            struct twin twin = new_twin(new_mapped(1), size);

            note("%zu from %zu", count, firsts[j]);
            try_erase(&twin, firsts[j], count);
            free_twin(&twin);
        }
    }
}
END_TEST

START_TEST(appending_writes_nothing_past_the_new_size)
{
    const size_t room = 3 * (size_t)GV_MOVE_TILE;

    for (size_t size = 1; size <= 16; size *= 2) {
        struct twin twin = new_twin(new_mapped(size), 0);
        unsigned char *before = random_bytes(room);

        OK(gpuvec_append(twin.v, before, room / size, NULL));
        OK(gpuvec_set_size(twin.v, 0));
        try_append_if(&twin, room / size, HALF);
        OK(gpuvec_set_size(twin.v, room / size));
        HOLDS(twin.v, memcpy(before, twin.bytes, twin.size * size), room / size);
        free_twin(&twin);
        free(before);
    }
}
END_TEST

/* Enough for threads on the CPU, and on a GPU for more blocks than run at once. */
START_TEST(tiles_overwrite_only_what_has_been_read)
{
    const size_t bytes = (target == GPU ? 96 : 9) * GV_MIB, sizes[] = {12, 1001};

    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        struct twin twin = new_twin(new_mapped(sizes[i]), bytes / sizes[i]);

        note("rows of %zu bytes", sizes[i]);
        try_erase(&twin, 1, 1);
        try_erase(&twin, 0, 100000 / sizes[i]);
        try_keep_if(&twin, MOST);
        try_keep_if(&twin, HALF);
        try_append_if(&twin, bytes / sizes[i], HALF);
        free_twin(&twin);
    }
}
END_TEST

START_TEST(a_long_mask_is_counted_in_parts)
{
    struct twin twin = new_twin(new_mapped(1), 1);

    try_append_if(&twin, 9 * GV_MIB, FEW);
    free_twin(&twin);
}
END_TEST

void add_row_tests(void)
{
    ADD_TESTS("kernels", "kernels", every_kernel_path_is_reached);
    ADD_TESTS("rows", "", a_small_case_gives_the_rows_written_here, rows_may_have_any_size,
              counts_may_end_anywhere, erasing_closes_a_gap_of_any_width,
              appending_writes_nothing_past_the_new_size);
    ADD_TESTS("large", "threads", tiles_overwrite_only_what_has_been_read,
              a_long_mask_is_counted_in_parts);
}
