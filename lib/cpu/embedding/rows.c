/* SPDX-License-Identifier: MIT */
/* Starting, copying and choosing rows, and the table of all the operations. */
#include "cpu/embedding/embedding.h"

#include "parallel.h"

#include <string.h>

#define THREAD_SHARE ((size_t)1 << 19) /* the numbers with which a thread pays for itself */

struct runs {
    size_t count;
    void (*work)(const void *job, size_t first, size_t end);
    const void *job;
};

static void do_run(void *job, size_t run)
{
    const struct runs *runs = job;

    runs->work(runs->job, run * GV_RUN, gv_min((run + 1) * GV_RUN, runs->count));
}

void gv_cpu_in_runs(const gpuvec_embedding *e, size_t count, size_t vectors,
                    void (*work)(const void *job, size_t first, size_t end), const void *job)
{
    gv_parallel(gv_divide_up(count, GV_RUN), vectors * e->columns.pitch / THREAD_SHARE, do_run,
                &(struct runs){count, work, job});
}

struct starting {
    const gpuvec_embedding *e;
    size_t first_row;
};

static void start_run(const void *job, size_t first, size_t end)
{
    const struct starting *starting = job;
    const struct gv_columns *columns = &starting->e->columns;
    const struct gv_control *control = &starting->e->control;
    size_t state_pitch = gv_state_pitch(control->setup.optimizer, columns->pitch);

    for (size_t row = starting->first_row + first; row < starting->first_row + end; row++) {
        uint64_t hash = gv_row_hash(control->setup.seed, columns->keys[row]);
        float *vector = columns->vectors + row * columns->pitch;

        for (uint32_t place = 0; place < columns->dim; place++)
            vector[place] = gv_first_value(hash, place, control->setup.scale);
        if (state_pitch)
            memset(control->setup.state + row * state_pitch, 0, state_pitch * sizeof(float));
        columns->changed[row] = control->steps.in_all + 1;
    }
}

static gpuvec_status start_rows(gpuvec_embedding *e, size_t first, size_t end, gpuvec_stream stream)
{
    (void)stream;
    gv_cpu_in_runs(e, end - first, end - first, start_run, &(struct starting){e, first});
    return GPUVEC_OK;
}

static void transfer_run(const void *job, size_t first, size_t end)
{
    const struct gv_transfer *t = job;
    size_t bytes = t->width * sizeof *t->values;

    for (size_t part = first * t->parts; part < end * t->parts; part++) {
        int64_t row = t->rows[part / t->parts];
        size_t place = ((size_t)row * t->parts + part % t->parts) * t->pitch;
        uint32_t *values = t->values + part * t->width;

        if (row < 0)
            memset(values, 0, bytes);
        else if (t->writes)
            memcpy(t->column + place, values, bytes);
        else
            memcpy(values, t->column + place, bytes);
        if (row >= 0 && t->writes && t->changed)
            t->changed[row] = t->step;
    }
}

static gpuvec_status transfer_rows(gpuvec_embedding *e, const struct gv_transfer *transfer,
                                   gpuvec_stream stream)
{
    (void)stream;
    gv_cpu_in_runs(e, transfer->count, transfer->count, transfer_run, transfer);
    return GPUVEC_OK;
}

static gpuvec_status choose_rows(gpuvec_embedding *e, const struct gv_choice *choice,
                                 gpuvec_stream stream)
{
    size_t found = 0;

    (void)stream;
    for (size_t row = choice->first_row; row < choice->first_row + choice->row_count; row++) {
        if (gv_is_chosen(choice, &e->columns, row) && found++ < choice->room)
            choice->keys[found - 1] = e->columns.keys[row];
    }
    *choice->found = found;
    return GPUVEC_OK;
}

const struct gv_embedding_ops gv_cpu_embedding_ops = {
    .look_up = gv_cpu_look_up,
    .step = gv_cpu_step,
    .route = gv_cpu_route,
    .start = start_rows,
    .transfer = transfer_rows,
    .choose = choose_rows,
};
