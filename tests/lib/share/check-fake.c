/* SPDX-License-Identifier: MIT */
/* What only the fake driver can show: work held back, several GPUs, and a driver that fails. */
#include "sharing.h"

#include "../../support/caller.h"
#include "../../support/fake/fake.h"
#include "../../support/faults.h"
#include "clock.h"
#include "gpuvec-private.h"
#include "share/private.h"

#include <unistd.h>

const enum target target = FAKE;

static void expect_size(gpuvec *reader, size_t size)
{
    OK(gpuvec_follow(reader, size, LONG_MS));
    OK(gpuvec_follow(reader, size + 1, 20));
    EQUAL(gpuvec_size(reader), size);
}

START_TEST(a_size_waits_for_its_stream_and_for_earlier_sizes)
{
    gpuvec *writer = new_writer(), *reader = new_reader();
    CUstream first, second;

    enter_context();
    first = new_stream();
    second = new_stream();
    fake_hold(true);
    OK(gpuvec_resize(writer, 100, first));
    OK(gpuvec_publish(writer, first));
    OK(gpuvec_resize(writer, 200, second));
    OK(gpuvec_publish(writer, second));
    FAILS(gpuvec_set_size(writer, 199), GPUVEC_ERR_INVALID);
    expect_size(reader, 0);
    OK(gpuvec_sync(device(), second));
    expect_size(reader, 0);

    note("the program's own wait is enough");
    OK(gpuvec_resize(writer, 300, second));
    OK(gpuvec_publish(writer, second));
    CU(gv_cu.StreamSynchronize(first));
    expect_size(reader, 200);
    fake_hold(false);
    expect_size(reader, 300);
    destroy(writer);
    destroy(reader);
    CU(gv_cu.StreamDestroy(first));
    CU(gv_cu.StreamDestroy(second));
    leave_context();
}
END_TEST

START_TEST(gpuvec_sync_does_not_leave_publishing_to_the_thread)
{
    gpuvec *writer = new_writer(), *reader = new_reader();

    append_words(writer, 10);
    fake_stall("EventSynchronize");
    OK(gpuvec_publish(writer, NULL));
    fake_await_stall();
    OK(gpuvec_sync(device(), NULL));
    OK(gpuvec_follow(reader, 10, 0));
    EQUAL(gpuvec_size(reader), 10);
    fake_proceed();
    destroy(writer);
    destroy(reader);
}
END_TEST

START_TEST(publishing_cannot_be_captured)
{
    gpuvec *writer = new_writer();
    CUstream stream;
    CUgraph graph;

    append_words(writer, 10);
    enter_context();
    stream = new_stream();
    CU(cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(gpuvec_publish(writer, stream), GPUVEC_ERR_UNSUPPORTED);
    CU(cu.StreamEndCapture(stream, &graph));
    OK(gpuvec_set_size(writer, 0));
    CU(cu.GraphDestroy(graph));
    CU(gv_cu.StreamDestroy(stream));
    leave_context();
    destroy(writer);
}
END_TEST

static size_t lose_the_context(size_t unused)
{
    (void)unused;
    append_words(array, 10);
    gv_nap(GV_MILLISECOND); /* or the thread would poll for this one */
    fake_fail_only("EventSynchronize", 1, false, CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(gpuvec_publish(array, NULL));
    while (!device()->backend->lost(device()))
        gv_nap(GV_MILLISECOND);
    FAILS(gpuvec_publish(array, NULL), GPUVEC_ERR_DRIVER);
    return do_destroy(0);
}

START_TEST(work_that_faulted_is_never_published)
{
    struct remote writer = spawn();

    call(writer, do_create, 0);
    call(writer, do_publish, 10);
    do_attach(0);
    call(writer, lose_the_context, 0);
    EQUAL(do_follow_to_end(0), 10);
    do_destroy(0);
    dismiss(writer);
}
END_TEST

START_TEST(every_driver_call_may_fail)
{
    setenv("GPUVEC_FAKE_GRANULARITY", "4K", 1);
    sweep_sharing(&(struct fault){fake_fail, fake_failed_call, fake_objects,
                                  .result = CUDA_ERROR_UNKNOWN, .status = GPUVEC_ERR_DRIVER});
}
END_TEST

START_TEST(a_gpu_that_cannot_export_is_refused_at_creation)
{
    gpuvec_options *options = shared_options(PATH);

    setenv(_i < 2 ? "GPUVEC_FAKE_DESCRIPTORS" : "GPUVEC_FAKE_MAPPING", _i % 2 ? "refused" : "no",
           1);
    OK(gpuvec_options_set_storage(options, GPUVEC_STORAGE_MAPPED_OR_MOVING));
    FAILS(gpuvec_create(&array, device(), 1, options), GPUVEC_ERR_UNSUPPORTED);
    TRUE(access(PATH, F_OK) != 0);
    gpuvec_options_destroy(options);
}
END_TEST

static gpuvec_device *open_gpu(int index)
{
    gpuvec_device *gpu = NULL;

    OK(gpuvec_device_open(&gpu, index));
    return gpu;
}

/* Of three GPUs, the writer has the first. This process sees those in `visible`. */
static struct remote start_among_three(const char *visible)
{
    struct remote writer;

    setenv("GPUVEC_FAKE_GPUS", "3", 1);
    writer = spawn();
    setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    call(writer, do_create, 0);
    return writer;
}

static void expect_access(const gpuvec *v, unsigned readers, unsigned writers)
{
    for (size_t byte = 0; byte < gpuvec_size(v) * sizeof(uint64_t); byte += GV_MIB) {
        EQUAL(fake_piece_at(at(v, byte)).readers, readers);
        EQUAL(fake_piece_at(at(v, byte)).writers, writers);
    }
}

static void follow_on(struct remote writer, int index, unsigned readers)
{
    gpuvec_device *gpu = open_gpu(index);
    size_t size = call(writer, do_pieces, 1);

    OK(gpuvec_attach(&array, gpu, PATH));
    EQUAL(gpuvec_size(array), size);
    size = call(writer, do_pieces, 2);
    EQUAL(do_follow(size), size);
    expect_access(array, readers, 0);
    do_destroy(0);
    gpuvec_device_close(gpu);
}

START_TEST(readers_may_number_the_gpus_otherwise_or_be_peers)
{
    struct remote writer = start_among_three("2,0");
    int index = -5;

    OK(gpuvec_private_writer_device(PATH, &index));
    TRUE(index == 1);
    follow_on(writer, 1, 1);
    follow_on(writer, 0, 4);
    dismiss(writer);
}
END_TEST

START_TEST(a_device_that_cannot_reach_the_array_is_told_which_can)
{
    gpuvec_device *cpu = open_gpu(GPUVEC_DEVICE_CPU);
    gpuvec_options *options = shared_options("on-the-cpu");
    struct remote writer;
    gpuvec *on_cpu;

    setenv("GPUVEC_FAKE_PEERS", "no", 1);
    writer = start_among_three("2,0");
    FAILS(gpuvec_attach(&array, device(), PATH), GPUVEC_ERR_UNSUPPORTED);
    SAYS("attach with device 1");
    FAILS(gpuvec_attach(&array, cpu, PATH), GPUVEC_ERR_UNSUPPORTED);
    SAYS("attach with device 1");
    follow_on(writer, 1, 1);
    dismiss(writer);

    OK(gpuvec_create(&on_cpu, cpu, 1, options));
    FAILS(gpuvec_attach(&array, device(), "on-the-cpu"), GPUVEC_ERR_UNSUPPORTED);
    SAYS("on the CPU");
    destroy(on_cpu);
    gpuvec_options_destroy(options);
    gpuvec_device_close(cpu);
}
END_TEST

START_TEST(a_reader_must_see_the_writers_gpu)
{
    struct remote writer = start_among_three("1,2");

    FAILS(gpuvec_attach(&array, device(), PATH), GPUVEC_ERR_NO_DEVICE);
    SAYS("CUDA_VISIBLE_DEVICES");
    dismiss(writer);
}
END_TEST

START_TEST(a_grant_covers_later_growth_and_keeps_a_reader_read_only)
{
    gpuvec_device *peer, *other;
    gpuvec *reader;
    size_t size;

    setenv("GPUVEC_FAKE_GPUS", "3", 1);
    peer = open_gpu(1);
    other = open_gpu(2);
    do_create(0);
    do_pieces(2);
    reader = new_reader();
    OK(gpuvec_grant(array, peer));
    OK(gpuvec_grant(array, peer));
    OK(gpuvec_grant(array, device()));
    OK(gpuvec_grant(reader, other));
    gpuvec_device_close(other);
    size = do_pieces(2);
    OK(gpuvec_follow(reader, size, LONG_MS));
    expect_access(array, 1 | 2, 1 | 2);
    expect_access(reader, 1 | 4, 0);
    verify(reader);
    destroy(reader);
    do_destroy(0);
    gpuvec_device_close(peer);
}
END_TEST

START_TEST(a_grant_that_fails_changes_nothing)
{
    gpuvec_device *peer, *cpu = open_gpu(GPUVEC_DEVICE_CPU);

    setenv("GPUVEC_FAKE_GPUS", "2", 1);
    setenv("GPUVEC_FAKE_PEERS", _i ? "refused" : "no", 1);
    peer = open_gpu(1);
    do_create(0);
    do_pieces(2);
    FAILS(gpuvec_grant(NULL, peer), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_grant(array, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_grant(array, cpu), GPUVEC_ERR_UNSUPPORTED);
    FAILS(gpuvec_grant(array, peer), _i ? GPUVEC_ERR_DRIVER : GPUVEC_ERR_UNSUPPORTED);
    do_pieces(1);
    expect_access(array, 1, 1);
    do_destroy(0);
    gpuvec_device_close(peer);
    gpuvec_device_close(cpu);
}
END_TEST

/* With the default factor. Returns the number of pieces, and the most that it held to spare. */
static size_t pieces_to_grow(const char *path, size_t *spare)
{
    gpuvec *v = new_array(1, (struct recipe){.shared = path});
    size_t before = fake_calls_to("MemCreate");

    OK(gpuvec_resize(v, GV_MIB, NULL));
    OK(gpuvec_resize(v, GV_MIB + 1, NULL));
    EQUAL(gpuvec_capacity(v), path ? 2 * GV_MIB : 3 * GV_MIB / 2);
    for (size_t size = 2 * GV_MIB; size <= 256 * GV_MIB; size += GV_MIB) {
        OK(gpuvec_private_extend(v, size - gpuvec_size(v), NULL));
        *spare = gv_max(*spare, gpuvec_bytes_held(v) - size);
    }
    destroy(v);
    return fake_calls_to("MemCreate") - before;
}

START_TEST(a_shared_array_grows_in_fewer_pieces_within_the_bounds)
{
    size_t plain_spare = 0, shared_spare = 0, plain;

    pose_as("MEMORY", "1G");
    pose_as("GRANULARITY", "64K");
    plain = pieces_to_grow(NULL, &plain_spare);
    AT_MOST(pieces_to_grow(PATH, &shared_spare), plain * 2 / 3);
    AT_MOST(plain_spare, 256 * GV_MIB / 2);
    AT_MOST(shared_spare, 128 * GV_MIB);
}
END_TEST

START_TEST(exporting_is_set_up_before_the_array_grows)
{
    size_t before = (device(), open_descriptors());
    gpuvec *writer = new_writer();

    EQUAL(fake_calls_to("MemExportToShareableHandle"), 1);
    EQUAL(gpuvec_bytes_held(writer), 0);
    destroy(writer);
    EQUAL(open_descriptors(), before);
}
END_TEST

int main(void)
{
    TCase *group;

    /* It speaks of the machine's real GPUs. */
    unsetenv("CUDA_VISIBLE_DEVICES");
    group =
        ADD_SHARING_TESTS("driver", "", a_size_waits_for_its_stream_and_for_earlier_sizes,
                          gpuvec_sync_does_not_leave_publishing_to_the_thread,
                          publishing_cannot_be_captured, work_that_faulted_is_never_published,
                          a_shared_array_grows_in_fewer_pieces_within_the_bounds,
                          exporting_is_set_up_before_the_array_grows, every_driver_call_may_fail);
    tcase_add_loop_test(group, a_gpu_that_cannot_export_is_refused_at_creation, 0, 4);
    group = ADD_SHARING_TESTS("peers", "", readers_may_number_the_gpus_otherwise_or_be_peers,
                              a_device_that_cannot_reach_the_array_is_told_which_can,
                              a_reader_must_see_the_writers_gpu,
                              a_grant_covers_later_growth_and_keeps_a_reader_read_only);
    tcase_add_loop_test(group, a_grant_that_fails_changes_nothing, 0, 2);
    add_shortage_tests();
    return run_sharing_tests();
}
