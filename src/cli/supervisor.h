/* SPDX-License-Identifier: MIT */
/*
 * For --device all, --expect-gpus and --timeout. A driver call can hang or crash its process, so
 * each device gets a process of its own, watched by one that never touches the driver.
 */
#ifndef SUPERVISOR_H
#define SUPERVISOR_H

#include "cli/run.h"

/* Runs work() on each device that the settings name, and returns the gravest exit status. */
int supervise(const struct settings *settings, int (*work)(struct run *run));

#endif
