/* SPDX-License-Identifier: MIT */
/* Slack is what a mapped array holds beyond the most that its caller has used or reserved. */
#ifndef GV_SLACK_H
#define GV_SLACK_H

#include "device.h"

/* One array's account, in bytes. Its sizes start as zeros. */
struct gv_slack {
    size_t budgeted;
    size_t borrowed; /* from the overdraft */
    size_t heat;     /* its growth, less an eighth of the others' since */
    size_t streak;   /* how often it has grown since its heat was last 0 */
    size_t seen;     /* the device's growth when it last grew */
    bool costly;     /* other processes map its pieces too, so it may borrow more */
};

/* What an array may borrow because it has been growing. */
size_t gv_slack_credit(const gpuvec_device *device, const struct gv_slack *slack);

/* Books up to `wanted`, borrowing as far as `credit`, and returns that in whole granules. */
size_t gv_slack_book(gpuvec_device *device, struct gv_slack *slack, size_t wanted, size_t credit);

/* Brings the account to what the array really has. Follows every booking. */
void gv_slack_settle(gpuvec_device *device, struct gv_slack *slack, size_t bytes);

void gv_slack_note_growth(gpuvec_device *device, struct gv_slack *slack, size_t bytes);

#endif
