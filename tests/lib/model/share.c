/* SPDX-License-Identifier: MIT */
/* The operations that show an array to a reader, here in the same process, or to another GPU. */
#include "model.h"

#define PATIENCE_MS 60000

static void publish(struct run *run, struct model *m)
{
    (void)run;
    /* Some stay unpublished for long, so that they are suspended and shrunk with a reader there. */
    if (m->recipe.shared && !m->published && random_below(3))
        return;
    FAILS(gpuvec_publish(m->v, m->stream), m->recipe.shared ? GPUVEC_OK : GPUVEC_ERR_INVALID);
    if (m->recipe.shared)
        m->published = m->size;
}

static void keep_the_published(struct run *run, struct model *m)
{
    if (!m->published)
        return;
    FAILS(gpuvec_set_size(m->v, m->published - 1), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_resize(m->v, m->published - 1, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_erase(m->v, m->published - 1, 1, m->stream), GPUVEC_ERR_INVALID);
    memset(run->scratch, 1, m->size);
    run->scratch[random_below(m->published)] = 0;
    FAILS(gpuvec_keep_if(m->v, run->scratch, m->stream), GPUVEC_ERR_INVALID);
}

/* The reader as a model of its own. Its stream does not wait for the writer's. */
static struct model view_of(const struct run *run, const struct model *m)
{
    struct model view = *m;

    view.v = m->reader;
    view.size = view.capacity = gpuvec_size(m->reader);
    view.stream = run->streams[2];
    view.state = AWAKE;
    return view;
}

static void catch_up(struct run *run, const struct model *m, bool compare_all)
{
    size_t before = gpuvec_size(m->reader), first = compare_all ? 0 : before;
    const void *data = gpuvec_data(m->reader);
    struct model view;

    if (before < m->published)
        OK(gpuvec_follow(m->reader, m->published, PATIENCE_MS));
    EQUAL(gpuvec_size(m->reader), m->published);
    TRUE(gpuvec_data(m->reader) == data);
    view = view_of(run, m);
    compare(run, &view, first, m->published - first);
}

static void follow(struct run *run, struct model *m)
{
    struct model view;

    if (!m->reader)
        return;
    catch_up(run, m, random_below(4) == 0);
    OK(gpuvec_follow(m->reader, m->published + 1, 0));
    EQUAL(gpuvec_size(m->reader), m->published);
    view = view_of(run, m);
    expect_no_change(run, &view);
}

static void attach(struct run *run, struct model *m)
{
    if (!m->recipe.shared)
        return;
    OK((random_below(2) ? gpuvec_destroy : gpuvec_destroy_async)(m->reader, run->streams[2]));
    OK(gpuvec_attach(&m->reader, device(), m->path));
    EQUAL(gpuvec_element_size(m->reader), m->element_size);
    AT_MOST(gpuvec_size(m->reader), m->published);
}

void retire_reader(struct run *run, struct model *m)
{
    catch_up(run, m, true);
    FAILS(gpuvec_follow(m->reader, m->published + 1, PATIENCE_MS), GPUVEC_ERR_ENDED);
    OK(gpuvec_destroy(m->reader, run->streams[2]));
}

static void grant(struct run *run, struct model *m)
{
    bool possible = m->first_data || run->peer == device();

    FAILS(gpuvec_grant(m->v, run->peer), possible ? GPUVEC_OK : GPUVEC_ERR_UNSUPPORTED);
    m->granted = possible;
}

static void double_from_the_peer(struct run *run, struct model *m)
{
    size_t count = some(m, m->size - m->published) * m->element_size;
    size_t first = m->size * m->element_size - count;
    char *data = at(m->v, 0);

    if (!m->granted || !count)
        return;
    OK(gpuvec_sync(device(), m->stream));
    OK(gpuvec_add(run->peer, GPUVEC_U8, data + first, data + first, data + first, count, NULL));
    OK(gpuvec_sync(run->peer, NULL));
    for (size_t i = first; i < first + count; i++)
        m->bytes[i] += m->bytes[i];
}

const struct operation share_operations[] = {
    OPERATION(publish, 30, AWAKE | PUSHING, PUBLISHED),
    OPERATION(keep_the_published, 5, AWAKE, PUBLISHED),
    OPERATION(attach, 12, ANY_STATE, PUBLISHED),
    OPERATION(follow, 30, ANY_STATE, PUBLISHED),
    OPERATION(grant, 2, AWAKE | ASLEEP, EVERY_KIND),
    OPERATION(double_from_the_peer, 15, AWAKE, MAPPED),
    {0},
};
