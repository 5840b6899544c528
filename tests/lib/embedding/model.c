/* SPDX-License-Identifier: MIT */
/* Random calls, beside plain tables that have a place for every key. */
#include "tables.h"

#include "embedding/formulas.h"
#include "gpuvec-private.h"

#define TABLES 2
#define IDS ((size_t)150) /* of which the first is the padding */
#define KEYS (TABLES * IDS)
#define FEATURES 3
#define MOST_SAMPLES 60
#define MOST_IN_BAG 12
#define MOST_IDS (MOST_SAMPLES * FEATURES * MOST_IN_BAG)
#define MOST_DIM 132
#define MOST_OWNERS 40
#define RESERVING_RUNS 5

static const int64_t feature_tables[FEATURES] = {INT64_MIN, 7, 7};

struct row {
    uint64_t changed; /* 0 if there is no such row */
    double vector[MOST_DIM], first[MOST_DIM], second[MOST_DIM];
    double gradient[MOST_DIM];
    bool trained;
};

static struct {
    gpuvec_embedding *e;
    size_t dim;
    gpuvec_optimizer optimizer;
    bool reserves; /* compute-sanitizer takes memory that is mapped under a kernel for invalid */
    uint64_t steps;
    struct row rows[KEYS];
    gpuvec_embedding_key keys[KEYS];
} m;

/* The latest batch, and for each of its ids the row, the vector that it is in, and its weight. */
static struct {
    gpuvec_embedding_batch batch;
    int64_t ids[MOST_IDS], offsets[MOST_SAMPLES * FEATURES + 1];
    struct row *rows[MOST_IDS];
    size_t vectors[MOST_IDS], vector_count;
    double weights[MOST_IDS];
    gpuvec *memory[3];
} b;

static float values[MOST_IDS * MOST_DIM];

static void expect_near(double found, double expected)
{
    EXPECT(fabs(found - expected) <= 1e-4 * (1 + fabs(expected)), "%g is not %g", found, expected);
}

static void start_row(struct row *row)
{
    uint64_t hash = gv_row_hash(0, m.keys[row - m.rows]);

    *row = (struct row){.changed = m.steps + 1};
    for (uint32_t i = 0; i < m.dim; i++)
        row->vector[i] = gv_first_value(hash, i, (float)(1 / sqrt((double)m.dim)));
}

static void fill_bag(size_t sample, size_t feature, size_t length)
{
    size_t first = b.batch.id_count, counted = 0;

    for (size_t i = first; i < first + length; i++) {
        size_t place = random_below(1 + random_below(1 + random_below(IDS)));
        bool padded = place == 0 && b.batch.has_padding;

        b.ids[i] = m.keys[place].id;
        b.rows[i] = padded ? NULL : &m.rows[(feature ? IDS : 0) + place];
        b.vectors[i] = b.batch.pooling ? sample * FEATURES + feature : i;
        counted += !padded;
    }
    for (size_t i = first; i < first + length; i++)
        b.weights[i] = b.batch.pooling == GPUVEC_POOLING_MEAN && counted ? 1 / (double)counted : 1;
    b.batch.id_count += length;
}

static const int64_t *upload(size_t which, const int64_t *numbers, size_t count)
{
    OK(gpuvec_resize(b.memory[which], count, NULL));
    OK(gpuvec_write(b.memory[which], 0, count, numbers, NULL));
    return gpuvec_data(b.memory[which]);
}

static void make_batch(void)
{
    size_t samples = random_below(MOST_SAMPLES + 1), length = random_below(MOST_IN_BAG + 1);
    bool jagged = random_below(2);

    b.batch = (gpuvec_embedding_batch){samples,
                                       FEATURES,
                                       upload(0, feature_tables, FEATURES),
                                       .pooling = (gpuvec_pooling)random_below(3),
                                       .has_padding = (int)random_below(2),
                                       .padding_id = m.keys[0].id};
    for (size_t bag = 0; bag < samples * FEATURES; bag++) {
        if (jagged)
            fill_bag(bag % samples, bag / samples, random_below(length + 1));
        else
            fill_bag(bag / FEATURES, bag % FEATURES, length);
        b.offsets[bag + 1] = (int64_t)b.batch.id_count;
    }
    b.batch.ids = upload(1, b.ids, b.batch.id_count);
    b.batch.offsets = jagged ? upload(2, b.offsets, samples * FEATURES + 1) : NULL;
    b.vector_count = b.batch.pooling ? samples * FEATURES : b.batch.id_count;
}

static void look_up(bool inserts)
{
    static double expected[MOST_IDS * MOST_DIM];
    gpuvec *vectors = new_mapped(sizeof(float));

    make_batch();
    if (m.reserves)
        OK(gpuvec_embedding_reserve(m.e, KEYS, NULL));
    OK(gpuvec_resize(vectors, b.vector_count * m.dim, NULL));
    OK((inserts ? gpuvec_embedding_insert : gpuvec_embedding_find)(m.e, &b.batch, GPUVEC_F32,
                                                                   gpuvec_data(vectors), NULL));
    OK(gpuvec_read(vectors, 0, gpuvec_size(vectors), values, NULL));
    memset(expected, 0, gpuvec_size(vectors) * sizeof *expected);
    for (size_t i = 0; i < b.batch.id_count; i++) {
        if (inserts && b.rows[i] && !b.rows[i]->changed)
            start_row(b.rows[i]);
        for (size_t j = 0; b.rows[i] && b.rows[i]->changed && j < m.dim; j++)
            expected[b.vectors[i] * m.dim + j] += b.weights[i] * b.rows[i]->vector[j];
    }
    for (size_t i = 0; i < gpuvec_size(vectors); i++)
        expect_near(values[i], expected[i]);
    destroy(vectors);
}

static void update(struct row *row, double clip)
{
    const gpuvec_embedding_settings *s = &usual_settings;
    double age = (double)m.steps;

    for (size_t j = 0; j < m.dim && m.optimizer == GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD; j++)
        row->first[0] += pow(clip * row->gradient[j], 2) / (double)m.dim;
    for (size_t j = 0; j < m.dim; j++) {
        double g = clip * row->gradient[j];

        if (m.optimizer == GPUVEC_OPTIMIZER_ADAM) {
            row->first[j] = s->beta1 * row->first[j] + (1 - s->beta1) * g;
            row->second[j] = s->beta2 * row->second[j] + (1 - s->beta2) * g * g;
            g = row->first[j] / (sqrt(row->second[j]) + s->epsilon) * sqrt(1 - pow(s->beta2, age)) /
                (1 - pow(s->beta1, age));
        } else if (m.optimizer == GPUVEC_OPTIMIZER_ADAGRAD) {
            row->first[j] += g * g;
            g /= sqrt(row->first[j]) + s->epsilon;
        } else if (m.optimizer == GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD) {
            g /= sqrt(row->first[0]) + s->epsilon;
        }
        row->vector[j] -= s->rate * g;
        row->gradient[j] = 0;
    }
    row->changed = m.steps;
    row->trained = false;
}

/* For the latest batch. It is in `values` too. */
static gpuvec *new_gradient(void)
{
    size_t count = b.vector_count * m.dim;

    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_below(64) / 32 - 0.75F;
    return new_copy((struct recipe){0}, values, count * sizeof *values);
}

/* On the latest batch, whatever has happened to its rows since. */
static void step(void)
{
    gpuvec_embedding_settings settings = usual_settings;
    gpuvec *gradient = new_gradient();
    double squares = 0;

    settings.max_norm = (double)random_below(2) * 20;
    OK(gpuvec_embedding_step(m.e, &(gpuvec_embedding_gradient){b.batch, gpuvec_data(gradient), 0},
                             1, GPUVEC_F32, &settings, NULL));
    destroy(gradient);
    for (size_t i = 0; i < b.batch.id_count; i++) {
        for (size_t j = 0; b.rows[i] && b.rows[i]->changed && j < m.dim; j++) {
            b.rows[i]->gradient[j] += b.weights[i] * values[b.vectors[i] * m.dim + j];
            b.rows[i]->trained = true;
        }
    }
    for (size_t i = 0; i < KEYS * m.dim; i++)
        squares += pow(m.rows[i / m.dim].gradient[i % m.dim], 2);
    m.steps++;
    for (struct row *row = m.rows; row < m.rows + KEYS; row++) {
        if (row->trained)
            update(row, settings.max_norm > 0 ? fmin(1, 20 / (sqrt(squares) + 1e-6)) : 1);
    }
}

/* Each key comes once, with its owner's others, and every id leads to its own. Returns how many. */
static size_t check_route(const struct gpuvec_route *route, gpuvec *const *memory, uint32_t *places)
{
    static gpuvec_embedding_key keys[MOST_IDS];
    int64_t counts[MOST_OWNERS + 1], owners[KEYS];
    size_t distinct = 0, routed = 0;
    bool seen[KEYS] = {false};

    OK(gpuvec_read(memory[0], 0, b.batch.id_count, keys, NULL));
    OK(gpuvec_read(memory[1], 0, b.batch.id_count, places, NULL));
    OK(gpuvec_read(memory[2], 0, route->owners + 1, counts, NULL));
    for (size_t i = 0; i < b.batch.id_count; i++) {
        EQUAL(places[i] == GV_NO_ROW, !b.rows[i]);
        if (!b.rows[i])
            continue;
        SAME_BYTES(&keys[places[i]], &m.keys[b.rows[i] - m.rows], sizeof *keys);
        distinct += !seen[b.rows[i] - m.rows];
        seen[b.rows[i] - m.rows] = true;
    }
    gpuvec_private_embedding_owners(keys, distinct, route->owners, owners);
    for (size_t owner = 0; owner < route->owners; owner++) {
        for (int64_t i = 0; i < counts[owner]; i++)
            EQUAL((size_t)owners[routed++], owner);
    }
    EQUAL(routed, distinct);
    TRUE(counts[route->owners] == 0);
    return distinct;
}

/* The latest batch is routed, and the sums of its gradients are gathered as if they were rows. */
static void route(void)
{
    static uint32_t places[MOST_IDS];
    static double sums[KEYS][MOST_DIM], expected[MOST_IDS * MOST_DIM];
    size_t pitch = gv_round_up(m.dim, GV_QUAD), count = b.vector_count * m.dim, keys;
    size_t sizes[] = {sizeof *m.keys, sizeof *places, sizeof(int64_t), sizeof *values};
    gpuvec *memory[GV_LENGTH(sizes)], *vectors;

    for (size_t i = 0; i < GV_LENGTH(sizes); i++) {
        memory[i] = new_mapped(sizes[i]);
        OK(gpuvec_resize(memory[i], KEYS * MOST_DIM, NULL));
    }
    struct gpuvec_route wanted = {1 + random_below(MOST_OWNERS), 0, gpuvec_data(memory[0]),
                                  gpuvec_data(memory[1]), gpuvec_data(memory[2])};

    OK(gpuvec_private_embedding_route(m.e, &b.batch, &wanted, NULL));
    keys = check_route(&wanted, memory, places);
    memset(sums, 0, sizeof sums);
    memset(expected, 0, count * sizeof *expected);
    vectors = new_gradient();
    for (size_t i = 0; i < b.batch.id_count; i++) {
        for (size_t j = 0; b.rows[i] && j < m.dim; j++)
            sums[places[i]][j] += b.weights[i] * values[b.vectors[i] * m.dim + j] / 4;
    }
    OK(gpuvec_private_embedding_sum(m.e,
                                    &(gpuvec_embedding_gradient){b.batch, gpuvec_data(vectors), 0},
                                    1, GPUVEC_F32, wanted.places, 4, gpuvec_data(memory[3]), NULL));
    OK(gpuvec_read(memory[3], 0, keys * m.dim, values, NULL));
    for (size_t key = keys; key--;)
        memmove(values + key * pitch, values + key * m.dim, m.dim * sizeof *values);
    OK(gpuvec_write(memory[3], 0, keys * pitch, values, NULL));
    OK(gpuvec_private_embedding_gather(m.e, &b.batch, wanted.places, gpuvec_data(memory[3]),
                                       GPUVEC_F32, gpuvec_data(vectors), NULL));
    OK(gpuvec_read(vectors, 0, gpuvec_size(vectors), values, NULL));
    for (size_t i = 0; i < b.batch.id_count; i++) {
        for (size_t j = 0; b.rows[i] && j < m.dim; j++)
            expected[b.vectors[i] * m.dim + j] += b.weights[i] * sums[places[i]][j];
    }
    for (size_t i = 0; i < count; i++)
        expect_near(values[i], expected[i]);
    destroy(vectors);
    for (size_t i = 0; i < GV_LENGTH(memory); i++)
        destroy(memory[i]);
}

static void write_or_remove(bool writes)
{
    size_t first = random_below(KEYS), count = random_below(gv_min(KEYS - first, 40));

    for (size_t i = 0; i < count * m.dim; i++)
        values[i] = (float)random_below(100) / 64;
    if (writes)
        OK(gpuvec_embedding_write(m.e, GPUVEC_EMBEDDING_VECTORS, m.keys + first, count, values,
                                  NULL));
    else
        OK(gpuvec_embedding_remove(m.e, m.keys + first, count, NULL));
    for (size_t i = 0; i < count; i++) {
        struct row *row = &m.rows[first + i];

        if (!row->changed)
            start_row(row);
        for (size_t j = 0; j < m.dim; j++)
            row->vector[j] = values[i * m.dim + j];
        row->changed = writes ? m.steps + 1 : 0;
    }
}

static void evict(void)
{
    size_t idle = random_below(6), keep = random_below(KEYS), newer[KEYS] = {0};

    OK(gpuvec_embedding_evict(m.e, idle, keep, NULL));
    for (size_t i = 0; i < KEYS; i++) {
        for (size_t j = 0; j < KEYS; j++)
            newer[i] += m.rows[j].changed == m.rows[i].changed
                            ? gv_row_hash(0, m.keys[j]) > gv_row_hash(0, m.keys[i])
                            : m.rows[j].changed > m.rows[i].changed;
    }
    for (size_t i = 0; i < KEYS; i++) {
        if (newer[i] >= keep || m.rows[i].changed + idle <= m.steps)
            m.rows[i].changed = 0;
    }
}

static void check_listing(void)
{
    uint64_t since = random_below(m.steps + 2);
    size_t count, expected = 0, size = 0;
    gpuvec_embedding_key listed[KEYS];

    OK(gpuvec_embedding_list(m.e, &feature_tables[1], since, listed, KEYS, &count, NULL));
    for (size_t i = 0; i < KEYS; i++) {
        size_t times = 0;

        for (size_t j = 0; j < count; j++)
            times += memcmp(&listed[j], &m.keys[i], sizeof *listed) == 0;
        EQUAL(times, i >= IDS && m.rows[i].changed > since);
        expected += times;
        size += m.rows[i].changed > 0;
    }
    EQUAL(count, expected);
    EQUAL(rows_in(m.e), size);
}

static void check_rows(void)
{
    size_t widths[] = {0, m.dim, 1, 2 * m.dim}, width = widths[m.optimizer];
    uint64_t changed[KEYS];

    OK(gpuvec_embedding_read(m.e, GPUVEC_EMBEDDING_CHANGED, m.keys, KEYS, changed, NULL));
    OK(gpuvec_embedding_read(m.e, GPUVEC_EMBEDDING_VECTORS, m.keys, KEYS, values, NULL));
    for (size_t i = 0; i < KEYS * m.dim; i++) {
        const struct row *row = &m.rows[i / m.dim];

        EQUAL(changed[i / m.dim], row->changed);
        expect_near(values[i], row->changed ? row->vector[i % m.dim] : 0);
    }
    FAILS(gpuvec_embedding_read(m.e, GPUVEC_EMBEDDING_STATE, m.keys, KEYS, values, NULL),
          width ? GPUVEC_OK : GPUVEC_ERR_INVALID);
    for (size_t i = 0; i < KEYS * width; i++) {
        const struct row *row = &m.rows[i / width];
        size_t j = i % width;

        expect_near(values[i], !row->changed ? 0
                               : j < m.dim   ? row->first[j]
                                             : row->second[j - m.dim]);
    }
}

static void act(size_t choice)
{
    if (choice < 5)
        look_up(choice > 0);
    if (choice > 1 && choice < 6)
        step();
    if (choice == 6 || choice == 7)
        write_or_remove(choice == 6);
    if (choice == 8)
        evict();
    if (choice == 9)
        OK(gpuvec_embedding_shrink_to_fit(m.e, NULL));
    if (choice == 10)
        OK(gpuvec_embedding_reserve(m.e, random_below(20000), NULL));
    if (choice == 1 || choice == 4)
        route();
}

START_TEST(random_calls_do_what_plain_tables_do)
{
    static const size_t dims[] = {1, 6, 16, 64, MOST_DIM};

    seed_random((uint64_t)_i + 1);
    memset(&m, 0, sizeof m);
    m.reserves = _i < RESERVING_RUNS;
    m.dim = dims[(size_t)_i % GV_LENGTH(dims)];
    m.optimizer = (gpuvec_optimizer)(_i % 4);
    m.e = new_tables(m.dim, m.optimizer, 0);
    for (size_t i = 0; i < KEYS; i++)
        m.keys[i] = (gpuvec_embedding_key){feature_tables[i / IDS], (int64_t)(i % IDS << 56)};
    for (size_t i = 0; i < GV_LENGTH(b.memory); i++)
        b.memory[i] = new_mapped(sizeof(int64_t));
    make_batch();
    for (size_t round = 0; round < setting("GPUVEC_TEST_EMBEDDING_ROUNDS", 40); round++) {
        size_t choice = random_below(11);

        note("round %zu, action %zu", round, choice);
        act(choice);
        check_listing();
        check_rows();
    }
    OK(gpuvec_embedding_destroy(m.e, NULL));
    for (size_t i = 0; i < GV_LENGTH(b.memory); i++)
        destroy(b.memory[i]);
}
END_TEST

void add_table_model(void)
{
    tcase_add_loop_test(ADD_TESTS("reserved-model", "kernels", NULL),
                        random_calls_do_what_plain_tables_do, 0, RESERVING_RUNS);
    tcase_add_loop_test(ADD_TESTS("model", "live", NULL), random_calls_do_what_plain_tables_do,
                        RESERVING_RUNS, 20);
}
