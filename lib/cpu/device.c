/* SPDX-License-Identifier: MIT */
#include "cpu/cpu.h"

#include "error.h"
#include "parallel.h"

#include <stdlib.h>
#include <unistd.h>

struct spread {
    size_t bytes;
    void (*work)(void *job, size_t offset, size_t bytes);
    void *job;
};

static void spread_part(void *job, size_t part)
{
    const struct spread *spread = job;
    size_t offset = part * GV_CPU_PART;

    spread->work(spread->job, offset, gv_min(spread->bytes - offset, GV_CPU_PART));
}

void gv_cpu_spread(size_t bytes, void (*work)(void *job, size_t offset, size_t bytes), void *job)
{
    gv_parallel(gv_divide_up(bytes, GV_CPU_PART), bytes / (2 * GV_CPU_PART), spread_part,
                &(struct spread){bytes, work, job});
}

static void cpu_close(gpuvec_device *device)
{
    free(device);
}

static gpuvec_status cpu_idle(gpuvec_device *device, gpuvec_stream stream)
{
    (void)device;
    (void)stream;
    return GPUVEC_OK;
}

static bool cpu_lost(gpuvec_device *device)
{
    (void)device;
    return false;
}

static gpuvec_status cpu_prefetch(gpuvec_device *device, const char *address, size_t bytes,
                                  bool to_device, gpuvec_stream stream)
{
    (void)address;
    (void)bytes;
    (void)to_device;
    return cpu_idle(device, stream);
}

/* The CPU has no multiprocessors, so there is nothing to reach. */
static gpuvec_status cpu_shared_check(gpuvec_device *device, uint64_t seed,
                                      struct gpuvec_shared_report *report)
{
    (void)seed;
    (void)report;
    return cpu_idle(device, NULL);
}

static const struct gv_backend cpu_backend = {
    .close = cpu_close,
    .free_memory = gv_cpu_free_memory,
    .admit = cpu_idle,
    .sync = cpu_idle,
    .lost = cpu_lost,
    .locate = gv_cpu_locate,
    .reserve = gv_cpu_reserve,
    .unreserve = gv_cpu_unreserve,
    .map = gv_cpu_map,
    .unmap = gv_cpu_unmap,
    .trim = gv_cpu_trim,
    .allocate = gv_cpu_allocate,
    .release = gv_cpu_release,
    .prefetch = cpu_prefetch,
    .copy_in = gv_cpu_copy_in,
    .copy_out = gv_cpu_copy_out,
    .fill = gv_cpu_fill,
    .sum = gv_cpu_sum,
    .add_transposed = gv_cpu_add_transposed,
    .pattern_write = gv_cpu_pattern_write,
    .pattern_check = gv_cpu_pattern_check,
    .shared_check = cpu_shared_check,
};

gpuvec_status gv_cpu_open(gpuvec_device **out)
{
    struct gv_cpu *cpu = calloc(1, sizeof *cpu);

    if (!cpu)
        return gv_fail_host_memory();
    cpu->device.backend = &cpu_backend;
    cpu->device.granularity = (size_t)sysconf(_SC_PAGESIZE);
    cpu->device.facts = (struct gpuvec_facts){
        .name = "CPU",
        .memory = gv_cpu_limits("").total,
        .mapping = true,
        .managed = true,
        .concurrent_managed = true,
        .pageable = true,
    };
    *out = &cpu->device;
    return GPUVEC_OK;
}
