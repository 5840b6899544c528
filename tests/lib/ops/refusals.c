/* SPDX-License-Identifier: MIT */
/* What the three calls refuse, and that they then change nothing. */
#include "cases.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define INVALID(call, words) (FAILS(call, GPUVEC_ERR_INVALID), SAYS(words))

static const unsigned char ones[] = {1, 1, 1, 1, 1, 1};

void refuse_all(gpuvec *v, gpuvec_status status, const char *words, gpuvec_stream stream)
{
    struct outline before = outline_of(v);

    FAILS(gpuvec_append_if(v, "x", ones, 1, stream), status);
    SAYS(words);
    FAILS(gpuvec_keep_if(v, (unsigned char[6]){1, 1}, stream), status);
    SAYS(words);
    FAILS(gpuvec_erase(v, 2, 1, stream), status);
    SAYS(words);
    FAILS(gpuvec_erase(v, before.size - 1, 1, stream), status);
    SAYS(words);
    UNCHANGED(v, before);
}

START_TEST(bad_arguments_are_refused)
{
    void *gone = mmap(NULL, GV_MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    gpuvec *v = new_mapped(2);
    struct outline before;

    INVALID(gpuvec_append_if(NULL, "x", ones, 1, NULL), "NULL");
    INVALID(gpuvec_keep_if(NULL, ones, NULL), "NULL");
    INVALID(gpuvec_erase(NULL, 0, 0, NULL), "NULL");
    OK(gpuvec_keep_if(v, NULL, NULL));
    OK(gpuvec_reserve(v, 10, NULL));
    OK(gpuvec_append(v, "aabbcc", 3, NULL));
    before = outline_of(v);
    OK(gpuvec_append_if(v, NULL, NULL, 0, NULL));
    OK(gpuvec_erase(v, 3, 0, NULL));

    INVALID(gpuvec_append_if(v, NULL, ones, 1, NULL), "source is NULL");
    INVALID(gpuvec_append_if(v, "xx", NULL, 1, NULL), "mask is NULL");
    INVALID(gpuvec_keep_if(v, NULL, NULL), "mask is NULL");
    INVALID(gpuvec_append_if(v, "xx", ones, SIZE_MAX / 2 + 1, NULL), "overflow");
    INVALID(gpuvec_append_if(v, at(v, 2), ones, 3, NULL), "across the end");
    INVALID(gpuvec_erase(v, 4, 0, NULL), "size of 3");
    INVALID(gpuvec_erase(v, 1, 3, NULL), "size of 3");
    INVALID(gpuvec_erase(v, 2, SIZE_MAX, NULL), "size of 3");
    TRUE(munmap(gone, GV_MIB) == 0);
    INVALID(gpuvec_append_if(v, gone, ones, 1, NULL), "cannot reach");
    INVALID(gpuvec_append_if(v, "xx", gone, 1, NULL), "cannot reach");
    INVALID(gpuvec_keep_if(v, gone, NULL), "cannot reach");
    UNCHANGED(v, before);
    HOLDS(v, "aabbcc", 3);
    destroy(v);
}
END_TEST

START_TEST(an_array_in_a_push_is_refused)
{
    gpuvec *v = new_copy(kinds->recipe, "abcdef", 6);

    OK(gpuvec_push_begin(v, &(gpuvec_sink){0}, NULL));
    OK(gpuvec_sync(device(), NULL));
    INVALID(gpuvec_append_if(v, "x", ones, 1, NULL), "push");
    INVALID(gpuvec_keep_if(v, ones, NULL), "push");
    INVALID(gpuvec_erase(v, 0, 1, NULL), "push");
    OK(gpuvec_push_end(v, NULL, NULL));
    HOLDS(v, "abcdef", 6);
    destroy(v);
}
END_TEST

START_TEST(a_suspended_array_is_refused)
{
    gpuvec *v = new_copy(kinds->recipe, "abcdef", 6);

    OK(gpuvec_erase(v, 0, 1, NULL));
    OK(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
    refuse_all(v, GPUVEC_ERR_INVALID, "suspended", NULL);
    OK(gpuvec_resume(v, NULL));
    HOLDS(v, "bcdef", 5);
    destroy(v);
}
END_TEST

START_TEST(published_rows_stay_where_they_are)
{
    char folder[] = "/tmp/gpuvec-XXXXXX", path[sizeof folder + 2];
    gpuvec_options *options;
    gpuvec *v, *reader;

    TRUE(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/s", folder);
    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_shared(options, path));
    OK(gpuvec_create(&v, device(), 1, options));
    gpuvec_options_destroy(options);
    OK(gpuvec_append(v, "abc", 3, NULL));
    OK(gpuvec_publish(v, NULL));
    OK(gpuvec_keep_if(v, ones, NULL));
    OK(gpuvec_append_if(v, "d-efg", (unsigned char[]){1, 0, 1, 1, 1}, 5, NULL));

    INVALID(gpuvec_erase(v, 2, 1, NULL), "published");
    INVALID(gpuvec_erase(v, 2, 5, NULL), "published");
    INVALID(gpuvec_keep_if(v, (unsigned char[]){1, 1, 0, 1, 1, 1, 1}, NULL), "published");
    OK(gpuvec_erase(v, 0, 0, NULL));
    HOLDS(v, "abcdefg", 7);
    OK(gpuvec_erase(v, 3, 1, NULL));
    OK(gpuvec_keep_if(v, (unsigned char[]){1, 1, 1, 0, 1, 1}, NULL));
    HOLDS(v, "abcfg", 5);

    OK(gpuvec_publish(v, NULL));
    OK(gpuvec_sync(device(), NULL));
    OK(gpuvec_attach(&reader, device(), path));
    OK(gpuvec_follow(reader, 5, 60000));
    refuse_all(reader, GPUVEC_ERR_INVALID, "read", NULL);
    HOLDS(reader, "abcfg", 5);
    destroy(reader);
    destroy(v);
    TRUE(rmdir(folder) == 0);
}
END_TEST

void add_refusal_tests(void)
{
    ADD_TESTS("refusals", "native", bad_arguments_are_refused);
    if (target != CPU)
        ADD_TESTS("pushing", "", an_array_in_a_push_is_refused);
    ADD_TESTS("suspended", "", a_suspended_array_is_refused);
    ADD_TESTS("shared", "", published_rows_stay_where_they_are);
}
