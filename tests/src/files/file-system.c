/* SPDX-License-Identifier: MIT */
/*
 * Preloaded, this makes every file system refuse files without a name, as NFS does. With
 * $FAILING_SYNC set, its disk fails too. The kernel refuses to follow the link $PROTECTED_LINK.
 */
#include <errno.h>
#include <linux/fcntl.h> /* The C library's headers would declare these calls in their own ways. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int open(const char *path, int flags, ...);
int open64(const char *path, int flags, ...) __attribute__((alias("open")));
int stat(const char *path, void *status);
int stat64(const char *path, void *status) __attribute__((alias("stat")));
int fstatat(int folder, const char *path, void *status, int flags);

int open(const char *path, int flags, ...)
{
    va_list arguments;
    int mode;

    if ((flags & O_TMPFILE) == O_TMPFILE) {
        errno = EOPNOTSUPP;
        return -1;
    }
    va_start(arguments, flags);
    mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int stat(const char *path, void *status)
{
    const char *link = getenv("PROTECTED_LINK");

    if (!link || strcmp(path, link) != 0)
        return fstatat(AT_FDCWD, path, status, 0);
    errno = EACCES;
    return -1;
}

int fsync(int fd)
{
    if (!getenv("FAILING_SYNC"))
        return (int)syscall(SYS_fsync, fd);
    errno = EIO;
    return -1;
}
