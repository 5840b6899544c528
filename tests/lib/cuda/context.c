/* SPDX-License-Identifier: MIT */
/* The caller's context and memory, and a child after fork(). */
#include "../../support/caller.h"

#include <sys/wait.h>
#include <unistd.h>

static void use_the_library_under(CUcontext expected)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUcontext current;

    EACH_KIND (kind) {
        gpuvec *v = new_copy(kind->recipe, "\1\2\3", 3);

        OK(gpuvec_resize(v, 5 * GV_MIB, NULL));
        double_slowly(v, 3, NULL);
        OK(gpuvec_resize(v, 3, NULL));
        OK(gpuvec_shrink_to_fit(v, NULL));
        HOLDS(v, "\2\4\6", 3);
        destroy(v);
        CU(gv_cu.CtxGetCurrent(&current));
        TRUE(current == expected);
    }
    CU(gv_cu.ThreadExchangeStreamCaptureMode(&mode));
    EQUAL(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

START_TEST(the_callers_context_stays_current)
{
    CUcontext own, current;

    use_the_library_under(NULL);
    enter_context();
    use_the_library_under(gv_gpu(device())->context);
    leave_context();

    CU(cu.CtxCreate(&own, 0, gv_gpu(device())->ordinal));
    close_device();
    use_the_library_under(own);
    close_device();
    CU(gv_cu.CtxPopCurrent(&current));
    TRUE(current == own);
    CU(cu.CtxDestroy(own));
}
END_TEST

START_TEST(memory_mixes_with_the_callers_own)
{
    gpuvec *v = new_copy(kinds->recipe, "\1\2\3", 3);
    CUdeviceptr theirs;
    char found[3];

    enter_context();
    CU(gv_cu.MemAlloc(&theirs, 3));
    CU(gv_cu.MemcpyAsync(theirs, gv_address(gpuvec_data(v)), 3, NULL));
    OK(gpuvec_add(device(), GPUVEC_U8, gv_pointer(theirs), gv_pointer(theirs), at(v, 0), 3, NULL));
    OK(gpuvec_append(v, gv_pointer(theirs), 3, NULL));
    HOLDS(v, "\1\2\3\2\4\6", 6);
    destroy(v);
    CU(gv_cu.MemcpyAsync(gv_address(found), theirs, 3, NULL));
    CU(gv_cu.StreamSynchronize(NULL));
    SAME_BYTES(found, "\2\4\6", 3);
    CU(gv_cu.MemFree(theirs));
    leave_context();
}
END_TEST

/* Returns the number of the first step that went wrong. */
static int live_as_a_child(gpuvec *v)
{
    gpuvec_device *again;

    if (gpuvec_append(v, "x", 1, NULL) != GPUVEC_ERR_DRIVER || !strstr(gpuvec_last_error(), "fork"))
        return 1;
    if (gpuvec_device_open(&again, 0) != GPUVEC_ERR_DRIVER)
        return 2;
    if (gpuvec_destroy(v, NULL))
        return 3;
    close_device();
    if (gpuvec_device_open(&again, 0) != GPUVEC_ERR_DRIVER)
        return 4;
    if (gpuvec_device_open(&again, GPUVEC_DEVICE_CPU))
        return 5;
    gpuvec_device_close(again);
    return 0;
}

START_TEST(a_child_gets_an_error_and_the_parent_goes_on)
{
    gpuvec *v = new_copy(kinds->recipe, "parent", 6);
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(live_as_a_child(v));
    TRUE(child > 0 && waitpid(child, &status, 0) == child);
    EXPECT(status == 0, "the child ended with status %#x", (unsigned)status);
    HOLDS(v, "parent", 6);
    destroy(v);
}
END_TEST

void add_context_tests(void)
{
    ADD_TESTS("context", "", the_callers_context_stays_current, memory_mixes_with_the_callers_own,
              a_child_gets_an_error_and_the_parent_goes_on);
}
