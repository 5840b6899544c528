/* SPDX-License-Identifier: MIT */
/*
 * Plays a kernel that pushes, from the host and by the frozen protocol in gpuvec/sink.h. It needs
 * only copies, so it serves a real GPU as well as the fake one.
 */
#ifndef TESTS_PUSHER_H
#define TESTS_PUSHER_H

#include "harness.h"

#define REFUSED SIZE_MAX

/*
 * Waits until the host's limit reaches `end` or is closed, and returns it. It makes no call to the
 * driver, and unlike a kernel it never gives up, so that no load on the machine changes a result.
 */
unsigned long long ask_for_room(const gpuvec_sink *sink, size_t end);

/* Makes one claim, behind the stream's earlier work. Returns its index, or REFUSED. */
size_t claim_rows(const gpuvec_sink *sink, size_t count, gpuvec_stream stream);

/* Writes to an array behind the library's back. */
void store_rows(gpuvec *v, size_t index, size_t count, const void *rows, gpuvec_stream stream);

#endif
