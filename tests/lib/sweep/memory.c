/* SPDX-License-Identifier: MIT */
/* Steps that suspend an array, or destroy one without a wait. */
#include "sweep.h"

static gpuvec_status suspend_keeping(struct scene *s)
{
    return gpuvec_suspend(s->v, GPUVEC_KEEP, NULL);
}

static gpuvec_status suspend_discarding(struct scene *s)
{
    return gpuvec_suspend(s->v, GPUVEC_DISCARD, NULL);
}

static gpuvec_status resume(struct scene *s)
{
    return gpuvec_resume(s->v, NULL);
}

static void wake(struct scene *s)
{
    OK(resume(s));
}

static void sleep_keeping(struct scene *s)
{
    OK(suspend_keeping(s));
}

static void sleep_discarding(struct scene *s)
{
    OK(suspend_discarding(s));
}

static void sleep_large(struct scene *s)
{
    OK(gpuvec_resize(s->v, LARGE_WORDS, NULL));
    sleep_keeping(s);
}

/* Resuming has put all of it in one piece. */
static void wake_and_halve(struct scene *s)
{
    sleep_keeping(s);
    wake(s);
    halve(s);
}

/* The array wakes on a full card, and so on the host, and sleeps again until there is room. */
static void sleep_away_from_home(struct scene *s)
{
    gpuvec *hog = new_mapped(1);

    sleep_keeping(s);
    OK(gpuvec_reserve(hog, free_memory() - GV_MIB, NULL));
    wake(s);
    EQUAL(gpuvec_bytes_spilled(s->v), gpuvec_bytes_held(s->v));
    sleep_keeping(s);
    destroy(hog);
}

static gpuvec_status destroy_async(struct scene *s)
{
    gpuvec_status status = gpuvec_destroy_async(s->extra, NULL);

    if (!status)
        s->extra = NULL;
    return status;
}

static void make_sleeping_extra(struct scene *s)
{
    make_extra(s);
    OK(gpuvec_suspend(s->extra, GPUVEC_KEEP, NULL));
}

/* The work that zeroed it is still queued. */
static void defer_extra(struct scene *s)
{
    make_extra(s);
    OK(destroy_async(s));
}

static void cache_extra(struct scene *s)
{
    defer_extra(s);
    OK(gpuvec_sync(device(), NULL));
}

static void take_from_the_cache(struct scene *s)
{
    cache_extra(s);
    OK(create(s));
}

static gpuvec_status grow_past_the_cached(struct scene *s)
{
    return gpuvec_append(s->extra, s->host, 18, NULL);
}

static void check_extra(struct scene *s)
{
    HOLDS(s->extra, s->host, 18);
}

static gpuvec_status trim(struct scene *s)
{
    (void)s;
    return gpuvec_device_trim(device());
}

/* Only the cache stands between the array and its growth. */
static void fill_the_card_beside_the_cache(struct scene *s)
{
    gpuvec *cached = new_mapped(1);

    OK(gpuvec_reserve(cached, 4 * GV_MIB, NULL));
    s->extra = new_mapped(1);
    OK(gpuvec_reserve(s->extra, free_memory(), NULL));
    OK(gpuvec_destroy_async(cached, NULL));
}

static gpuvec_status grow_into_the_cache(struct scene *s)
{
    return gpuvec_resize(s->v, 5 * WORDS, NULL);
}

const struct step memory_steps[] = {
    STEP(suspend_keeping, UNSHARED, .finish = wake),
    STEP(suspend_discarding, UNSHARED, .finish = wake),
    STEP(resume, UNSHARED, .prepare = sleep_keeping),
    STEP(resume, UNSHARED, .prepare = sleep_discarding),
    STEP(resume, PLAIN | LARGE, .prepare = sleep_large),
    STEP(resume, SPILLING | ONLY_GPU, .prepare = sleep_away_from_home),
    STEP(shrink, UNSHARED | MAY_GIVE_BACK, .prepare = wake_and_halve),
    STEP(destroy_async, EVERY_KIND, .prepare = make_extra),
    STEP(destroy_async, UNSHARED, .prepare = make_sleeping_extra),
    STEP(create, PLAIN | COMPRESSIBLE, .prepare = cache_extra),
    STEP(grow_past_the_cached, PLAIN | COMPRESSIBLE, take_from_the_cache, check_extra),
    STEP(trim, EVERY_KIND, .prepare = defer_extra),
    STEP(grow_into_the_cache, PLAIN | ONLY_GPU | FULL_CARD,
         .prepare = fill_the_card_beside_the_cache),
    {0},
};
