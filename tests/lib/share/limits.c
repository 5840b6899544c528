/* SPDX-License-Identifier: MIT */
/* What shared arrays refuse, and how far they go. */
#include "sharing.h"

#include "clock.h"
#include "share/private.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define INVALID(call) FAILS(call, GPUVEC_ERR_INVALID)

START_TEST(bad_arguments_are_refused)
{
    gpuvec *plain = new_mapped(1), *writer = new_writer(), *reader = new_reader(), *v = NULL;
    gpuvec_options *options = shared_options(PATH);
    char path[109] = "";
    size_t length = 1;

    INVALID(gpuvec_publish(NULL, NULL));
    INVALID(gpuvec_publish(plain, NULL));
    SAYS("not shared");
    INVALID(gpuvec_publish(reader, NULL));
    INVALID(gpuvec_follow(NULL, 0, 0));
    INVALID(gpuvec_follow(plain, 0, 0));
    INVALID(gpuvec_follow(writer, 0, 0));
    INVALID(gpuvec_attach(NULL, device(), PATH));
    INVALID(gpuvec_attach(&v, NULL, PATH));
    INVALID(gpuvec_attach(&v, device(), NULL));
    INVALID(gpuvec_attach(&v, device(), ""));
    INVALID(gpuvec_options_set_shared(NULL, PATH));
    INVALID(gpuvec_options_set_shared(options, ""));
    INVALID(gpuvec_options_set_shared(options, "folder/"));
    memset(path, 'a', 108);
    INVALID(gpuvec_options_set_shared(options, path));
    SAYS("107");
    INVALID(gpuvec_attach(&v, device(), path));
    TRUE(!v);
    gpuvec_private_label(plain, &length);
    EQUAL(length, 0);
    destroy(reader);
    destroy(writer);
    destroy(plain);

    note("the longest path");
    path[107] = '\0';
    OK(try_writer(&writer, path));
    OK(gpuvec_attach(&reader, device(), path));
    destroy(reader);
    destroy(writer);

    note("NULL takes sharing back");
    OK(gpuvec_options_set_shared(options, NULL));
    OK(gpuvec_create(&plain, device(), 1, options));
    TRUE(access(PATH, F_OK) != 0);
    INVALID(gpuvec_publish(plain, NULL));
    destroy(plain);
    gpuvec_options_destroy(options);
}
END_TEST

START_TEST(nothing_published_can_be_taken_away)
{
    static const unsigned char none[100];
    gpuvec *writer = new_writer(), *reader;
    struct outline before;

    OK(gpuvec_reserve(writer, 8 * granule(), NULL));
    append_words(writer, 50);
    publish_now(writer);
    reader = new_reader();
    append_words(writer, 50);
    before = outline_of(writer);
    INVALID(gpuvec_resize(writer, 49, NULL));
    SAYS("published");
    INVALID(gpuvec_set_size(writer, 49));
    INVALID(gpuvec_erase(writer, 49, 2, NULL));
    INVALID(gpuvec_keep_if(writer, none, NULL));
    INVALID(gpuvec_suspend(writer, GPUVEC_KEEP, NULL));
    INVALID(gpuvec_suspend(writer, GPUVEC_DISCARD, NULL));
    UNCHANGED(writer, before);
    verify(writer);

    note("what is not published can go, and the piece that readers have stays");
    OK(gpuvec_erase(writer, 90, 10, NULL));
    OK(gpuvec_resize(writer, 50, NULL));
    OK(gpuvec_shrink_to_fit(writer, NULL));
    append_words(writer, 9 * granule());
    publish_now(writer);
    OK(gpuvec_follow(reader, gpuvec_size(writer), LONG_MS));
    EQUAL(gpuvec_size(reader), gpuvec_size(writer));
    verify(reader);
    destroy(reader);
    destroy(writer);
}
END_TEST

START_TEST(a_reader_changes_nothing)
{
    static const unsigned char mask[10] = {1};
    gpuvec *writer = new_writer(), *reader, *copy = new_mapped(sizeof(uint64_t));
    uint64_t word = 0;
    struct outline before;
    gpuvec_sink sink;

    append_words(writer, 10);
    publish_now(writer);
    reader = new_reader();
    before = outline_of(reader);
    INVALID(gpuvec_append(reader, &word, 1, NULL));
    SAYS("read-only");
    INVALID(gpuvec_write(reader, 0, 1, &word, NULL));
    INVALID(gpuvec_fill(reader, 0, 1, &word, NULL));
    INVALID(gpuvec_reserve(reader, 11, NULL));
    INVALID(gpuvec_resize(reader, 11, NULL));
    INVALID(gpuvec_set_size(reader, 9));
    INVALID(gpuvec_shrink_to_fit(reader, NULL));
    INVALID(gpuvec_append_if(reader, &word, mask, 1, NULL));
    INVALID(gpuvec_keep_if(reader, mask, NULL));
    INVALID(gpuvec_erase(reader, 0, 1, NULL));
    INVALID(gpuvec_suspend(reader, GPUVEC_KEEP, NULL));
    INVALID(gpuvec_push_begin(reader, &sink, NULL));
    UNCHANGED(reader, before);
    verify(writer);

    note("but it is a source like any other");
    OK(gpuvec_append(copy, gpuvec_data(reader), 10, NULL));
    verify(copy);
    destroy(copy);
    destroy(reader);
    destroy(writer);
}
END_TEST

START_TEST(a_stray_write_faults)
{
    gpuvec *writer = new_writer(), *reader;
    int status;
    pid_t child;

    append_words(writer, 10);
    publish_now(writer);
    reader = new_reader();
    child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL);
        *(volatile char *)gpuvec_data(reader) = 0;
        _exit(EXIT_SUCCESS);
    }
    TRUE(waitpid(child, &status, 0) == child);
    TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    verify(writer);
    destroy(reader);
    destroy(writer);
}
END_TEST

/* The array must either be refused with `reason`, or be shared like any other. */
static void try_combination(gpuvec_options *options, const char *reason)
{
    gpuvec_status status = gpuvec_create(&array, device(), sizeof(uint64_t), options);
    gpuvec *reader;

    gpuvec_options_destroy(options);
    if (reason) {
        INVALID(status);
        SAYS(reason);
        SAYS("shared");
        TRUE(access(PATH, F_OK) != 0);
        return;
    }
    OK(status);
    EQUAL(gpuvec_storage_kind(array), GPUVEC_STORAGE_MAPPED);
    do_pieces(3);
    reader = new_reader();
    do_destroy(0);
    EQUAL(gpuvec_size(reader), 3 * granule());
    verify(reader);
    destroy(reader);
}

START_TEST(other_options_work_or_are_refused_at_creation)
{
    gpuvec_options *options;

    for (int kind = GPUVEC_STORAGE_MAPPED; kind <= GPUVEC_STORAGE_MANAGED_MIGRATING; kind++) {
        bool maps = kind == GPUVEC_STORAGE_MAPPED || kind == GPUVEC_STORAGE_MAPPED_OR_MOVING;

        note("storage %d", kind);
        options = shared_options(PATH);
        OK(gpuvec_options_set_storage(options, (gpuvec_storage)kind));
        try_combination(options, maps ? NULL : "mapped storage");
    }
    note("compression");
    options = shared_options(PATH);
    OK(gpuvec_options_set_compressible(options, 1));
    try_combination(options, NULL);
    note("spill");
    options = shared_options(PATH);
    OK(gpuvec_options_set_spill(options, device()->granularity, 64 * GV_MIB));
    try_combination(options, "spill");
}
END_TEST

START_TEST(destroying_at_once_leaves_readers_their_memory)
{
    gpuvec *reader, *next;
    size_t size;

    do_create(0);
    reader = new_reader();
    size = do_append(2 * granule());
    OK(gpuvec_publish(array, NULL));
    OK(gpuvec_destroy_async(array, NULL));
    TRUE(access(PATH, F_OK) != 0);

    note("the cache must not hand that memory to another array");
    next = new_mapped(sizeof(uint64_t));
    OK(gpuvec_resize(next, size, NULL));
    OK(gpuvec_device_trim(device()));
    OK(gpuvec_follow(reader, size, LONG_MS));
    EQUAL(gpuvec_size(reader), size);
    verify(reader);
    OK(gpuvec_destroy_async(reader, NULL));
    destroy(next);
    next = new_mapped(sizeof(uint64_t));
    append_words(next, size);
    verify(next);
    destroy(next);
}
END_TEST

START_TEST(the_65th_reader_is_refused)
{
    gpuvec_options *options = shared_options(PATH);
    gpuvec *readers[64], *extra = NULL;

    OK(gpuvec_options_set_max_size(options, 10));
    OK(gpuvec_create(&array, device(), sizeof(uint64_t), options));
    gpuvec_options_destroy(options);
    for (size_t i = 0; i < GV_LENGTH(readers); i++)
        readers[i] = new_reader();
    FAILS(gpuvec_attach(&extra, device(), PATH), GPUVEC_ERR_FULL);
    SAYS("64");
    destroy(readers[7]);
    readers[7] = new_reader();
    do_publish(10);
    for (size_t i = 0; i < GV_LENGTH(readers); i++) {
        OK(gpuvec_follow(readers[i], 10, LONG_MS));
        EQUAL(gpuvec_size(readers[i]), 10);
        verify(readers[i]);
        destroy(readers[i]);
    }
    do_destroy(0);
}
END_TEST

START_TEST(a_reader_reserves_only_the_maximum)
{
    gpuvec_options *options = shared_options(PATH);
    gpuvec *reader;

    setenv("GPUVEC_FAKE_ADDRESSES", "64M", 1);
    OK(gpuvec_options_set_max_size(options, 1000));
    OK(gpuvec_create(&array, device(), sizeof(uint64_t), options));
    gpuvec_options_destroy(options);
    do_publish(1000);
    reader = new_reader();
    EQUAL(reader->max_size, 1000);
    verify(reader);
    destroy(reader);
    do_destroy(0);
}
END_TEST

START_TEST(thousands_of_pieces_pass_stopped_readers_and_256_descriptors)
{
    size_t pieces = target == GPU ? 2000 : 3000, size, before;
    struct remote writer, early, late, stopped[3];

    setenv("GPUVEC_FAKE_GRANULARITY", "4K", 1);
    limit_descriptors(256);
    writer = spawn();
    early = spawn();
    late = spawn();
    call(writer, do_create, 0);
    call(writer, do_pieces, 1);
    for (size_t i = 0; i < GV_LENGTH(stopped); i++) {
        stopped[i] = spawn();
        call(stopped[i], do_attach, 0);
        stop(stopped[i]);
    }
    call(early, do_attach, 0);
    before = call(early, do_count_descriptors, 0);
    size = call(writer, do_pieces, pieces - 1);
    begin(early, do_follow, size);
    EQUAL(call(late, do_attach, 0), size);
    EQUAL(finish(early), size);
    AT_MOST(call(early, do_count_descriptors, 0), before + 2);

    note("a reader that goes on catches up");
    TRUE(kill(stopped[0].pid, SIGCONT) == 0);
    EQUAL(call(stopped[0], do_follow, size), size);
    dismiss(stopped[0]);
    slay(stopped[1]);

    note("one that was stopped until the end has a part, and is told so");
    dismiss(writer);
    TRUE(kill(stopped[2].pid, SIGCONT) == 0);
    before = call(stopped[2], do_follow_to_end, 0);
    TRUE(before > size / pieces && before < size);
    dismiss(stopped[2]);
    dismiss(early);
    dismiss(late);
}
END_TEST

void add_limit_tests(void)
{
    TCase *group = ADD_SHARING_TESTS(
        "limits", "", bad_arguments_are_refused, nothing_published_can_be_taken_away,
        a_reader_changes_nothing, other_options_work_or_are_refused_at_creation,
        destroying_at_once_leaves_readers_their_memory, the_65th_reader_is_refused,
        a_reader_reserves_only_the_maximum);

    if (target == CPU)
        tcase_add_test(group, a_stray_write_faults);
    ADD_SHARING_TESTS("pieces", "", thousands_of_pieces_pass_stopped_readers_and_256_descriptors);
}
