/* SPDX-License-Identifier: MIT */
/* Picks the operations, and checks after each what must always hold. */
#include "model.h"

#ifdef GV_KERNELS_BUILT
#include "../../support/caller.h"
#endif

#include <pthread.h>
#include <unistd.h>

#define THREADS 6
#define LONG_RUN 50000

struct menu {
    struct entry {
        const struct operation *operation;
        unsigned company; /* that it has met */
    } entries[64];
    size_t count;
};

static void add_operations(struct menu *menu, const struct operation *table)
{
    for (; table->name; table++)
        menu->entries[menu->count++].operation = table;
}

static size_t share_in(const struct entry *entry, enum state state)
{
    return entry->operation->states & state ? entry->operation->share : 0;
}

static struct entry *pick(struct menu *menu, enum state state)
{
    size_t tickets = 0;

    for (size_t i = 0; i < menu->count; i++)
        tickets += share_in(&menu->entries[i], state);
    tickets = random_below(tickets);
    for (size_t i = 0; i < menu->count; i++) {
        if (tickets < share_in(&menu->entries[i], state))
            return &menu->entries[i];
        tickets -= share_in(&menu->entries[i], state);
    }
    fail_at(__FILE__, __LINE__, "no operation suits state %d", state);
}

static unsigned company_of(const struct model *m)
{
    bool spilled = gpuvec_bytes_spilled(m->v) || (m->state == ASLEEP && m->recipe.host_bytes);

    return (spilled ? SPILLED : 0U) | (m->recipe.compressible ? COMPRESSIBLE : 0U) |
           (m->published ? PUBLISHED : 0U) | (m->granted ? GRANTED : 0U) |
           (m->first_data ? 0U : MOVING);
}

/* The manual allows 4 MiB for rounding, which would hide most faults in arrays as small as these.
 */
void check_spare_memory(const struct model *m)
{
    size_t bytes = gv_max(m->greatest, m->size) * m->element_size;

    if (m->recipe.factor == 0)
        AT_MOST(gpuvec_bytes_held(m->v), gv_round_up(2 * bytes, device()->granularity));
}

static void check_invariants(struct model *m)
{
    size_t held = gpuvec_bytes_held(m->v), spilled = gpuvec_bytes_spilled(m->v);

    m->greatest = gv_max(m->greatest, m->size);
    EQUAL(gpuvec_state_of(m->v), m->state == PUSHING  ? GPUVEC_STATE_PUSHING
                                 : m->state == ASLEEP ? GPUVEC_STATE_SUSPENDED
                                                      : GPUVEC_STATE_READY);
    TRUE(!m->reader || gpuvec_state_of(m->reader) == GPUVEC_STATE_READING);
    EQUAL(gpuvec_size(m->v), m->size);
    EQUAL(gpuvec_capacity(m->v), m->capacity);
    AT_MOST(m->size, m->capacity);
    TRUE(!m->first_data || gpuvec_data(m->v) == m->first_data);
    AT_MOST(spilled, m->recipe.host_bytes);
    if (m->state != ASLEEP)
        AT_MOST(m->capacity * m->element_size, held);
    /* During a push another thread may be between the two counts. */
    if (m->state != PUSHING && m->recipe.host_bytes)
        AT_MOST(held - spilled, m->recipe.device_bytes);
    if (m->state != PUSHING)
        check_spare_memory(m);
}

static void take_a_step(struct run *run, struct menu *menu, size_t step)
{
    struct model *m = &run->models[random_below(MODELS)];
    struct entry *entry = pick(menu, m->state);

    note("seed %zu, step %zu: %s on %zu elements of %zu bytes, storage %d, state %d, company %#x",
         run->seed, step, entry->operation->name, m->size, m->element_size, m->recipe.storage,
         m->state, company_of(m));
    entry->company |= company_of(m);
    entry->operation->run(run, m);
    for (size_t i = 0; i < MODELS; i++)
        check_invariants(&run->models[i]);
}

static void take_steps(struct run *run)
{
    struct menu menu = {0};

    add_operations(&menu, contents_operations);
    add_operations(&menu, life_operations);
    add_operations(&menu, share_operations);
    if (target != CPU)
        add_operations(&menu, push_operations);
    for (size_t step = 0; step < run->operations; step++)
        take_a_step(run, &menu, step);
    for (size_t i = 0; i < menu.count && run->operations >= LONG_RUN; i++) {
        const struct entry *entry = &menu.entries[i];
        unsigned missed = entry->operation->company & ~entry->company;

        EXPECT(!missed, "%s never met the company %#x", entry->operation->name, missed);
    }
}

static void run_models(struct run *run)
{
    int index = gpuvec_device_index(device());

    OK(gpuvec_device_open(&run->peer, target == FAKE ? 1 : index));
    seed_random(run->seed);
    strcpy(run->folder, "/tmp/gpuvec-model-XXXXXX");
    TRUE(mkdtemp(run->folder));
    run->noise = random_bytes(2 * LIMIT);
    run->scratch = zero_bytes(LIMIT);
    for (size_t i = 0; i < MODELS; i++) {
        run->models[i].bytes = zero_bytes(LIMIT);
        renew(run, &run->models[i]);
    }
    take_steps(run);
    for (size_t i = 0; i < MODELS; i++) {
        retire(run, &run->models[i]);
        free(run->models[i].bytes);
    }
    TRUE(rmdir(run->folder) == 0);
    free(run->noise);
    free(run->scratch);
    gpuvec_device_close(run->peer);
}

static void pose_for_models(void)
{
    pose_as("GPUS", "2");
    pose_as("GRANULARITY", "64K");
}

START_TEST(random_operations_match_a_plain_array)
{
    struct run run = {.seed = setting("GPUVEC_TEST_SEED", 1),
                      .operations = setting("GPUVEC_TEST_OPERATIONS", LONG_RUN),
                      .streams = {NULL, GPUVEC_STREAM_PER_THREAD}};

    pose_for_models();
#ifdef GV_KERNELS_BUILT
    if (target != CPU) {
        enter_context();
        run.streams[2] = new_stream();
        run_models(&run);
        CU(gv_cu.StreamDestroy(run.streams[2]));
        leave_context();
    }
#endif
    if (target == CPU)
        run_models(&run);
    EQUAL(device()->arrays, 0);
}
END_TEST

/* Threads that start threads of their own, and share the device's pinned buffers. */
static void *run_in_a_thread(void *argument)
{
    const size_t bytes = 9 * GV_MIB;
    unsigned char *host;
    gpuvec *v;

    run_models(argument);
    host = random_bytes(bytes);
    v = new_copy(kinds->recipe, host, bytes);
    HOLDS(v, host, bytes);
    FAILS(gpuvec_set_size(v, SIZE_MAX), GPUVEC_ERR_INVALID);
    destroy(v);
    free(host);
    return NULL;
}

START_TEST(threads_share_a_device_and_keep_their_own_errors)
{
    struct run runs[THREADS];
    pthread_t threads[THREADS];

    pose_for_models();
    FAILS(gpuvec_create(&(gpuvec *){NULL}, device(), 0, NULL), GPUVEC_ERR_INVALID);
    for (size_t i = 0; i < THREADS; i++) {
        runs[i] = (struct run){.seed = 100 + i,
                               .operations = 2000,
                               .streams = {GPUVEC_STREAM_PER_THREAD, GPUVEC_STREAM_PER_THREAD}};
        TRUE(pthread_create(&threads[i], NULL, run_in_a_thread, &runs[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    SAYS("the element size is 0");
    EQUAL(device()->arrays, 0);
}
END_TEST

static void *open_and_close(void *index)
{
    for (size_t round = 0; round < 100; round++) {
        gpuvec_device *opened;
        gpuvec *v;

        OK(gpuvec_device_open(&opened, *(int *)index));
        OK(gpuvec_create(&v, opened, 1, NULL));
        gpuvec_device_close(opened);
        OK(gpuvec_append(v, &round, sizeof round, NULL));
        HOLDS(v, &round, sizeof round);
        destroy(v);
    }
    return NULL;
}

START_TEST(threads_open_and_close_devices_at_once)
{
    pthread_t threads[THREADS];
    int indices[THREADS];

    pose_for_models();
    for (int i = 0; i < THREADS; i++) {
        indices[i] = target == CPU ? GPUVEC_DEVICE_CPU : i % 2;
        TRUE(pthread_create(&threads[i], NULL, open_and_close, &indices[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}
END_TEST

void add_model_tests(void)
{
    ADD_TESTS("model", "", random_operations_match_a_plain_array);
    ADD_TESTS("threads", "threads", threads_share_a_device_and_keep_their_own_errors);
    /* A real context takes too long to start this often. */
    if (target != GPU)
        ADD_TESTS("opening", "threads", threads_open_and_close_devices_at_once);
}
