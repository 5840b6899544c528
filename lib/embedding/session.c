/* SPDX-License-Identifier: MIT */
/* Keeping the host and a GPU's kernels in step: the open push, the control block, and mishaps. */
#include "embedding/embedding.h"

#include "error.h"

#include <float.h>
#include <stdio.h>

static bool is_pushing(const gpuvec_embedding *e)
{
    return e->dict->keys->channel != NULL;
}

static gpuvec_status send_control(gpuvec_embedding *e, bool pushing, gpuvec_stream stream)
{
    gpuvec_status status;

    e->control.setup.pushing = pushing;
    e->control.size = gv_embedding_size(e);
    status = gpuvec_write(e->control_on_device, 0, offsetof(struct gv_control, mishaps),
                          &e->control, stream);
    if (!status)
        status = e->device->backend->sync(e->device, stream); /* a graph may run on any stream */
    e->control.setup.pushing = pushing && !status;
    return status;
}

/* Whether the device has the host's control block, and the sink of the open push. */
static bool is_running(const gpuvec_embedding *e)
{
    return e->control.setup.pushing;
}

static gpuvec_status run(gpuvec_embedding *e, gpuvec_stream stream)
{
    struct gv_news *news = e->news.for_host;
    gpuvec_dict_sink *sink = &e->control.setup.sink;
    gpuvec_status status = GPUVEC_OK;

    if (is_running(e))
        return GPUVEC_OK;
    if (!is_pushing(e))
        status =
            gpuvec_dict_push_begin(e->dict, e->arrays, gv_embedding_column_count(e), sink, stream);
    if (status)
        return status;
    news->size = gv_embedding_size(e);
    if (!e->options.policy.spills)
        e->outlook.pleaded = false;
    return send_control(e, true, stream);
}

static gpuvec_status report_refusals(const gpuvec_embedding *e, unsigned long long ids,
                                     const char *cause)
{
    size_t most = e->options.policy.max_size;

    return gv_embedding_refuse_ids(
        most && gv_embedding_size(e) == most ? GPUVEC_ERR_FULL : GPUVEC_ERR_NO_MEMORY, ids, cause);
}

/* One kind at a time. While others are left, the news keeps saying so. */
static gpuvec_status report_mishaps(gpuvec_embedding *e, const char *cause)
{
    const struct gv_mishaps *all = &e->control.mishaps;
    struct gv_mishaps *told = &e->reported;
    struct gv_news *news = e->news.for_host;
    gpuvec_status status = GPUVEC_OK;

    if (all->refused_ids != told->refused_ids) {
        status = report_refusals(e, all->refused_ids - told->refused_ids, cause);
        told->refused_ids = all->refused_ids;
    } else if (all->bad_batches != told->bad_batches) {
        status = gv_embedding_refuse_offsets(all->bad_batches - told->bad_batches);
        told->bad_batches = all->bad_batches;
    } else if (all->outdated_steps != told->outdated_steps) {
        status = gv_fail(GPUVEC_ERR_INVALID,
                         "%llu steps were left out, because their graph was captured with another "
                         "kind of optimizer; capture it again",
                         all->outdated_steps - told->outdated_steps);
        told->outdated_steps = all->outdated_steps;
    }
    news->mishap =
        all->bad_batches != told->bad_batches || all->outdated_steps != told->outdated_steps;
    return status;
}

gpuvec_status gv_embedding_settle(gpuvec_embedding *e, const char *caller, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_check(e, caller);
    char cause[GV_MESSAGE_BYTES] = "no push was open";
    struct gv_control seen;

    if (status || !e->device->runs_kernels)
        return status;
    status = run(e, stream);
    if (!status)
        status = gpuvec_dict_push_sync(e->dict, NULL, stream);
    if (status == GPUVEC_ERR_FULL)
        snprintf(cause, sizeof cause, "%s", gpuvec_last_error());
    if (!status || status == GPUVEC_ERR_FULL)
        status = gpuvec_read(e->control_on_device, 0, sizeof seen, &seen, stream);
    if (status)
        return status;
    e->control = seen;
    return report_mishaps(e, cause);
}

gpuvec_status gv_embedding_pause(gpuvec_embedding *e, const char *caller, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_settle(e, caller, stream);

    if (status || !e->device->runs_kernels)
        return status;
    status = send_control(e, false, stream);
    return status ? status : gpuvec_dict_push_end(e->dict, NULL, stream);
}

gpuvec_status gv_embedding_resume(gpuvec_embedding *e, gpuvec_status status, gpuvec_stream stream)
{
    char message[GV_MESSAGE_BYTES];

    if (!e || !e->device->runs_kernels)
        return status;
    snprintf(message, sizeof message, "%s", gpuvec_last_error());
    if (run(e, stream))
        gv_explain("%s", message);
    return status;
}

gpuvec_status gv_embedding_admit(gpuvec_embedding *e, bool *capturing, gpuvec_stream stream)
{
    struct gv_news *news = e->news.for_host;
    gpuvec_status status;

    *capturing = false;
    if (!e->device->runs_kernels)
        return GPUVEC_OK;
    status = e->device->backend->capturing(e->device, stream, capturing);
    if (!status && !*capturing && __atomic_load_n(&news->mishap, __ATOMIC_RELAXED))
        status = gv_embedding_settle(e, __func__, stream);
    e->captured |= *capturing;
    return status ? status : run(e, stream);
}

gpuvec_status gpuvec_embedding_sync(gpuvec_embedding *e, size_t *size,
                                    gpuvec_embedding_progress *progress, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_settle(e, __func__, stream);

    if (!status && size)
        *size = gv_embedding_size(e);
    if (!status && progress)
        *progress =
            (gpuvec_embedding_progress){e->control.setup.seed, e->scale, e->control.steps.in_all,
                                        e->control.steps.of_optimizer};
    return status;
}

gpuvec_status gpuvec_embedding_set_progress(gpuvec_embedding *e,
                                            const gpuvec_embedding_progress *progress,
                                            gpuvec_stream stream)
{
    gpuvec_status status;

    if (!progress)
        return gv_fail_null("the progress");
    if (!(progress->scale >= 0 && progress->scale <= FLT_MAX))
        return gv_fail(GPUVEC_ERR_INVALID, "the scale must be finite and not negative, and is %g",
                       progress->scale);
    if (progress->steps >= INT64_MAX || progress->optimizer_steps >= INT64_MAX)
        return gv_fail(GPUVEC_ERR_INVALID, "a count of steps must be below 2^63 - 1");
    status = gv_embedding_pause(e, __func__, stream);
    if (!status) {
        e->scale = progress->scale;
        e->control.setup.scale = (float)progress->scale;
        e->control.setup.seed = progress->seed;
        e->control.steps = (struct gv_steps){progress->steps, progress->optimizer_steps};
    }
    return gv_embedding_resume(e, status, stream);
}
