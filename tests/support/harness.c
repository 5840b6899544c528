/* SPDX-License-Identifier: MIT */
#include "harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SKIPPED 77
#define TIMEOUT_SECONDS 240

static _Thread_local char last_note[256];
static _Thread_local uint64_t random_state;
static gpuvec_device *open_device;
static Suite *suite;

void note(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(last_note, sizeof last_note, format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ck_abort_msg("%s:%d: %s [%s] [last error: %s]", file, line, message, last_note,
                 gpuvec_last_error());
    abort();
}

void expect_equal(const char *file, int line, const char *what, size_t found, size_t expected)
{
    if (found != expected)
        fail_at(file, line, "%s is %zu, not %zu", what, found, expected);
}

void expect_at_most(const char *file, int line, const char *what, size_t found, size_t limit)
{
    if (found > limit)
        fail_at(file, line, "%s is %zu, above %zu", what, found, limit);
}

void expect_status(const char *file, int line, const char *call, gpuvec_status found,
                   gpuvec_status expected)
{
    if (found != expected)
        fail_at(file, line, "%s gave \"%s\", not \"%s\"", call, gpuvec_strerror(found),
                gpuvec_strerror(expected));
}

void expect_bytes(const char *file, int line, const char *what, const void *found,
                  const void *expected, size_t bytes)
{
    const unsigned char *a = found, *b = expected;
    size_t first = 0, wrong = 0;

    if (bytes == 0 || memcmp(a, b, bytes) == 0)
        return;
    for (size_t i = 0; i < bytes; i++) {
        if (a[i] != b[i] && wrong++ == 0)
            first = i;
    }
    fail_at(file, line, "%s: %zu of %zu bytes are wrong; byte %zu is %#x, not %#x", what, wrong,
            bytes, first, a[first], b[first]);
}

void expect_contents(const char *file, int line, const gpuvec *v, const void *expected,
                     size_t count)
{
    unsigned char *found = zero_bytes(count * v->element_size);

    expect_equal(file, line, "the size", gpuvec_size(v), count);
    expect_status(file, line, "reading", gpuvec_read(v, 0, count, found, NULL), GPUVEC_OK);
    expect_bytes(file, line, "the array", found, expected, count * v->element_size);
    free(found);
}

void pose_as(const char *name, const char *value)
{
    char variable[64];

    snprintf(variable, sizeof variable, "GPUVEC_FAKE_%s", name);
    setenv(variable, value, 1);
}

gpuvec_device *device(void)
{
    if (!open_device)
        OK(gpuvec_device_open(&open_device, target == CPU ? GPUVEC_DEVICE_CPU : 0));
    return open_device;
}

void close_device(void)
{
    gpuvec_device_close(open_device);
    open_device = NULL;
}

size_t free_memory(void)
{
    size_t bytes;

    OK(gpuvec_device_memory(device(), &bytes, NULL));
    return bytes;
}

const struct kind kinds[KIND_COUNT] = {
    {"mapped", {.storage = GPUVEC_STORAGE_MAPPED}},
    {"moving", {.storage = GPUVEC_STORAGE_MOVING}},
    {"managed", {.storage = GPUVEC_STORAGE_MANAGED}},
    {"migrating", {.storage = GPUVEC_STORAGE_MANAGED_MIGRATING}},
    {"pinned", {.storage = GPUVEC_STORAGE_MOVING, .pinned = true}},
};

gpuvec_status try_array(gpuvec **out, size_t element_size, struct recipe recipe)
{
    gpuvec_options *options;
    gpuvec_status status = gpuvec_options_create(&options);

    if (status)
        return status;
    OK(gpuvec_options_set_storage(options, recipe.storage));
    OK(gpuvec_options_set_max_size(options, recipe.max_size));
    if (recipe.pinned)
        gpuvec_private_options_set_pinned(options);
    if (recipe.factor > 0)
        OK(gpuvec_options_set_factor(options, recipe.factor));
    if (recipe.threshold > 0)
        OK(gpuvec_options_set_threshold(options, recipe.threshold));
    if (recipe.host_bytes)
        OK(gpuvec_options_set_spill(options, recipe.device_bytes, recipe.host_bytes));
    OK(gpuvec_options_set_compressible(options, recipe.compressible));
    OK(gpuvec_options_set_shared(options, recipe.shared));
    status = gpuvec_create(out, device(), element_size, options);
    gpuvec_options_destroy(options);
    return status;
}

gpuvec *new_array(size_t element_size, struct recipe recipe)
{
    gpuvec *v = NULL;

    OK(try_array(&v, element_size, recipe));
    return v;
}

gpuvec *new_mapped(size_t element_size)
{
    gpuvec *v = NULL;

    OK(gpuvec_create(&v, device(), element_size, NULL));
    return v;
}

gpuvec *new_copy(struct recipe recipe, const void *bytes, size_t count)
{
    gpuvec *v = new_array(1, recipe);

    OK(gpuvec_append(v, bytes, count, NULL));
    OK(gpuvec_sync(device(), NULL));
    return v;
}

void destroy(gpuvec *v)
{
    OK(gpuvec_destroy(v, NULL));
}

char *at(const gpuvec *v, size_t byte)
{
    return (char *)gpuvec_data(v) + byte;
}

struct outline outline_of(const gpuvec *v)
{
    return (struct outline){gpuvec_data(v),       gpuvec_size(v),          gpuvec_capacity(v),
                            gpuvec_bytes_held(v), gpuvec_bytes_spilled(v), gpuvec_state_of(v)};
}

void seed_random(uint64_t seed)
{
    random_state = seed << 32;
}

/* SplitMix64. */
uint64_t random_word(void)
{
    uint64_t word = random_state += UINT64_C(0x9e3779b97f4a7c15);

    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

size_t random_below(size_t limit)
{
    return random_word() % limit;
}

void randomize(void *bytes, size_t count)
{
    char *next = bytes;

    for (; count >= sizeof(uint64_t); count -= sizeof(uint64_t), next += sizeof(uint64_t))
        memcpy(next, &(uint64_t){random_word()}, sizeof(uint64_t));
    memcpy(next, &(uint64_t){random_word()}, count);
}

unsigned char *zero_bytes(size_t count)
{
    unsigned char *bytes = calloc(gv_max(count, 1), 1);

    TRUE(bytes);
    return bytes;
}

unsigned char *random_bytes(size_t count)
{
    unsigned char *bytes = zero_bytes(count);

    randomize(bytes, count);
    return bytes;
}

size_t setting(const char *name, size_t otherwise)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

TCase *add_tests(const char *topic, const char *tags, const TTest *const *tests)
{
    TCase *group = tcase_create(topic);

    if (!suite)
        suite = suite_create(target == CPU ? "cpu" : target == FAKE ? "fake" : "gpu");
    tcase_set_tags(group, tags);
    tcase_set_timeout(group, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(group, NULL, close_device);
    for (; *tests; tests++)
        tcase_add_test(group, *tests);
    suite_add_tcase(suite, group);
    return group;
}

int run_tests(void)
{
    SRunner *runner = srunner_create(suite);
    bool passed;

    srunner_run_all(runner, CK_ENV);
    passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* CUDA does not survive fork(), and each test is forked, so only a child may look. */
int without_gpu(void)
{
    pid_t child = fork();
    int status, count;

    if (child == 0) {
        if (gpuvec_device_count(&count) == GPUVEC_OK)
            _exit(EXIT_SUCCESS);
        fprintf(stderr, "no GPU: %s\n", gpuvec_last_error());
        _exit(EXIT_SKIPPED);
    }
    /* After any other outcome the tests run, and say what is wrong. */
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
        WEXITSTATUS(status) != EXIT_SKIPPED)
        return 0;
    return setting("GPUVEC_REQUIRE_GPU", 0) == 1 ? EXIT_FAILURE : EXIT_SKIPPED;
}
