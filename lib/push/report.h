/* SPDX-License-Identifier: MIT */
/* What the kernels have done, by the copy of the counters in the channel's post. */
#ifndef GV_REPORT_H
#define GV_REPORT_H

#include "push/channel.h"

/* The counts are since the last report. */
struct gv_report {
    size_t size;
    size_t refused;
    size_t mismatched; /* of those */
};

/* The grower does not watch during either. */
struct gv_report gv_report_read(struct gv_channel *channel);
/* Returns the status that the report calls for, with its message, and counts it as given. */
gpuvec_status gv_report_give(struct gv_channel *channel, const struct gv_report *report);

#endif
