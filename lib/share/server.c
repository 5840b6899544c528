/* SPDX-License-Identifier: MIT */
#include "share/server.h"

#include "clock.h"
#include "error.h"
#include "share/board.h"
#include "share/connection.h"
#include "share/listener.h"
#include "share/thread.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#define RETRY_MS 5

/* On closing, a reader that lacks pieces is served while it answers this soon, and this long. */
#define PATIENCE (200 * GV_MILLISECOND)
#define LINGER (2 * GV_SECOND)

struct gv_server {
    struct gv_store *store;
    struct gv_description description;
    struct gv_listener listener;
    struct gv_board *board;
    struct gv_descriptor board_file;
    struct gv_descriptor alarm;  /* wakes the thread */
    struct gv_descriptor anchor; /* see open_anchor() */
    pthread_t thread;
    atomic_size_t covered; /* bytes that need no more offering */

    pthread_mutex_t lock; /* over the rest */
    size_t due;           /* the pieces that begin below this byte are sent */
    bool shortage;        /* something must be tried again */
    long long closing;    /* since when, or 0 */
    struct gv_connection connections[GV_MAX_READERS];
};

static const struct gv_connection *end(const struct gv_server *server)
{
    return server->connections + GV_MAX_READERS;
}

static bool lacks_pieces(const struct gv_server *server, const struct gv_connection *connection)
{
    return connection->greeted && connection->position < server->due;
}

/* Exporting is the slow part, so readers that need the same piece share one export. */
static bool send_piece(struct gv_server *server, size_t position)
{
    struct gv_export piece;
    bool sent = true;

    if (server->store->kind->export_piece(server->store, position, &piece))
        return false;
    for (struct gv_connection *each = server->connections; each < end(server); each++) {
        if (each->greeted && each->position == position && gv_connection_has_room(each))
            sent &= gv_connection_send(each, &piece);
    }
    close(piece.descriptor);
    return sent;
}

/* The readers that are furthest on come first, as they may be waiting for the next size. */
static bool deliver(struct gv_server *server)
{
    for (;;) {
        const struct gv_connection *next = NULL;

        for (struct gv_connection *each = server->connections; each < end(server); each++) {
            if (lacks_pieces(server, each) && (!next || each->position > next->position) &&
                gv_connection_has_room(each))
                next = each;
        }
        if (!next)
            return true;
        if (!send_piece(server, next->position))
            return false;
    }
}

void gv_server_offer(struct gv_server *server, size_t count)
{
    size_t bytes = count * server->description.element_size;

    if (bytes <= server->covered)
        return;
    pthread_mutex_lock(&server->lock);
    if (bytes > server->due) {
        server->due = bytes;
        if (!deliver(server) && !server->shortage) {
            server->shortage = true;
            eventfd_write(server->alarm.number, 1);
        }
        server->covered = bytes;
    }
    pthread_mutex_unlock(&server->lock);
}

void gv_server_publish(struct gv_server *server, size_t count)
{
    gv_server_offer(server, count);
    gv_board_post(server->board, count);
}

static bool has_work(struct gv_server *server)
{
    bool lingering = false;
    long long now = gv_now();

    if (!server->closing)
        return true;
    for (struct gv_connection *each = server->connections; each < end(server); each++)
        lingering |= lacks_pieces(server, each) && now < each->awaited_since + PATIENCE;
    return lingering && now < server->closing + LINGER;
}

/* Sleeps, without the lock, until there is something to do, and does it. */
static void serve_once(struct gv_server *server)
{
    /* The listener comes first, so that a reader that left before a caller came makes room. */
    struct pollfd watched[2 + GV_MAX_READERS] = {
        {server->closing ? -1 : server->listener.socket.number, POLLIN, 0},
        {server->alarm.number, POLLIN, 0},
    };
    struct gv_connection *heard[GV_MAX_READERS], *vacant = NULL;
    bool shortage = server->shortage, fine = true;
    int timeout = shortage ? 0 : server->closing ? RETRY_MS : -1;
    size_t count = 0;

    for (struct gv_connection *each = server->connections; each < end(server); each++) {
        if (each->socket.open) {
            watched[2 + count] = (struct pollfd){each->socket.number, POLLIN, 0};
            heard[count++] = each;
        }
    }
    pthread_mutex_unlock(&server->lock);
    if (shortage)
        gv_nap(RETRY_MS * GV_MILLISECOND);
    fine &= poll(watched, 2 + count, timeout) >= 0;
    pthread_mutex_lock(&server->lock);

    for (size_t i = 0; i < count; i++) {
        if (watched[2 + i].revents)
            fine &= gv_connection_hear(heard[i], &server->description, server->board_file.number);
    }
    if (watched[1].revents)
        eventfd_read(server->alarm.number, &(eventfd_t){0});
    if (watched[0].revents) {
        for (struct gv_connection *each = server->connections; each < end(server); each++)
            vacant = each->socket.open ? vacant : each;
        fine &= gv_connection_accept(vacant, watched[0].fd);
    }
    server->shortage = !deliver(server) || !fine;
}

static void *serve(void *argument)
{
    struct gv_server *server = argument;

    prctl(PR_SET_NAME, "gpuvec-server");
    pthread_mutex_lock(&server->lock);
    while (has_work(server))
        serve_once(server);
    pthread_mutex_unlock(&server->lock);
    return NULL;
}

/* The path is free before any reader learns of the end, and may take it for a new array. */
static void free_server(struct gv_server *server)
{
    gv_listener_close(&server->listener);
    for (struct gv_connection *each = server->connections; each < end(server); each++)
        gv_connection_close(each);
    gv_descriptor_close(&server->anchor);
    gv_descriptor_close(&server->alarm);
    gv_descriptor_close(&server->board_file);
    gv_board_unmap(server->board);
    free(server);
}

/*
 * NVIDIA's driver sets up for exporting when the first such descriptor is made, and takes that down
 * when the last is closed. Each holds up all mapping for a millisecond. So the descriptor of a
 * granule stays open, from before the array grows until it is gone.
 */
static gpuvec_status open_anchor(struct gv_server *server, gpuvec_device *device)
{
    struct gv_mapped_plan plan = {.max_bytes = 1, .traits.exportable = true};
    struct gv_export piece;
    struct gv_store *store;
    gpuvec_status status = gv_mapped_open(device, &plan, &store);

    if (status)
        return status;
    status = store->kind->extend(store, (struct gv_request){1, 1, GV_NEED_MAY_WAIT}, NULL);
    if (!status)
        status = store->kind->export_piece(store, 0, &piece);
    if (!status)
        gv_descriptor_open(&server->anchor, piece.descriptor);
    gv_cache_bypass(device, store->kind->close(store));
    return status;
}

gpuvec_status gv_server_open(struct gv_server **out, gpuvec *v, const struct gv_sharing *sharing)
{
    struct gv_server *server = calloc(1, sizeof *server);
    const char *path = sharing->path;
    gpuvec_status status;

    if (!server)
        return gv_fail_host_memory();
    server->store = v->store;
    server->description.element_size = v->element_size;
    server->description.max_size = v->max_size;
    memcpy(server->description.uuid, v->device->facts.uuid, GV_UUID_BYTES);
    memcpy(server->description.label.bytes, sharing->label, sharing->label_bytes);
    server->description.label.length = sharing->label_bytes;
    pthread_mutex_init(&server->lock, NULL);

    status = gv_board_create(&server->board, &server->board_file, path);
    if (!status && !gv_descriptor_open(&server->alarm, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)))
        status = gv_fail_system("serve", path);
    if (!status && v->device->runs_kernels)
        status = open_anchor(server, v->device);
    if (!status)
        status = gv_listener_open(&server->listener, path);
    if (!status)
        status = gv_share_start(&server->thread, serve, server);
    if (status) {
        free_server(server);
        return status;
    }
    /* On the CPU a forked child has the same memory, and must not write over what comes next. */
    server->alarm.forked = &v->read_only;
    *out = server;
    return GPUVEC_OK;
}

bool gv_server_inherited(const struct gv_server *server)
{
    return !server->alarm.open;
}

void gv_server_close(struct gv_server *server)
{
    if (!gv_server_inherited(server)) {
        pthread_mutex_lock(&server->lock);
        server->closing = gv_now();
        eventfd_write(server->alarm.number, 1);
        pthread_mutex_unlock(&server->lock);
        pthread_join(server->thread, NULL);
    }
    free_server(server);
}
