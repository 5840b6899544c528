/* SPDX-License-Identifier: MIT */
/*
 * The new file has no name until it is whole, so that not even SIGKILL leaves it behind. Where
 * the file system cannot do that (NFS, Lustre) it has a hidden name, which a signal removes.
 */
#include "files/io/replace.h"

#include "files/io/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LINKS 40

static char hidden[PATH_MAX];
static bool named; /* the file is at `hidden` */

/* Puts `name` in place of the last part of `path`. */
static bool beside(char result[PATH_MAX], const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    size_t kept = slash && name[0] != '/' ? (size_t)(slash + 1 - path) : 0;

    if (kept + strlen(name) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    memmove(result, path, kept);
    memcpy(result + kept, name, strlen(name) + 1);
    return true;
}

bool follow_links(const char *path, char target[PATH_MAX])
{
    char link[PATH_MAX];

    if (!beside(target, "", path))
        return false;
    for (int i = 0; i < MAX_LINKS; i++) {
        ssize_t length = readlink(target, link, sizeof link - 1);

        if (length < 0 || inherited_descriptor(target, STDOUT_FILENO) >= 0)
            return true;
        link[length] = '\0';
        if (!beside(target, target, link))
            return false;
    }
    errno = ELOOP;
    return false;
}

static void remove_and_die(int number)
{
    unlink(hidden);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,
                                SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU};

    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction before;

        /* One that is ignored, as under nohup, stays so. */
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &(struct sigaction){.sa_handler = remove_and_die}, NULL);
    }
}

int replace_begin(const char *target)
{
    char folder[PATH_MAX], name[32];
    unsigned long long random;
    struct stat old;
    bool exists = stat(target, &old) == 0;
    mode_t mode = exists ? S_IRUSR | S_IWUSR : DEFFILEMODE;
    int fd;

    if ((exists ? access(target, W_OK) != 0 : errno != ENOENT) ||
        getentropy(&random, sizeof random) != 0)
        return -1;
    snprintf(name, sizeof name, ".gpuvec-%016llx", random);
    if (!beside(folder, target, ".") || !beside(hidden, target, name))
        return -1;
    catch_signals();
    fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    named = fd < 0;
    if (named)
        fd = open(hidden, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (fd >= 0 && exists) {
        /* Only root can keep the owner. Another group must not gain the old group's rights. */
        if (fchown(fd, old.st_uid, old.st_gid) != 0 && fchown(fd, (uid_t)-1, old.st_gid) != 0)
            old.st_mode &= ~(mode_t)S_IRWXG;
        fchmod(fd, old.st_mode & ACCESSPERMS);
    }
    return fd;
}

void replace_cancel(int fd)
{
    int cause = errno;

    if (fd >= 0)
        close(fd);
    unlink(hidden);
    errno = cause;
}

bool replace_commit(int fd, const char *target)
{
    char self[32];

    snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
    if (!named && linkat(AT_FDCWD, self, AT_FDCWD, hidden, AT_SYMLINK_FOLLOW) != 0) {
        replace_cancel(fd);
        return false;
    }
    /* A network file system may report a full disk only now. */
    if (close(fd) == 0 && rename(hidden, target) == 0)
        return true;
    replace_cancel(-1);
    return false;
}
