/* SPDX-License-Identifier: MIT */
/* Takes each step with each kind of array, again and again, as the fault moves through its calls.
 */
#include "sweep.h"

#include "error.h"

#include <stdio.h>
#include <unistd.h>

#define GRANULE (16 * GV_KIB) /* on the fake driver */

static const struct variant {
    const char *name;
    unsigned kind;
    struct recipe recipe;
} variants[] = {
    {"mapped", PLAIN, {.storage = GPUVEC_STORAGE_MAPPED}},
    {"spilling", SPILLING, {.device_bytes = 2 * GRANULE, .host_bytes = 64 * GV_MIB}},
    {"compressible", COMPRESSIBLE, {.compressible = true}},
    {"shared", SHARED, {.storage = GPUVEC_STORAGE_MAPPED}},
    {"moving", OTHER_MOVING, {.storage = GPUVEC_STORAGE_MOVING}},
    {"managed", MANAGED, {.storage = GPUVEC_STORAGE_MANAGED}},
    {"migrating", MANAGED, {.storage = GPUVEC_STORAGE_MANAGED_MIGRATING}},
    {"pinned", OTHER_MOVING, {.storage = GPUVEC_STORAGE_MOVING, .pinned = true}},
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
    if (recipe.shared)
        share_scene(&s);
    if (step->prepare)
        step->prepare(&s);
    return s;
}

static void close_scene(struct scene *s)
{
    if (gpuvec_state_of(s->v) == GPUVEC_STATE_PUSHING)
        gpuvec_push_end(s->v, NULL, NULL);
    if (s->dict)
        close_dict(s);
    destroy(s->reader);
    destroy(s->extra);
    destroy(s->other);
    destroy(s->v);
    gpuvec_device_close(s->peer);
    close_device();
    free(s->host);
}

struct snapshot {
    gpuvec_status status; /* of reading, which a suspended array refuses */
    size_t size;
    uint64_t *words;
};

static struct snapshot take_snapshot(const struct scene *s)
{
    size_t size = gpuvec_size(s->v);
    uint64_t *words = (uint64_t *)zero_bytes(8 * size);

    return (struct snapshot){gpuvec_read(s->v, 0, size, words, NULL), size, words};
}

struct trial {
    const struct fault *fault;
    const struct step *step;
    const char *kind;
    struct recipe recipe;
    struct snapshot before, after; /* without a fault */
};

static void check_unchanged(const struct trial *t, const struct scene *s, struct outline outline)
{
    struct snapshot now = take_snapshot(s);

    if (t->step->traits & MAY_GIVE_BACK && t->fault->status == GPUVEC_ERR_NO_MEMORY) {
        AT_MOST(8 * gpuvec_capacity(s->v), gpuvec_bytes_held(s->v));
        outline.capacity = gpuvec_capacity(s->v);
        outline.held = gpuvec_bytes_held(s->v);
        outline.spilled = gpuvec_bytes_spilled(s->v);
    }
    UNCHANGED(s->v, outline);
    FAILS(now.status, t->before.status);
    if (!(t->step->traits & MAY_WRITE) || memcmp(now.words, t->after.words, 8 * now.size) != 0)
        SAME_BYTES(now.words, t->before.words, 8 * now.size);
    free(now.words);
}

static void finish(const struct step *step, struct scene *s)
{
    if (step->finish)
        step->finish(s);
    if (s->recipe.shared)
        check_reader(s);
    if (s->dict)
        check_dict(s);
}

/* Returns whether the step made an nth call at all. */
static bool fail_nth(const struct trial *t, size_t nth)
{
    size_t objects = t->fault->live_objects(), on_host = host_objects();
    struct scene s = open_scene(t->step, t->recipe);
    struct outline outline = outline_of(s.v);
    const char *call;
    gpuvec_status status;

    gv_explain("nothing");
    t->fault->arm(nth, t->fault->persistent, t->fault->result);
    status = t->step->run(&s);
    t->fault->arm(0, false, 0);
    call = t->fault->failed_call();
    note("%s, %s: call %zu, %s, fails with %d%s", t->step->name, t->kind, nth, call ? call : "none",
         t->fault->result, t->fault->persistent ? " for good" : "");

    /* The writer's thread races with the reader for the nth call, and then cannot export. */
    if (status == GPUVEC_ERR_ENDED && t->step->traits & TWO_ENDS && call && t->fault->persistent) {
        SAYS("has not answered");
    } else if (status && !(t->step->traits & FULL_CARD && status == GPUVEC_ERR_NO_MEMORY)) {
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
            if (s.dict)
                check_dict(&s);
            OK(t->step->run(&s));
        }
        finish(t->step, &s);
        HOLDS(s.v, t->after.words, t->after.size);
    }
    close_scene(&s);
    EQUAL(t->fault->live_objects(), objects);
    EQUAL(host_objects(), on_host);
    return call != NULL;
}

/* Returns how many calls it failed. */
static size_t sweep_trial(struct trial trial, size_t first, size_t stride)
{
    struct scene s;
    size_t failures = 0;

    note("%s, %s, without a fault", trial.step->name, trial.kind);
    s = open_scene(trial.step, trial.recipe);
    trial.before = take_snapshot(&s);
    OK(trial.step->run(&s));
    finish(trial.step, &s);
    trial.after = take_snapshot(&s);
    OK(trial.after.status);
    close_scene(&s);
    while (fail_nth(&trial, first + failures * stride))
        failures++;
    free(trial.before.words);
    free(trial.after.words);
    return failures;
}

static bool lasts(const struct fault *fault)
{
    return fault->fatal || fault->persistent;
}

/*
 * After a fault that lasts, what follows is much the same wherever it began. So there only small,
 * plain arrays meet it at every call, unless GPUVEC_TEST_EVERY_CALL is 1.
 */
static size_t stride_for(const struct fault *fault, const struct step *step,
                         const struct variant *variant)
{
    bool cheap = variant->kind == PLAIN && !(step->traits & LARGE);

    return !lasts(fault) || cheap || setting("GPUVEC_TEST_EVERY_CALL", 0) ? 1 : 7;
}

static const struct step *const tables[] = {basic_steps, memory_steps, share_steps, push_steps,
                                            dict_steps};

_Static_assert(GV_LENGTH(tables) == SWEEP_PARTS, "each part is one table");

void sweep(const struct fault *fault, size_t part)
{
    char folder[] = "/tmp/gpuvec-sweep-XXXXXX", path[sizeof folder + 8];
    size_t failures = 0, trials = 0;

    pose_as("GPUS", "2");
    pose_as("MEMORY", "10G");
    pose_as("GRANULARITY", "16K");
    TRUE(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/socket", folder);
    for (const struct step *step = tables[part]; step->name; step++) {
        for (const struct variant *v = variants; v < variants + GV_LENGTH(variants); v++) {
            struct trial trial = {
                .fault = fault, .step = step, .kind = v->name, .recipe = v->recipe};
            size_t stride = stride_for(fault, step, v);

            if (!(step->traits & v->kind) || (step->traits & ONLY_GPU && target == CPU) ||
                (step->traits & TWO_ENDS && fault->fatal))
                continue;
            trial.recipe.shared = v->kind == SHARED ? path : NULL;
            failures += sweep_trial(trial, 1 + trials++ % stride, stride);
        }
    }
    TRUE(rmdir(folder) == 0);
    if (!lasts(fault))
        AT_MOST(trials / 8, failures);
}
