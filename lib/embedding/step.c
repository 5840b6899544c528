/* SPDX-License-Identifier: MIT */
/*
 * A step of the optimizer. It takes ids and not rows, and finds the rows itself, so whatever has
 * happened to them since the lookups cannot send a gradient to the wrong one.
 */
#include "embedding/embedding.h"

#include "error.h"
#include "gpuvec-private.h"

#include <float.h>
#include <stdlib.h>

static bool is_within(double value, double limit)
{
    return value >= 0 && value < limit;
}

static gpuvec_status check_settings(const gpuvec_embedding *e, const gpuvec_embedding_settings *s)
{
    if (!is_within(s->rate, FLT_MAX) || !is_within(s->epsilon, FLT_MAX) ||
        !is_within(s->rate_decay, FLT_MAX) || !is_within(s->initial_sum, FLT_MAX) ||
        !(s->max_norm >= 0))
        return gv_fail(GPUVEC_ERR_INVALID,
                       "the optimizer's settings must be finite and not negative");
    if (!is_within(s->beta1, 1) || !is_within(s->beta2, 1))
        return gv_fail(GPUVEC_ERR_INVALID,
                       "the betas must be at least 0 and below 1, and are %g and %g", s->beta1,
                       s->beta2);
    return gv_embedding_check_memory(e, s->rate_on_device, s->rate_on_device != NULL, sizeof(float),
                                     "rates");
}

static gpuvec_status check_gradient(const gpuvec_embedding *e,
                                    const gpuvec_embedding_gradient *given, gpuvec_type type,
                                    struct gv_gradient *gradient)
{
    const struct gv_bags *bags = &gradient->bags;
    gpuvec_status status = gv_embedding_check_batch(e, &given->batch, &gradient->bags);
    size_t lines, width = e->columns.dim, elements = 0;

    if (status)
        return status;
    lines = bags->offsets && !bags->pooling ? bags->id_count : bags->samples;
    if (bags->pooling || !bags->offsets)
        width *= (size_t)bags->features * (bags->pooling ? 1 : bags->length);
    gradient->values = given->values;
    gradient->stride = given->stride ? given->stride : width;
    if (lines && width &&
        (__builtin_mul_overflow(lines - 1, gradient->stride, &elements) ||
         __builtin_add_overflow(elements, width, &elements)))
        return gv_fail(GPUVEC_ERR_INVALID, "a stride of %zu overflows a size", given->stride);
    return gv_embedding_check_memory(e, given->values, elements, gv_type_size(type), "gradients");
}

static gpuvec_status check_gradients(const gpuvec_embedding *e,
                                     const gpuvec_embedding_gradient *given,
                                     struct gv_gradient *checked, struct gv_step *step)
{
    for (size_t i = 0; i < step->gradient_count; i++) {
        gpuvec_status status = check_gradient(e, &given[i], step->type, &checked[i]);

        if (status)
            return status;
        if (checked[i].bags.id_count > GV_EMBEDDING_MAX_IDS - step->id_count)
            return gv_fail(GPUVEC_ERR_INVALID, "a step takes fewer than 2^31 ids");
        step->id_count += checked[i].bags.id_count;
    }
    step->gradients = checked;
    return GPUVEC_OK;
}

static gpuvec_status take_step(gpuvec_embedding *e, const gpuvec_embedding_gradient *gradients,
                               struct gv_step *step, gpuvec_stream stream)
{
    struct gv_gradient *checked = calloc(gv_max(step->gradient_count, 1), sizeof *checked);
    gpuvec_status status;
    bool capturing;

    if (!checked)
        return gv_fail_host_memory();
    status = check_gradients(e, gradients, checked, step);
    if (!status && !step->proxies.used)
        status = gv_embedding_admit(e, &capturing, stream);
    if (!status)
        status = e->ops->step(e, step, stream);
    free(checked);
    return status;
}

gpuvec_status gpuvec_embedding_step(gpuvec_embedding *e, const gpuvec_embedding_gradient *gradients,
                                    size_t count, gpuvec_type type,
                                    const gpuvec_embedding_settings *settings, gpuvec_stream stream)
{
    gpuvec_status status = gv_embedding_check(e, __func__);
    struct gv_step step = {.gradient_count = count, .type = type};

    if (!settings || (count && !gradients))
        return gv_fail_null(settings ? "the list of gradients" : "the structure of settings");
    if (!status)
        status = gv_embedding_check_type(type);
    if (!status)
        status = check_settings(e, settings);
    step.settings = *settings;
    return status ? status : take_step(e, gradients, &step, stream);
}

gpuvec_status gpuvec_private_embedding_sum(gpuvec_embedding *e,
                                           const gpuvec_embedding_gradient *gradients, size_t count,
                                           gpuvec_type type, const uint32_t *places, size_t owners,
                                           float *sums, gpuvec_stream stream)
{
    struct gv_step step = {.gradient_count = count,
                           .type = type,
                           .settings.rate = 1 / (double)owners,
                           .proxies = {true, places, sums}};

    return take_step(e, gradients, &step, stream);
}

gpuvec_status gpuvec_private_embedding_measure(gpuvec_embedding *e,
                                               const gpuvec_embedding_gradient *gradients,
                                               size_t count, double *squares, gpuvec_stream stream)
{
    struct gv_step step = {.gradient_count = count, .type = GPUVEC_F32, .squares = squares};

    return take_step(e, gradients, &step, stream);
}
