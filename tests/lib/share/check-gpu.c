/* SPDX-License-Identifier: MIT */
/* What needs real kernels. */
#include "sharing.h"

#include "kernels.h"

const enum target target = GPU;

START_TEST(nothing_is_seen_before_its_kernel_has_ended)
{
    struct remote reader = spawn();
    size_t size = 0;

    do_create(0);
    call(reader, do_attach, 0);
    begin(reader, do_follow_to_end, 0);
    for (int round = 0; round < 50; round++, size = gpuvec_size(array)) {
        OK(gpuvec_resize(array, size + granule() / 3, GPUVEC_STREAM_PER_THREAD));
        TRUE(launch_late_words(array, size, GPUVEC_STREAM_PER_THREAD) == 0);
        OK(gpuvec_publish(array, GPUVEC_STREAM_PER_THREAD));
    }
    OK(gpuvec_sync(device(), GPUVEC_STREAM_PER_THREAD));
    do_destroy(0);
    EQUAL(finish(reader), size);
    dismiss(reader);
}
END_TEST

START_TEST(pushes_are_published_while_the_push_stays_open)
{
    struct remote reader = spawn();
    size_t batch = 8 * GV_MIB;
    gpuvec_sink sink;

    do_create(0);
    call(reader, do_attach, 0);
    OK(gpuvec_push_begin(array, &sink, NULL));
    TRUE(launch_pushes(sink, gpuvec_data(array), batch, NULL) == 0);
    for (size_t size = batch; size <= 4 * batch; size += batch) {
        OK(gpuvec_push_sync(array, NULL, NULL));
        OK(gpuvec_publish(array, NULL));
        TRUE(launch_pushes(sink, gpuvec_data(array), batch, NULL) == 0);
        EQUAL(call(reader, do_follow, size), size);
    }
    OK(gpuvec_push_end(array, NULL, NULL));
    OK(gpuvec_publish(array, NULL));
    do_destroy(0);
    EQUAL(call(reader, do_follow_to_end, 0), 5 * batch);
    dismiss(reader);
}
END_TEST

int main(void)
{
    int status = without_gpu();

    if (status)
        return status;
    ADD_SHARING_TESTS("kernels", "", nothing_is_seen_before_its_kernel_has_ended,
                      pushes_are_published_while_the_push_stays_open);
    return run_sharing_tests();
}
