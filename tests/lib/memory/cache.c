/* SPDX-License-Identifier: MIT */
/* Destroying without a wait, and the cache. */
#include "cases.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void retire(gpuvec *v)
{
    OK(gpuvec_destroy_async(v, NULL));
    OK(gpuvec_sync(device(), NULL));
}

START_TEST(the_next_array_gets_the_memory_but_holds_only_what_it_asks_for)
{
    const size_t bytes = 4 * GV_MIB;
    gpuvec *v = new_reserved(bytes);
    void *data = gpuvec_data(v);

    write_words(v, 2);
    OK(gpuvec_reserve(v, 2 * bytes, NULL));
    retire(v);
    v = new_mapped(1);
    TRUE(gpuvec_data(v) == data);
    EQUAL(gpuvec_bytes_held(v), 0);
    EQUAL(gpuvec_capacity(v), 0);
    OK(gpuvec_reserve(v, bytes, NULL));
    OK(gpuvec_set_size(v, bytes));
    EQUAL(gpuvec_bytes_held(v), bytes);
    EQUAL(wrong_words(v, 2), 0); /* so it is the same memory */

    /* The rest is still the cache's. */
    OK(gpuvec_device_trim(device()));
    EQUAL(wrong_words(v, 2), 0);
    OK(gpuvec_resize(v, 3 * bytes, NULL));
    write_words(v, 4);
    EQUAL(wrong_words(v, 4), 0);
    destroy(v);
}
END_TEST

START_TEST(reused_memory_is_zeroed_where_that_is_promised)
{
    unsigned char *zeros = zero_bytes(7 * GV_MIB);

    for (size_t bytes = 1; bytes < 7 * GV_MIB; bytes = 3 * bytes + GV_MIB / 2) {
        gpuvec *v = new_reserved(4 * GV_MIB);

        write_words(v, 2);
        retire(v);
        v = new_mapped(1);
        OK(gpuvec_resize(v, bytes, NULL));
        HOLDS(v, zeros, bytes);
        AT_MOST(gpuvec_bytes_held(v), 2 * gv_round_up(bytes, device()->granularity));
        OK(gpuvec_shrink_to_fit(v, NULL));
        EQUAL(gpuvec_bytes_held(v), gv_round_up(bytes, device()->granularity));
        destroy(v);
    }
    free(zeros);
}
END_TEST

START_TEST(only_an_array_of_the_same_kind_gets_it)
{
    gpuvec *v = new_reserved(1), *others[3];
    void *data = gpuvec_data(v);

    retire(v);
    others[0] = new_compressible();
    others[1] = new_array(1, (struct recipe){.max_size = 100});
    others[2] = new_spilling(SIZE_MAX, 1);
    for (size_t i = 0; i < GV_LENGTH(others); i++) {
        TRUE(gpuvec_data(others[i]) != data);
        destroy(others[i]);
    }
    v = new_mapped(1);
    TRUE(gpuvec_data(v) == data);
    destroy(v);
}
END_TEST

START_TEST(every_kind_can_go_without_a_wait)
{
    OK(gpuvec_destroy_async(NULL, NULL));
    FAILS(gpuvec_device_trim(NULL), GPUVEC_ERR_INVALID);
    OK(gpuvec_device_trim(device()));
    EACH_KIND (kind) {
        OK(gpuvec_destroy_async(new_array(1, kind->recipe), NULL));
        OK(gpuvec_destroy_async(new_copy(kind->recipe, "gone", 4), NULL));
    }
    OK(gpuvec_device_trim(device()));
    EQUAL(device()->references, 1);
}
END_TEST

static void *come_and_go(void *argument)
{
    uint64_t seed = 2 * (uintptr_t)argument;

    seed_random(seed);
    for (size_t round = 0; round < 60; round++) {
        gpuvec *v = new_reserved(8 * (1 + random_below(GV_MIB / 2)));

        write_words(v, seed);
        if (random_below(8) == 0)
            OK(gpuvec_device_trim(device()));
        OK(gpuvec_reserve(v, random_below(8 * GV_MIB), NULL));
        EQUAL(wrong_words(v, seed), 0);
        OK((random_below(4) ? gpuvec_destroy_async : gpuvec_destroy)(v, NULL));
    }
    return NULL;
}

START_TEST(threads_share_the_cache)
{
    pthread_t threads[4];

    device();
    for (uintptr_t i = 0; i < GV_LENGTH(threads); i++)
        TRUE(pthread_create(&threads[i], NULL, come_and_go, (void *)(i + 1)) == 0);
    for (size_t i = 0; i < GV_LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    EQUAL(device()->arrays, 0);
}
END_TEST

START_TEST(a_child_can_close_a_device_that_has_a_cache)
{
    int status;
    pid_t child;

    retire(new_reserved(1));
    child = fork();
    if (child == 0) {
        if (target == CPU)
            retire(new_reserved(1));
        close_device();
        _exit(EXIT_SUCCESS);
    }
    TRUE(waitpid(child, &status, 0) == child && status == 0);
}
END_TEST

void add_cache_tests(void)
{
    ADD_TESTS("cache", "", the_next_array_gets_the_memory_but_holds_only_what_it_asks_for,
              reused_memory_is_zeroed_where_that_is_promised,
              only_an_array_of_the_same_kind_gets_it, every_kind_can_go_without_a_wait,
              a_child_can_close_a_device_that_has_a_cache);
    ADD_TESTS("cache-threads", "threads", threads_share_the_cache);
}
