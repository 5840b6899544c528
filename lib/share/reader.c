/* SPDX-License-Identifier: MIT */
/*
 * The reader's end. A thread maps each piece as it comes, whether or not the program follows, so
 * that all that was published is here when the writer dies.
 */
#include "array/array.h"
#include "clock.h"
#include "error.h"
#include "share/client.h"
#include "share/private.h"
#include "share/thread.h"
#include "sizes.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define RETRY (20 * GV_MILLISECOND)

struct reader {
    struct gv_share share;
    struct gpuvec_options options; /* that made the array */
    struct gv_client client;
    gpuvec *array;
    pthread_t thread;
    atomic_uint sleeps; /* odd while gpuvec_follow() is asleep, or is about to be */

    pthread_mutex_t lock; /* over the rest, and over receiving */
    size_t taken;         /* pieces */
    size_t reported;
    bool behind; /* the sleeper waits for pieces, and not for the writer to publish */
    bool ended;
    const char *fault; /* why it ended, if not with the writer */
};

static size_t mapped_elements(const struct reader *reader)
{
    return reader->array->store->usable / reader->client.array.element_size;
}

static void hang_up(struct reader *reader, const char *fault)
{
    reader->ended = true;
    reader->fault = fault;
    shutdown(reader->client.socket.number, SHUT_RDWR);
}

static gpuvec_status take_piece(struct reader *reader, const struct gv_parcel *parcel)
{
    const struct gv_description *array = &reader->client.array;
    const struct gv_placement *piece = &parcel->message.piece;
    struct gv_store *store = reader->array->store;
    size_t granularity = store->device->granularity;
    size_t reserved = gv_round_up(array->max_size * array->element_size, granularity);
    const char *fault = "it is out of turn";
    gpuvec_status status;

    if (parcel->message.type == GV_MESSAGE_PIECE)
        fault = gv_placement_check(piece, store->usable, reserved, granularity);
    if (fault) {
        hang_up(reader, fault);
        return GPUVEC_OK;
    }
    status = store->kind->import_piece(
        store, &(struct gv_export){parcel->descriptor.number, piece->offset, piece->bytes});
    if (status)
        return status;
    gv_socket_drop(reader->client.socket.number);
    reader->taken++;
    return GPUVEC_OK;
}

static gpuvec_status send_receipt(struct reader *reader)
{
    struct gv_message receipt = {.type = GV_MESSAGE_RECEIPT, .taken = reader->taken};

    if (reader->ended || reader->reported == reader->taken)
        return GPUVEC_OK;
    if (!gv_socket_send(reader->client.socket.number, &receipt, -1) && !gv_socket_peer_left())
        return gv_fail_system("send to", reader->client.path);
    reader->reported = reader->taken;
    return GPUVEC_OK;
}

/* Maps all the pieces that have come. After a failure, the next call goes on from the same one. */
static gpuvec_status receive(struct reader *reader)
{
    enum gv_arrival arrival = GV_ARRIVAL_MESSAGE;
    gpuvec_status status = GPUVEC_OK;

    while (!status && !reader->ended && arrival != GV_ARRIVAL_NOTHING) {
        struct gv_parcel parcel;

        arrival = gv_socket_peek(reader->client.socket.number, &parcel);
        if (arrival == GV_ARRIVAL_MESSAGE)
            status = take_piece(reader, &parcel);
        else if (arrival == GV_ARRIVAL_ERROR)
            status = gv_fail_system("receive from", reader->client.path);
        else if (arrival != GV_ARRIVAL_NOTHING)
            hang_up(reader, arrival == GV_ARRIVAL_GARBAGE ? parcel.fault : NULL);
        gv_descriptor_close(&parcel.descriptor);
    }
    return status ? status : send_receipt(reader);
}

/* The bell is read-only here, so a single wake could come just too early. */
static void rouse(const struct reader *reader, unsigned sleep)
{
    while (sleep % 2 && reader->sleeps == sleep) {
        gv_board_wake(reader->client.board);
        gv_nap(GV_MILLISECOND / 10);
    }
}

static void *keep_up(void *argument)
{
    struct reader *reader = argument;
    bool failed = false, ended = false;

    prctl(PR_SET_NAME, "gpuvec-reader");
    while (!ended) {
        unsigned sleep;

        if (failed)
            gv_nap(RETRY);
        else
            poll(&(struct pollfd){reader->client.socket.number, POLLIN, 0}, 1, -1);
        pthread_mutex_lock(&reader->lock);
        failed = receive(reader) != GPUVEC_OK;
        ended = reader->ended;
        sleep = failed || ended || reader->behind ? reader->sleeps : 0;
        pthread_mutex_unlock(&reader->lock);
        rouse(reader, sleep);
    }
    return NULL;
}

static void close_reader(gpuvec *v)
{
    struct reader *reader = (struct reader *)v->share;

    /* In a forked child the socket is closed, and there is no thread. */
    if (reader->client.socket.open) {
        pthread_mutex_lock(&reader->lock);
        hang_up(reader, NULL);
        pthread_mutex_unlock(&reader->lock);
        pthread_join(reader->thread, NULL);
    }
    gv_client_close(&reader->client);
    free(reader);
}

static gpuvec_status fail_ended(const struct reader *reader, size_t published)
{
    const char *path = reader->client.path;

    if (reader->fault)
        return gv_client_fail_garbage(&reader->client, reader->fault);
    if (published > mapped_elements(reader))
        return gv_fail(GPUVEC_ERR_ENDED,
                       "%s: the writer is gone, and only %zu of its %zu published elements had "
                       "reached this reader",
                       path, mapped_elements(reader), published);
    return gv_fail(GPUVEC_ERR_ENDED, "%s: the writer is gone", path);
}

static void take_in(gpuvec *v, size_t count)
{
    v->size = gv_max(v->size, count);
    v->capacity = v->size;
}

static gpuvec_status catch_up(struct reader *reader)
{
    size_t published = reader->client.board->published;
    gpuvec_status status = receive(reader);

    while (!status && mapped_elements(reader) < published) {
        status = reader->ended ? fail_ended(reader, published) : gv_client_await(&reader->client);
        if (!status)
            status = receive(reader);
    }
    take_in(reader->array, published);
    return status;
}

static gpuvec_status start_reader(gpuvec *v, const struct gv_sharing *sharing)
{
    struct reader *reader =
        (struct reader *)((char *)sharing - offsetof(struct reader, options.sharing));
    gpuvec_status status;

    reader->array = v;
    status = catch_up(reader);
    if (!status)
        status = gv_share_start(&reader->thread, keep_up, reader);
    v->share = &reader->share;
    return status;
}

gpuvec_status gpuvec_attach(gpuvec **out, gpuvec_device *device, const char *path)
{
    struct reader *reader;
    gpuvec_status status;

    if (!out || !device || !path)
        return gv_fail_null(!out ? "out" : !device ? "the device" : "the path");
    reader = calloc(1, sizeof *reader);
    if (!reader)
        return gv_fail_host_memory();
    reader->share.close = close_reader;
    pthread_mutex_init(&reader->lock, NULL);
    status = gv_client_open(&reader->client, path);
    if (!status)
        status = gv_client_check_device(&reader->client, device);
    if (!status) {
        reader->options = gv_default_options;
        reader->options.policy.max_size = reader->client.array.max_size;
        reader->options.sharing = (struct gv_sharing){.start = start_reader, .reader = true};
        status = gpuvec_create(out, device, reader->client.array.element_size, &reader->options);
    }
    if (status) {
        gv_client_close(&reader->client);
        free(reader);
    }
    return status;
}

/* One gpuvec_follow(). */
struct wait {
    size_t count;
    long long deadline;
    size_t
        published; /* It stops at `count` or above, or a quick writer could keep the wait going. */
    gpuvec_status status;
};

/* The slow look, at the socket too. Returns whether the wait is over, or else books a sleep. */
static bool look(struct reader *reader, struct wait *wait)
{
    bool over;

    pthread_mutex_lock(&reader->lock);
    wait->status = receive(reader);
    if (reader->ended) {
        wait->published = reader->client.board->published;
        if (gv_min(wait->published, mapped_elements(reader)) <= reader->array->size)
            wait->status = fail_ended(reader, wait->published);
    }
    reader->behind = wait->published >= wait->count;
    over = wait->status || reader->ended || gv_now() >= wait->deadline ||
           (reader->behind && wait->published <= mapped_elements(reader));
    reader->sleeps += !over;
    pthread_mutex_unlock(&reader->lock);
    return over;
}

static struct reader *reader_of(const gpuvec *v)
{
    return v->share && v->share->close == close_reader ? (struct reader *)v->share : NULL;
}

gpuvec_status gpuvec_private_await(const gpuvec *v, size_t count, unsigned int milliseconds,
                                   size_t *rows)
{
    struct wait wait = {.count = count, .deadline = gv_now() + milliseconds * GV_MILLISECOND};
    struct reader *reader;

    if (!v)
        return gv_fail(GPUVEC_ERR_INVALID, "gpuvec_follow: the array is NULL");
    reader = reader_of(v);
    if (!reader)
        return gv_fail(GPUVEC_ERR_INVALID, "gpuvec_follow: the array was not attached as a reader");
    if (!reader->client.socket.open)
        return gv_fail(GPUVEC_ERR_INVALID,
                       "gpuvec_follow: the array was attached before a fork(); attach again");
    for (;;) {
        const struct gv_board *board = reader->client.board;
        uint32_t bell = board->bell;

        if (wait.published < count || wait.published == 0)
            wait.published = board->published;
        /* With nothing to map, do not queue behind the thread, which may be mapping what is next.
         */
        if (wait.published >= count && wait.published > v->size &&
            wait.published <= mapped_elements(reader))
            break;
        if (look(reader, &wait))
            break;
        gv_board_wait(board, bell, wait.deadline);
        reader->sleeps++;
    }
    *rows = gv_min(wait.published, mapped_elements(reader));
    return wait.status;
}

gpuvec_status gpuvec_follow(gpuvec *v, size_t count, unsigned int milliseconds)
{
    size_t rows;
    gpuvec_status status = gpuvec_private_await(v, count, milliseconds, &rows);

    if (!status)
        take_in(v, rows);
    return status;
}

const void *gpuvec_private_label(const gpuvec *v, size_t *bytes)
{
    const struct reader *reader = reader_of(v);

    *bytes = reader ? reader->client.array.label.length : 0;
    return reader ? (const void *)reader->client.array.label.bytes : "";
}
