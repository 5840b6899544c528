/* SPDX-License-Identifier: MIT */
/* Linked into the examples with --wrap: the first array to ask for memory never gets any. */
#include "push/channel.h"

#include <unistd.h>

void real_serve(struct gv_channel *channel) __asm__("__real_gv_channel_serve");
void stalled_serve(struct gv_channel *channel) __asm__("__wrap_gv_channel_serve");

void stalled_serve(struct gv_channel *channel)
{
    static gpuvec *_Atomic stalled;
    gpuvec *none = NULL;

    atomic_compare_exchange_strong(&stalled, &none, channel->columns[0]);
    if (channel->columns[0] == stalled)
        usleep(1000);
    else
        real_serve(channel);
}
