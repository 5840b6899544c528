/* SPDX-License-Identifier: MIT */
/* A driver that fails or stands still at one bad moment. */
#include "../../support/caller.h"
#include "../../support/fake/fake.h"

#include <pthread.h>

static const struct {
    CUresult result;
    const char *name;
} losses[] = {
    {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"},
    {CUDA_ERROR_MPS_CLIENT_TERMINATED, "CUDA_ERROR_MPS_CLIENT_TERMINATED"},
    {CUDA_ERROR_EXTERNAL_DEVICE, "CUDA_ERROR_EXTERNAL_DEVICE"},
};

START_TEST(an_error_that_loses_the_context_is_known_as_such)
{
    gpuvec *v = new_copy(kinds->recipe, "ab", 2);

    fake_fail_only("StreamSynchronize", 1, false, (int)losses[_i].result);
    FAILS(gpuvec_sync(device(), NULL), GPUVEC_ERR_DRIVER);
    FAILS(gpuvec_append(v, "x", 1, NULL), GPUVEC_ERR_DRIVER);
    SAYS("context is lost");
    SAYS(losses[_i].name);
    destroy(v);
    close_device();
    EQUAL(fake_objects(), 0);
}
END_TEST

static void use_device(int index)
{
    gpuvec_device *opened;
    gpuvec *v;

    OK(gpuvec_device_open(&opened, index));
    OK(gpuvec_create(&v, opened, 1, NULL));
    OK(gpuvec_append(v, "ab", 2, NULL));
    HOLDS(v, "ab", 2);
    destroy(v);
    gpuvec_device_close(opened);
}

static void *open_first_gpu(void *opened)
{
    OK(gpuvec_device_open(opened, 0));
    return NULL;
}

static const char *const slow_calls[] = {"DevicePrimaryCtxRetain", "ModuleLoadData"};

/* A library that makes the others wait never gets to fake_proceed(), and runs out of time. */
START_TEST(a_slow_open_holds_up_no_other_device)
{
    gpuvec_device *opened[2], *earlier;
    pthread_t threads[2];

    pose_as("GPUS", "3");
    OK(gpuvec_device_open(&earlier, 2));
    fake_stall(slow_calls[_i]);
    TRUE(pthread_create(&threads[0], NULL, open_first_gpu, &opened[0]) == 0);
    fake_await_stall();
    TRUE(pthread_create(&threads[1], NULL, open_first_gpu, &opened[1]) == 0);
    use_device(1);
    use_device(2);
    use_device(GPUVEC_DEVICE_CPU);
    gpuvec_device_close(earlier);
    fake_proceed();
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    TRUE(opened[0] == opened[1]);
    for (size_t i = 0; i < 2; i++)
        gpuvec_device_close(opened[i]);
}
END_TEST

#define GRANULE (64 * GV_KIB)
#define LIVE (GRANULE + 2)

/* Returns how many calls failed. */
static size_t shrink_with_two_failures(size_t first, size_t second, CUresult result)
{
    unsigned char *host = random_bytes(LIVE), *found = zero_bytes(LIVE);
    gpuvec *v = new_mapped(1);
    size_t failures;

    OK(gpuvec_reserve(v, 4 * GRANULE, NULL));
    OK(gpuvec_reserve(v, 6 * GRANULE, NULL));
    OK(gpuvec_append(v, host, LIVE, NULL));
    OK(gpuvec_sync(device(), NULL));
    fake_fail(first, false, (int)result);
    fake_fail_again(second);
    gpuvec_shrink_to_fit(v, NULL);
    failures = fake_failures();
    note("call %zu, %s, and call %zu after it fail with %d", first, fake_failed_call() ?: "none",
         second, result);
    fake_fail(0, false, 0);

    /* As a kernel would, with no call to the library that could mend it first. */
    for (size_t byte = 0; byte < gpuvec_capacity(v); byte += GRANULE)
        EXPECT(fake_piece_at(at(v, byte)).writers, "byte %zu is not mapped", byte);
    fake_load(found, gpuvec_data(v), LIVE);
    SAME_BYTES(found, host, LIVE);
    destroy(v);
    free(host);
    free(found);
    return failures;
}

START_TEST(a_shrink_that_fails_twice_leaves_live_data_mapped)
{
    CUresult result = _i ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
    size_t pairs = 0;

    pose_as("GRANULARITY", "64K");
    for (size_t first = 1; shrink_with_two_failures(first, 0, result); first++) {
        for (size_t second = 1; shrink_with_two_failures(first, second, result) == 2; second++)
            pairs++;
    }
    AT_MOST(10, pairs);
}
END_TEST

void add_mishap_tests(void)
{
    TCase *mishaps = ADD_TESTS("mishaps", "", NULL), *slow = ADD_TESTS("slow", "threads", NULL);

    tcase_add_loop_test(mishaps, an_error_that_loses_the_context_is_known_as_such, 0,
                        (int)GV_LENGTH(losses));
    tcase_add_loop_test(mishaps, a_shrink_that_fails_twice_leaves_live_data_mapped, 0, 2);
    tcase_add_loop_test(slow, a_slow_open_holds_up_no_other_device, 0, (int)GV_LENGTH(slow_calls));
}
