/* SPDX-License-Identifier: MIT */
/* Each call meets a fault at each of its own calls in turn. It changes nothing, and then works. */
#include "tables.h"

#include "error.h"

#define DIM 8
#define ROWS ((size_t)600)
#define MORE ((size_t)1500) /* keys, of which the first are those of the rows */

struct scene {
    gpuvec_embedding *e, *other;
    struct sample sample;
    gpuvec_embedding_key *keys;
    float values[MORE][2 * DIM];
};

/* On the fake driver, whose kernels compute nothing, only the size and the progress tell. */
struct contents {
    size_t size;
    gpuvec_embedding_progress progress;
    float vectors[MORE][DIM];
    uint64_t changed[MORE];
};

#define CALLS(X) \
    X(create, gpuvec_embedding_create(&s->other, device(), DIM, NULL)) \
    X(insert, insert_sample(s->e, &s->sample, NULL)) \
    X(find, gpuvec_embedding_find(s->e, &s->sample.gradient.batch, GPUVEC_F16, \
                                  gpuvec_data(s->sample.vectors), NULL)) \
    X(step, step_on_sample(s->e, &s->sample, NULL)) \
    X(sync, gpuvec_embedding_sync(s->e, NULL, NULL, NULL)) \
    X(set_progress, \
      gpuvec_embedding_set_progress(s->e, &(gpuvec_embedding_progress){1, 2, 3, 4}, NULL)) \
    X(set_optimizer, gpuvec_embedding_set_optimizer(s->e, GPUVEC_OPTIMIZER_ADAM, NULL)) \
    X(list, gpuvec_embedding_list(s->e, NULL, 0, (void *)s->values, MORE, &(size_t){0}, NULL)) \
    X(read, gpuvec_embedding_read(s->e, GPUVEC_EMBEDDING_STATE, s->keys, MORE, s->values, NULL)) \
    X(write, \
      gpuvec_embedding_write(s->e, GPUVEC_EMBEDDING_VECTORS, s->keys, MORE, s->values, NULL)) \
    X(remove, gpuvec_embedding_remove(s->e, s->keys, ROWS / 2, NULL)) \
    X(evict, gpuvec_embedding_evict(s->e, UINT64_MAX, ROWS / 3, NULL)) \
    X(reserve, gpuvec_embedding_reserve(s->e, 10 * MORE, NULL)) \
    X(shrink, gpuvec_embedding_shrink_to_fit(s->e, NULL))

#define DEFINE_CALL(name, call) \
    static gpuvec_status call_##name(struct scene *s) \
    { \
        return call; \
    }
CALLS(DEFINE_CALL)

static gpuvec_status call_destroy(struct scene *s)
{
    gpuvec_status status = gpuvec_embedding_destroy(s->e, NULL);

    s->e = status ? s->e : NULL;
    return status;
}

#define LIST_CALL(name, call) {#name, call_##name},
static const struct call {
    const char *name;
    gpuvec_status (*run)(struct scene *s);
} calls[] = {CALLS(LIST_CALL) LIST_CALL(destroy, )};

static void open_scene(struct scene *s)
{
    *s = (struct scene){new_tables(DIM, GPUVEC_OPTIMIZER_ADAGRAD, 0),
                        NULL,
                        counting_sample(0, MORE, DIM),
                        counting_keys(0, MORE),
                        {{1, 2, 3}}};
    OK(gpuvec_embedding_write(s->e, GPUVEC_EMBEDDING_STATE, s->keys, ROWS, s->values, NULL));
}

static void close_scene(struct scene *s)
{
    OK(gpuvec_embedding_destroy(s->e, NULL));
    OK(gpuvec_embedding_destroy(s->other, NULL));
    destroy_sample(&s->sample);
    free(s->keys);
    close_device();
}

static void look_at(const struct scene *s, struct contents *c)
{
    memset(c, 0, sizeof *c);
    if (s->e)
        OK(gpuvec_embedding_sync(s->e, &c->size, &c->progress, NULL));
    if (!s->e || target == FAKE)
        return;
    OK(gpuvec_embedding_read(s->e, GPUVEC_EMBEDDING_VECTORS, s->keys, MORE, c->vectors, NULL));
    OK(gpuvec_embedding_read(s->e, GPUVEC_EMBEDDING_CHANGED, s->keys, MORE, c->changed, NULL));
}

static struct scene scene;
static struct contents before, after, now;

/* Returns whether the call made an nth call of its own at all. */
static bool fail_nth(const struct fault *fault, const struct call *call, size_t nth)
{
    size_t objects = fault->live_objects(), on_host = host_objects();
    gpuvec_status status;
    const char *failed;

    open_scene(&scene);
    gv_explain("nothing");
    fault->arm(nth, fault->persistent, fault->result);
    status = call->run(&scene);
    fault->arm(0, false, 0);
    failed = fault->failed_call();
    note("%s: call %zu, %s, fails with %d", call->name, nth, failed ? failed : "none",
         fault->result);
    if (status) {
        FAILS(status, failed ? fault->status : GPUVEC_OK);
        SAYS(fault->words);
    }
    if (status && !fault->fatal) {
        look_at(&scene, &now);
        SAME_BYTES(&now, &before, sizeof now);
        OK(call->run(&scene));
    }
    if (!failed || !fault->fatal) {
        look_at(&scene, &now);
        SAME_BYTES(&now, &after, sizeof now);
    }
    close_scene(&scene);
    EQUAL(fault->live_objects(), objects);
    EQUAL(host_objects(), on_host);
    return failed != NULL;
}

/* A call on the fake driver makes hundreds of its own. GPUVEC_TEST_EVERY_CALL=1 fails them all. */
void sweep_tables(const struct fault *fault)
{
    bool samples = target == FAKE && !setting("GPUVEC_TEST_EVERY_CALL", 0);
    size_t stride = !samples ? 1 : fault->persistent || fault->fatal ? 23 : 7, failures = 0;

    pose_as("MEMORY", "256M");
    pose_as("GRANULARITY", "16K");
    for (const struct call *call = calls; call < calls + GV_LENGTH(calls); call++) {
        note("%s, without a fault", call->name);
        open_scene(&scene);
        look_at(&scene, &before);
        OK(call->run(&scene));
        look_at(&scene, &after);
        close_scene(&scene);
        for (size_t nth = 1 + failures % stride; fail_nth(fault, call, nth); nth += stride)
            failures++;
    }
    TRUE(failures > 0);
}

START_TEST(every_host_allocation_and_thread_may_fail)
{
    sweep_tables(&(struct fault){host_fail, host_failed_call, host_objects, .persistent = _i,
                                 .status = GPUVEC_ERR_NO_MEMORY, .words = ""});
}
END_TEST

void add_table_host_faults(void)
{
    tcase_add_loop_test(ADD_TESTS("host-faults", "", NULL),
                        every_host_allocation_and_thread_may_fail, 0, 2);
}
