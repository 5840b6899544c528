/* SPDX-License-Identifier: MIT */
#include "pusher.h"

#ifdef GV_KERNELS_BUILT
#include "caller.h"
#endif

#include <unistd.h>

static void copy_and_wait(void *to, const void *from, size_t bytes, gpuvec_stream stream)
{
#ifdef GV_KERNELS_BUILT
    enter_context();
    CU(gv_cu.MemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, stream));
    CU(gv_cu.StreamSynchronize(stream));
    leave_context();
#else
    EXPECT(false, "no driver can copy %zu bytes from %p to %p on %p", bytes, from, to,
           (void *)stream);
#endif
}

unsigned long long ask_for_room(const gpuvec_sink *sink, size_t end)
{
    unsigned long long limit;

    __atomic_store_n(&sink->mailbox->needed, end, __ATOMIC_RELAXED);
    /* The top bit, which closes it, also makes it large enough. */
    while ((limit = __atomic_load_n(&sink->mailbox->limit, __ATOMIC_ACQUIRE)) < end)
        usleep(50);
    return limit;
}

static bool fits(const gpuvec_sink *sink, const struct gpuvec_sink_counters *counters, size_t end)
{
    return end <= gv_max(counters->limit & ~GPUVEC_SINK_CLOSED, sink->capacity);
}

size_t claim_rows(const gpuvec_sink *sink, size_t count, gpuvec_stream stream)
{
    struct gpuvec_sink_counters counters;
    size_t start, end;

    copy_and_wait(&counters, sink->counters, sizeof counters, stream);
    start = sink->first + counters.claimed;
    end = start + count;
    counters.claimed += count;
    if (!fits(sink, &counters, end) && !(counters.limit & GPUVEC_SINK_CLOSED))
        counters.limit =
            end > sink->max_size ? counters.limit | GPUVEC_SINK_CLOSED : ask_for_room(sink, end);
    if (!fits(sink, &counters, end) && !counters.cut)
        counters.cut = 1 + start;
    copy_and_wait(sink->counters, &counters, sizeof counters, stream);
    return counters.cut ? REFUSED : start;
}

void store_rows(gpuvec *v, size_t index, size_t count, const void *rows, gpuvec_stream stream)
{
    size_t element_size = gpuvec_element_size(v);

    if (count)
        copy_and_wait(at(v, index * element_size), rows, count * element_size, stream);
}
