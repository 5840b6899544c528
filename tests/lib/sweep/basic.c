/* SPDX-License-Identifier: MIT */
/* Steps on devices, sizes and contents. */
#include "sweep.h"

#include <stdio.h>

static gpuvec_status open_and_close(int index)
{
    gpuvec_device *opened = NULL;
    gpuvec_status status = gpuvec_device_open(&opened, index);

    EQUAL(opened == NULL, status != GPUVEC_OK);
    gpuvec_device_close(opened);
    return status;
}

static gpuvec_status open_cpu(struct scene *s)
{
    (void)s;
    return open_and_close(GPUVEC_DEVICE_CPU);
}

static gpuvec_status open_gpu(struct scene *s)
{
    (void)s;
    return open_and_close(1);
}

static gpuvec_status ask_memory(struct scene *s)
{
    return gpuvec_device_memory(device(), s->host, NULL);
}

static gpuvec_status synchronize(struct scene *s)
{
    (void)s;
    return gpuvec_sync(device(), NULL);
}

gpuvec_status create(struct scene *s)
{
    struct recipe recipe = s->recipe;
    char path[64];

    if (recipe.shared) {
        snprintf(path, sizeof path, "%s-extra", recipe.shared);
        recipe.shared = path;
    }
    return s->extra ? GPUVEC_OK : try_array(&s->extra, LONG_ELEMENT, recipe);
}

void make_extra(struct scene *s)
{
    OK(create(s));
    OK(gpuvec_resize(s->extra, 5, NULL));
}

static gpuvec_status destroy_extra(struct scene *s)
{
    gpuvec_status status = gpuvec_destroy(s->extra, NULL);

    if (!status)
        s->extra = NULL;
    return status;
}

static gpuvec_status grow_from_nothing(struct scene *s)
{
    return gpuvec_append(s->extra, s->host, 1, NULL);
}

static void make_empty_extra(struct scene *s)
{
    OK(create(s));
}

static gpuvec_status reserve(struct scene *s)
{
    return gpuvec_reserve(s->v, 5 * WORDS, NULL);
}

static gpuvec_status reserve_many_pieces(struct scene *s)
{
    return gpuvec_reserve(s->v, 9 * GV_GIB / 8, NULL);
}

static gpuvec_status resize(struct scene *s)
{
    return gpuvec_resize(s->v, 5 * WORDS / 2, NULL);
}

gpuvec_status shrink(struct scene *s)
{
    return gpuvec_shrink_to_fit(s->v, NULL);
}

void halve(struct scene *s)
{
    OK(gpuvec_set_size(s->v, WORDS / 2));
}

static gpuvec_status append_host(struct scene *s)
{
    return gpuvec_append(s->v, s->host + 1, 3 * WORDS / 2, NULL);
}

static gpuvec_status append_large(struct scene *s)
{
    return gpuvec_append(s->v, s->host + 1, LARGE_WORDS, NULL);
}

static gpuvec_status append_pinned(struct scene *s)
{
    return gpuvec_append(s->v, gpuvec_data(s->other), 3 * WORDS / 2, NULL);
}

static void fill_capacity(struct scene *s)
{
    OK(gpuvec_resize(s->v, gpuvec_capacity(s->v), NULL));
}

static gpuvec_status append_self(struct scene *s)
{
    return gpuvec_append(s->v, gpuvec_data(s->v), WORDS, NULL);
}

static gpuvec_status write_host(struct scene *s)
{
    return gpuvec_write(s->v, 9, 99, s->host + 1, NULL);
}

static gpuvec_status read_all(struct scene *s)
{
    return gpuvec_read(s->v, 0, gpuvec_size(s->v), s->host, NULL);
}

static void check_what_was_read(struct scene *s)
{
    HOLDS(s->v, s->host, gpuvec_size(s->v));
}

static void grow_large(struct scene *s)
{
    OK(gpuvec_resize(s->v, LARGE_WORDS, NULL));
}

static gpuvec_status fill(struct scene *s)
{
    return gpuvec_fill(s->v, 9, 99, s->host + 1, NULL);
}

static gpuvec_status fill_long(struct scene *s)
{
    return gpuvec_fill(s->extra, 1, 4, s->host + 1, NULL);
}

static gpuvec_status add(struct scene *s)
{
    return gpuvec_add(device(), GPUVEC_U64, at(s->v, 0), at(s->other, 0), at(s->other, 8), 999,
                      NULL);
}

static gpuvec_status sum(struct scene *s)
{
    const void *inputs[] = {at(s->other, 0), at(s->other, 8), at(s->other, 16)};

    return gpuvec_sum(device(), GPUVEC_U64, at(s->v, 0), inputs, 3, 999, NULL);
}

static gpuvec_status add_2d(struct scene *s)
{
    return gpuvec_add_2d(device(), GPUVEC_U64, at(s->v, 0), GPUVEC_ROW_MAJOR, at(s->other, 0),
                         GPUVEC_ROW_MAJOR, at(s->other, 0), GPUVEC_COLUMN_MAJOR, 9, 99, NULL);
}

static gpuvec_status prefetch(struct scene *s)
{
    return gpuvec_private_prefetch(s->v, true, NULL);
}

static gpuvec_status check_pattern(struct scene *s)
{
    return gpuvec_private_pattern_check(device(),
                                        &(struct gpuvec_pattern){gpuvec_data(s->v), 0, WORDS, 0},
                                        &(struct gpuvec_fault){0}, NULL);
}

static gpuvec_status check_shared(struct scene *s)
{
    (void)s;
    return gpuvec_private_shared_check(device(), 0, &(struct gpuvec_shared_report){0});
}

/* Keeps two in three, and all of the first half, which may be published. */
static const unsigned char *mask(void)
{
    static unsigned char bytes[2 * WORDS];

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = i < WORDS / 2 || i % 3;
    return bytes;
}

static gpuvec_status append_if_host(struct scene *s)
{
    return gpuvec_append_if(s->v, s->host, mask(), 2 * WORDS, NULL);
}

static gpuvec_status append_if_self(struct scene *s)
{
    return gpuvec_append_if(s->v, gpuvec_data(s->v), mask(), WORDS, NULL);
}

static gpuvec_status keep_if(struct scene *s)
{
    return gpuvec_keep_if(s->v, mask(), NULL);
}

static gpuvec_status erase_few(struct scene *s)
{
    return gpuvec_erase(s->v, WORDS / 4, 3, NULL);
}

static gpuvec_status erase_most(struct scene *s)
{
    return gpuvec_erase(s->v, WORDS / 4, WORDS / 2, NULL);
}

const struct step basic_steps[] = {
    STEP(open_cpu, .traits = PLAIN | ELSEWHERE),
    STEP(open_gpu, .traits = PLAIN | ONLY_GPU | ELSEWHERE),
    STEP(ask_memory, .traits = PLAIN),
    STEP(synchronize, .traits = PLAIN),
    STEP(create, .traits = EVERY_KIND),
    STEP(destroy_extra, EVERY_KIND, .prepare = make_extra),
    STEP(grow_from_nothing, EVERY_KIND, .prepare = make_empty_extra),
    STEP(reserve, .traits = EVERY_KIND),
    STEP(reserve_many_pieces, .traits = PLAIN | ONLY_GPU),
    STEP(resize, .traits = EVERY_KIND),
    STEP(shrink, EVERY_KIND | MAY_GIVE_BACK, .prepare = halve),
    STEP(shrink, .traits = MAPPED | MAY_GIVE_BACK),
    STEP(append_host, .traits = EVERY_KIND),
    STEP(append_large, .traits = PLAIN | LARGE),
    STEP(append_pinned, .traits = EVERY_KIND),
    STEP(append_self, EVERY_KIND, .prepare = fill_capacity),
    STEP(write_host, .traits = PLAIN | MAY_WRITE),
    STEP(read_all, PLAIN | SPILLING, .finish = check_what_was_read),
    STEP(read_all, PLAIN | LARGE, grow_large, check_what_was_read),
    STEP(fill, .traits = PLAIN),
    STEP(fill_long, PLAIN, .prepare = make_extra),
    STEP(add, .traits = PLAIN),
    STEP(sum, .traits = PLAIN),
    STEP(add_2d, .traits = PLAIN),
    STEP(prefetch, .traits = MANAGED),
    STEP(check_pattern, .traits = PLAIN),
    STEP(check_shared, .traits = PLAIN),
    STEP(append_if_host, .traits = EVERY_KIND),
    STEP(append_if_self, EVERY_KIND, .prepare = fill_capacity),
    STEP(keep_if, .traits = MAPPED | OTHER_MOVING),
    STEP(erase_few, .traits = MAPPED | OTHER_MOVING),
    STEP(erase_most, .traits = PLAIN | SPILLING),
    {0},
};
