/* SPDX-License-Identifier: MIT */
/* Machines and drivers that only the fake driver can stand for. */
#include "../../support/caller.h"
#include "../../support/fake/fake.h"
#include "storage/mapped.h"

static const struct {
    const char *name, *value, *words[3];
} unusable[] = {
    {"GPUS", "0", {"finds no GPU", "CUDA_VISIBLE_DEVICES"}},
    {"STUB", "1", {"stub", "LD_LIBRARY_PATH"}},
    {"VERSION", "10020", {"too old", "CUDA 10.2", "upgrade"}},
    {"NO_IMAGE", "1", {"Fake GPU 0 (sm_90, with a driver for", GV_KERNELS_BUILT, "build gpuvec"}},
    {"INIT", "803", {"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "reboot"}},
    {"INIT", "12345", {"cannot start", "nvidia-smi"}},
#if CUDA_VERSION >= 12000
    {"VERSION", "11080", {"sm_90, with a driver for CUDA 11.8", GV_KERNELS_BUILT, "too old"}},
#endif
};

START_TEST(an_unusable_gpu_is_explained_and_auto_takes_the_cpu)
{
    gpuvec_device *opened = NULL;

    pose_as(unusable[_i].name, unusable[_i].value);
    FAILS(gpuvec_device_open(&opened, 0), GPUVEC_ERR_NO_DEVICE);
    TRUE(!opened);
    OK(gpuvec_device_open(&opened, GPUVEC_DEVICE_AUTO));
    TRUE(gpuvec_device_index(opened) == GPUVEC_DEVICE_CPU);
    for (size_t i = 0; i < 3 && unusable[_i].words[i]; i++)
        SAYS(unusable[_i].words[i]);
    gpuvec_device_close(opened);
}
END_TEST

static void expect_fallback(gpuvec_status status)
{
    gpuvec *v;

    FAILS(gpuvec_create(&v, device(), 1, NULL), status);
    SAYS("moving storage");
    v = new_copy((struct recipe){.storage = GPUVEC_STORAGE_MAPPED_OR_MOVING}, "ab", 2);
    EQUAL(gpuvec_storage_kind(v), GPUVEC_STORAGE_MOVING);
    OK(gpuvec_append(v, gpuvec_data(v), 2, NULL));
    HOLDS(v, "abab", 4);
    destroy(v);
}

START_TEST(without_mapping_an_array_moves_only_if_allowed)
{
    pose_as("MAPPING", _i ? "refused" : "no");
    TRUE(!gpuvec_private_facts(device())->mapping);
    expect_fallback(GPUVEC_ERR_UNSUPPORTED);
}
END_TEST

START_TEST(with_few_addresses_a_lower_maximum_helps)
{
    gpuvec *first, *small;

    pose_as("ADDRESSES", "1536M");
    first = new_mapped(1);
    expect_fallback(GPUVEC_ERR_NO_MEMORY);
    small = new_array(1, (struct recipe){.max_size = 256 * GV_MIB});
    destroy(first);
    destroy(new_mapped(1));
    destroy(small);
}
END_TEST

START_TEST(a_full_card_opens_and_says_what_is_free)
{
    gpuvec *v;

    pose_as("TAKEN", "0:1023M");
    v = new_mapped(1);
    FAILS(gpuvec_append(v, "x", 1, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("2097152 more bytes are needed, and 1048576 are free");
    destroy(v);
}
END_TEST

START_TEST(a_hopeless_request_takes_no_memory_on_its_way)
{
    gpuvec *v;
    size_t calls;

    pose_as("MEMORY", "80G");
    pose_as("TAKEN", "0:50G");
    v = new_mapped(1);
    calls = fake_calls_to("MemCreate");
    FAILS(gpuvec_reserve(v, 31 * GV_GIB, NULL), GPUVEC_ERR_NO_MEMORY);
    EQUAL(fake_calls_to("MemCreate"), calls);
    OK(gpuvec_reserve(v, 25 * GV_GIB, NULL));
    FAILS(gpuvec_reserve(v, 31 * GV_GIB, NULL), GPUVEC_ERR_NO_MEMORY);
    EQUAL(free_memory(), 5 * GV_GIB);
    OK(gpuvec_reserve(v, 30 * GV_GIB, NULL));
    destroy(v);
}
END_TEST

START_TEST(shrinking_on_a_full_card_keeps_the_contents)
{
    gpuvec *v, *hog;
    struct outline before;

    pose_as("MEMORY", "32M");
    v = new_mapped(1);
    hog = new_mapped(1);
    OK(gpuvec_reserve(v, 8 * GV_MIB, NULL));
    OK(gpuvec_append(v, "kept", 4, NULL));
    OK(gpuvec_reserve(hog, 24 * GV_MIB, NULL));
    before = outline_of(v);
    FAILS(gpuvec_shrink_to_fit(v, NULL), GPUVEC_ERR_NO_MEMORY);
    UNCHANGED(v, before);
    HOLDS(v, "kept", 4);

    /* A piece that must go anyway makes room for the copy. */
    OK(gpuvec_shrink_to_fit(hog, NULL));
    OK(gpuvec_reserve(v, 32 * GV_MIB, NULL));
    OK(gpuvec_shrink_to_fit(v, NULL));
    EQUAL(free_memory(), 30 * GV_MIB);
    HOLDS(v, "kept", 4);
    destroy(v);
    destroy(hog);
}
END_TEST

/* If neither the smaller piece nor the old one can be mapped, the next call maps it again. */
START_TEST(a_piece_that_a_failed_shrink_left_unmapped_comes_back)
{
    const size_t size = 2 * GV_MIB + 2;
    gpuvec *v = new_copy(kinds->recipe, "", 1);
    char found[2];

    OK(gpuvec_reserve(v, 8 * GV_MIB, NULL));
    OK(gpuvec_resize(v, size, NULL));
    OK(gpuvec_write(v, size - 2, 2, "ab", NULL));
    for (size_t nth = 1; !gv_mapped(v->store)->range->loose; nth++) {
        fake_fail(nth, true, CUDA_ERROR_UNKNOWN);
        FAILS(gpuvec_shrink_to_fit(v, NULL), GPUVEC_ERR_DRIVER);
    }
    FAILS(gpuvec_fill(v, size - 1, 1, "c", NULL), GPUVEC_ERR_DRIVER);
    fake_fail(0, false, 0);
    OK(gpuvec_fill(v, size - 1, 1, "c", NULL));
    OK(gpuvec_read(v, size - 2, 2, found, NULL));
    SAME_BYTES(found, "ac", 2);
    destroy(v);
}
END_TEST

START_TEST(managed_memory_never_passes_the_cards_free_memory)
{
    gpuvec *a, *b;

    pose_as("MEMORY", "64M");
    pose_as("TAKEN", "0:24M");
    a = new_array(1, kinds[2].recipe);
    b = new_array(1, kinds[3].recipe);
    FAILS(gpuvec_reserve(a, 40 * GV_MIB + 1, NULL), GPUVEC_ERR_NO_MEMORY);
    OK(gpuvec_reserve(a, 30 * GV_MIB, NULL));
    FAILS(gpuvec_reserve(b, 10 * GV_MIB + 1, NULL), GPUVEC_ERR_NO_MEMORY);
    SAYS("managed");
    OK(gpuvec_reserve(b, 10 * GV_MIB, NULL));
    destroy(b);
    OK(gpuvec_shrink_to_fit(a, NULL));
    OK(gpuvec_reserve(a, 40 * GV_MIB, NULL));
    destroy(a);
}
END_TEST

START_TEST(moving_storage_does_without_spare_memory_that_does_not_fit)
{
    gpuvec *v;

    pose_as("MEMORY", "22M");
    v = new_array(1, kinds[1].recipe);
    OK(gpuvec_resize(v, 10 * GV_MIB, NULL));
    OK(gpuvec_append(v, "x", 1, NULL));
    EQUAL(gpuvec_capacity(v), 10 * GV_MIB + 1);
    FAILS(gpuvec_resize(v, 12 * GV_MIB, NULL), GPUVEC_ERR_NO_MEMORY);
    destroy(v);
}
END_TEST

START_TEST(managed_memory_may_be_absent)
{
    gpuvec *v;

    pose_as("MANAGED", "no");
    FAILS(try_array(&v, 1, kinds[2].recipe), GPUVEC_ERR_UNSUPPORTED);
    FAILS(try_array(&v, 1, kinds[3].recipe), GPUVEC_ERR_UNSUPPORTED);
    SAYS("no managed memory");
}
END_TEST

START_TEST(managed_memory_works_without_concurrent_access)
{
    pose_as("MANAGED", "exclusive");
    for (size_t i = 2; i < 4; i++) {
        gpuvec *v = new_copy(kinds[i].recipe, "\1\2", 2);

        OK(gpuvec_private_prefetch(v, true, NULL));
        double_slowly(v, 2, NULL);
        OK(gpuvec_write(v, 1, 1, "\7", NULL));
        OK(gpuvec_append(v, gpuvec_data(v), 2, NULL));
        double_slowly(v, 1, NULL);
        HOLDS(v, "\4\7\2\7", 4);
        SAME_BYTES(gpuvec_data(v), "\4\7\2\7", 4);
        destroy(v);
    }
}
END_TEST

START_TEST(plain_host_memory_is_an_operand_where_kernels_reach_it)
{
    char host[] = {1, 2};

    pose_as("PAGEABLE", "1");
    OK(gpuvec_add(device(), GPUVEC_I8, host, host, host, 2, NULL));
    OK(gpuvec_sync(device(), NULL));
    SAME_BYTES(host, "\2\4", 2);
}
END_TEST

START_TEST(a_copy_from_plain_host_memory_follows_the_kernel_that_writes_it)
{
    const size_t sizes[] = {1, 100, 100 * GV_KIB, 2 * GV_MIB, 5 * GV_MIB};

    pose_as("PAGEABLE", "1");
    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        unsigned char *host = zero_bytes(sizes[i]), *expected = zero_bytes(sizes[i]);
        gpuvec *v = new_mapped(1);

        note("%zu bytes", sizes[i]);
        memset(host, 1, sizes[i]);
        OK(gpuvec_add(device(), GPUVEC_U8, host, host, host, sizes[i], NULL));
        OK(gpuvec_append(v, host, sizes[i], NULL));
        HOLDS(v, memset(expected, 2, sizes[i]), sizes[i]);

        /* The source is still the caller's again on return. */
        OK(gpuvec_add(device(), GPUVEC_U8, host, host, host, sizes[i], NULL));
        OK(gpuvec_write(v, 0, sizes[i], host, NULL));
        memset(host, 0, sizes[i]);
        HOLDS(v, memset(expected, 4, sizes[i]), sizes[i]);
        destroy(v);
        free(host);
        free(expected);
    }
}
END_TEST

static const char *const abilities[] = {"yes", "no", "refused"};

START_TEST(pieces_are_open_to_rdma_where_the_device_has_it)
{
    gpuvec *v;

    pose_as("RDMA", abilities[_i]);
    v = new_copy(kinds->recipe, "ab", 2);
    OK(gpuvec_reserve(v, 8 * GV_MIB, NULL));
    OK(gpuvec_resize(v, 3 * GV_MIB, NULL));
    OK(gpuvec_shrink_to_fit(v, NULL));
    for (size_t byte = 0; byte < gpuvec_size(v); byte += GV_MIB) {
        struct fake_piece piece = fake_piece_at(at(v, byte));

        TRUE(piece.writers);
        EQUAL(piece.rdma, _i == 0);
        /* UCX is reported to move only the first of several exportable pieces. */
        TRUE(!piece.exportable);
    }
    destroy(v);
}
END_TEST

START_TEST(visible_devices_are_counted_and_told_apart)
{
    struct gpuvec_facts facts;
    int count;

    pose_as("GPUS", "4");
    setenv("CUDA_VISIBLE_DEVICES", "3,GPU-a1a1", 1);
    OK(gpuvec_device_count(&count));
    TRUE(count == 2);
    OK(gpuvec_private_describe(1, &facts));
    EQUAL(fake_objects(), 0);
    TRUE(strcmp(facts.uuid, "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1") == 0);
    TRUE(strcmp(facts.pci, "0000:02:00.0") == 0);
    TRUE(strcmp(gpuvec_device_name(device()), "Fake GPU 3") == 0);
    FAILS(gpuvec_private_describe(2, &facts), GPUVEC_ERR_NO_DEVICE);
    SAYS("the last visible one is GPU 1");
}
END_TEST

START_TEST(each_array_waits_on_its_own_device)
{
    gpuvec_device *second;
    gpuvec *here, *there;
    CUstream stream;
    size_t left;
    char *data;

    pose_as("GPUS", "2");
    here = new_copy(kinds->recipe, "\1", 1);
    left = free_memory();
    OK(gpuvec_device_open(&second, 1));
    OK(gpuvec_create(&there, second, 1, NULL));
    data = gpuvec_data(there);
    enter_context();
    OK(gpuvec_append(there, "\3", 1, NULL));
    EQUAL(free_memory(), left);
    FAILS(gpuvec_add(second, GPUVEC_U8, data, data, at(here, 0), 1, NULL), GPUVEC_ERR_INVALID);

    stream = new_stream();
    FAILS(gpuvec_add(second, GPUVEC_U8, data, data, data, 1, stream), GPUVEC_ERR_INVALID);
    CU(gv_cu.StreamDestroy(stream));

    double_slowly(here, 1, NULL);
    OK(gpuvec_add(second, GPUVEC_U8, data, data, data, 1, NULL));
    HOLDS(there, "\6", 1);
    OK(gpuvec_add(second, GPUVEC_U8, data, data, data, 1, NULL));
    gpuvec_device_close(second);
    destroy(there);
    EQUAL(fake_queued(), 1);
    HOLDS(here, "\2", 1);
    leave_context();
    destroy(here);
}
END_TEST

START_TEST(growing_waits_for_nothing_and_getting_smaller_calls_nothing)
{
    gpuvec *v = new_copy(kinds->recipe, "\1", 1);
    size_t calls;

    double_slowly(v, 1, NULL);
    OK(gpuvec_reserve(v, 5 * GV_MIB, NULL));
    OK(gpuvec_resize(v, 7 * GV_MIB, NULL));
    OK(gpuvec_append(v, gpuvec_data(v), 7 * GV_MIB, NULL));
    OK(gpuvec_fill(v, 1, 9, "x", NULL));
    EQUAL(fake_queued(), 4);

    calls = fake_calls();
    OK(gpuvec_resize(v, 5, NULL));
    OK(gpuvec_set_size(v, 2));
    OK(gpuvec_reserve(v, 14 * GV_MIB, NULL));
    EQUAL(fake_calls(), calls);
    HOLDS(v, "\2x", 2);
    destroy(v);
}
END_TEST

START_TEST(a_lost_context_is_reported_by_every_later_call)
{
    gpuvec *arrays[KIND_COUNT];
    gpuvec_device *again;
    char byte;

    pose_as("LOSE", "0");
    for (size_t i = 0; i < KIND_COUNT; i++)
        arrays[i] = new_copy(kinds[i].recipe, "ab", 2);
    double_slowly(arrays[0], 1, NULL);
    FAILS(gpuvec_sync(device(), NULL), GPUVEC_ERR_DRIVER);
    SAYS("CUDA_ERROR_ILLEGAL_ADDRESS");
    FAILS(gpuvec_device_open(&again, 0), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_device_memory(device(), NULL, NULL), GPUVEC_ERR_DRIVER);
    EACH_KIND (kind) {
        gpuvec *v = arrays[kind - kinds];

        FAILS(gpuvec_reserve(v, 9 * GV_MIB, NULL), GPUVEC_ERR_DRIVER);
        FAILS(gpuvec_resize(v, 3, NULL), GPUVEC_ERR_DRIVER);
        FAILS(gpuvec_append(v, "x", 1, NULL), GPUVEC_ERR_DRIVER);
        FAILS(gpuvec_write(v, 0, 1, "x", NULL), GPUVEC_ERR_DRIVER);
        FAILS(gpuvec_fill(v, 0, 1, "x", NULL), GPUVEC_ERR_DRIVER);
        FAILS(gpuvec_read(v, 0, 1, &byte, NULL), GPUVEC_ERR_DRIVER);
        FAILS(gpuvec_shrink_to_fit(v, NULL), GPUVEC_ERR_DRIVER);
        FAILS(gpuvec_add(device(), GPUVEC_U8, at(v, 0), at(v, 0), at(v, 0), 1, NULL),
              GPUVEC_ERR_DRIVER);
        SAYS("context is lost");
        SAYS("CUDA_ERROR_ILLEGAL_ADDRESS");
        destroy(v);
    }
    close_device();
    EQUAL(fake_objects(), 0);
}
END_TEST

void add_pose_tests(void)
{
    TCase *poses = ADD_TESTS(
        "poses", "", with_few_addresses_a_lower_maximum_helps,
        a_full_card_opens_and_says_what_is_free, a_hopeless_request_takes_no_memory_on_its_way,
        shrinking_on_a_full_card_keeps_the_contents,
        a_piece_that_a_failed_shrink_left_unmapped_comes_back,
        managed_memory_never_passes_the_cards_free_memory,
        moving_storage_does_without_spare_memory_that_does_not_fit, managed_memory_may_be_absent,
        managed_memory_works_without_concurrent_access,
        plain_host_memory_is_an_operand_where_kernels_reach_it,
        a_copy_from_plain_host_memory_follows_the_kernel_that_writes_it,
        visible_devices_are_counted_and_told_apart, each_array_waits_on_its_own_device,
        growing_waits_for_nothing_and_getting_smaller_calls_nothing,
        a_lost_context_is_reported_by_every_later_call);

    tcase_add_loop_test(poses, an_unusable_gpu_is_explained_and_auto_takes_the_cpu, 0,
                        (int)GV_LENGTH(unusable));
    tcase_add_loop_test(poses, pieces_are_open_to_rdma_where_the_device_has_it, 0,
                        (int)GV_LENGTH(abilities));
    tcase_add_loop_test(poses, without_mapping_an_array_moves_only_if_allowed, 0, 2);
}
