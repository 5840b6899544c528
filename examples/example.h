/* SPDX-License-Identifier: MIT */
/* The examples' error handling: say what failed, and stop. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <gpuvec.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(gpuvec_status status)
{
    if (status != GPUVEC_OK) {
        fprintf(stderr, "%s\n", gpuvec_last_error());
        exit(status == GPUVEC_ERR_NO_DEVICE ? 4 : 1);
    }
}

#endif
