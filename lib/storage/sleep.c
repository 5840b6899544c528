/* SPDX-License-Identifier: MIT */
/* Suspending and resuming. Kept contents wait in ordinary memory, as pinning takes far longer. */
#include "storage/mapped.h"

#include "error.h"
#include "host.h"
#include "sizes.h"

#include <sys/mman.h>

void gv_mapped_free_saved(struct gv_mapped *mapped)
{
    if (mapped->saved)
        munmap(mapped->saved, mapped->restore);
    mapped->saved = NULL;
}

static gpuvec_status save(struct gv_mapped *mapped, gpuvec_stream stream)
{
    gpuvec_device *device = mapped->store.device;
    gpuvec_status status = gv_host_afford(mapped->restore, "keep the contents");
    void *saved;

    if (status)
        return status;
    saved = mmap(NULL, mapped->restore, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (saved == MAP_FAILED)
        return gv_fail_host_memory();
    madvise(saved, mapped->restore, MADV_HUGEPAGE); /* faults would take longer than the copy */
    mapped->saved = saved;
    status = device->backend->copy_out(device, saved, GV_PLACE_PAGEABLE, mapped->store.data,
                                       mapped->restore, stream);
    if (status)
        gv_mapped_free_saved(mapped);
    return status;
}

gpuvec_status gv_mapped_suspend(struct gv_store *store, gpuvec_contents contents, size_t bytes,
                                gpuvec_stream stream)
{
    struct gv_mapped *mapped = gv_mapped(store);
    gpuvec_status status = GPUVEC_OK;

    /* Contents that are in the host's memory already stay where they are, if they are to be kept.
     */
    mapped->missing = store->usable;
    if (contents == GPUVEC_KEEP)
        mapped->missing = store->device->runs_kernels ? store->usable - mapped->range->spilled : 0;
    mapped->restore = gv_min(bytes, mapped->missing);
    if (contents == GPUVEC_KEEP && mapped->restore)
        status = save(mapped, stream);
    if (!status)
        gv_range_drop(mapped->range, 0, mapped->missing);
    return status;
}

static gpuvec_status restore(const struct gv_mapped *mapped, gpuvec_stream stream)
{
    gpuvec_device *device = mapped->store.device;
    gpuvec_status status, waited;

    if (mapped->saved)
        status = device->backend->copy_in(device, mapped->store.data, mapped->saved,
                                          GV_PLACE_PAGEABLE, mapped->restore, stream);
    else
        status = gv_device_zero(device, mapped->store.data, mapped->restore, stream);
    /* After a failure too, since part of the work may be queued. */
    waited = device->backend->sync(device, stream);
    return status ? status : waited;
}

gpuvec_status gv_mapped_resume(struct gv_store *store, gpuvec_stream stream)
{
    struct gv_mapped *mapped = gv_mapped(store);
    gpuvec_status status = gv_range_mend(mapped->range);

    if (!status && mapped->missing)
        status = gv_mapped_place(mapped, 0, mapped->missing, GV_NEED_MAY_WAIT);
    if (status)
        return status;
    if (mapped->restore)
        status = restore(mapped, stream);
    if (status) {
        gv_range_drop(mapped->range, 0, mapped->missing);
        return status;
    }
    gv_mapped_free_saved(mapped);
    mapped->missing = mapped->restore = 0;
    return gv_mapped_bring_home(mapped, stream);
}
