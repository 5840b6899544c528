# SPDX-License-Identifier: MIT
"""The native code behind gpuvec.warp's functions, for a GPU and for Warp's CPU device.

Kernels know a table by the address of its record, which is never freed. So a graph that outlives
the table finds the record zeroed, and touches nothing else.
"""

from pathlib import Path

from .._core._library import get_include, version

# A record is this many 64-bit words. It starts with the sink, which every push reads. The count,
# which every push writes, is in the low half of the word COUNT, on another line of the cache.
#
# Pushes only add to the count, and the sink has the true size. So the two differ if a program has
# written to the count. clear() would hide that, and therefore notes it in the word's high half.
WORDS, COUNT = 33, 32

# Warp's CPU kernels run on one thread, so there the sink is four words of our own.
SIZE, REFUSED, CAPACITY, GROW = range(4)

_DEFINITIONS = f"""
#ifndef GPUVEC_WARP // {version()}, so that Warp compiles anew for a new release
#define GPUVEC_WARP
#ifdef __CUDACC__
#include "{Path(get_include(), "gpuvec.cuh")}"
#else
struct gpuvec_sink {{
    long long size, refused, capacity;
    bool (*grow)(long long rows);
    long long unused[4];
}};
#endif

struct gpuvec_record {{
    gpuvec_sink sink;
    int warned;
    int unused[{2 * COUNT - 17}];
    int count, count_was_written;
}};

CUDA_CALLABLE_DEVICE bool gpuvec_warp_is_open(gpuvec_record &record, const gpuvec_sink &sink)
{{
#ifdef __CUDACC__
    bool closed = !sink.counters, warns = closed && !atomicExch(&record.warned, 1);
#else
    bool closed = !sink.grow, warns = closed && !record.warned;
    record.warned = closed;
#endif
    if (warns)
        printf("gpuvec.warp: a kernel has used a table that is closed\\n");
    return !closed;
}}

CUDA_CALLABLE_DEVICE int gpuvec_warp_size(unsigned long long table)
{{
    gpuvec_record &record = *reinterpret_cast<gpuvec_record *>(table);

    return gpuvec_warp_is_open(record, record.sink) ? record.count : 0;
}}

CUDA_CALLABLE_DEVICE int gpuvec_warp_claim(unsigned long long table, int rows)
{{
    gpuvec_record &record = *reinterpret_cast<gpuvec_record *>(table);
    const gpuvec_sink sink = record.sink;

    if (!gpuvec_warp_is_open(record, sink) || rows <= 0)
        return rows ? -1 : 0;
#ifdef __CUDACC__
    size_t first = gpuvec_claim_index(sink, rows);

    if (first != GPUVEC_REFUSED)
        atomicAdd(&record.count, rows);
    return static_cast<int>(first);
#else
    if (sink.size + rows > sink.capacity && !sink.grow(sink.size + rows)) {{
        record.sink.refused += rows;
        return -1;
    }}
    record.sink.size += rows;
    record.count += rows;
    return static_cast<int>(sink.size);
#endif
}}

CUDA_CALLABLE_DEVICE int gpuvec_warp_clear(unsigned long long table)
{{
    gpuvec_record &record = *reinterpret_cast<gpuvec_record *>(table);

    if (!gpuvec_warp_is_open(record, record.sink))
        return 0;
#ifdef __CUDACC__
    record.count_was_written |= record.count != gpuvec_sink_size(record.sink);
    gpuvec_sink_truncate(record.sink, 0);
#else
    record.count_was_written |= record.count != record.sink.size;
    record.sink.size = 0;
#endif
    return record.count = 0;
}}
#endif
"""


def snippet(name: str, parameters: str, arguments: str) -> str:
    """The body of a wp.func_native that calls one of those functions.

    Warp takes headers only as an option of each module, and a kernel may be in any. So this closes
    Warp's function, brings the definitions, and opens another for Warp's own brace to close.
    """
    return f"""
    CUDA_CALLABLE_DEVICE int gpuvec_warp_{name}({parameters});
    return gpuvec_warp_{name}({arguments});
}}
{_DEFINITIONS}
inline void gpuvec_warp_after_{name}()
{{
"""
