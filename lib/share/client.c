/* SPDX-License-Identifier: MIT */
#include "share/client.h"

#include "clock.h"
#include "error.h"
#include "gpuvec-private.h"
#include "share/private.h"
#include "share/server.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

static gpuvec_status fail_stranger(const char *path)
{
    return gv_fail(GPUVEC_ERR_INVALID, "%s: only the writer's own user may attach", path);
}

static gpuvec_status fail_silence(const char *path)
{
    return gv_fail(GPUVEC_ERR_ENDED, "%s: the writer has not answered for %d s", path,
                   GV_ANSWER_SECONDS);
}

static gpuvec_status fail_to_connect(const char *path)
{
    struct stat file;

    switch (errno) {
    case ECONNREFUSED:
        if (stat(path, &file) == 0 && !S_ISSOCK(file.st_mode))
            return gv_fail(GPUVEC_ERR_INVALID, "%s is not a socket", path);
        return gv_fail(GPUVEC_ERR_ENDED, "%s: the writer is gone", path);
    case ENOENT:
        return gv_fail(GPUVEC_ERR_ENDED, "%s: no writer has made this socket, or it is gone", path);
    case EACCES:
        return fail_stranger(path);
    case EPROTOTYPE:
        return gv_fail(GPUVEC_ERR_INVALID, "%s is not the socket of a shared array", path);
    case EAGAIN:
        return gv_fail(GPUVEC_ERR_FULL, "%s: too many readers are waiting for the writer", path);
    default:
        return gv_fail_system("connect to", path);
    }
}

static gpuvec_status fail_refused(const char *path, const struct gv_message *refusal)
{
    switch (refusal->reason) {
    case GV_REFUSAL_VERSION:
        return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                       "%s: the writer speaks version %u of the protocol, and this library %d; "
                       "use the writer's libgpuvec",
                       path, refusal->version, GV_PROTOCOL_VERSION);
    case GV_REFUSAL_USER:
        return fail_stranger(path);
    case GV_REFUSAL_FULL:
        return gv_fail(GPUVEC_ERR_FULL, "%s: the array has all the readers that it takes, %d", path,
                       GV_MAX_READERS);
    default:
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s: the writer refuses, for its reason %u", path,
                       refusal->reason);
    }
}

gpuvec_status gv_client_fail_garbage(const struct gv_client *client, const char *fault)
{
    return gv_fail(GPUVEC_ERR_INVALID, "%s: the writer sent a bad message: %s", client->path,
                   fault);
}

gpuvec_status gv_client_await(const struct gv_client *client)
{
    long long deadline = gv_now() + GV_ANSWER_SECONDS * GV_SECOND;
    struct pollfd watched = {client->socket.number, POLLIN, 0};
    int ready;

    do {
        long long left = (deadline - gv_now()) / GV_MILLISECOND;

        ready = poll(&watched, 1, left > 0 ? (int)left : 0);
    } while (ready < 0 && errno == EINTR);
    if (ready < 0)
        return gv_fail_system("wait for", client->path);
    return ready ? GPUVEC_OK : fail_silence(client->path);
}

static gpuvec_status take_answer(struct gv_client *client, struct gv_parcel *parcel)
{
    switch (gv_socket_peek(client->socket.number, parcel)) {
    case GV_ARRIVAL_MESSAGE:
        break;
    case GV_ARRIVAL_END:
        return gv_fail(GPUVEC_ERR_ENDED, "%s: the writer is gone", client->path);
    case GV_ARRIVAL_GARBAGE:
        return gv_client_fail_garbage(client, parcel->fault);
    case GV_ARRIVAL_NOTHING:
    case GV_ARRIVAL_ERROR:
        return gv_fail_system("receive from", client->path);
    }
    if (parcel->message.type == GV_MESSAGE_REFUSAL)
        return fail_refused(client->path, &parcel->message);
    if (parcel->message.type != GV_MESSAGE_ARRAY)
        return gv_client_fail_garbage(client, "it is out of turn");
    gv_socket_drop(client->socket.number);
    client->array = parcel->message.array;
    return gv_board_map(&client->board, parcel->descriptor.number, client->path);
}

static gpuvec_status introduce(struct gv_client *client)
{
    struct gv_message hello = {.type = GV_MESSAGE_HELLO, .oldest = GV_PROTOCOL_VERSION};
    struct gv_parcel parcel = {0};
    gpuvec_status status;

    if (!gv_socket_open(&client->socket))
        return gv_fail_system("open a socket for", client->path);
    if (!gv_socket_connect(client->socket.number, client->path))
        return fail_to_connect(client->path);
    if (!gv_socket_peer_is_us(client->socket.number))
        return fail_stranger(client->path);
    /* A writer that has hung up already may have left a refusal. */
    if (!gv_socket_send(client->socket.number, &hello, -1) && !gv_socket_peer_left())
        return gv_fail_system("send to", client->path);
    status = gv_client_await(client);
    if (!status)
        status = take_answer(client, &parcel);
    gv_descriptor_close(&parcel.descriptor);
    return status;
}

gpuvec_status gv_client_open(struct gv_client *client, const char *path)
{
    gpuvec_status status = gv_socket_check_path(path);

    if (status)
        return status;
    memcpy(client->path, path, strlen(path) + 1);
    status = introduce(client);
    if (status)
        gv_client_close(client);
    return status;
}

void gv_client_close(struct gv_client *client)
{
    gv_descriptor_close(&client->socket);
    gv_board_unmap(client->board);
    client->board = NULL;
}

gpuvec_status gv_client_find_device(const struct gv_client *client, int *index)
{
    gpuvec_status status;
    int count = 0;

    if (!client->array.uuid[0]) {
        *index = GPUVEC_DEVICE_CPU;
        return GPUVEC_OK;
    }
    status = gpuvec_device_count(&count);
    for (int i = 0; !status && i < count; i++) {
        struct gpuvec_facts facts;

        status = gpuvec_private_describe(i, &facts);
        if (!status && strcmp(facts.uuid, client->array.uuid) == 0) {
            *index = i;
            return GPUVEC_OK;
        }
    }
    if (status && status != GPUVEC_ERR_NO_DEVICE)
        return status;
    return gv_fail(GPUVEC_ERR_NO_DEVICE,
                   "%s: the array is on %s, which this process cannot see; check "
                   "CUDA_VISIBLE_DEVICES",
                   client->path, client->array.uuid);
}

gpuvec_status gv_client_check_device(const struct gv_client *client, gpuvec_device *device)
{
    gpuvec_status status;
    bool reaches = false;
    int index;

    if (strcmp(device->facts.uuid, client->array.uuid) == 0)
        return GPUVEC_OK;
    status = gv_client_find_device(client, &index);
    if (status)
        return status;
    if (index == GPUVEC_DEVICE_CPU)
        return gv_fail(GPUVEC_ERR_UNSUPPORTED, "%s: the array is on the CPU; attach it there",
                       client->path);
    if (device->index != GPUVEC_DEVICE_CPU)
        status = device->backend->reaches(device, index, &reaches);
    if (status || reaches)
        return status;
    return gv_fail(GPUVEC_ERR_UNSUPPORTED,
                   "%s: the array is on %s, which %s cannot reach; attach with device %d",
                   client->path, client->array.uuid, device->facts.name, index);
}

gpuvec_status gpuvec_private_writer_device(const char *path, int *index)
{
    struct gv_client client = {0};
    gpuvec_status status;

    if (!path || !index)
        return gv_fail_null(path ? "index" : "the path");
    status = gv_client_open(&client, path);
    if (status)
        return status;
    status = gv_client_find_device(&client, index);
    gv_client_close(&client);
    return status;
}
