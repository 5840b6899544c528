/* SPDX-License-Identifier: MIT */
/* Suspending and resuming. */
#include "cases.h"
#include "storage/mapped.h"

#include <errno.h>
#include <sys/mman.h>

START_TEST(kept_contents_come_back_at_the_same_address)
{
    /* Empty, within a stage, and enough for the copying threads. */
    const size_t sizes[] = {0, 5, 2 * GV_MIB + 3, 19 * GV_MIB + 1};
    unsigned char *host = random_bytes(20 * GV_MIB);

    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        gpuvec *v = new_copy(kinds->recipe, host, sizes[i]);
        struct outline before;

        note("%zu bytes", sizes[i]);
        OK(gpuvec_set_size(v, sizes[i] / 2));
        before = outline_of(v);
        OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
        EQUAL(gpuvec_bytes_held(v), target == CPU ? before.held : 0);
        EQUAL(gpuvec_size(v), before.size);
        OK(gpuvec_resume(v, NULL));
        UNCHANGED(v, before);
        OK(gpuvec_set_size(v, sizes[i])); /* a kernel may have written past the size */
        HOLDS(v, host, sizes[i]);
        OK(gpuvec_append(v, host + sizes[i], 1000, NULL));
        HOLDS(v, host, sizes[i] + 1000);
        destroy(v);
    }
    free(host);
}
END_TEST

START_TEST(discarded_contents_come_back_as_zeros)
{
    const size_t bytes = 5 * GV_MIB + 1;
    unsigned char *host = random_bytes(bytes), *zeros = zero_bytes(bytes);
    gpuvec *v = new_copy(kinds->recipe, host, bytes);
    struct outline before = outline_of(v);

    OK(gpuvec_suspend(v, GPUVEC_DISCARD, NULL));
    EQUAL(gpuvec_bytes_held(v), 0);
    OK(gpuvec_resume(v, NULL));
    UNCHANGED(v, before);
    HOLDS(v, zeros, bytes);
    destroy(v);
    free(host);
    free(zeros);
}
END_TEST

START_TEST(a_second_suspend_or_resume_changes_nothing)
{
    gpuvec *v = new_copy(kinds->recipe, "kept", 4);

    OK(gpuvec_resume(v, NULL));
    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    OK(gpuvec_suspend(v, GPUVEC_DISCARD, NULL));
    OK(gpuvec_resume(v, NULL));
    OK(gpuvec_write(v, 0, 1, "w", NULL));
    OK(gpuvec_resume(v, NULL));
    HOLDS(v, "wept", 4);
    destroy(v);
}
END_TEST

START_TEST(a_suspended_array_refuses_what_needs_its_memory)
{
    gpuvec *v = new_copy(kinds->recipe, "kept", 4), *other = new_copy(kinds->recipe, "", 1);
    gpuvec_sink sink;
    char byte;

    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    FAILS(gpuvec_append(v, "x", 1, NULL), GPUVEC_ERR_INVALID);
    SAYS("resume it first");
    FAILS(gpuvec_write(v, 0, 1, "x", NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_fill(v, 0, 1, "x", NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_read(v, 0, 1, &byte, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_reserve(v, 100, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_resize(v, 100, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_set_size(v, 1), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_shrink_to_fit(v, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_push_begin(v, &sink, NULL), GPUVEC_ERR_INVALID);
    OK(gpuvec_resume(v, NULL));
    HOLDS(v, "kept", 4);

    /* Its pointer is no operand either. */
    OK(gpuvec_suspend(v, GPUVEC_DISCARD, NULL));
    FAILS(gpuvec_append(other, at(v, 0), 1, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add(device(), GPUVEC_U8, at(other, 0), at(v, 0), at(v, 0), 1, NULL),
          GPUVEC_ERR_INVALID);
    destroy(v);
    OK(gpuvec_suspend(other, GPUVEC_KEEP, NULL));
    OK(gpuvec_destroy_async(other, NULL));
}
END_TEST

START_TEST(only_a_mapped_array_can_be_suspended)
{
    FAILS(gpuvec_suspend(NULL, GPUVEC_KEEP, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_resume(NULL, NULL), GPUVEC_ERR_INVALID);
    EACH_KIND (kind) {
        gpuvec *v = new_copy(kind->recipe, "kept", 4);

        FAILS(gpuvec_suspend(v, (gpuvec_contents)2, NULL), GPUVEC_ERR_INVALID);
        FAILS(gpuvec_suspend(v, GPUVEC_KEEP, NULL),
              kind == kinds ? GPUVEC_OK : GPUVEC_ERR_UNSUPPORTED);
        OK(gpuvec_resume(v, NULL));
        HOLDS(v, "kept", 4);
        destroy(v);
    }
}
END_TEST

START_TEST(the_hosts_copy_is_freed_on_resuming_and_on_destroying)
{
    for (int resume = 0; resume < 2; resume++) {
        gpuvec *v = new_reserved(GV_MIB);
        unsigned char resident;
        char *saved;

        OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
        saved = gv_mapped(v->store)->saved;
        TRUE(mincore(saved, 1, &resident) == 0);
        OK(resume ? gpuvec_resume(v, NULL) : gpuvec_destroy(v, NULL));
        TRUE(mincore(saved, 1, &resident) != 0 && errno == ENOMEM);
        destroy(resume ? v : NULL);
    }
}
END_TEST

START_TEST(a_resume_without_room_leaves_the_array_suspended_and_whole)
{
    size_t bytes = target == GPU ? 3 * GV_GIB : 48 * GV_MIB, left, held;
    gpuvec *v, *hog;

    v = new_reserved(bytes);
    write_words(v, 2);
    held = free_memory();
    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    AT_MOST(held + bytes / 8 * 7, free_memory());

    /* On a real card the first piece fits, and the second does not. */
    hog = new_reserved(free_memory() - bytes / 6 * 5);
    left = free_memory();
    FAILS(gpuvec_resume(v, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("out of memory");
    EQUAL(gpuvec_bytes_held(v), 0);
    AT_MOST(left, free_memory() + bytes / 16);
    FAILS(gpuvec_set_size(v, 0), GPUVEC_ERR_INVALID);
    destroy(hog);
    OK(gpuvec_resume(v, NULL));
    EQUAL(wrong_words(v, 2), 0);
    destroy(v);
}
END_TEST

void add_sleep_tests(void)
{
    ADD_TESTS("sleep", "", kept_contents_come_back_at_the_same_address,
              discarded_contents_come_back_as_zeros, a_second_suspend_or_resume_changes_nothing,
              only_a_mapped_array_can_be_suspended);
    ADD_TESTS("asleep", "native", a_suspended_array_refuses_what_needs_its_memory);
    if (target == CPU)
        return;
    ADD_TESTS("host-copy", "", the_hosts_copy_is_freed_on_resuming_and_on_destroying);
    ADD_TESTS("no-room", "alone", a_resume_without_room_leaves_the_array_suspended_and_whole);
}
