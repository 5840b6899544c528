/* SPDX-License-Identifier: MIT */
/* Copies and fills. */
#include "../../support/harness.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

START_TEST(any_kind_of_memory_is_a_source_and_a_destination)
{
    const size_t bytes = 300007;
    unsigned char *host = random_bytes(bytes), *expected = zero_bytes(bytes);

    memcpy(expected, host, bytes);
    memcpy(expected + 3, host + 1001, 70001);
    EACH_KIND (other) {
        EACH_KIND (kind) {
            gpuvec *source = new_copy(other->recipe, host, bytes);
            gpuvec *v = new_array(1, kind->recipe);

            note("%s with %s", kind->name, other->name);
            OK(gpuvec_append(v, at(source, 0), 13, NULL));
            OK(gpuvec_append(v, at(source, 13), bytes - 13, NULL));
            OK(gpuvec_write(v, 3, 70001, at(source, 1001), NULL));
            HOLDS(v, expected, bytes);
            OK(gpuvec_read(v, 0, bytes, at(source, 0), NULL));
            if (other->recipe.pinned || other->recipe.storage >= GPUVEC_STORAGE_MANAGED)
                SAME_BYTES(gpuvec_data(source), expected, bytes);
            HOLDS(source, expected, bytes);
            destroy(v);
            destroy(source);
        }
    }
    free(host);
    free(expected);
}
END_TEST

START_TEST(an_array_is_its_own_source)
{
    const size_t seed = 5001, limit = seed << 10;
    unsigned char *expected = random_bytes(limit);

    for (size_t size = seed; size < limit; size *= 2)
        memcpy(expected + size, expected, size);
    EACH_KIND (kind) {
        gpuvec *v = new_copy(kind->recipe, expected, seed);

        while (gpuvec_size(v) < limit)
            OK(gpuvec_append(v, gpuvec_data(v), gpuvec_size(v), NULL));
        OK(gpuvec_fill(v, 0, seed, "", NULL));
        OK(gpuvec_write(v, 0, seed, at(v, seed), NULL));
        OK(gpuvec_write(v, 7, 100, at(v, 7), NULL));
        OK(gpuvec_read(v, 7, 100, at(v, 7), NULL));

        FAILS(gpuvec_write(v, 7, 100, at(v, 106), NULL), GPUVEC_ERR_INVALID);
        FAILS(gpuvec_write(v, 106, 100, at(v, 7), NULL), GPUVEC_ERR_INVALID);
        FAILS(gpuvec_read(v, 7, 100, at(v, 8), NULL), GPUVEC_ERR_INVALID);
        OK(gpuvec_set_size(v, limit - 100));
        FAILS(gpuvec_append(v, at(v, limit - 101), 2, NULL), GPUVEC_ERR_INVALID);
        SAYS("overlap");
        OK(gpuvec_append(v, at(v, limit - 100), 100, NULL));
        HOLDS(v, expected, limit);
        destroy(v);
    }
    free(expected);
}
END_TEST

START_TEST(large_host_copies_arrive_whole)
{
    const size_t sizes[] = {2 * GV_MIB - 1, 2 * GV_MIB, 2 * GV_MIB + 1, 9 * GV_MIB + 5,
                            (target == GPU ? 200 : 40) * GV_MIB + 3};
    unsigned char *host = random_bytes(sizes[4] + 1), *back = zero_bytes(sizes[4] + 2);
    gpuvec *v = new_mapped(1);

    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        gpuvec_stream stream = i % 2 ? NULL : GPUVEC_STREAM_PER_THREAD;

        note("%zu bytes", sizes[i]);
        OK(gpuvec_resize(v, 0, stream));
        OK(gpuvec_resize(v, 3 + i, stream));
        OK(gpuvec_append(v, host + 1, sizes[i], stream));
        OK(gpuvec_read(v, 3 + i, sizes[i], back + 1, stream));
        SAME_BYTES(back + 1, host + 1, sizes[i]);
        EQUAL(back[0] + back[sizes[i] + 1], 0);
    }
    destroy(v);
    free(host);
    free(back);
}
END_TEST

/* The source ends where its allocation does, so that a sanitizer sees a load past it. */
START_TEST(large_device_copies_stop_at_both_ends)
{
    const size_t sizes[] = {GV_MIB, GV_MIB + 16, GV_MIB + 4112, GV_MIB + 7}, total = GV_MIB + 8192;
    unsigned char *host = random_bytes(total), *expected = random_bytes(total);
    gpuvec *source = new_copy(kinds[1].recipe, host, total);
    gpuvec *v = new_copy(kinds[1].recipe, expected, total);

    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        note("%zu bytes", sizes[i]);
        OK(gpuvec_write(v, 48, sizes[i], at(source, total - sizes[i]), NULL));
        memcpy(expected + 48, host + total - sizes[i], sizes[i]);
        HOLDS(v, expected, total);
    }
    destroy(source);
    destroy(v);
    free(host);
    free(expected);
}
END_TEST

static void check_fill(gpuvec *v, size_t first, size_t count, struct gpuvec_launch launch)
{
    size_t size = v->element_size, total = first + count + 2;
    unsigned char *expected = random_bytes(total * size), *element = random_bytes(size);

    note("storage %d: %zu elements of %zu bytes from %zu, %u blocks of %u", gpuvec_storage_kind(v),
         count, size, first, launch.blocks, launch.threads);
    OK(gpuvec_resize(v, 0, NULL));
    OK(gpuvec_append(v, expected, total, NULL));
    for (size_t i = first; i < first + count; i++)
        memcpy(expected + i * size, element, size);
    OK(launch.threads ? gpuvec_private_fill(v, first, count, element, &launch, NULL)
                      : gpuvec_fill(v, first, count, element, NULL));
    memset(element, 0, size);
    HOLDS(v, expected, total);
    free(expected);
    free(element);
}

START_TEST(fills_take_any_element_at_any_offset)
{
    const size_t odd_sizes[] = {127, 128, 129, 1000, 2032, 2047, 2048, 2049, 4096, 5003, 70001};

    for (size_t i = 0; i < 40 + GV_LENGTH(odd_sizes); i++) {
        size_t size = i < 40 ? i + 1 : odd_sizes[i - 40];
        gpuvec *v = new_mapped(size);

        for (size_t first = 0; first <= 16; first++) {
            check_fill(v, first, 1 + first % 3, (struct gpuvec_launch){0});
            check_fill(v, first, 1 + random_below(40000 / size + 8), (struct gpuvec_launch){0});
        }
        check_fill(v, 1, (i % 8 ? 1 : 9) * GV_MIB / size, (struct gpuvec_launch){0});
        destroy(v);
    }
}
END_TEST

START_TEST(fills_work_in_any_storage_and_launch)
{
    const struct gpuvec_launch launches[] = {
        {0}, {.threads = 1, .blocks = 1}, {.threads = 100, .blocks = 3}, {.threads = 1024}};
    const size_t sizes[] = {1, 3, 4, 129};

    EACH_KIND (kind) {
        for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
            gpuvec *v = new_array(sizes[i], kind->recipe);

            for (size_t j = 0; j < GV_LENGTH(launches); j++)
                check_fill(v, 1 + j, 20001 / sizes[i], launches[j]);
            destroy(v);
        }
    }
}
END_TEST

static void refuse_range(gpuvec *v, void *bad, size_t bytes)
{
    void *good = gpuvec_data(v);
    const void *inputs[] = {good, good, bad};

    FAILS(gpuvec_add(device(), GPUVEC_U8, bad, good, good, bytes, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add(device(), GPUVEC_U8, good, bad, good, bytes, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_sum(device(), GPUVEC_U8, good, inputs, 3, bytes, NULL), GPUVEC_ERR_INVALID);
    SAYS("cannot reach");
    FAILS(gpuvec_append(v, bad, bytes, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_write(v, 0, bytes, bad, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_read(v, 0, bytes, bad, NULL), GPUVEC_ERR_INVALID);
}

static void refuse_unreachable_memory(void)
{
    const size_t bytes = 10000;
    unsigned char *host = random_bytes(bytes);
    gpuvec *v = new_copy(kinds->recipe, host, bytes), *other = new_copy(kinds->recipe, host, 1);
    void *closed = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct outline before = outline_of(v);
    void *stale = gpuvec_data(other);

    note("a range that runs off an array's memory");
    refuse_range(v, at(other, gpuvec_bytes_held(other) - 1), 2);
    note("addresses that are reserved and not mapped");
    refuse_range(v, at(other, gpuvec_bytes_held(other)), bytes);
    note("host memory without access");
    refuse_range(v, closed, bytes);
    note("a destroyed array");
    destroy(other);
    refuse_range(v, stale, bytes);
    UNCHANGED(v, before);
    HOLDS(v, host, bytes);
    destroy(v);
    munmap(closed, bytes);
    free(host);
}

/* Emulators and sandboxes lack the call that the CPU probes with, and it then trusts its caller. */
START_TEST(unreachable_memory_is_invalid)
{
    if (target != CPU || process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) == 0)
        refuse_unreachable_memory();
}
END_TEST

void add_contents_tests(void)
{
    ADD_TESTS("contents", "", any_kind_of_memory_is_a_source_and_a_destination,
              an_array_is_its_own_source, large_host_copies_arrive_whole,
              fills_take_any_element_at_any_offset, unreachable_memory_is_invalid);
    ADD_TESTS("contents-kernels", "kernels", large_device_copies_stop_at_both_ends,
              fills_work_in_any_storage_and_launch);
}
