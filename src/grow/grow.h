/* SPDX-License-Identifier: MIT */
/* gpu-grow --to: one array, grown step by step. */
#ifndef GROW_H
#define GROW_H

#include "cli/run.h"

#include <argp.h>

extern const struct argp grow_flags;

int grow_in_steps(struct run *run);

#endif
