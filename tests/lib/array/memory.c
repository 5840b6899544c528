/* SPDX-License-Identifier: MIT */
/* Memory is used to the full, and given back. */
#include "../../support/harness.h"

#include <stdio.h>
#include <unistd.h>

#define ARRAYS 160

/* The process's addresses (0) or resident memory (1). */
static size_t process_bytes(int field)
{
    FILE *file = fopen("/proc/self/statm", "re");
    char line[128], *next = line;
    size_t pages = 0;

    TRUE(file && fgets(line, sizeof line, file));
    fclose(file);
    for (int i = 0; i <= field; i++)
        pages = strtoull(next, &next, 10);
    return pages * (size_t)sysconf(_SC_PAGESIZE);
}

/* The CPU's free memory moves with every other process, so there this counts the process's own. */
static size_t memory_in_use(void)
{
    return target == CPU ? process_bytes(1) : device()->facts.memory - free_memory();
}

/* A real driver keeps page tables, and the C library its heap. */
static size_t noise(void)
{
    return target == FAKE ? 0 : 16 * GV_MIB;
}

START_TEST(shrinking_and_destroying_free_memory_at_once)
{
    const size_t bytes = 128 * GV_MIB;

    /* Of the other kinds, the card holds no page until a kernel asks, and malloc() may keep some.
     */
    for (size_t i = 0; i < (target == CPU ? 1 : 2); i++) {
        gpuvec *v = new_array(1, kinds[i].recipe);
        size_t before = memory_in_use();

        note("%s", kinds[i].name);
        OK(gpuvec_reserve(v, bytes, NULL));
        AT_MOST(before + bytes, memory_in_use() + noise());
        OK(gpuvec_set_size(v, bytes / 2));
        OK(gpuvec_shrink_to_fit(v, NULL));
        AT_MOST(memory_in_use(), before + bytes / 2 + noise());
        destroy(v);
        AT_MOST(memory_in_use(), before + noise());
    }
}
END_TEST

static void live_and_die(size_t round)
{
    size_t bytes = 1 + random_below(target == GPU ? 12 * GV_MIB : 3 * GV_MIB);
    gpuvec *v = new_copy(kinds[target != CPU && round % 8 == 1].recipe, &round, sizeof round);

    note("round %zu", round);
    OK(gpuvec_resize(v, sizeof round + bytes, NULL));
    OK(gpuvec_resize(v, sizeof round + random_below(bytes), NULL));
    OK(gpuvec_shrink_to_fit(v, NULL));
    OK(gpuvec_set_size(v, sizeof round));
    HOLDS(v, &round, sizeof round);
    destroy(v);
}

START_TEST(a_soak_leaves_memory_and_addresses_as_they_were)
{
    size_t rounds = setting("GPUVEC_TEST_ROUNDS", 200), memory, addresses;

    for (size_t round = 0; round < 16; round++)
        live_and_die(round);
    memory = memory_in_use();
    addresses = process_bytes(0);
    for (size_t round = 0; round < rounds; round++)
        live_and_die(round);
    AT_MOST(memory_in_use(), memory + noise());
    AT_MOST(process_bytes(0), addresses + 64 * GV_MIB);
    EQUAL(device()->arrays, 0);
}
END_TEST

static struct gpuvec_pattern words_of(const gpuvec *v, size_t first, size_t seed)
{
    return (struct gpuvec_pattern){gpuvec_data(v), first, gpuvec_size(v) - first, 2 * seed};
}

static void check_words(const gpuvec *v, size_t seed)
{
    struct gpuvec_pattern pattern = words_of(v, 0, seed);
    struct gpuvec_fault fault;

    OK(gpuvec_private_pattern_check(device(), &pattern, &fault, NULL));
    EXPECT(!fault.count, "array %zu has %zu wrong words, one at %zu", seed, (size_t)fault.count,
           (size_t)fault.index);
}

/* Returns false at a refusal, which must change nothing. */
static bool grow_with_words(gpuvec *v, size_t count, size_t seed)
{
    struct outline before = outline_of(v);
    gpuvec_status status = gpuvec_resize(v, before.size + count, NULL);
    struct gpuvec_pattern pattern;

    if (status) {
        FAILS(status, GPUVEC_ERR_NO_MEMORY);
        SAYS("out of memory");
        UNCHANGED(v, before);
        return false;
    }
    pattern = words_of(v, before.size, seed);
    OK(gpuvec_private_pattern_write(device(), &pattern, NULL));
    return true;
}

static void fill_the_card(size_t array_count)
{
    size_t left = free_memory(), step = left / 4000 / 8 + 1, used = 0, turn = 0;
    gpuvec *arrays[ARRAYS];

    note("%zu arrays in %zu free bytes", array_count, left);
    for (size_t i = 0; i < array_count; i++)
        arrays[i] = new_mapped(8);
    for (; grow_with_words(arrays[turn], step, turn); turn = (turn + 1) % array_count)
        used += 8 * step;
    AT_MOST(left / 100 * 97, used);
    for (size_t i = 0; i < array_count; i++)
        check_words(arrays[i], i);

    OK(gpuvec_set_size(arrays[0], 0));
    OK(gpuvec_shrink_to_fit(arrays[0], NULL));
    TRUE(grow_with_words(arrays[turn], step, turn));
    check_words(arrays[turn], turn);
    for (size_t i = 0; i < array_count; i++)
        destroy(arrays[i]);
    AT_MOST(left, free_memory() + 4 * noise());
}

START_TEST(one_array_or_160_fill_the_card)
{
    setenv("GPUVEC_FAKE_MEMORY", "256M", 1);
    setenv("GPUVEC_FAKE_GRANULARITY", "8K", 1);
    fill_the_card(1);
    fill_the_card(ARRAYS);
}
END_TEST

START_TEST(growing_needs_no_second_buffer_and_no_room_for_spare_memory)
{
    size_t left, granule = device()->granularity;
    gpuvec *v = new_mapped(1), *other = new_mapped(1);
    struct outline before;

    OK(gpuvec_append(v, "kept", 4, NULL));
    left = free_memory();
    OK(gpuvec_reserve(v, left / 4 * 3, NULL));
    OK(gpuvec_reserve(v, left / 8 * 7, NULL));

    before = outline_of(v);
    FAILS(gpuvec_reserve(other, left / 2, NULL), GPUVEC_ERR_NO_MEMORY);
    EQUAL(gpuvec_bytes_held(other), 0);
    OK(gpuvec_reserve(other, free_memory() - 4 * granule - 4 * noise(), NULL));
    FAILS(gpuvec_reserve(v, left, NULL), GPUVEC_ERR_NO_MEMORY);
    UNCHANGED(v, before);

    OK(gpuvec_set_size(v, before.capacity));
    OK(gpuvec_resize(v, before.held + 1, NULL));
    OK(gpuvec_set_size(v, 4));
    HOLDS(v, "kept", 4);
    destroy(v);
    destroy(other);
}
END_TEST

void add_memory_tests(void)
{
    ADD_TESTS("memory", "alone", shrinking_and_destroying_free_memory_at_once);
    ADD_TESTS("soak", "alone", a_soak_leaves_memory_and_addresses_as_they_were);
    if (target != CPU)
        ADD_TESTS("full", "alone", one_array_or_160_fill_the_card,
                  growing_needs_no_second_buffer_and_no_room_for_spare_memory);
}
