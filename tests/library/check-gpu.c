/* SPDX-License-Identifier: MIT */
#include "harness.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIPPED 77

const enum target target = GPU;

/* CUDA does not survive fork(), and each test is forked, so only a child may look. */
static bool have_gpu(void)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        int count;

        if (gpuvec_device_count(&count) == GPUVEC_OK)
            _exit(EXIT_SUCCESS);
        fprintf(stderr, "check-gpu: %s\n", gpuvec_last_error());
        _exit(EXIT_SKIPPED);
    }
    /* After any other outcome the tests run, and say what is wrong. */
    return child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
           WEXITSTATUS(status) != EXIT_SKIPPED;
}

int main(void)
{
    if (!have_gpu())
        return setting("GPUVEC_REQUIRE_GPU", 0) == 1 ? EXIT_FAILURE : EXIT_SKIPPED;
    add_common_tests();
    add_huge_tests();
#ifdef GV_KERNELS_BUILT
    add_driver_tests();
#endif
    return run_tests();
}
