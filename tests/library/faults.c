/* SPDX-License-Identifier: MIT */
#include "faults.h"

#include "error.h"

#define WORDS ((size_t)20000)
#define LARGE_WORDS (GV_MIB + 1) /* enough for threads to copy */
#define LONG_ELEMENT 5000

/* The array under test has WORDS words, in several pieces if it is mapped, and room for more. */
struct scene {
    struct recipe recipe;
    gpuvec *v;
    gpuvec *other; /* in pinned memory */
    gpuvec *extra; /* that a step makes or uses up */
    uint64_t *host;
};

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

static gpuvec_status create(struct scene *s)
{
    return s->extra ? GPUVEC_OK : try_array(&s->extra, LONG_ELEMENT, s->recipe);
}

static void make_extra(struct scene *s)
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

static gpuvec_status shrink(struct scene *s)
{
    return gpuvec_shrink_to_fit(s->v, NULL);
}

static void halve(struct scene *s)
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

static gpuvec_status begin_push(struct scene *s)
{
    return gpuvec_push_begin(s->v, &(gpuvec_sink){0}, NULL);
}

static void open_push(struct scene *s)
{
    OK(begin_push(s));
}

static gpuvec_status end_push(struct scene *s)
{
    return gpuvec_push_end(s->v, NULL, NULL);
}

enum {
    ONLY_MAPPED = 1,
    ONLY_MANAGED = 2,
    ONLY_GPU = 4,
    LARGE = 8,
    MAY_WRITE = 16,     /* the copy may be done when the wait for it fails */
    MAY_GIVE_BACK = 32, /* spare pieces, to make room on a full card */
    ELSEWHERE = 64      /* it does not use the array's device */
};

#define STEP(run, prepare, traits) \
    { \
#run, run, prepare, traits \
    }

static const struct step {
    const char *name;
    gpuvec_status (*run)(struct scene *s);
    void (*prepare)(struct scene *s);
    unsigned traits;
} steps[] = {
    STEP(open_cpu, NULL, ONLY_MAPPED | ELSEWHERE),
    STEP(open_gpu, NULL, ONLY_MAPPED | ONLY_GPU | ELSEWHERE),
    STEP(ask_memory, NULL, ONLY_MAPPED),
    STEP(synchronize, NULL, ONLY_MAPPED),
    STEP(create, NULL, 0),
    STEP(destroy_extra, make_extra, 0),
    STEP(grow_from_nothing, make_empty_extra, 0),
    STEP(reserve, NULL, 0),
    STEP(reserve_many_pieces, NULL, ONLY_MAPPED | ONLY_GPU),
    STEP(resize, NULL, 0),
    STEP(shrink, halve, MAY_GIVE_BACK),
    STEP(append_host, NULL, 0),
    STEP(append_large, NULL, ONLY_MAPPED | LARGE),
    STEP(append_pinned, NULL, 0),
    STEP(append_self, fill_capacity, 0),
    STEP(write_host, NULL, ONLY_MAPPED | MAY_WRITE),
    STEP(read_all, NULL, ONLY_MAPPED),
    STEP(read_all, grow_large, ONLY_MAPPED | LARGE),
    STEP(fill, NULL, ONLY_MAPPED),
    STEP(fill_long, make_extra, ONLY_MAPPED),
    STEP(add, NULL, ONLY_MAPPED),
    STEP(sum, NULL, ONLY_MAPPED),
    STEP(add_2d, NULL, ONLY_MAPPED),
    STEP(prefetch, NULL, ONLY_MANAGED),
    STEP(check_pattern, NULL, ONLY_MAPPED),
    STEP(check_shared, NULL, ONLY_MAPPED),
    STEP(begin_push, NULL, ONLY_GPU),
    STEP(end_push, open_push, ONLY_GPU),
};

/* Patterns need no pinned buffer, so the step under test is the first to ask for one. */
static gpuvec *new_words(struct recipe recipe, size_t count, uint64_t seed)
{
    gpuvec *v = new_array(sizeof(uint64_t), recipe);

    OK(gpuvec_resize(v, count, NULL));
    OK(gpuvec_reserve(v, 2 * WORDS, NULL));
    OK(gpuvec_private_pattern_write(
        device(), &(struct gpuvec_pattern){gpuvec_data(v), 0, count, seed}, NULL));
    return v;
}

static size_t host_words(const struct step *step)
{
    return step->traits & LARGE ? LARGE_WORDS + 1 : 2 * WORDS;
}

static struct scene open_scene(const struct step *step, struct recipe recipe)
{
    struct scene s = {.recipe = recipe, .host = (uint64_t *)zero_bytes(8 * host_words(step))};

    for (size_t i = 0; i < host_words(step); i += 61)
        s.host[i + 1 < host_words(step) ? i + 1 : i] = i + 1;
    s.v = new_words(recipe, WORDS, 0);
    s.other = new_words((struct recipe){.pinned = true}, 2 * WORDS, 2);
    if (step->prepare)
        step->prepare(&s);
    return s;
}

static void close_scene(struct scene *s)
{
    if (s->v->channel)
        gpuvec_push_end(s->v, NULL, NULL);
    destroy(s->extra);
    destroy(s->other);
    destroy(s->v);
    close_device();
    free(s->host);
}

/* What a scene is like without a fault. */
struct snapshot {
    size_t size;
    uint64_t *words;
    uint64_t *host;
};

static struct snapshot take_snapshot(const struct scene *s, const struct step *step)
{
    size_t size = gpuvec_size(s->v), host_bytes = 8 * host_words(step);
    struct snapshot shot = {size, (uint64_t *)zero_bytes(8 * size),
                            memcpy(zero_bytes(host_bytes), s->host, host_bytes)};

    OK(gpuvec_read(s->v, 0, size, shot.words, NULL));
    return shot;
}

static void free_snapshot(struct snapshot *shot)
{
    free(shot->words);
    free(shot->host);
}

struct trial {
    const struct fault *fault;
    const struct step *step;
    const struct kind *kind;
    struct snapshot before, after;
};

static void check_unchanged(const struct trial *t, const struct scene *s, struct outline outline)
{
    struct snapshot now = take_snapshot(s, t->step);

    if (t->step->traits & MAY_GIVE_BACK && t->fault->status == GPUVEC_ERR_NO_MEMORY) {
        AT_MOST(8 * gpuvec_capacity(s->v), gpuvec_bytes_held(s->v));
        outline.capacity = gpuvec_capacity(s->v);
        outline.held = gpuvec_bytes_held(s->v);
    }
    UNCHANGED(s->v, outline);
    if (!(t->step->traits & MAY_WRITE) || memcmp(now.words, t->after.words, 8 * now.size) != 0)
        SAME_BYTES(now.words, t->before.words, 8 * now.size);
    free_snapshot(&now);
}

/* Returns whether the step made an nth call at all. */
static bool fail_nth(const struct trial *t, size_t nth)
{
    size_t objects = t->fault->live_objects(), on_host = host_objects();
    struct scene s = open_scene(t->step, t->kind->recipe);
    struct outline outline = outline_of(s.v);
    const char *call;
    gpuvec_status status;

    gv_explain("nothing");
    t->fault->arm(nth, t->fault->persistent, t->fault->result);
    status = t->step->run(&s);
    call = t->fault->failed_call();
    note("%s, %s: call %zu, %s, fails with %d%s", t->step->name, t->kind->name, nth,
         call ? call : "none", t->fault->result, t->fault->persistent ? " for good" : "");
    t->fault->arm(0, false, 0);

    if (status) {
        FAILS(status, call ? t->fault->status : GPUVEC_OK);
        SAYS(t->fault->words);
        TRUE(strcmp(gpuvec_last_error(), "nothing") != 0);
    }
    if (call && t->fault->fatal) {
        if (!(t->step->traits & ELSEWHERE))
            FAILS(gpuvec_sync(device(), NULL), GPUVEC_ERR_DRIVER);
    } else {
        if (status) {
            check_unchanged(t, &s, outline);
            OK(t->step->run(&s));
        }
        HOLDS(s.v, t->after.words, t->after.size);
        if (t->step->run == read_all)
            SAME_BYTES(s.host, t->after.host, 8 * t->after.size);
    }
    close_scene(&s);
    EQUAL(t->fault->live_objects(), objects);
    EQUAL(host_objects(), on_host);
    return call != NULL;
}

static bool applies(const struct step *step, const struct kind *kind)
{
    return !(step->traits & ONLY_MAPPED && kind != kinds) &&
           !(step->traits & ONLY_MANAGED && kind->recipe.storage < GPUVEC_STORAGE_MANAGED) &&
           !(step->traits & ONLY_GPU && target == CPU);
}

void sweep(const struct fault *fault)
{
    size_t failures = 0;

    setenv("GPUVEC_FAKE_GPUS", "2", 1);
    setenv("GPUVEC_FAKE_MEMORY", "10G", 1);
    setenv("GPUVEC_FAKE_GRANULARITY", "16K", 1);
    for (const struct step *step = steps; step < steps + GV_LENGTH(steps); step++) {
        EACH_KIND (kind) {
            struct trial trial = {.fault = fault, .step = step, .kind = kind};
            struct scene s;

            if (!applies(step, kind))
                continue;
            s = open_scene(step, kind->recipe);
            trial.before = take_snapshot(&s, step);
            OK(step->run(&s));
            trial.after = take_snapshot(&s, step);
            close_scene(&s);
            for (size_t nth = 1; fail_nth(&trial, nth); nth++)
                failures++;
            free_snapshot(&trial.before);
            free_snapshot(&trial.after);
        }
    }
    AT_MOST(GV_LENGTH(steps), failures);
}
