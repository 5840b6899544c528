/* SPDX-License-Identifier: MIT */
/* The rule for spare memory, at sizes that the model does not reach, and thousands of arrays. */
#include "../../support/pusher.h"
#include "gpuvec-private.h"

#include <stdio.h>
#include <unistd.h>

/* Nothing here is written, so the host pays for none of the fake driver's memory. */
static void pose_as_large_card(void)
{
    pose_as("MEMORY", "80G");
}

static void expect_rule(const gpuvec *v, size_t greatest)
{
    size_t bytes = greatest * gpuvec_element_size(v);

    note("at %zu bytes", bytes);
    AT_MOST(gpuvec_bytes_held(v), 2 * bytes + 4 * GV_MIB);
    if (!v->share)
        AT_MOST(gpuvec_bytes_held(v), bytes + 384 * GV_MIB);
}

/* Returns how often the array took memory. */
static size_t extend_to(gpuvec *v, size_t size, size_t step)
{
    size_t growths = 0;

    while (gpuvec_size(v) < size) {
        size_t held = gpuvec_bytes_held(v);

        OK(gpuvec_private_extend(v, step, NULL));
        growths += gpuvec_bytes_held(v) != held;
        expect_rule(v, gpuvec_size(v));
    }
    return growths;
}

START_TEST(appends_keep_the_rule_and_still_map_large_pieces)
{
    const struct recipe recipes[] = {{0}, {.threshold = 0.25}, {.compressible = true}};

    pose_as_large_card();
    for (size_t i = 0; i < GV_LENGTH(recipes); i++) {
        gpuvec *v = new_array(12, recipes[i]);

        AT_MOST(extend_to(v, 4 * GV_GIB / 12, 100003), 48);
        destroy(v);
    }
}
END_TEST

START_TEST(moving_storage_keeps_the_rule_unless_a_factor_was_chosen)
{
    const size_t size = 900 * GV_MIB;

    pose_as_large_card();
    for (size_t chosen = 0; chosen < 2; chosen++) {
        gpuvec *v =
            new_array(1, (struct recipe){GPUVEC_STORAGE_MOVING, .factor = chosen ? 1.5 : 0});

        OK(gpuvec_private_extend(v, size, NULL));
        OK(gpuvec_private_extend(v, 1, NULL));
        if (chosen)
            EQUAL(gpuvec_capacity(v), size / 2 * 3);
        else
            expect_rule(v, size + 1);
        AT_MOST(size + 128 * GV_MIB, gpuvec_capacity(v));
        destroy(v);
    }
}
END_TEST

START_TEST(a_shared_array_keeps_the_first_bound_alone)
{
    char folder[] = "/tmp/gpuvec-spare-XXXXXX", path[sizeof folder + 2];
    gpuvec *v;

    pose_as_large_card();
    TRUE(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/s", folder);
    v = new_array(1, (struct recipe){.shared = path});
    extend_to(v, GV_GIB + 1, 16 * GV_MIB);
    EQUAL(gpuvec_bytes_held(v), 2 * GV_GIB);
    destroy(v);
    TRUE(rmdir(folder) == 0);
}
END_TEST

/* Claims as fast kernels do: with reports, to which the library may answer before any waits. */
static void claim_with_reports(const gpuvec_sink *sink, size_t rows, size_t step)
{
    for (size_t done = 0; done < rows; done += step) {
        size_t row = claim_rows(sink, step, NULL);

        TRUE(row != REFUSED);
        __atomic_store_n(&sink->mailbox->reached, row + step, __ATOMIC_RELAXED);
        usleep(300);
    }
}

START_TEST(a_push_keeps_the_rule_whenever_the_host_looks)
{
    const size_t step = GV_MIB / 4 + 1, rounds[] = {1, 3, 20, 1, 130, 2, 300, 1};
    gpuvec *columns[2];
    gpuvec_sink sink;

    pose_as_large_card();
    columns[0] = new_mapped(4);
    columns[1] = new_mapped(16);
    OK(gpuvec_push_begin_columns(columns, 2, &sink, NULL));
    for (size_t i = 0, size = 0; i < GV_LENGTH(rounds); i++) {
        claim_with_reports(&sink, rounds[i] * step, step);
        OK((i + 1 < GV_LENGTH(rounds) ? gpuvec_push_sync : gpuvec_push_end)(columns[0], NULL,
                                                                            NULL));
        size += rounds[i] * step;
        for (size_t c = 0; c < 2; c++) {
            EQUAL(gpuvec_size(columns[c]), size);
            AT_MOST(gpuvec_capacity(columns[c]) * gpuvec_element_size(columns[c]),
                    gpuvec_bytes_held(columns[c]));
            expect_rule(columns[c], size);
        }
    }
    destroy(columns[0]);
    destroy(columns[1]);
}
END_TEST

START_TEST(a_piece_that_kernels_never_enter_is_given_back)
{
    gpuvec *v = new_mapped(1);
    gpuvec_sink sink;

    OK(gpuvec_push_begin(v, &sink, NULL));
    EQUAL(claim_rows(&sink, 8 * GV_MIB, NULL), 0);
    EQUAL(claim_rows(&sink, 6 * GV_MIB, NULL), 8 * GV_MIB);
    __atomic_store_n(&sink.mailbox->reached, 14 * GV_MIB, __ATOMIC_RELAXED);
    while (__atomic_load_n(&sink.mailbox->limit, __ATOMIC_RELAXED) <= 16 * GV_MIB)
        usleep(100);
    OK(gpuvec_push_sync(v, NULL, NULL));
    EQUAL(gpuvec_bytes_held(v), 16 * GV_MIB);

    /* The kernels must not believe in the memory that is gone. */
    EQUAL(claim_rows(&sink, 6 * GV_MIB, NULL), 14 * GV_MIB);
    store_rows(v, 20 * GV_MIB - 1, 1, "x", NULL);
    OK(gpuvec_push_end(v, NULL, NULL));
    destroy(v);
}
END_TEST

START_TEST(an_array_takes_less_as_the_card_fills)
{
    gpuvec *ballast = new_mapped(1), *v = new_mapped(1);

    OK(gpuvec_private_extend(v, 256 * GV_MIB, NULL));
    OK(gpuvec_reserve(ballast, free_memory() - 256 * GV_MIB, NULL));
    OK(gpuvec_private_extend(v, 1, NULL));
    AT_MOST(gpuvec_bytes_held(v), (256 + 18) * GV_MIB);
    AT_MOST((256 + 8) * GV_MIB, gpuvec_bytes_held(v));
    destroy(ballast);
    destroy(v);
}
END_TEST

START_TEST(ten_thousand_arrays_get_addresses)
{
    static gpuvec *arrays[10000];
    gpuvec *last, *chosen;

    if (target == CPU)
        device()->facts.memory = 80 * GV_GIB;
    for (size_t i = 0; i < GV_LENGTH(arrays); i++) {
        note("array %zu", i);
        arrays[i] = new_mapped(1);
        AT_MOST(i < 400 ? device()->facts.memory : 2 * GV_GIB,
                gpuvec_private_bytes_reserved(arrays[i]));
    }
    last = arrays[GV_LENGTH(arrays) - 1];
    OK(gpuvec_append(last, "last", 4, NULL));
    HOLDS(last, "last", 4);
    FAILS(gpuvec_reserve(last, 2 * GV_GIB + 1, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("has addresses for 2147483648");
    SAYS("maximum size");
    chosen = new_array(1, (struct recipe){.max_size = 64 * GV_GIB});
    EQUAL(gpuvec_private_bytes_reserved(chosen), 64 * GV_GIB);
    destroy(chosen);

    for (size_t i = 0; i < GV_LENGTH(arrays); i++)
        destroy(arrays[i]);
    last = new_mapped(1);
    AT_MOST(device()->facts.memory, gpuvec_private_bytes_reserved(last));
    destroy(last);
}
END_TEST

void add_spare_tests(void)
{
    if (target != CPU)
        ADD_TESTS("spare", "alone", appends_keep_the_rule_and_still_map_large_pieces,
                  moving_storage_keeps_the_rule_unless_a_factor_was_chosen,
                  a_shared_array_keeps_the_first_bound_alone,
                  a_push_keeps_the_rule_whenever_the_host_looks,
                  a_piece_that_kernels_never_enter_is_given_back,
                  an_array_takes_less_as_the_card_fills);
    /* The fake driver keeps its objects in lists, which this many would make slow. */
    if (target != FAKE)
        ADD_TESTS("addresses", "alone native", ten_thousand_arrays_get_addresses);
}
