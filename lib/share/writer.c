/* SPDX-License-Identifier: MIT */
/* The writer's calls. */
#include "error.h"
#include "share/private.h"
#include "share/publisher.h"
#include "share/socket.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof((struct gv_sharing){0}.path) == GV_PATH_BYTES, "any socket's path fits");
_Static_assert(sizeof((struct gv_sharing){0}.label) == GV_LABEL_BYTES, "any label fits");

struct writer {
    struct gv_share share;
    struct gv_server *server;
    struct gv_publisher *publisher; /* NULL on the CPU, whose work is done when a call returns */
};

static void close_writer(gpuvec *v)
{
    struct writer *writer = (struct writer *)v->share;

    /* A forked child leaves the publisher alone, as its thread may have been at work on it. */
    if (writer->publisher && !gv_server_inherited(writer->server))
        gv_publisher_close(writer->publisher);
    gv_server_close(writer->server);
    free(writer);
}

static gpuvec_status start_writer(gpuvec *v, const struct gv_sharing *sharing)
{
    struct writer *writer = calloc(1, sizeof *writer);
    gpuvec_status status;

    if (!writer)
        return gv_fail_host_memory();
    status = gv_server_open(&writer->server, v, sharing);
    if (!status && v->device->runs_kernels) {
        status = gv_publisher_open(&writer->publisher, v->device, writer->server);
        if (status)
            gv_server_close(writer->server);
    }
    if (status) {
        free(writer);
        return status;
    }
    writer->share.close = close_writer;
    v->share = &writer->share;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_options_set_shared(gpuvec_options *options, const char *path)
{
    gpuvec_status status;

    if (!options)
        return gv_fail_null("options");
    if (path) {
        status = gv_socket_check_path(path);
        if (status)
            return status;
        memcpy(options->sharing.path, path, strlen(path) + 1);
    }
    options->sharing.start = path ? start_writer : NULL;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_private_options_set_label(gpuvec_options *options, const void *label,
                                               size_t bytes)
{
    if (!options || !label)
        return gv_fail_null(options ? "the label" : "options");
    if (bytes > GV_LABEL_BYTES)
        return gv_fail(GPUVEC_ERR_INVALID, "a label has at most %d bytes, and this has %zu",
                       GV_LABEL_BYTES, bytes);
    memcpy(options->sharing.label, label, bytes);
    options->sharing.label_bytes = bytes;
    return GPUVEC_OK;
}

gpuvec_status gpuvec_publish(gpuvec *v, gpuvec_stream stream)
{
    const struct writer *writer;
    gpuvec_status status;

    if (!v)
        return gv_fail_null("the array");
    if (!v->share)
        return gv_fail(
            GPUVEC_ERR_INVALID,
            "gpuvec_publish: the array is not shared; give it a socket's path when it is created");
    if (v->read_only)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "gpuvec_publish: only the process that created the array can publish");
    writer = (const struct writer *)v->share;
    status = gv_array_usable(v, __func__);
    if (!status)
        status = gv_array_admit(v, stream);
    if (status)
        return status;
    if (writer->publisher)
        status = gv_publisher_queue(writer->publisher, v->size, stream);
    else
        gv_server_publish(writer->server, v->size);
    if (!status)
        v->floor = v->size;
    return status;
}
