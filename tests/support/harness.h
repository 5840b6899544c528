/* SPDX-License-Identifier: MIT */
/* What the library's tests share. Each test runs in a process of its own. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include "array/array.h"
#include "probe/probe.h"
#include "sizes.h"

#include <check.h>
#include <stdlib.h>
#include <string.h>

/* Each program defines this. */
extern const enum target {
    CPU,
    FAKE,
    GPU
} target;

/*
 * Check's own assertions write to a file each time they pass, which is too slow for a loop. These
 * also add the note and the library's last error to a failure.
 */
#define EXPECT(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define TRUE(condition) EXPECT(condition, "%s is false", #condition)
#define EQUAL(found, expected) expect_equal(__FILE__, __LINE__, #found, found, expected)
#define AT_MOST(found, limit) expect_at_most(__FILE__, __LINE__, #found, found, limit)
#define FAILS(call, status) expect_status(__FILE__, __LINE__, #call, call, status)
#define OK(call) FAILS(call, GPUVEC_OK)
#define SAYS(words) EXPECT(strstr(gpuvec_last_error(), words), "the message lacks \"%s\"", words)
#define SAME_BYTES(found, expected, bytes) \
    expect_bytes(__FILE__, __LINE__, #found, found, expected, bytes)
/* The array has exactly these elements. */
#define HOLDS(v, expected, count) expect_contents(__FILE__, __LINE__, v, expected, count)

__attribute__((format(printf, 3, 4))) _Noreturn void fail_at(const char *file, int line,
                                                             const char *format, ...);
void expect_equal(const char *file, int line, const char *what, size_t found, size_t expected);
void expect_at_most(const char *file, int line, const char *what, size_t found, size_t limit);
void expect_status(const char *file, int line, const char *call, gpuvec_status found,
                   gpuvec_status expected);
void expect_bytes(const char *file, int line, const char *what, const void *found,
                  const void *expected, size_t bytes);
void expect_contents(const char *file, int line, const gpuvec *v, const void *expected,
                     size_t count);

/* Says which round of a loop this thread is in. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* Sets GPUVEC_FAKE_name, which the fake driver reads at its first call. */
void pose_as(const char *name, const char *value);

/* Opens on first use, so that a test can set the fake driver's variables first. */
gpuvec_device *device(void);
void close_device(void);
size_t free_memory(void);

/* Zeros stand for the defaults. */
struct recipe {
    gpuvec_storage storage;
    bool pinned;
    size_t max_size;
    double factor;
    double threshold;
    size_t device_bytes, host_bytes; /* it spills if the second is not 0 */
    bool compressible;
    const char *shared;
};

/* One for each kind of storage. The first is the default, mapped storage. */
struct kind {
    const char *name;
    struct recipe recipe;
};
#define KIND_COUNT 5
extern const struct kind kinds[KIND_COUNT];
/* NOLINTBEGIN(bugprone-macro-parentheses): k is a name to declare. */
#define EACH_KIND(k) \
    for (const struct kind *k = kinds; k < kinds + KIND_COUNT && (note("%s", k->name), 1); k++)
/* NOLINTEND(bugprone-macro-parentheses) */

gpuvec_status try_array(gpuvec **out, size_t element_size, struct recipe recipe);
gpuvec *new_array(size_t element_size, struct recipe recipe);
gpuvec *new_mapped(size_t element_size);
/* An array of bytes with these contents. */
gpuvec *new_copy(struct recipe recipe, const void *bytes, size_t count);
void destroy(gpuvec *v);
char *at(const gpuvec *v, size_t byte);

/* All that a failed call must leave alone, apart from the contents. */
struct outline {
    void *data;
    size_t size;
    size_t capacity;
    size_t held;
    size_t spilled;
    gpuvec_state state;
};
struct outline outline_of(const gpuvec *v);
#define UNCHANGED(v, before) \
    (TRUE(gpuvec_data(v) == (before).data), EQUAL(gpuvec_size(v), (before).size), \
     EQUAL(gpuvec_capacity(v), (before).capacity), EQUAL(gpuvec_bytes_held(v), (before).held), \
     EQUAL(gpuvec_bytes_spilled(v), (before).spilled), EQUAL(gpuvec_state_of(v), (before).state))

/* Each thread has its own sequence, the same in every run. */
void seed_random(uint64_t seed);
uint64_t random_word(void);
size_t random_below(size_t limit);
void randomize(void *bytes, size_t count);

/* The caller frees both. */
unsigned char *zero_bytes(size_t count);
unsigned char *random_bytes(size_t count);

/* The number in an environment variable. */
size_t setting(const char *name, size_t otherwise);

/*
 * CK_RUN_CASE picks a topic, and CK_INCLUDE_TAGS and CK_EXCLUDE_TAGS pick by tag: "alone" needs
 * the card to itself, and "kernels" reaches every kernel with little work.
 */
#define ADD_TESTS(topic, tags, ...) add_tests(topic, tags, (const TTest *[]){__VA_ARGS__, NULL})
TCase *add_tests(const char *topic, const char *tags, const TTest *const *tests);
int run_tests(void);

/* 0 if there is a GPU, or else the status to exit with: a skip, or under GPUVEC_REQUIRE_GPU=1 not.
 */
int without_gpu(void);

/* For every target. */
void add_common_tests(void);
void add_array_tests(void);
void add_growth_tests(void);
void add_spare_tests(void);
void add_contents_tests(void);
void add_arithmetic_tests(void);
void add_pattern_tests(void);
void add_memory_tests(void);
void add_model_tests(void);
void add_dict_tests(void);
void add_huge_tests(void);

/* For the fake driver and a real one. */
void add_driver_tests(void);
void add_stream_tests(void);
void add_context_tests(void);
void add_lifetime_tests(void);

/* For the CPU or the fake driver. */
void add_host_fault_tests(void);
void add_cpu_tests(void);
void add_pose_tests(void);
void add_company_tests(void);
void add_mishap_tests(void);
void add_pushing_tests(void);
void add_driver_fault_tests(void);

#endif
