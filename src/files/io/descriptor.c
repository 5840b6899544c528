/* SPDX-License-Identifier: MIT */
#include "files/io/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ssize_t read_fully(int fd, size_t offset, void *to, size_t bytes)
{
    size_t done = 0;

    while (done < bytes) {
        char *next = (char *)to + done;
        ssize_t got = offset == IN_SEQUENCE ? read(fd, next, bytes - done)
                                            : pread(fd, next, bytes - done, (off_t)(offset + done));

        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

bool write_fully(int fd, size_t offset, const void *from, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const char *next = (const char *)from + done;
        ssize_t put = offset == IN_SEQUENCE
                          ? write(fd, next, bytes - done)
                          : pwrite(fd, next, bytes - done, (off_t)(offset + done));

        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static int number_after(const char *prefix, const char *path)
{
    unsigned long number;
    char *end;

    if (strncmp(path, prefix, strlen(prefix)) != 0)
        return -1;
    path += strlen(prefix);
    number = strtoul(path, &end, 10);
    return end > path && !*end && number <= INT_MAX ? (int)number : -1;
}

int inherited_descriptor(const char *path, int dash)
{
    static const char *const standard[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    int fd = number_after("/dev/fd/", path);

    if (strcmp(path, "-") == 0)
        return dash;
    for (int i = 0; i <= STDERR_FILENO; i++) {
        if (strcmp(path, standard[i]) == 0)
            return i;
    }
    return fd >= 0 ? fd : number_after("/proc/self/fd/", path);
}

bool was_inherited(int fd)
{
    errno = EBADF;
    return fcntl(fd, F_GETFD) == 0; /* Our own are all closed on exec. */
}
