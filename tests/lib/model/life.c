/* SPDX-License-Identifier: MIT */
/* The operations that make an array, end it, or move its memory. */
#include "model.h"

#include <stdio.h>

static void resume(struct run *run, struct model *m)
{
    OK(gpuvec_resume(m->v, m->stream));
    m->state = AWAKE;
    compare(run, m, 0, m->size);
}

static void suspend(struct run *run, struct model *m)
{
    gpuvec_contents contents = random_below(4) ? GPUVEC_KEEP : GPUVEC_DISCARD;
    gpuvec_status status = gpuvec_suspend(m->v, contents, m->stream);

    (void)run;
    FAILS(status, m->published    ? GPUVEC_ERR_INVALID
                  : m->first_data ? GPUVEC_OK
                                  : GPUVEC_ERR_UNSUPPORTED);
    if (status || m->state == ASLEEP)
        return;
    m->state = ASLEEP;
    m->defined = m->size;
    if (contents == GPUVEC_DISCARD) {
        memset(m->bytes, 0, m->size * m->element_size);
        EQUAL(gpuvec_bytes_held(m->v), 0);
    } else if (target != CPU) {
        EQUAL(gpuvec_bytes_held(m->v), gpuvec_bytes_spilled(m->v));
    }
}

/* Without a wait, work on the array is still queued as its memory goes to the next one. */
void retire(struct run *run, struct model *m)
{
    bool waits = random_below(3) == 0;
    size_t count = m->size - m->published;

    if (m->state == PUSHING)
        end_push(run, m);
    if (m->state == AWAKE) {
        compare(run, m, 0, m->size);
        OK(gpuvec_fill(m->v, m->published, count, noise(run), m->stream));
    }
    OK((waits ? gpuvec_destroy : gpuvec_destroy_async)(m->v, m->stream));
    if (m->reader)
        retire_reader(run, m);
}

static void choose_memory(struct run *run, struct model *m)
{
    const size_t device_bytes[] = {0, 1, 1, 2, SIZE_MAX};
    size_t granules = device_bytes[random_below(GV_LENGTH(device_bytes))];
    size_t choice = random_below(8);

    m->recipe.compressible = choice < 3;
    if (choice >= 2 && choice < 5) {
        m->recipe.device_bytes = granules == SIZE_MAX ? granules : granules * device()->granularity;
        m->recipe.host_bytes = 16 * LIMIT;
    } else if (choice == 0 || choice == 5) {
        snprintf(m->path, sizeof m->path, "%s/%td", run->folder, m - run->models);
        m->recipe.shared = m->path;
    }
}

void renew(struct run *run, struct model *m)
{
    static const size_t sizes[] = {1, 2, 3, 4, 8, 12, 16, 129, 4099};
    static const double factors[] = {0, 0, 1.1, 2}, thresholds[] = {1, 1, 0.5, 0.9};

    if (m->v)
        retire(run, m);
    *m = (struct model){.stream = m->stream,
                        .recipe = kinds[random_below(3) ? 0 : random_below(KIND_COUNT)].recipe,
                        .element_size = sizes[random_below(GV_LENGTH(sizes))],
                        .bytes = m->bytes,
                        .state = AWAKE};
    m->recipe.factor = factors[random_below(4)];
    m->recipe.threshold = thresholds[random_below(4)];
    m->recipe.max_size = random_below(4) ? 0 : 1 + random_below(200000 / m->element_size);
    if (m->recipe.storage == GPUVEC_STORAGE_MAPPED)
        choose_memory(run, m);
    m->v = new_array(m->element_size, m->recipe);
    m->first_data = gpuvec_data(m->v);
}

static void trim(struct run *run, struct model *m)
{
    (void)run;
    (void)m;
    OK(gpuvec_device_trim(device()));
}

static void change_stream(struct run *run, struct model *m)
{
    OK(gpuvec_sync(device(), m->stream));
    m->stream = run->streams[random_below(GV_LENGTH(run->streams))];
}

const struct operation life_operations[] = {
    OPERATION(renew, 4, ANY_STATE, EVERY_KIND),
    OPERATION(suspend, 8, AWAKE | ASLEEP, EVERY_KIND),
    OPERATION(resume, 1, AWAKE, 0),
    OPERATION(resume, 100, ASLEEP, UNSHARED),
    OPERATION(trim, 1, ANY_STATE, 0),
    OPERATION(change_stream, 15, AWAKE | ASLEEP, 0),
    {0},
};
