/* SPDX-License-Identifier: MIT */
#include "cpu/cpu.h"

#include "error.h"
#include "host.h"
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

static gpuvec_status cpu_all_idle(gpuvec_device *device)
{
    return cpu_idle(device, NULL);
}

static bool cpu_never(gpuvec_device *device)
{
    (void)device;
    return false;
}

static gpuvec_status cpu_capturing(gpuvec_device *device, gpuvec_stream stream, bool *capturing)
{
    *capturing = false;
    return cpu_idle(device, stream);
}

static gpuvec_status cpu_reaches(gpuvec_device *device, int index, bool *reaches)
{
    *reaches = index == device->index;
    return GPUVEC_OK;
}

/* All work is over when its call returns, so every event has passed. */
static gpuvec_status cpu_event_create(gpuvec_device *device, bool sleeps, gv_event *event)
{
    (void)sleeps;
    *event = (gv_event)device;
    return GPUVEC_OK;
}

static gpuvec_status cpu_event_passed(gpuvec_device *device, gv_event event)
{
    (void)event;
    return cpu_all_idle(device);
}

static void cpu_event_destroy(gpuvec_device *device, gv_event event)
{
    cpu_event_passed(device, event);
}

static gpuvec_status cpu_event_record(gpuvec_device *device, gv_event event, gpuvec_stream stream)
{
    (void)stream;
    return cpu_event_passed(device, event);
}

static gpuvec_status cpu_event_query(gpuvec_device *device, gv_event event, bool *passed)
{
    *passed = true;
    return cpu_event_passed(device, event);
}

static gpuvec_status cpu_stream_wait(gpuvec_device *device, gpuvec_stream stream, gv_event event)
{
    return cpu_event_record(device, event, stream);
}

static gpuvec_status cpu_prefetch(gpuvec_device *device, const char *address, size_t bytes,
                                  bool to_device, gpuvec_stream stream)
{
    (void)address;
    (void)bytes;
    (void)to_device;
    return cpu_idle(device, stream);
}

static const struct gv_backend cpu_backend = {
    .close = cpu_close,
    .free_memory = gv_cpu_free_memory,
    .capturing = cpu_capturing,
    .admit = cpu_idle,
    .sync = cpu_idle,
    .sync_all = cpu_all_idle,
    .lost = cpu_never,
    .was_reset = cpu_never,
    .locate = gv_cpu_locate,
    .reaches = cpu_reaches,
    .event_create = cpu_event_create,
    .event_destroy = cpu_event_destroy,
    .event_record = cpu_event_record,
    .event_record_all = cpu_event_passed,
    .event_query = cpu_event_query,
    .event_wait = cpu_event_passed,
    .stream_wait = cpu_stream_wait,
    .reserve = gv_cpu_reserve,
    .unreserve = gv_cpu_unreserve,
    .create = gv_cpu_create,
    .attach = gv_cpu_attach,
    .detach = gv_cpu_let_go,
    .release = gv_cpu_let_go,
    .cut = gv_cpu_cut,
    .export_piece = gv_cpu_export,
    .import_piece = gv_cpu_import,
    .allocate = gv_cpu_allocate,
    .deallocate = gv_cpu_deallocate,
    .prefetch = cpu_prefetch,
    .copy_in = gv_cpu_copy_in,
    .copy_out = gv_cpu_copy_out,
    .fill = gv_cpu_fill,
};

gpuvec_status gv_cpu_open(gpuvec_device **out)
{
    struct gv_cpu *cpu = calloc(1, sizeof *cpu);

    if (!cpu)
        return gv_fail_host_memory();
    cpu->device.backend = &cpu_backend;
    cpu->device.ops = &gv_cpu_ops;
    cpu->device.granularity = (size_t)sysconf(_SC_PAGESIZE);
    cpu->device.facts = (struct gpuvec_facts){
        .name = "CPU",
        .memory = gv_host_limits("").total,
        .mapping = true,
        .managed = true,
        .concurrent_managed = true,
        .pageable = true,
    };
    *out = &cpu->device;
    return GPUVEC_OK;
}
