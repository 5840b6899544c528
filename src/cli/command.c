/* SPDX-License-Identifier: MIT */
#include "cli/command.h"

#include "cli/devices.h"
#include "cli/flags.h"
#include "cli/supervisor.h"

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

static int work(struct run *run)
{
    const struct settings *settings = run->settings;

    if (settings->mode == MODE_LIST) {
        list_devices(run);
    } else if (open_device(run) == EXIT_DONE) {
        if (settings->all_devices && settings->mode != MODE_CHECK && settings->mode != MODE_BENCH)
            run_print(run, "%s:\n", run_label(run).text);
        settings->command->modes[settings->mode](run);
    }
    gpuvec_device_close(run->device);
    return run->status;
}

int command_main(const struct command *command, int argc, char **argv)
{
    static char whole_report[1 << 16];
    struct settings settings = {.command = command};
    struct run run;
    int error;

    program_invocation_short_name = argv[0] = (char *)command->name;
    atexit(check_output);
    error = parse_flags(&settings, argc, argv);
    if (error == ENOMEM)
        fprintf(stderr, "%s: the host is out of memory\n", command->name);
    if (error)
        return error == ENOMEM ? EXIT_MEMORY : EXIT_USAGE;
    /* Other processes write to the same place, so a report must leave in one piece. */
    if (settings.json || settings.all_devices)
        setvbuf(stdout, whole_report, _IOFBF, sizeof whole_report);
    if (settings.all_devices || settings.node.expects_gpus || settings.node.timeout > 0)
        return supervise(&settings, work);
    run_begin(&run, &settings);
    work(&run);
    return run_end(&run);
}
