/* SPDX-License-Identifier: MIT */
#include "cli/command.h"

#include "cli/devices.h"
#include "cli/flags.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A report that did not reach its reader is a failure. This runs after --help too. */
static void check_output(void)
{
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    fprintf(stderr, "%s: cannot write to standard output: %s\n", program_invocation_short_name,
            strerror(errno ? errno : EIO));
    _exit(EXIT_FILE);
}

int command_main(const struct command *command, int argc, char **argv)
{
    struct settings settings = {.command = command};
    struct run run;

    program_invocation_short_name = argv[0] = (char *)command->name;
    atexit(check_output);
    if (parse_flags(&settings, argc, argv) != 0)
        return EXIT_USAGE;
    run_begin(&run, &settings);
    if (open_device(&run) == EXIT_DONE)
        command->modes[settings.mode](&run);
    gpuvec_device_close(run.device);
    return run_end(&run);
}
