/* SPDX-License-Identifier: MIT */
#include "internal.h"

#include <stdio.h>

struct object {
    struct object *next;
    const struct gpu *gpu;
    max_align_t body[];
};

static struct object *objects[KIND_COUNT];

/* Never freed, so that no new object can have the address of a stale one. */
static struct object *buried;

static const char *const kind_names[KIND_COUNT] = {
    "context",        "module", "stream", "event", "graph", "user object", "range of addresses",
    "block of memory"};

void *new_object(enum kind kind, size_t bytes)
{
    struct object *object = calloc(1, sizeof *object + bytes);

    RULE(object, "the host is out of memory");
    object->gpu = current_gpu();
    object->next = objects[kind];
    objects[kind] = object;
    return object->body;
}

bool is_live(enum kind kind, const void *object)
{
    const struct object *found = objects[kind];

    while (found && found->body != object)
        found = found->next;
    return found;
}

static struct object **link_to(enum kind kind, const void *body)
{
    struct object **link = &objects[kind];

    while (*link && (*link)->body != body)
        link = &(*link)->next;
    RULE(*link, "%p is not a live %s", body, kind_names[kind]);
    return link;
}

void *live_object(enum kind kind, void *object)
{
    return (*link_to(kind, object))->body;
}

void *next_object(enum kind kind, void *object)
{
    struct object *next =
        object ? ((struct object *)((char *)object - offsetof(struct object, body)))->next
               : objects[kind];

    return next ? next->body : NULL;
}

void free_object(enum kind kind, void *object)
{
    struct object **link = link_to(kind, object), *found = *link;

    *link = found->next;
    free(found);
}

static void bury(struct object **link)
{
    struct object *object = *link;

    *link = object->next;
    object->next = buried;
    buried = object;
}

void bury_object(enum kind kind, void *object)
{
    bury(link_to(kind, object));
}

void bury_objects(enum kind kind, const struct gpu *gpu)
{
    for (struct object **link = &objects[kind], *object; (object = *link);) {
        if (object->gpu == gpu)
            bury(link);
        else
            link = &object->next;
    }
}

static size_t count_kind(enum kind kind)
{
    size_t count = 0;

    for (const struct object *object = objects[kind]; object; object = object->next)
        count++;
    for (size_t i = 0; i < MAX_GPUS && kind == CONTEXT; i++)
        count += gpus[i].retains;
    return count;
}

size_t count_objects(void)
{
    size_t count = 0;

    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        count += count_kind(kind);
    return count;
}

void report_leaks(void)
{
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        if (count_kind(kind))
            fprintf(stderr, "fake libcuda: leaked: %s (%zu)\n", kind_names[kind], count_kind(kind));
    }
    RULE(count_objects() == 0, "objects are still alive");
}
