/* SPDX-License-Identifier: MIT */
#include "share/publisher.h"

#include "clock.h"
#include "error.h"
#include "share/thread.h"

#include <stdlib.h>
#include <sys/prctl.h>

/*
 * An event that can wake a sleeping thread stalls its stream for microseconds, and a plain one
 * costs nothing. So of requests in quick succession only a few get the first kind, and the thread
 * looks at the others between naps. Waking from a short nap is also quicker than from such an
 * event, so each wait starts with those.
 */
#define SLEEPER_GAP (GV_MILLISECOND / 5)
#define EAGERNESS (2 * GV_MILLISECOND)
#define SHORT_NAP (GV_MILLISECOND / 20)
#define LONG_NAP (GV_MILLISECOND / 5)

#define RETRY (5 * GV_MILLISECOND)

struct request {
    gv_event event;
    bool sleeps;
    size_t count;
    struct request *_Atomic next;
};

struct gv_publisher {
    gpuvec_device *device;
    struct gv_server *server;
    pthread_t thread;
    struct registry *registry;
    struct gv_publisher *next; /* under the registry's lock */

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    struct request *first, *last; /* only the thread takes any away */
    struct request *spare[2];     /* by `sleeps` */
    long long last_sleeper;
    bool closing;
};

/* The publishers of one device. */
struct registry {
    struct gv_service service;
    pthread_mutex_t lock;
    struct gv_publisher *first;
};

/* Goes on from `done` while the requests' work is complete, and returns the last such. */
static struct request *last_done(gpuvec_device *device, struct request *done, struct request *next)
{
    bool passed;

    for (; next && !device->backend->event_query(device, next->event, &passed) && passed;
         next = next->next)
        done = next;
    return done;
}

/* A program may exit right after gpuvec_sync(), so that does not leave the posting to the thread.
 */
static void post_all_done(gpuvec_device *device, struct gv_service *service)
{
    struct registry *registry = (struct registry *)service;

    pthread_mutex_lock(&registry->lock);
    for (struct gv_publisher *each = registry->first; each; each = each->next) {
        const struct request *done;
        size_t count;

        pthread_mutex_lock(&each->lock);
        done = last_done(device, NULL, each->first);
        count = done ? done->count : 0;
        pthread_mutex_unlock(&each->lock);
        gv_server_publish(each->server, count);
    }
    pthread_mutex_unlock(&registry->lock);
}

static void close_registry(gpuvec_device *device, struct gv_service *service)
{
    (void)device;
    free(service);
}

/* Returns NULL if there is no memory to make it. */
static struct registry *registry_of(gpuvec_device *device)
{
    struct registry *made;

    if (device->services[GV_SERVICE_SHARE])
        return (struct registry *)device->services[GV_SERVICE_SHARE];
    made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->service = (struct gv_service){.close = close_registry, .synced = post_all_done};
    pthread_mutex_init(&made->lock, NULL);
    return (struct registry *)gv_device_install(device, GV_SERVICE_SHARE, &made->service);
}

/* Sets `*done` to the last request that it has posted, or to NULL. */
static gpuvec_status post_next(struct gv_publisher *publisher, struct request *first, bool eager,
                               struct request **done)
{
    gpuvec_device *device = publisher->device;
    gpuvec_status status;
    bool passed = true;

    status = first->sleeps && !eager ? device->backend->event_wait(device, first->event)
                                     : device->backend->event_query(device, first->event, &passed);
    *done = !status && passed ? last_done(device, first, first->next) : NULL;
    if (*done)
        gv_server_publish(publisher->server, (*done)->count);
    return status;
}

static void shelve(struct gv_publisher *publisher, struct request *request)
{
    request->next = publisher->spare[request->sleeps];
    publisher->spare[request->sleeps] = request;
}

static void retire(struct gv_publisher *publisher, const struct request *last)
{
    struct request *request;

    do {
        request = publisher->first;
        publisher->first = request->next;
        shelve(publisher, request);
    } while (request != last);
}

static void *publish(void *argument)
{
    struct gv_publisher *publisher = argument;
    long long since = 0; /* when the wait for the first request began */

    prctl(PR_SET_NAME, "gpuvec-publish");
    prctl(PR_SET_TIMERSLACK, 1000L); /* the default would double a nap */
    pthread_mutex_lock(&publisher->lock);
    while (publisher->first || !publisher->closing) {
        struct request *first = publisher->first, *done;
        bool last_try = publisher->closing, eager;
        gpuvec_status status;
        size_t coming;

        if (!first) {
            pthread_cond_wait(&publisher->changed, &publisher->lock);
            continue;
        }
        coming = publisher->last->count;
        pthread_mutex_unlock(&publisher->lock);
        /* Readers map a piece while the GPU fills it, and are done before the writer's next. */
        gv_server_offer(publisher->server, coming);
        since = since ? since : gv_now();
        eager = gv_now() < since + EAGERNESS;
        status = post_next(publisher, first, eager, &done);
        if (done)
            since = 0;
        else
            gv_nap(status ? RETRY : eager ? SHORT_NAP : LONG_NAP);
        pthread_mutex_lock(&publisher->lock);
        if (done)
            retire(publisher, done);
        else if (status && (last_try || publisher->device->backend->lost(publisher->device)))
            retire(publisher, publisher->last);
    }
    pthread_mutex_unlock(&publisher->lock);
    return NULL;
}

gpuvec_status gv_publisher_open(struct gv_publisher **out, gpuvec_device *device,
                                struct gv_server *server)
{
    struct registry *registry = registry_of(device);
    struct gv_publisher *publisher = registry ? calloc(1, sizeof *publisher) : NULL;
    gpuvec_status status;

    if (!publisher)
        return gv_fail_host_memory();
    publisher->device = device;
    publisher->server = server;
    publisher->registry = registry;
    pthread_mutex_init(&publisher->lock, NULL);
    pthread_cond_init(&publisher->changed, NULL);
    status = gv_share_start(&publisher->thread, publish, publisher);
    if (status) {
        free(publisher);
        return status;
    }
    pthread_mutex_lock(&registry->lock);
    publisher->next = registry->first;
    registry->first = publisher;
    pthread_mutex_unlock(&registry->lock);
    *out = publisher;
    return GPUVEC_OK;
}

static void free_requests(gpuvec_device *device, struct request *request)
{
    for (struct request *next; request; request = next) {
        next = request->next;
        device->backend->event_destroy(device, request->event);
        free(request);
    }
}

void gv_publisher_close(struct gv_publisher *publisher)
{
    struct registry *registry = publisher->registry;
    struct gv_publisher **link = &registry->first;

    pthread_mutex_lock(&publisher->lock);
    publisher->closing = true;
    pthread_cond_signal(&publisher->changed);
    pthread_mutex_unlock(&publisher->lock);
    pthread_join(publisher->thread, NULL);

    pthread_mutex_lock(&registry->lock);
    while (*link != publisher)
        link = &(*link)->next;
    *link = publisher->next;
    pthread_mutex_unlock(&registry->lock);

    free_requests(publisher->device, publisher->spare[false]);
    free_requests(publisher->device, publisher->spare[true]);
    free(publisher);
}

static gpuvec_status take_request(struct gv_publisher *publisher, struct request **out)
{
    long long now = gv_now();
    gpuvec_status status;
    bool sleeps;

    pthread_mutex_lock(&publisher->lock);
    sleeps = now >= publisher->last_sleeper + SLEEPER_GAP;
    if (sleeps)
        publisher->last_sleeper = now;
    *out = publisher->spare[sleeps];
    if (*out)
        publisher->spare[sleeps] = (*out)->next;
    pthread_mutex_unlock(&publisher->lock);
    if (*out)
        return GPUVEC_OK;
    *out = calloc(1, sizeof **out);
    if (!*out)
        return gv_fail_host_memory();
    (*out)->sleeps = sleeps;
    status = publisher->device->backend->event_create(publisher->device, sleeps, &(*out)->event);
    if (status)
        free(*out);
    return status;
}

gpuvec_status gv_publisher_queue(struct gv_publisher *publisher, size_t count, gpuvec_stream stream)
{
    struct request *request;
    gpuvec_status status = take_request(publisher, &request);

    if (status)
        return status;
    request->count = count;
    status = publisher->device->backend->event_record(publisher->device, request->event, stream);

    pthread_mutex_lock(&publisher->lock);
    if (status) {
        shelve(publisher, request);
    } else {
        request->next = NULL;
        if (publisher->first)
            publisher->last->next = request;
        else
            publisher->first = request;
        publisher->last = request;
    }
    pthread_mutex_unlock(&publisher->lock);
    pthread_cond_signal(&publisher->changed);
    return status;
}
