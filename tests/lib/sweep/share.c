/* SPDX-License-Identifier: MIT */
/* Steps that share an array. Its reader is in this process, so the fault reaches both ends. */
#include "sweep.h"

#define PATIENCE_MS 60000

static gpuvec_status publish(struct scene *s)
{
    gpuvec_status status = gpuvec_publish(s->v, NULL);

    if (!status)
        s->published = gpuvec_size(s->v);
    return status;
}

static gpuvec_status follow(struct scene *s)
{
    return gpuvec_follow(s->reader, s->published, PATIENCE_MS);
}

void share_scene(struct scene *s)
{
    OK(gpuvec_set_size(s->v, WORDS / 4));
    OK(publish(s));
    OK(gpuvec_set_size(s->v, WORDS));
    OK(gpuvec_attach(&s->reader, device(), s->recipe.shared));
    OK(follow(s));
}

/* Whatever failed before, the reader gets all that the array has now. */
void check_reader(struct scene *s)
{
    size_t size = gpuvec_size(s->v);
    unsigned char *words = zero_bytes(8 * size);

    OK(publish(s));
    OK(follow(s));
    OK(gpuvec_read(s->v, 0, size, words, NULL));
    HOLDS(s->reader, words, size);
    free(words);
}

static void grow_by_a_piece(struct scene *s)
{
    OK(gpuvec_resize(s->v, 3 * WORDS, NULL));
}

/* The threads of both ends meet the fault meanwhile. One that lasts may keep the reader waiting. */
static gpuvec_status publish_and_follow(struct scene *s)
{
    gpuvec_status status = publish(s);

    return status ? status : gpuvec_follow(s->reader, s->published, 10);
}

static void detach(struct scene *s)
{
    grow_by_a_piece(s);
    check_reader(s);
    destroy(s->reader);
    s->reader = NULL;
}

static gpuvec_status attach(struct scene *s)
{
    return gpuvec_attach(&s->reader, device(), s->recipe.shared);
}

static void open_peer(struct scene *s)
{
    OK(gpuvec_device_open(&s->peer, 1));
}

static gpuvec_status grant(struct scene *s)
{
    return gpuvec_grant(s->v, s->peer);
}

static void make_grant(struct scene *s)
{
    open_peer(s);
    OK(grant(s));
}

static void grant_and_halve(struct scene *s)
{
    make_grant(s);
    halve(s);
}

static void grant_and_sleep(struct scene *s)
{
    make_grant(s);
    OK(gpuvec_suspend(s->v, GPUVEC_KEEP, NULL));
}

static gpuvec_status grow(struct scene *s)
{
    return gpuvec_resize(s->v, 3 * WORDS, NULL);
}

static gpuvec_status resume(struct scene *s)
{
    return gpuvec_resume(s->v, NULL);
}

static void double_from_the_peer(struct scene *s)
{
    void *data = gpuvec_data(s->v);

    OK(gpuvec_sync(device(), NULL));
    OK(gpuvec_add(s->peer, GPUVEC_U64, data, data, data, gpuvec_size(s->v), NULL));
    OK(gpuvec_sync(s->peer, NULL));
}

const struct step share_steps[] = {
    STEP(publish_and_follow, SHARED, .prepare = grow_by_a_piece),
    STEP(attach, SHARED | TWO_ENDS, .prepare = detach),
    STEP(grant, MAPPED | ONLY_GPU | ELSEWHERE, open_peer, double_from_the_peer),
    STEP(grow, MAPPED | ONLY_GPU, make_grant, double_from_the_peer),
    STEP(shrink, MAPPED | ONLY_GPU | MAY_GIVE_BACK, grant_and_halve, double_from_the_peer),
    STEP(resume, UNSHARED | ONLY_GPU, grant_and_sleep, double_from_the_peer),
    {0},
};
