/* SPDX-License-Identifier: MIT */
/*
 * Idle arrays keep their slack: it is capacity, and kernels may be using it. So they can use up the
 * budget, and a busy array would then map a sliver at a time. For that there is an overdraft, which
 * only those can draw on that do much of the device's growing. Many that grow in turn never do.
 */
#include "memory/slack.h"

#include "sizes.h"

#define BUDGET (512 * GV_MIB)
#define DEVICE_SHARE 64 /* neither the budget nor the overdraft is more than this part */

#define COOLING 8 /* so that this many arrays in step still count as busy */
#define BUSY_STREAK 8
#define HEAT_PER_CREDIT 8
#define DEPTH_PER_HEAT 8
#define CREDIT_LIMIT (128 * GV_MIB)

static size_t heat_now(const struct gv_slack *slack, size_t grown)
{
    return gv_excess(slack->heat, (grown - slack->seen) / COOLING);
}

void gv_slack_note_growth(gpuvec_device *device, struct gv_slack *slack, size_t bytes)
{
    size_t grown = atomic_fetch_add(&device->grown, bytes), heat = heat_now(slack, grown);

    slack->streak = heat ? slack->streak + 1 : 1;
    slack->heat = heat + bytes;
    slack->seen = grown + bytes;
}

size_t gv_slack_credit(const gpuvec_device *device, const struct gv_slack *slack)
{
    if (slack->costly)
        return heat_now(slack, device->grown);
    if (slack->streak < BUSY_STREAK)
        return 0;
    return gv_min(heat_now(slack, device->grown) / HEAT_PER_CREDIT, CREDIT_LIMIT);
}

struct pool {
    atomic_size_t *used;
    size_t bytes;
    size_t quarters; /* of what the others have left, the most that one array takes */
};

static size_t draw(struct pool pool, size_t *mine, size_t wanted, size_t granule)
{
    size_t used = atomic_load(pool.used), granted;

    do {
        granted = gv_min(wanted, gv_excess(pool.bytes, used - *mine) / 4 * pool.quarters);
        granted -= granted % granule;
    } while (granted > *mine &&
             !atomic_compare_exchange_weak(pool.used, &used, used + granted - *mine));
    *mine = gv_max(*mine, granted);
    return granted;
}

size_t gv_slack_book(gpuvec_device *device, struct gv_slack *slack, size_t wanted, size_t credit)
{
    size_t part = device->facts.memory / DEVICE_SHARE, budget = gv_min(BUDGET, part);
    size_t granted = draw((struct pool){&device->slack, budget, 3}, &slack->budgeted, wanted,
                          device->granularity);
    size_t most = slack->costly ? wanted : budget / 4 * 3;
    size_t missing = gv_excess(gv_min(gv_min(wanted, credit), most), granted);
    /* Many small debtors must not leave a large one with nothing. */
    size_t depth = part / 2 + gv_min(DEPTH_PER_HEAT * slack->heat, part / 2);

    return granted + draw((struct pool){&device->overdraft, depth, 2}, &slack->borrowed, missing,
                          device->granularity);
}

static void rebook(atomic_size_t *used, size_t *mine, size_t bytes)
{
    if (bytes != *mine)
        atomic_fetch_add(used, bytes - *mine); /* wraps to a subtraction */
    *mine = bytes;
}

/* The overdraft is paid back first. */
void gv_slack_settle(gpuvec_device *device, struct gv_slack *slack, size_t bytes)
{
    size_t borrowed = gv_min(slack->borrowed, gv_excess(bytes, slack->budgeted));

    rebook(&device->overdraft, &slack->borrowed, borrowed);
    rebook(&device->slack, &slack->budgeted, bytes - borrowed);
}
