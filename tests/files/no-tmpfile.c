/* SPDX-License-Identifier: MIT */
/* Preloaded, this makes every file system refuse files without a name, as NFS does. */
#include <errno.h>
#include <linux/fcntl.h> /* The C library's header would declare open() in its own ways. */
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

int open(const char *path, int flags, ...);
int open64(const char *path, int flags, ...) __attribute__((alias("open")));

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
