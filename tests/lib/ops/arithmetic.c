/* SPDX-License-Identifier: MIT */
/* Addition, against reference.c. */
#include "../../support/harness.h"
#include "../../support/reference.h"

#include <fenv.h>
#include <inttypes.h>

#define GUARD 256
#define MAX_INPUTS 130
#define EACH_TYPE(t) for (gpuvec_type t = 0; (int)(t) < GV_TYPE_COUNT; (t)++)

static const struct gpuvec_launch launches[] = {
    {0},
    {.staged = true},
    {.threads = 2, .blocks = 100},
    {.staged = true, .threads = 128},
    {.staged = true, .threads = 33, .blocks = 3},
    {.threads = 1024},
    {.staged = true, .threads = 1024, .blocks = 1},
    {.blocks = 7},
};

/* Random bits rarely carry or cancel, so most floats get an exponent that makes them. */
static uint64_t random_element(gpuvec_type type)
{
    int width = 8 * (int)gv_type_size(type), digits = width - 1 - reference_exponent_bits(type);
    uint64_t top = (UINT64_C(1) << reference_exponent_bits(type)) - 1;
    uint64_t ones = (UINT64_C(1) << digits) - 1, bits = random_word(), choice = random_word();
    const uint64_t exponents[] = {0,       0,  1, top / 2, top / 2, top / 2 + choice / 64 % 13,
                                  top - 1, top};
    const uint64_t fractions[] = {0, 1, ones, bits, bits, bits, bits, bits};

    if (choice >> 61 == 0)
        return bits;
    return (bits >> 63) << (width - 1) | (exponents[choice % 8] & top) << digits |
           (fractions[choice / 8 % 8] & ones);
}

/* Operands are slices of `pool`. The output lies in `out`, between guards. */
struct bench {
    gpuvec_type type;
    size_t size;
    struct recipe recipe;
    unsigned char *values;
    gpuvec *pool;
    gpuvec *out;
    unsigned char *expected; /* all of `out` */
    size_t first;            /* the byte where the output starts */
};

static struct bench open_bench(gpuvec_type type, size_t count, struct recipe recipe)
{
    struct bench bench = {.type = type, .size = gv_type_size(type), .recipe = recipe};
    size_t bytes = count * bench.size, distinct = gv_min(count, 100003);

    bench.values = zero_bytes(bytes);
    for (size_t i = 0; i < distinct; i++)
        memcpy(bench.values + i * bench.size, &(uint64_t){random_element(type)}, bench.size);
    for (size_t done = distinct * bench.size; done < bytes; done *= 2)
        memcpy(bench.values + done, bench.values, gv_min(done, bytes - done));
    bench.pool = new_copy(recipe, bench.values, bytes);
    bench.out = new_array(1, recipe);
    bench.expected = zero_bytes(bytes + 3 * (size_t)GUARD);
    return bench;
}

static void close_bench(struct bench *bench)
{
    destroy(bench->pool);
    destroy(bench->out);
    free(bench->values);
    free(bench->expected);
}

/* Returns the output, which starts as `initial` if that is given. */
static void *lay_output(struct bench *bench, size_t offset, size_t count, const void *initial)
{
    size_t bytes = count * bench->size, total = GUARD + offset + bytes + GUARD;

    bench->first = GUARD + offset;
    memset(bench->expected, 0x5a, total);
    if (initial)
        memcpy(bench->expected + bench->first, initial, bytes);
    OK(gpuvec_resize(bench->out, 0, NULL));
    OK(gpuvec_append(bench->out, bench->expected, total, NULL));
    return at(bench->out, bench->first);
}

static void check_output(const struct bench *bench)
{
    size_t total = gpuvec_size(bench->out), end = (total - GUARD) / bench->size;
    unsigned char *found = zero_bytes(total);
    bool same;

    OK(gpuvec_read(bench->out, 0, total, found, NULL));
    same = memcmp(found, bench->expected, total) == 0;
    for (size_t i = 0; !same && i < total / bench->size; i++) {
        uint64_t is = reference_bits(bench->type, found, i);
        uint64_t wanted = reference_bits(bench->type, bench->expected, i);
        ptrdiff_t index = (ptrdiff_t)(i - bench->first / bench->size);

        EXPECT(is == wanted ||
                   (reference_is_nan(bench->type, is) && reference_is_nan(bench->type, wanted)),
               "%s element %td%s is %#" PRIx64 ", not %#" PRIx64, gv_type_name(bench->type), index,
               index < 0 || i >= end ? ", a guard," : "", is, wanted);
    }
    free(found);
}

enum {
    OUT_IS_A = 1,
    OUT_IS_B = 2
};

/* Offsets are in bytes. */
struct trial {
    size_t out, a, b;
    size_t count;
    struct gpuvec_launch launch;
    size_t in_place;
};

static void check_add(struct bench *bench, struct trial t)
{
    const unsigned char *a = bench->values + t.a, *b = t.in_place == 3 ? a : bench->values + t.b;
    void *out = lay_output(bench, t.out, t.count,
                           t.in_place & OUT_IS_A ? a
                           : t.in_place          ? b
                                                 : NULL);

    note("%zu of %s in storage %d; offsets: out %zu, a %zu, b %zu; in place %zu; staged %d, %u "
         "blocks of %u, %zu shared",
         t.count, gv_type_name(bench->type), bench->recipe.storage, t.out, t.a, t.b, t.in_place,
         t.launch.staged, t.launch.blocks, t.launch.threads, t.launch.shared_bytes);
    OK(gpuvec_private_add(
        device(), bench->type, out, t.in_place & OUT_IS_A ? out : at(bench->pool, t.a),
        t.in_place & OUT_IS_B ? out : at(bench->pool, t.b), t.count, &t.launch, NULL));
    reference_add(bench->type, bench->expected + bench->first, a, b, t.count);
    check_output(bench);
}

/* A slice anywhere in the pool, and an output anywhere in a cache line. */
static struct trial random_trial(const struct bench *bench, size_t count)
{
    size_t size = bench->size, starts = gpuvec_size(bench->pool) / size - count + 1;

    return (struct trial){.out = random_below(128 / size) * size,
                          .a = random_below(starts) * size,
                          .b = random_below(starts) * size,
                          .count = count};
}

START_TEST(every_offset_of_each_pointer_is_right)
{
    EACH_TYPE (type) {
        struct bench bench = open_bench(type, 20000, kinds->recipe);
        size_t size = bench.size, n = 16 / size;

        for (size_t i = 0; i < n * n * n * 2; i++) {
            struct trial trial = {
                .out = i / 2 % n * size + 16 * random_below(8),
                .a = i / 2 / n % n * size + 16 * random_below(300),
                .b = i / 2 / n / n * size + 16 * random_below(300),
                .count = (200 + random_below(size > 2 || i % 7 == 0 ? 9000 : 400)) / size,
                .launch.staged = i % 2,
            };

            check_add(&bench, trial);
        }
        close_bench(&bench);
    }
}
END_TEST

START_TEST(every_length_is_right_in_every_launch)
{
    EACH_TYPE (type) {
        struct bench bench = open_bench(type, 20000, kinds->recipe);

        /* From nothing, and then around the end of the first block of vectors. */
        for (size_t bytes = 0; bytes < 4400; bytes = bytes == 320 ? 4064 : bytes + bench.size) {
            for (size_t i = 0; i < 3; i++) {
                struct trial trial = random_trial(&bench, bytes / bench.size);

                if (random_below(2))
                    trial.out = trial.a = 0, trial.b = 1024;
                trial.launch = launches[i < 2 ? i : 2 + random_below(GV_LENGTH(launches) - 2)];
                trial.in_place = random_below(2) ? 0 : random_below(4);
                check_add(&bench, trial);
            }
        }
        close_bench(&bench);
    }
}
END_TEST

START_TEST(long_operands_are_right)
{
    EACH_TYPE (type) {
        /* From 32 MiB on, the CPU writes past its cache. */
        size_t bytes = type == GPUVEC_F32 && target != FAKE ? 33 * GV_MIB : GV_MIB / 2;
        size_t count = bytes / gv_type_size(type) + 3;
        struct bench bench = open_bench(type, count + 999, kinds->recipe);

        for (size_t i = 0; i < 4; i++) {
            struct trial trial = random_trial(&bench, count);

            trial.launch = launches[i == 2 ? 5 : i];
            trial.in_place = i == 3;
            check_add(&bench, trial);
        }
        close_bench(&bench);
    }
}
END_TEST

START_TEST(every_16_bit_float_adds_right)
{
    const size_t count = 65536;

    for (gpuvec_type type = GPUVEC_F16; type <= GPUVEC_BF16; type++) {
        struct bench bench = open_bench(type, 3 * count, kinds->recipe);

        for (size_t i = 0; i < 2 * count; i++)
            ((uint16_t *)bench.values)[i] = (uint16_t)i;
        OK(gpuvec_write(bench.pool, 0, 4 * count, bench.values, NULL));
        /* Beside itself, its neighbours, their negatives, and values far away. */
        for (size_t i = 0; i < (target == FAKE ? 2 : 32); i++) {
            size_t shift = i < 8 ? i / 2 + i % 2 * 0x8000 : random_below(2 * count);

            check_add(&bench, (struct trial){.b = 2 * shift, .count = count});
        }
        close_bench(&bench);
    }
}
END_TEST

START_TEST(the_callers_rounding_mode_is_ignored_and_kept)
{
    const float a[] = {1, 1, 1, 1}, b[] = {0x1p-30F, 0x1p-30F, 0x1p-30F, 0x1p-30F};
    gpuvec *x = new_copy(kinds->recipe, a, sizeof a), *y = new_copy(kinds->recipe, b, sizeof b);

    fesetround(FE_UPWARD);
    OK(gpuvec_add(device(), GPUVEC_F32, at(x, 0), at(x, 0), at(y, 0), 4, NULL));
    OK(gpuvec_add_2d(device(), GPUVEC_F32, at(x, 0), GPUVEC_ROW_MAJOR, at(x, 0), GPUVEC_ROW_MAJOR,
                     at(y, 0), GPUVEC_COLUMN_MAJOR, 2, 2, NULL));
    TRUE(fegetround() == FE_UPWARD);
    fesetround(FE_TONEAREST);
    HOLDS(x, a, sizeof a);
    destroy(x);
    destroy(y);
}
END_TEST

START_TEST(launches_pass_48_kib_of_shared_memory)
{
    struct bench bench = open_bench(GPUVEC_F32, 6000, kinds->recipe);
    size_t most = gpuvec_private_facts(device())->shared_memory;
    const size_t sizes[] = {48 * GV_KIB - 1, 48 * GV_KIB, 48 * GV_KIB + 1, most - 8 * GV_KIB};

    for (size_t i = 0; i < 2 * GV_LENGTH(sizes); i++) {
        struct trial trial = random_trial(&bench, 5001);

        trial.launch = (struct gpuvec_launch){true, i % 2 ? 128 : 0, 0, sizes[i / 2]};
        check_add(&bench, trial);
    }
    for (size_t i = 0; i < 2 && target != CPU; i++) {
        struct gpuvec_launch launch = {.threads = i ? 1025 : 0, .shared_bytes = i ? 0 : most + 1};
        void *data = gpuvec_data(bench.pool);

        FAILS(gpuvec_private_add(device(), GPUVEC_F32, data, data, data, 9, &launch, NULL),
              GPUVEC_ERR_INVALID);
    }
    close_bench(&bench);
}
END_TEST

/* The output is also input number `alias`, if there are that many. */
static void check_sum(struct bench *bench, size_t input_count, size_t count, size_t alias)
{
    const void *inputs[MAX_INPUTS];
    size_t offsets[MAX_INPUTS] = {0}, mask = random_below(2) ? SIZE_MAX : ~(size_t)15;
    size_t out_offset = random_trial(bench, count).out & mask;
    unsigned char *expected;
    void *out;

    for (size_t i = 0; i < input_count; i++)
        offsets[i] = random_trial(bench, count).a & mask;
    out = lay_output(bench, out_offset, count,
                     alias < input_count ? bench->values + offsets[alias] : NULL);
    expected = bench->expected + bench->first;
    memcpy(expected, bench->values + offsets[0], count * bench->size);
    for (size_t i = 0; i < input_count; i++) {
        inputs[i] = i == alias ? out : at(bench->pool, offsets[i]);
        if (i > 0)
            reference_add(bench->type, expected, expected, bench->values + offsets[i], count);
    }
    note("sum of %zu inputs of %zu; the output is input %zu, at offset %zu; in step %d",
         input_count, count, alias, out_offset, mask != SIZE_MAX);
    OK(gpuvec_sum(device(), bench->type, out, inputs, input_count, count, NULL));
    check_output(bench);
}

/* Infinities and NaNs would soon swallow a long sum, and hide its order. */
static void make_finite(struct bench *bench)
{
    size_t bytes = gpuvec_size(bench->pool);

    for (size_t i = bench->size - 1; i < bytes; i += bench->size)
        bench->values[i] &= 0xbf;
    OK(gpuvec_write(bench->pool, 0, bytes, bench->values, NULL));
}

START_TEST(sums_go_from_left_to_right)
{
    const size_t input_counts[] = {1, 2, 3, 8, 63, 64, 65, 127, 128, MAX_INPUTS};

    EACH_TYPE (type) {
        struct bench bench = open_bench(type, 30000, kinds->recipe);

        for (size_t i = 0; i < GV_LENGTH(input_counts); i++) {
            size_t n = input_counts[i];

            if (n == 8)
                make_finite(&bench);
            check_sum(&bench, n, random_below(20), SIZE_MAX);
            check_sum(&bench, n, n > 8 ? 700 : 20001, SIZE_MAX);
            check_sum(&bench, n, 1000 / bench.size, gv_min(n, 64) - 1);
            check_sum(&bench, n, 1000 / bench.size, 0);
        }
        close_bench(&bench);
    }
}
END_TEST

/* Bits 0, 1 and 2 of `layouts` are those of the output, `a` and `b`. */
static void check_matrices(struct bench *bench, size_t rows, size_t columns, unsigned layouts,
                           bool in_place)
{
    gpuvec_layout out_layout = layouts & 1, a_layout = layouts >> 1 & 1, b_layout = layouts >> 2;
    struct trial t = random_trial(bench, rows * columns);
    const unsigned char *a = bench->values + t.a, *b = bench->values + t.b;
    void *out = lay_output(bench, t.out, t.count, in_place ? a : NULL);

    for (size_t r = 0; r < rows; r++) {
        for (size_t c = 0; c < columns; c++) {
            size_t place[] = {(r * columns + c) * bench->size, (c * rows + r) * bench->size};

            reference_add(bench->type, bench->expected + bench->first + place[out_layout],
                          a + place[a_layout], b + place[b_layout], 1);
        }
    }
    note("%zu by %zu; column-major: out %d, a %d, b %d; offsets %zu, %zu, %zu; in place %d", rows,
         columns, out_layout, a_layout, b_layout, t.out, t.a, t.b, in_place);
    OK(gpuvec_add_2d(device(), bench->type, out, out_layout, in_place ? out : at(bench->pool, t.a),
                     a_layout, at(bench->pool, t.b), b_layout, rows, columns, NULL));
    check_output(bench);
}

START_TEST(matrices_add_in_every_layout_and_shape)
{
    const size_t shapes[][2] = {{0, 5},   {1, 70},  {70, 1},   {2, 2},    {3, 1001}, {1001, 3},
                                {63, 65}, {64, 64}, {65, 127}, {130, 67}, {128, 256}};

    EACH_TYPE (type) {
        bool large = type == GPUVEC_F64 || target == GPU;
        struct bench bench = open_bench(type, large ? 1200000 : 40000, kinds->recipe);

        for (size_t i = 0; i < 8 * GV_LENGTH(shapes); i++) {
            unsigned layouts = i % 8;

            check_matrices(&bench, shapes[i / 8][0], shapes[i / 8][1], layouts,
                           layouts % 4 % 3 == 0 && random_below(2));
        }
        if (large)
            check_matrices(&bench, 1031, 1090, 4, false);
        close_bench(&bench);
    }
}
END_TEST

/* The operands fill their allocation, so that a sanitizer sees a load past either end. */
START_TEST(every_kernel_stays_within_its_operands)
{
    const gpuvec_type types[] = {GPUVEC_U8, GPUVEC_F16, GPUVEC_F32, GPUVEC_F64};
    const size_t rows = 67, columns = 69, count = rows * columns;

    for (size_t i = 0; i < GV_LENGTH(types); i++) {
        struct bench bench = open_bench(types[i], count + 1, kinds[1].recipe);

        for (size_t j = 0; j < 10; j++)
            check_add(&bench, (struct trial){.out = j % 2 * 3 * bench.size,
                                             .b = bench.size,
                                             .count = count,
                                             .launch = launches[j / 2]});
        check_sum(&bench, 3, count, SIZE_MAX);
        check_matrices(&bench, rows, columns, 4, false);
        check_matrices(&bench, rows, columns, 6, false);
        close_bench(&bench);
    }
}
END_TEST

START_TEST(the_untiled_kernel_adds_across_layouts)
{
    const size_t side = 67;
    struct bench bench = open_bench(GPUVEC_F32, side * side, kinds[1].recipe);
    void *out = lay_output(&bench, 0, side * side, NULL), *in = gpuvec_data(bench.pool);

    for (size_t i = 0; i < side * side; i++)
        reference_add(GPUVEC_F32, bench.expected + bench.first + 4 * i, bench.values + 4 * i,
                      bench.values + 4 * (i % side * side + i / side), 1);
    OK(gpuvec_private_add_untiled(device(), GPUVEC_F32, out, in, in, side, NULL));
    check_output(&bench);
    close_bench(&bench);
}
END_TEST

START_TEST(any_reachable_memory_is_an_operand)
{
    int32_t host[] = {1, 2, 3}, doubled[] = {2, 4, 6};
    gpuvec_status status;

    EACH_KIND (kind) {
        struct bench bench = open_bench(GPUVEC_I32, 60000, kind->recipe);

        for (size_t i = 0; i < GV_LENGTH(launches); i++) {
            struct trial trial = random_trial(&bench, 50001);

            trial.launch = launches[i];
            if (kind->recipe.storage >= GPUVEC_STORAGE_MANAGED)
                OK(gpuvec_private_prefetch(bench.pool, i % 2, NULL));
            check_add(&bench, trial);
        }
        close_bench(&bench);
    }
    note("plain host memory");
    status = gpuvec_add(device(), GPUVEC_I32, host, host, host, 3, NULL);
    if (gpuvec_private_facts(device())->pageable) {
        OK(status);
        OK(gpuvec_sync(device(), NULL));
        SAME_BYTES(host, doubled, sizeof host);
    } else {
        FAILS(status, GPUVEC_ERR_INVALID);
        SAYS("copy them to an array first");
    }
}
END_TEST

static void refuse_bad_sums(char *p)
{
    const void *inputs[MAX_INPUTS];

    for (size_t i = 0; i < MAX_INPUTS; i++)
        inputs[i] = p + 512;
    FAILS(gpuvec_sum(device(), GPUVEC_I32, p, NULL, 2, 4, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_sum(device(), GPUVEC_I32, p, inputs, 0, 4, NULL), GPUVEC_ERR_INVALID);
    inputs[MAX_INPUTS - 1] = p + 4;
    FAILS(gpuvec_sum(device(), GPUVEC_I32, p, inputs, MAX_INPUTS, 4, NULL), GPUVEC_ERR_INVALID);
    inputs[64] = p;
    FAILS(gpuvec_sum(device(), GPUVEC_I32, p, inputs, 65, 4, NULL), GPUVEC_ERR_INVALID);
    SAYS("first 64");
}

static void refuse_bad_matrices(char *p)
{
    const gpuvec_layout row = GPUVEC_ROW_MAJOR, column = GPUVEC_COLUMN_MAJOR;
    const size_t vast = (size_t)1 << 32;

    FAILS(gpuvec_add_2d(device(), GPUVEC_U8, p, row, p, row, p, column, 2, 2, NULL),
          GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add_2d(device(), GPUVEC_U8, p, row, p, row, p + 3, column, 2, 2, NULL),
          GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add_2d(device(), GPUVEC_U8, p, row, p, row, p, (gpuvec_layout)2, 2, 2, NULL),
          GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add_2d(device(), GPUVEC_U8, p, row, p, row, p, row, vast, vast, NULL),
          GPUVEC_ERR_INVALID);
}

START_TEST(bad_operands_are_invalid_and_nothing_is_written)
{
    unsigned char *host = random_bytes(1024);
    gpuvec *v = new_copy(kinds->recipe, host, 1024);
    char *p = gpuvec_data(v);

    FAILS(gpuvec_add(NULL, GPUVEC_I32, p, p, p, 4, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add(device(), (gpuvec_type)GV_TYPE_COUNT, p, p, p, 4, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add(device(), GPUVEC_I32, p, p, p, SIZE_MAX / 4 + 2, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add(device(), GPUVEC_I32, p, p, NULL, 4, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add(device(), GPUVEC_I32, p, p + 514, p, 4, NULL), GPUVEC_ERR_INVALID);
    SAYS("aligned");
    FAILS(gpuvec_add(device(), GPUVEC_I32, p, p + 12, p, 4, NULL), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_add(device(), GPUVEC_I32, p + 12, p + 12, p, 4, NULL), GPUVEC_ERR_INVALID);
    SAYS("overlaps");
    OK(gpuvec_add(device(), GPUVEC_I32, NULL, NULL, NULL, 0, NULL));
    refuse_bad_sums(p);
    refuse_bad_matrices(p);
    HOLDS(v, host, 1024);

    OK(gpuvec_add(device(), GPUVEC_I32, p + 16, p, p + 32, 4, NULL));
    reference_add(GPUVEC_I32, host + 16, host, host + 32, 4);
    HOLDS(v, host, 1024);
    destroy(v);
    free(host);
}
END_TEST

void add_arithmetic_tests(void)
{
    ADD_TESTS("arithmetic", "", every_offset_of_each_pointer_is_right,
              every_length_is_right_in_every_launch, long_operands_are_right,
              every_16_bit_float_adds_right, launches_pass_48_kib_of_shared_memory,
              sums_go_from_left_to_right, matrices_add_in_every_layout_and_shape,
              any_reachable_memory_is_an_operand, bad_operands_are_invalid_and_nothing_is_written);
    ADD_TESTS("add-kernels", "kernels", every_kernel_stays_within_its_operands,
              the_untiled_kernel_adds_across_layouts);
    /* The fake driver's kernels run in the caller's thread, and so in its mode. */
    if (target == CPU)
        ADD_TESTS("rounding", "", the_callers_rounding_mode_is_ignored_and_kept);
}
