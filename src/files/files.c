/* SPDX-License-Identifier: MIT */
#include "files/files.h"

const struct argp file_flags = {0};

int join_files(struct run *run)
{
    return run_fail(run, EXIT_FILE, "%s: no file format can be read yet", run->settings->inputs[0]);
}

int sum_files_managed(struct run *run)
{
    return join_files(run);
}

int sum_files_shared(struct run *run)
{
    return join_files(run);
}
