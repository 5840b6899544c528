/* SPDX-License-Identifier: MIT */
#include "sharing.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct order {
    step *run; /* or NULL, to leave */
    size_t argument;
};

gpuvec *array;

_Noreturn static void obey(int line)
{
    struct order order;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (read(line, &order, sizeof order) == sizeof order && order.run) {
        size_t result = order.run(order.argument);

        TRUE(write(line, &result, sizeof result) == sizeof result);
    }
    do_destroy(0);
    close_device();
    exit(EXIT_SUCCESS); /* The fake driver looks for leaks here. */
}

struct remote spawn(void)
{
    int ends[2];
    pid_t pid;

    TRUE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid = fork();
    TRUE(pid >= 0);
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        obey(ends[1]);
    return (struct remote){pid, ends[0]};
}

/* Returns whether SIGKILL ended it. */
static bool bury(struct remote remote)
{
    int status;

    TRUE(waitpid(remote.pid, &status, 0) == remote.pid);
    close(remote.line);
    /* It has told Check what failed, and a message from here would replace that. */
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE)
        _exit(EXIT_FAILURE);
    EXPECT(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL),
           "a process ended with the wait status %#x", (unsigned)status);
    return status != 0;
}

void begin(struct remote remote, step *run, size_t argument)
{
    send(remote.line, &(struct order){run, argument}, sizeof(struct order), MSG_NOSIGNAL);
}

bool survives(struct remote remote, size_t *result)
{
    if (read(remote.line, result, sizeof *result) == sizeof *result)
        return true;
    TRUE(bury(remote));
    return false;
}

size_t finish(struct remote remote)
{
    size_t result;

    TRUE(survives(remote, &result));
    return result;
}

size_t call(struct remote remote, step *run, size_t argument)
{
    begin(remote, run, argument);
    return finish(remote);
}

void stop(struct remote remote)
{
    int status;

    TRUE(kill(remote.pid, SIGSTOP) == 0);
    TRUE(waitpid(remote.pid, &status, WUNTRACED) == remote.pid && WIFSTOPPED(status));
}

void slay(struct remote remote)
{
    TRUE(kill(remote.pid, SIGKILL) == 0);
    TRUE(bury(remote));
}

void dismiss(struct remote remote)
{
    begin(remote, NULL, 0);
    TRUE(!bury(remote));
}

size_t do_create(size_t unused)
{
    (void)unused;
    array = new_writer();
    return granule();
}

size_t do_append(size_t count)
{
    append_words(array, count);
    return gpuvec_size(array);
}

size_t do_publish(size_t count)
{
    append_words(array, count);
    publish_now(array);
    return gpuvec_size(array);
}

size_t do_pieces(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        append_words(array, granule());
        OK(gpuvec_publish(array, NULL));
    }
    return do_publish(0);
}

size_t do_attach(size_t unused)
{
    (void)unused;
    array = new_reader();
    verify(array);
    return gpuvec_size(array);
}

size_t do_follow(size_t count)
{
    const void *data = gpuvec_data(array);

    OK(gpuvec_follow(array, count, LONG_MS));
    TRUE(gpuvec_data(array) == data);
    verify(array);
    return gpuvec_size(array);
}

/* Looks at each new last element at once, when a writer that published too early would show. */
size_t do_follow_to_end(size_t unused)
{
    size_t size = gpuvec_size(array);
    gpuvec_status status;

    (void)unused;
    while (!(status = gpuvec_follow(array, size + 1, LONG_MS))) {
        uint64_t word;

        TRUE(gpuvec_size(array) > size);
        size = gpuvec_size(array);
        OK(gpuvec_read(array, size - 1, 1, &word, NULL));
        EQUAL(word, word_at(size - 1));
    }
    FAILS(status, GPUVEC_ERR_ENDED);
    EQUAL(gpuvec_size(array), size);
    verify(array);
    return size;
}

size_t do_destroy(size_t unused)
{
    (void)unused;
    destroy(array);
    array = NULL;
    return 0;
}

size_t do_count_descriptors(size_t unused)
{
    (void)unused;
    return open_descriptors();
}
