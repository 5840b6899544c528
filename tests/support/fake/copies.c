/* SPDX-License-Identifier: MIT */
/* Queued copies and fills of bytes. */
#include "internal.h"

static void copy(const struct work *work)
{
    size_t bytes = work->ranges[0].bytes;
    char chunk[CHUNK];

    for (size_t done = 0; done < bytes; done += CHUNK) {
        load(NULL, chunk, work->ranges[1].start + done, gv_min(bytes - done, CHUNK));
        store(NULL, (char *)work->ranges[0].start + done, chunk, gv_min(bytes - done, CHUNK));
    }
}

CUresult serve_MemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CALL_OR_FAIL(IN_CONTEXT);
    struct work work = {.run = copy,
                        .name = "a copy",
                        .ranges = {{pointer_to(to), bytes}, {pointer_to(from), bytes}},
                        .range_count = 2};

    RULE(!gv_overlap(pointer_to(to), bytes, pointer_to(from), bytes), "the ranges overlap");
    verdict = submit(stream, &work);
    /* The driver is done with pageable memory on return. */
    if (!verdict && (!region_at(pointer_to(to)) || !region_at(pointer_to(from))))
        verdict = wait_for(stream);
    return verdict;
}

static void set_bytes(const struct work *work)
{
    size_t bytes = work->ranges[0].bytes;
    char chunk[CHUNK];

    memset(chunk, work->arguments.value, gv_min(bytes, CHUNK));
    for (size_t done = 0; done < bytes; done += CHUNK)
        store(work->stream.gpu, (char *)work->ranges[0].start + done, chunk,
              gv_min(bytes - done, CHUNK));
}

CUresult serve_MemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    CALL_OR_FAIL(IN_CONTEXT);
    return submit(stream, &(struct work){.run = set_bytes,
                                         .name = "a fill",
                                         .ranges = {{pointer_to(to), bytes}},
                                         .range_count = 1,
                                         .arguments.value = value});
}
