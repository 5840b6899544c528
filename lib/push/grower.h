/* SPDX-License-Identifier: MIT */
/* A device's grower: the thread that maps memory ahead of pushing kernels. */
#ifndef GV_GROWER_H
#define GV_GROWER_H

#include "push/channel.h"

struct gv_grower {
    struct gv_service service;
    pthread_mutex_t lock;
    pthread_cond_t called; /* the thread waits for this */
    pthread_cond_t served; /* a channel is no longer busy */
    pthread_t thread;
    pid_t process; /* that has the thread. In its child, that thread may have left the lock held. */
    long long active; /* when a push last began or reported */
    long long nap;    /* the nanoseconds that a call would cut short, or LLONG_MAX */
    bool stopping;
    TAILQ_HEAD(, gv_channel) open;
};

/* NULL before it has been started. */
static inline struct gv_grower *gv_grower(gpuvec_device *device)
{
    return (struct gv_grower *)atomic_load(&device->services[GV_SERVICE_GROWER]);
}

/* The grower watches a channel while kernels may push. It starts before the first live one. */
gpuvec_status gv_grower_start(gpuvec_device *device);
void gv_grower_watch(struct gv_channel *channel);
void gv_grower_unwatch(struct gv_channel *channel);

/* Waits for the channel's event, and grows its arrays meanwhile. */
gpuvec_status gv_grower_await(struct gv_channel *channel);

#endif
