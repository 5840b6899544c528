/* SPDX-License-Identifier: MIT */
/* What the command line asked for. A number that was not given is 0. */
#ifndef SETTINGS_H
#define SETTINGS_H

#include "cli/units.h"
#include "files/settings.h"

#include <gpuvec-private.h>

enum mode {
    MODE_EXERCISE,
    MODE_FILES,
    MODE_STEPS,
    MODE_CHECK,
    MODE_BENCH,
    MODE_LIST,
    MODE_COUNT
};

struct grow_settings {
    struct amount to;
    size_t from;
    double factor;
    double threshold;
    gpuvec_storage storage;
};

struct node_settings {
    double duration;
    double timeout;
    struct amount min_rate; /* in bytes a second */
    bool force;
    bool expects_gpus;
    size_t expected_gpus;
};

struct settings {
    const struct command *command;
    enum mode mode;
    const char *device;
    bool all_devices;
    bool json;
    bool quiet;
    bool verbose;
    size_t count;
    struct gpuvec_launch launch;
    char **inputs;
    size_t input_count;
    struct file_settings files;
    struct grow_settings grow;
    struct node_settings node;
};

#endif
