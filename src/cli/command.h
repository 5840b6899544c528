/* SPDX-License-Identifier: MIT */
/* A command is a name, help text and a function for each mode. */
#ifndef COMMAND_H
#define COMMAND_H

#include "cli/run.h"

#include <argp.h>

struct command {
    const char *name;
    const char *usage;        /* argp's args_doc */
    const char *help;         /* argp's doc */
    const struct argp *flags; /* its own, or NULL; their input is the settings */
    size_t fewest_files;
    int (*modes[MODE_COUNT])(struct run *run); /* each returns an exit status that it recorded */
};

int command_main(const struct command *command, int argc, char **argv);

#endif
