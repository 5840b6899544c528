/* SPDX-License-Identifier: MIT */
/* Counts around 2^32. These need 8 GiB. */
#include "../../support/harness.h"

#include "probe/pattern.h"

#define EDGE ((size_t)1 << 32)
#define SEED 10
#define ROOM (EDGE + 2 * GV_MIB)

static unsigned char pattern_byte(size_t index)
{
    return (unsigned char)(gv_pattern_word(index / 8, SEED) >> index % 8 * 8);
}

static unsigned char byte_at(const gpuvec *v, size_t index)
{
    unsigned char byte;

    OK(gpuvec_read(v, index, 1, &byte, NULL));
    return byte;
}

static gpuvec *new_pattern(void)
{
    gpuvec *v = new_mapped(1);

    OK(gpuvec_resize(v, ROOM, NULL));
    OK(gpuvec_private_pattern_write(
        device(), &(struct gpuvec_pattern){gpuvec_data(v), 0, ROOM / 8, SEED}, NULL));
    return v;
}

/* The first `count` bytes are the pattern's, and those after them are still zero. */
static void check_copy(const gpuvec *v, size_t count)
{
    struct gpuvec_fault fault;

    OK(gpuvec_private_pattern_check(
        device(), &(struct gpuvec_pattern){gpuvec_data(v), 0, count / 8, SEED}, &fault, NULL));
    EXPECT(!fault.count, "%zu words are wrong, one at %zu", (size_t)fault.count,
           (size_t)fault.index);
    for (size_t i = count - 8; i < count + 32; i++)
        EQUAL(byte_at(v, i), i < count ? pattern_byte(i) : 0);
}

static void zero(gpuvec *v)
{
    OK(gpuvec_resize(v, 0, NULL));
    OK(gpuvec_resize(v, ROOM, NULL));
}

START_TEST(additions_and_copies_cross_2_to_the_32)
{
    const struct gpuvec_launch launches[] = {
        {0}, {.staged = true}, {.threads = 256}, {.staged = true, .threads = 128, .blocks = 9999}};
    gpuvec *source = new_pattern(), *v = new_mapped(1);
    void *out = gpuvec_data(v), *in = gpuvec_data(source);

    for (size_t count = EDGE - 127; count <= EDGE + 1; count += 128) {
        for (size_t i = 0; i < (target == GPU ? GV_LENGTH(launches) : 1); i++) {
            note("%zu elements, launch %zu", count, i);
            zero(v);
            OK(gpuvec_private_add(device(), GPUVEC_U8, out, count < EDGE ? in : out,
                                  count < EDGE ? out : in, count, &launches[i], NULL));
            check_copy(v, count);
        }
        note("%zu elements, summed", count);
        zero(v);
        OK(gpuvec_sum(device(), GPUVEC_U8, out, (const void *[]){out, out, in}, 3, count, NULL));
        check_copy(v, count);

        note("%zu elements, appended", count);
        zero(v);
        OK(gpuvec_set_size(v, 0));
        OK(gpuvec_append(v, in, count, NULL));
        EQUAL(gpuvec_size(v), count);
        OK(gpuvec_shrink_to_fit(v, NULL));
        OK(gpuvec_resize(v, ROOM, NULL));
        check_copy(v, count);
    }
    destroy(source);
    destroy(v);
}
END_TEST

START_TEST(matrices_and_fills_cross_2_to_the_32)
{
    const size_t rows = 65539, columns = 65537;
    gpuvec *source = new_pattern(), *v = new_mapped(1);
    uint16_t element = 0;

    zero(v);
    OK(gpuvec_add_2d(device(), GPUVEC_U8, at(v, 0), GPUVEC_ROW_MAJOR, at(v, 0), GPUVEC_ROW_MAJOR,
                     at(source, 0), GPUVEC_COLUMN_MAJOR, rows, columns, NULL));
    for (size_t i = 0; i < 3000; i++) {
        size_t row = rows - 1 - random_below(i % 3 == 0 ? 3 : rows);
        size_t column = columns - 1 - random_below(i % 3 == 1 ? 3 : columns);

        note("row %zu, column %zu", row, column);
        EQUAL(byte_at(v, row * columns + column), pattern_byte(column * rows + row));
    }
    destroy(source);
    destroy(v);

    v = new_mapped(sizeof element);
    OK(gpuvec_resize(v, EDGE + 3, NULL));
    OK(gpuvec_fill(v, 1, EDGE + 1, &(uint16_t){0x1234}, NULL));
    for (size_t i = 0; i < 3000; i++) {
        size_t index = i < 3 ? i : i < 300 ? EDGE + 5 - i : random_below(EDGE);

        note("element %zu", index);
        OK(gpuvec_read(v, index, 1, &element, NULL));
        EQUAL(element, index == 0 || index == EDGE + 2 ? 0 : 0x1234);
    }
    destroy(v);
}
END_TEST

void add_huge_tests(void)
{
    ADD_TESTS("huge", "", additions_and_copies_cross_2_to_the_32,
              matrices_and_fills_cross_2_to_the_32);
}
