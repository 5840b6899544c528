/* SPDX-License-Identifier: MIT */
/* Random sequences of every operation, against plain arrays on the host. */
#include "harness.h"

#ifdef GV_KERNELS_BUILT
#include "caller.h"
#endif

#include <pthread.h>

#define LIMIT (5 * GV_MIB) /* bytes in an array */
#define MODELS 4
#define THREADS 6

struct model {
    gpuvec *v;
    gpuvec_stream stream;
    struct recipe recipe;
    void *first_data;
    size_t element_size;
    size_t size;
    size_t defined; /* elements that were written and must still be there, also past the size */
    size_t capacity;
    unsigned char *bytes;
};

struct run {
    size_t seed;
    size_t operations;
    gpuvec_stream streams[3];
    struct model models[MODELS];
    unsigned char *noise;   /* LIMIT random bytes, twice over */
    unsigned char *scratch; /* LIMIT bytes */
};

static unsigned char *element(const struct model *m, size_t index)
{
    return m->bytes + index * m->element_size;
}

static const void *noise(const struct run *run)
{
    return run->noise + random_below(LIMIT);
}

/* Mostly a few elements, and now and then enough to cross granules. */
static size_t some(const struct model *m, size_t most)
{
    size_t bytes = random_below(300) ? 2000 : LIMIT / 2;

    return random_below(gv_min(most, bytes / m->element_size + 2) + 1);
}

static size_t room(const struct model *m)
{
    return gv_excess(LIMIT / m->element_size, m->size);
}

static void compare(struct run *run, const struct model *m, size_t first, size_t count)
{
    OK(gpuvec_read(m->v, first, count, run->scratch, m->stream));
    SAME_BYTES(run->scratch, element(m, first), count * m->element_size);
}

static void retire(struct run *run, struct model *m)
{
    if (m->v)
        compare(run, m, 0, m->size);
    OK(gpuvec_destroy(m->v, m->stream));
}

static void renew(struct run *run, struct model *m)
{
    static const size_t sizes[] = {1, 2, 3, 4, 8, 12, 16, 129, 4099};
    static const double factors[] = {1.5, 1.5, 1.1, 2}, thresholds[] = {1, 1, 0.5, 0.9};

    retire(run, m);
    *m = (struct model){.stream = m->stream,
                        .recipe = kinds[random_below(3) ? 0 : random_below(KIND_COUNT)].recipe,
                        .element_size = sizes[random_below(GV_LENGTH(sizes))],
                        .bytes = m->bytes};
    m->recipe.factor = factors[random_below(4)];
    m->recipe.threshold = thresholds[random_below(4)];
    m->recipe.max_size = random_below(4) ? 0 : 1 + random_below(50000 / m->element_size);
    m->v = new_array(m->element_size, m->recipe);
    m->first_data = gpuvec_data(m->v);
}

/* Takes the model to `size` by the policy, unless the call had to be refused. */
static bool grew(struct model *m, size_t size, gpuvec_status status)
{
    size_t most = m->recipe.max_size ? m->recipe.max_size : SIZE_MAX, wanted = m->capacity;

    FAILS(status, size > most ? GPUVEC_ERR_FULL : GPUVEC_OK);
    if (status || size == m->size)
        return false;
    if (size > m->capacity || (double)m->size > m->recipe.threshold * (double)m->capacity)
        wanted = gv_min(gv_max(size, (size_t)((double)m->capacity * m->recipe.factor)), most);
    /* The budget of slack may hold a mapped array back. */
    m->capacity =
        m->first_data ? gv_min(wanted, gpuvec_bytes_held(m->v) / m->element_size) : wanted;
    m->size = size;
    m->defined = gv_max(m->defined, size);
    return true;
}

static void append_host(struct run *run, struct model *m)
{
    size_t count = some(m, room(m)), first = m->size;
    const void *source = noise(run);

    if (grew(m, first + count, gpuvec_append(m->v, source, count, m->stream)))
        memcpy(element(m, first), source, count * m->element_size);
}

/* The source may be the array itself. The caller orders another array's stream against it. */
static void append_array(struct run *run, struct model *m)
{
    const struct model *from = random_below(4) ? m : &run->models[random_below(MODELS)];
    size_t bytes = from->size * from->element_size, first = m->size;
    size_t count = some(m, gv_min(room(m), bytes / m->element_size));
    size_t offset = random_below(bytes - count * m->element_size + 1);

    if (count == 0)
        return;
    if (from->stream != m->stream)
        OK(gpuvec_sync(device(), from->stream));
    if (grew(m, first + count, gpuvec_append(m->v, at(from->v, offset), count, m->stream)))
        memcpy(element(m, first), from->bytes + offset, count * m->element_size);
    if (from->stream != m->stream)
        OK(gpuvec_sync(device(), m->stream));
}

static void resize_up(struct run *run, struct model *m)
{
    size_t count = some(m, room(m)), first = m->size;

    (void)run;
    if (grew(m, first + count, gpuvec_resize(m->v, first + count, m->stream)))
        memset(element(m, first), 0, count * m->element_size);
}

static void resize_down(struct run *run, struct model *m)
{
    (void)run;
    m->size = random_below(40) ? m->size - some(m, m->size) : random_below(m->size + 1);
    OK(gpuvec_resize(m->v, m->size, m->stream));
}

static void set_size(struct run *run, struct model *m)
{
    (void)run;
    m->size += some(m, m->defined - m->size);
    OK(gpuvec_set_size(m->v, m->size));
}

static void reserve(struct run *run, struct model *m)
{
    size_t count = m->size + some(m, room(m));
    bool fits = !m->recipe.max_size || count <= m->recipe.max_size;

    (void)run;
    FAILS(gpuvec_reserve(m->v, count, m->stream), fits ? GPUVEC_OK : GPUVEC_ERR_FULL);
    m->capacity = gv_max(m->capacity, fits ? count : 0);
}

static void shrink(struct run *run, struct model *m)
{
    (void)run;
    OK(gpuvec_shrink_to_fit(m->v, m->stream));
    m->capacity = m->defined = m->size;
    EQUAL(gpuvec_bytes_held(m->v),
          gv_round_up(m->size * m->element_size, m->first_data ? device()->granularity : 1));
}

static void write_range(struct run *run, struct model *m)
{
    size_t count = some(m, m->size), first = random_below(m->size - count + 1);
    const void *source = noise(run);

    OK(gpuvec_write(m->v, first, count, source, m->stream));
    memcpy(element(m, first), source, count * m->element_size);
}

static void fill_range(struct run *run, struct model *m)
{
    size_t count = some(m, gv_min(m->size, 100000)), first = random_below(m->size - count + 1);
    const void *value = noise(run);

    OK(gpuvec_fill(m->v, first, count, value, m->stream));
    for (size_t i = first; i < first + count; i++)
        memcpy(element(m, i), value, m->element_size);
}

static void read_range(struct run *run, struct model *m)
{
    size_t count = some(m, m->size);

    compare(run, m, random_below(2) ? m->size - count : random_below(m->size - count + 1), count);
}

/* Adds the first bytes to the last. One in ten keeps the stream busy with a single thread. */
static void add_bytes(struct run *run, struct model *m)
{
    size_t bytes = m->size * m->element_size, count = random_below(gv_min(bytes / 2, 2000) + 1);
    unsigned slow = random_below(10) == 0;

    (void)run;
    if (count == 0)
        return;
    OK(gpuvec_private_add(device(), GPUVEC_U8, at(m->v, bytes - count), at(m->v, bytes - count),
                          at(m->v, 0), count,
                          &(struct gpuvec_launch){random_below(2), slow, slow, 0}, m->stream));
    for (size_t i = 0; i < count; i++)
        m->bytes[bytes - count + i] += m->bytes[i];
}

static void change_stream(struct run *run, struct model *m)
{
    OK(gpuvec_sync(device(), m->stream));
    m->stream = run->streams[random_below(GV_LENGTH(run->streams))];
}

#define OPERATION(name, share) \
    { \
#name, name, share \
    }

static const struct operation {
    const char *name;
    void (*run)(struct run *run, struct model *m);
    size_t share; /* of a thousand */
} operations[] = {
    OPERATION(renew, 1),         OPERATION(shrink, 4),        OPERATION(change_stream, 15),
    OPERATION(reserve, 40),      OPERATION(add_bytes, 40),    OPERATION(set_size, 50),
    OPERATION(resize_up, 100),   OPERATION(append_host, 150), OPERATION(append_array, 100),
    OPERATION(resize_down, 150), OPERATION(write_range, 100), OPERATION(fill_range, 100),
    OPERATION(read_range, 150),
};

static void take_a_step(struct run *run, size_t step)
{
    struct model *m = &run->models[random_below(MODELS)];
    const struct operation *operation = operations;

    for (size_t ticket = random_below(1000); ticket >= operation->share; operation++)
        ticket -= operation->share;
    note("seed %zu, step %zu: %s on %zu elements of %zu bytes, storage %d", run->seed, step,
         operation->name, m->size, m->element_size, m->recipe.storage);
    operation->run(run, m);
    EQUAL(gpuvec_size(m->v), m->size);
    EQUAL(gpuvec_capacity(m->v), m->capacity);
    AT_MOST(m->size, m->capacity);
    AT_MOST(m->capacity * m->element_size, gpuvec_bytes_held(m->v));
    TRUE(!m->first_data || gpuvec_data(m->v) == m->first_data);
}

static void *run_models(void *argument)
{
    struct run *run = argument;
    gpuvec_device *again;

    OK(gpuvec_device_open(&again, gpuvec_device_index(device())));
    seed_random(run->seed);
    run->noise = random_bytes(2 * LIMIT);
    run->scratch = zero_bytes(LIMIT);
    for (size_t i = 0; i < MODELS; i++) {
        run->models[i].bytes = zero_bytes(LIMIT);
        renew(run, &run->models[i]);
    }
    for (size_t step = 0; step < run->operations; step++)
        take_a_step(run, step);
    for (size_t i = 0; i < MODELS; i++) {
        retire(run, &run->models[i]);
        free(run->models[i].bytes);
    }
    free(run->noise);
    free(run->scratch);
    gpuvec_device_close(again);
    return NULL;
}

START_TEST(random_operations_match_a_plain_array)
{
    struct run run = {.seed = setting("GPUVEC_TEST_SEED", 1),
                      .operations = setting("GPUVEC_TEST_OPERATIONS", 50000),
                      .streams = {NULL, GPUVEC_STREAM_PER_THREAD}};

    setenv("GPUVEC_FAKE_GRANULARITY", "64K", 1);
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
    EQUAL(device()->slack, 0);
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

    setenv("GPUVEC_FAKE_GRANULARITY", "64K", 1);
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
    EQUAL(device()->slack, 0);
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

    setenv("GPUVEC_FAKE_GPUS", "2", 1);
    setenv("GPUVEC_FAKE_GRANULARITY", "64K", 1);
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
