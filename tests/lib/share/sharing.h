/* SPDX-License-Identifier: MIT */
/* What the tests of sharing have in common. Each test has a folder of its own for sockets. */
#ifndef TESTS_SHARING_H
#define TESTS_SHARING_H

#include "../../support/harness.h"

#include <sys/types.h>

#define LONG_MS 60000 /* a wait that only a fault lets run out */

#define ADD_SHARING_TESTS(topic, tags, ...) add_fixture(ADD_TESTS(topic, tags, __VA_ARGS__))
TCase *add_fixture(TCase *group);
int run_sharing_tests(void); /* with those that are for every target */

/* In the test's folder, which is its working directory. */
#define PATH "array"

/* Elements are 64-bit words, and each is a function of its index. */
uint64_t word_at(size_t index);
size_t granule(void); /* in elements */

/* With a factor of 1, so that each growth makes one piece. The caller destroys the options. */
gpuvec_options *shared_options(const char *path);
gpuvec_status try_writer(gpuvec **out, const char *path);
gpuvec *new_writer(void);
gpuvec *new_reader(void);
void append_words(gpuvec *v, size_t count);
void publish_now(gpuvec *v);
void verify(const gpuvec *v);

size_t open_descriptors(void);
/* Also takes from root the right to pass more descriptors than that. */
void limit_descriptors(size_t most);

/*
 * remote.c: another process, which runs the steps that it is given on its own `array`. CUDA does
 * not survive fork(), so a test spawns all of them before it opens a device itself.
 */
struct remote {
    pid_t pid;
    int line;
};

typedef size_t step(size_t argument);
extern gpuvec *array;

struct remote spawn(void);
void begin(struct remote remote, step *run, size_t argument);
bool survives(struct remote remote, size_t *result); /* waits for the step; false after SIGKILL */
size_t finish(struct remote remote);
size_t call(struct remote remote, step *run, size_t argument);
void stop(struct remote remote);
void slay(struct remote remote);
void dismiss(struct remote remote); /* It destroys its array, and must exit cleanly. */

size_t do_create(size_t unused); /* returns granule() */
size_t do_append(size_t count);
size_t do_publish(size_t count); /* appends that many first, and returns the size */
size_t do_pieces(size_t count);  /* publishes each, and returns the size */
size_t do_attach(size_t unused); /* verifies, and returns the size */
size_t do_follow(size_t count);  /* the same */
size_t do_follow_to_end(size_t unused);
size_t do_destroy(size_t unused);
size_t do_count_descriptors(size_t unused);

/* calls.c: the library's system calls, in every thread. 0 turns each of these off. */
void die_at_call(size_t nth);
void fail_system_call(size_t nth, bool persistent, int error);
const char *failed_system_call(void);
void pose_as_other_user(bool posing);
void hurry(void);           /* From now on a second of poll() takes a millisecond. */
extern mode_t mode_at_bind; /* of the last socket, straight after it appeared */

/* shortages.c: runs a writer and a reader under each single fault of a kind. */
struct fault;
void sweep_sharing(const struct fault *kind);

void add_following_tests(void);
void add_limit_tests(void);
void add_access_tests(void);
void add_death_tests(void);

void add_wire_tests(void);     /* for the CPU */
void add_shortage_tests(void); /* for the CPU and the fake driver */

#endif
