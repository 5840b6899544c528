/* SPDX-License-Identifier: MIT */
/* What each of the library's kernels is meant to do. */
#include "internal.h"

#include "../reference.h"
#include "moves.h"
#include "probe/pattern.h"

void touch(struct work *work, const void *start, size_t bytes)
{
    work->ranges[work->range_count++] = (struct range){start, bytes};
}

static void list_add(struct work *work)
{
    const struct gv_add_arguments *add = &work->arguments.add;

    touch(work, add->span.out, add->span.bytes);
    touch(work, add->a, add->span.bytes);
    touch(work, add->b, add->span.bytes);
}

static void list_sum(struct work *work)
{
    const struct gv_sum_arguments *sum = &work->arguments.sum;

    touch(work, sum->span.out, sum->span.bytes);
    for (size_t i = 0; i < sum->input_count; i++)
        touch(work, sum->inputs[i], sum->span.bytes);
}

/* Both kinds of arguments start with the span. */
static void run_sum(const struct work *work)
{
    const struct gv_span *span = &work->arguments.add.span;
    const struct gpu *gpu = work->stream.gpu;
    void *total = malloc(2 * CHUNK), *term = (char *)total + CHUNK;

    RULE(total, "the host is out of memory");
    for (size_t done = 0; done < span->bytes; done += CHUNK) {
        size_t bytes = gv_min(span->bytes - done, CHUNK);

        load(gpu, total, work->ranges[1].start + done, bytes);
        for (size_t i = 2; i < work->range_count; i++) {
            load(gpu, term, work->ranges[i].start + done, bytes);
            reference_add(span->type, total, total, term, bytes / gv_type_size(span->type));
        }
        store(gpu, span->out + done, total, bytes);
    }
    free(total);
}

static void list_matrices(struct work *work)
{
    const struct gv_matrices *m = &work->arguments.matrices;
    size_t bytes = m->rows * m->columns * gv_type_size(m->type);

    touch(work, m->out, bytes);
    touch(work, m->a, bytes);
    touch(work, m->b, bytes);
}

/* Loads a matrix in row-major order. `spare` has room for it too. */
static void load_rows(const struct work *work, char *to, char *spare, const void *from, bool turn)
{
    const struct gv_matrices *m = &work->arguments.matrices;
    size_t size = gv_type_size(m->type);

    load(work->stream.gpu, turn ? spare : to, from, work->ranges[0].bytes);
    for (size_t r = 0; r < m->rows && turn; r++) {
        for (size_t c = 0; c < m->columns; c++)
            memcpy(to + (r * m->columns + c) * size, spare + (c * m->rows + r) * size, size);
    }
}

static void run_matrices(const struct work *work)
{
    const struct gv_matrices *m = &work->arguments.matrices;
    size_t bytes = work->ranges[0].bytes;
    char *a = malloc(3 * bytes), *b = a + bytes;

    RULE(a, "the host is out of memory");
    load_rows(work, a, b + bytes, m->a, m->a_column_major);
    load_rows(work, b, b + bytes, m->b, true);
    reference_add(m->type, a, a, b, m->rows * m->columns);
    store(work->stream.gpu, m->out, a, bytes);
    free(a);
}

static void list_vectors(struct work *work)
{
    touch(work, work->arguments.copy.to, work->arguments.copy.vectors * GV_VECTOR);
    touch(work, work->arguments.copy.from, work->arguments.copy.vectors * GV_VECTOR);
}

/* To the first of two ranges, from the second. */
static void copy_range(const struct work *work, const struct range *ranges)
{
    char chunk[CHUNK];

    for (size_t done = 0; done < ranges[0].bytes; done += CHUNK) {
        size_t bytes = gv_min(ranges[0].bytes - done, CHUNK);

        load(work->stream.gpu, chunk, ranges[1].start + done, bytes);
        store(work->stream.gpu, (char *)ranges[0].start + done, chunk, bytes);
    }
}

void run_vectors(const struct work *work)
{
    copy_range(work, work->ranges);
}

static void list_fill(struct work *work)
{
    touch(work, work->arguments.fill.to, work->arguments.fill.bytes);
}

static void run_fill(const struct work *work)
{
    const struct gv_fill_arguments *fill = &work->arguments.fill;
    size_t period = (size_t)fill->period * GV_VECTOR, skew = (uintptr_t)fill->to % GV_VECTOR;
    size_t step = CHUNK - CHUNK % period;
    unsigned char chunk[CHUNK];

    for (size_t i = 0; i < gv_min(step, fill->bytes); i++)
        chunk[i] = i < period ? fill->pattern.bytes[(skew + i) % period] : chunk[i - period];
    for (size_t done = 0; done < fill->bytes; done += step)
        store(work->stream.gpu, fill->to + done, chunk, gv_min(fill->bytes - done, step));
}

#define WORDS (CHUNK / sizeof(uint64_t))

static void list_pattern(struct work *work)
{
    const struct gpuvec_pattern *pattern = &work->arguments.pattern;

    touch(work, pattern->words + pattern->first, pattern->count * sizeof *pattern->words);
}

static void run_pattern(const struct work *work)
{
    const struct gpuvec_pattern *pattern = &work->arguments.pattern;
    uint64_t words[WORDS], end = pattern->first + pattern->count;

    for (size_t first = pattern->first; first < end; first += WORDS) {
        size_t count = gv_min(end - first, WORDS);

        for (size_t i = 0; i < count; i++)
            words[i] = gv_pattern_word(first + i, pattern->seed);
        store(work->stream.gpu, pattern->words + first, words, count * sizeof *words);
    }
}

/* The verdict does not count as output, so that no bit of it is flipped. */
static void list_check(struct work *work)
{
    touch(work, NULL, 0);
    list_pattern(work);
    touch(work, work->arguments.check.fault, sizeof(struct gpuvec_fault));
}

static void run_check(const struct work *work)
{
    const struct gpuvec_pattern *pattern = &work->arguments.check.pattern;
    uint64_t words[WORDS], end = pattern->first + pattern->count;
    struct gpuvec_fault fault;

    load(work->stream.gpu, &fault, work->arguments.check.fault, sizeof fault);
    for (size_t first = pattern->first; first < end; first += WORDS) {
        size_t count = gv_min(end - first, WORDS);

        load(work->stream.gpu, words, pattern->words + first, count * sizeof *words);
        for (size_t i = 0; i < count; i++) {
            uint64_t expected = gv_pattern_word(first + i, pattern->seed);

            if (words[i] != expected && fault.count++ == 0)
                fault = (struct gpuvec_fault){1, first + i, expected, words[i]};
        }
    }
    store(work->stream.gpu, work->arguments.check.fault, &fault, sizeof fault);
}

static void list_shared(struct work *work)
{
    touch(work, NULL, 0);
    touch(work, work->arguments.shared.verdict, sizeof(struct gv_shared_verdict));
}

/* There is no shared memory here, so only a fault that was asked for is found. */
static void run_shared(const struct work *work)
{
    struct gv_shared_verdict verdict = {0};
    uint64_t last = work->arguments.shared.words - 1, word = gv_pattern_word(last, 0);

    memset(verdict.reached, 1, MULTIPROCESSORS);
    if (work->stream.gpu->number == settings.flip.gpu &&
        (!settings.flip.detail || strcmp(settings.flip.detail, work->name) == 0)) {
        verdict.fault = (struct gpuvec_fault){1, last, word, word ^ 1};
        verdict.multiprocessor = MULTIPROCESSORS - 1;
    }
    store(work->stream.gpu, work->arguments.shared.verdict, &verdict, sizeof verdict);
}

#define DICT_KERNEL(name) {"gv_" #name, sizeof(struct gv_dict_work), 0, list_index, run_index},

/*
 * The kernels of embedding tables insert through a push, which the fake cannot do, so they compute
 * nothing here. That leaves the host's part to be tested: its failures, its waits and its captures.
 */
static void list_nothing(struct work *work)
{
    touch(work, NULL, 0);
}

static void run_nothing(const struct work *work)
{
    (void)work;
}

#define IDLE_KERNEL(name) {"gv_" #name, 0, 0, list_nothing, run_nothing},

static const struct kernel kernels[] = {
    {"gv_add", sizeof(struct gv_add_arguments), 0, list_add, run_sum},
    {"gv_staged", sizeof(struct gv_add_arguments), GV_STAGED_BYTES, list_add, run_sum},
    {"gv_classic", sizeof(struct gv_add_arguments), 0, list_add, run_sum},
    {"gv_classic_staged", sizeof(struct gv_add_arguments), 8 * GV_KIB, list_add, run_sum},
    {"gv_add_many", sizeof(struct gv_sum_arguments), 0, list_sum, run_sum},
    {"gv_transposed", sizeof(struct gv_matrices), 0, list_matrices, run_matrices},
    {"gv_classic_transposed", sizeof(struct gv_matrices), 0, list_matrices, run_matrices},
    {"gv_copy", sizeof(struct gv_copy_arguments), 0, list_vectors, run_vectors},
    {"gv_fill", sizeof(struct gv_fill_arguments), 0, list_fill, run_fill},
    {"gv_mark", sizeof(struct gv_marking), 5 * GV_KIB, list_mark, run_mark},
    {"gv_total", sizeof(struct gv_marks), 128, list_total, run_total},
    {"gv_gather", sizeof(struct gv_selection), 39 * GV_KIB, list_gather, run_gather},
    {"gv_slide", sizeof(struct gv_move), 33 * GV_KIB, list_slide, run_slide},
    GV_DICT_STEPS(DICT_KERNEL)        /* and a comma after each */
    GV_EMBEDDING_KERNELS(IDLE_KERNEL) /* each with its comma */
    {"gv_pattern_write", sizeof(struct gpuvec_pattern), 0, list_pattern, run_pattern},
    {"gv_pattern_check", sizeof(struct gv_check_arguments), 16, list_check, run_check},
    {"gv_shared_check", sizeof(struct gv_shared_arguments), GV_CHECKED_STATIC, list_shared,
     run_shared},
};

const struct kernel *kernel_named(const char *name)
{
    for (size_t i = 0; i < GV_LENGTH(kernels); i++) {
        if (strcmp(kernels[i].name, name) == 0)
            return &kernels[i];
    }
    return NULL;
}
