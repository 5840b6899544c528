/* SPDX-License-Identifier: MIT */
#include "cli/flags.h"
#include "node/node.h"

enum {
    KEY_CHECK = 256,
    KEY_BENCH,
    KEY_LIST,
    KEY_DURATION,
    KEY_MIN_RATE,
    KEY_FORCE,
    KEY_EXPECT_GPUS,
    KEY_TIMEOUT
};

static const struct argp_option flags[] = {
    {NULL, 0, NULL, 0, "Checking a machine:", GROUP_CHECK},
    {"check", KEY_CHECK, NULL, 0, "test this command's kind of memory", 0},
    {"bench", KEY_BENCH, NULL, 0, "time the ways of using it, over several sizes", 0},
    {"list", KEY_LIST, NULL, 0, "show the devices and what they support", 0},
    {"duration", KEY_DURATION, "SECONDS", 0, "repeat the check for this long", 0},
    {"min-rate", KEY_MIN_RATE, "RATE", 0, "fail the check below RATE GB/s, or N% of the peak", 0},
    {"force", KEY_FORCE, NULL, 0, "check a GPU even if it is in use", 0},
    {"expect-gpus", KEY_EXPECT_GPUS, "N", 0, "fail unless exactly N GPUs are visible", 0},
    {"timeout", KEY_TIMEOUT, "SECONDS", 0, "fail after this long, even if the driver hangs", 0},
    {0},
};

static error_t choose(const struct argp_state *state, enum mode mode)
{
    struct settings *settings = state->input;

    if (settings->mode != MODE_EXERCISE && settings->mode != mode)
        return usage_error(state, "choose one of --check, --bench and --list");
    settings->mode = mode;
    return 0;
}

static error_t read_seconds(const struct argp_state *state, const char *flag, const char *text,
                            double *seconds)
{
    if (parse_number(text, "", seconds) && *seconds > 0)
        return 0;
    return usage_error(state, "--%s takes a number of seconds above 0, not '%s'", flag, text);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct settings *settings = state->input;
    struct node_settings *node = &settings->node;
    double rate;

    switch (key) {
    case KEY_CHECK:
        return choose(state, MODE_CHECK);
    case KEY_BENCH:
        return choose(state, MODE_BENCH);
    case KEY_LIST:
        return choose(state, MODE_LIST);
    case KEY_DURATION:
        return read_seconds(state, "duration", text, &node->duration);
    case KEY_TIMEOUT:
        return read_seconds(state, "timeout", text, &node->timeout);
    case KEY_MIN_RATE:
        if ((parse_number(text, "", &rate) || parse_number(text, "GB/s", &rate)) && rate > 0)
            node->min_rate = (struct amount){.value = rate * 1e9};
        else if (!parse_share(text, &node->min_rate))
            return usage_error(state, "--min-rate takes GB/s, as in 2500, or N%%, not '%s'", text);
        return 0;
    case KEY_FORCE:
        node->force = true;
        return 0;
    case KEY_EXPECT_GPUS:
        node->expects_gpus = true;
        if (!parse_size(text, &node->expected_gpus))
            return usage_error(state, "--expect-gpus takes a whole number, not '%s'", text);
        return 0;
    case ARGP_KEY_END:
        if (settings->mode != MODE_CHECK &&
            (node->duration > 0 || node->force || amount_given(node->min_rate)))
            return usage_error(state, "--duration, --min-rate and --force need --check");
        if (node->timeout > 0 && node->duration >= node->timeout)
            return usage_error(state, "--timeout must be longer than --duration");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp node_flags = {.options = flags, .parser = parse};
