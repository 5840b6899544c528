/* SPDX-License-Identifier: MIT */
#ifndef FLAGS_H
#define FLAGS_H

#include "cli/run.h"

#include <argp.h>

/* The headings of --help, in order. */
enum flag_group {
    GROUP_EXERCISE = 1,
    GROUP_FILES,
    GROUP_OWN,
    GROUP_CHECK,
    GROUP_COMMON
};

/* Returns 0, ENOMEM, or another error number after printing a usage error. */
int parse_flags(struct settings *settings, int argc, char **argv);

/* Prints a usage error as one line, and returns what an argp parser should then return. */
PRINTF(2) error_t usage_error(const struct argp_state *state, const char *format, ...);

#endif
