/* SPDX-License-Identifier: MIT */
#include "files/io/descriptor.h"
#include "files/io/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Not /tmp, which is often kept in memory. */
static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");

    return chosen && *chosen ? chosen : "/var/tmp";
}

static int fail(struct run *run)
{
    return run_fail(run, EXIT_FILE, "%s: cannot keep a scratch file: %s; set TMPDIR", folder(),
                    strerror(errno));
}

static int scratch_write(struct store *store, size_t offset, const void *from, size_t bytes)
{
    return write_fully(((struct scratch *)store)->fd, offset, from, bytes) ? EXIT_DONE
                                                                           : fail(store->run);
}

static int scratch_read(struct store *store, size_t offset, void *to, size_t bytes)
{
    errno = EIO;
    return read_fully(((struct scratch *)store)->fd, offset, to, bytes) == (ssize_t)bytes
               ? EXIT_DONE
               : fail(store->run);
}

int scratch_open(struct scratch *scratch, struct run *run)
{
    char *path;

    if (scratch->fd >= 0)
        return EXIT_DONE;
    if (asprintf(&path, "%s/gpuvec-XXXXXX", folder()) < 0)
        return fail_host_memory(run);
    *scratch = (struct scratch){{run, 0, scratch_write, scratch_read}, mkostemp(path, O_CLOEXEC)};
    if (scratch->fd < 0 || unlink(path) != 0)
        fail(run);
    free(path);
    return run->status;
}

void scratch_close(struct scratch *scratch)
{
    if (scratch->fd >= 0)
        close(scratch->fd);
    *scratch = SCRATCH_CLOSED;
}
