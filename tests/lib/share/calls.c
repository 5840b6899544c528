/* SPDX-License-Identifier: MIT */
/* Stands between the library and the kernel, by the linker's --wrap. */
#include "sharing.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static atomic_size_t until_death, until_failure;
static atomic_bool fail_later, other_user, hurried;
static atomic_int failure;
static const char *_Atomic failed;

mode_t mode_at_bind;

void die_at_call(size_t nth)
{
    until_death = nth;
}

void fail_system_call(size_t nth, bool persistent, int error)
{
    failed = NULL;
    fail_later = persistent;
    failure = error;
    until_failure = nth;
}

const char *failed_system_call(void)
{
    return failed;
}

void pose_as_other_user(bool posing)
{
    other_user = posing;
}

void hurry(void)
{
    hurried = true;
}

static bool runs_out(atomic_size_t *counter)
{
    size_t left = *counter;

    while (left && !atomic_compare_exchange_weak(counter, &left, left - 1))
        continue;
    return left == 1;
}

static void may_die(void)
{
    if (runs_out(&until_death))
        raise(SIGKILL);
}

static bool fails(const char *call)
{
    may_die();
    if (runs_out(&until_failure))
        failed = call;
    else if (!failed || !fail_later)
        return false;
    errno = failure;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are lists of parameters and of arguments. */
#define DECLARE(name) __typeof__(name) __real_##name, __wrap_##name;
#define WRAP(type, name, parameters, arguments) \
    DECLARE(name) \
    type __wrap_##name parameters \
    { \
        return fails(#name) ? -1 : __real_##name arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP(int, socket, (int domain, int type, int protocol), (domain, type, protocol))
WRAP(int, listen, (int socket, int backlog), (socket, backlog))
WRAP(int, connect, (int socket, __CONST_SOCKADDR_ARG address, socklen_t length),
     (socket, address, length))
WRAP(int, accept4, (int socket, __SOCKADDR_ARG address, socklen_t *length, int flags),
     (socket, address, length, flags))
WRAP(ssize_t, sendmsg, (int socket, const struct msghdr *packet, int flags),
     (socket, packet, flags))
WRAP(int, eventfd, (unsigned count, int flags), (count, flags))
WRAP(int, memfd_create, (const char *name, unsigned flags), (name, flags))
WRAP(int, fchmod, (int file, mode_t mode), (file, mode))

DECLARE(poll)
DECLARE(bind)
DECLARE(recvmsg)
DECLARE(flock)
DECLARE(unlinkat)
DECLARE(geteuid)

int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout)
{
    return fails("poll")
               ? -1
               : __real_poll(watched, count, hurried && timeout > 0 ? timeout / 1000 : timeout);
}

int __wrap_bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    struct stat file;

    if (fails("bind") || __real_bind(socket, address, length) != 0)
        return -1;
    mode_at_bind = stat(PATH, &file) == 0 ? file.st_mode : 0;
    return 0;
}

/* Dropping a message needs no memory and no descriptor, so only looking at one can fail. */
ssize_t __wrap_recvmsg(int socket, struct msghdr *packet, int flags)
{
    if (!(flags & MSG_PEEK))
        may_die();
    else if (fails("recvmsg"))
        return -1;
    return __real_recvmsg(socket, packet, flags);
}

int __wrap_flock(int file, int operation)
{
    may_die();
    return __real_flock(file, operation);
}

int __wrap_unlinkat(int folder, const char *name, int flags)
{
    may_die();
    return __real_unlinkat(folder, name, flags);
}

uid_t __wrap_geteuid(void)
{
    return __real_geteuid() + other_user;
}
