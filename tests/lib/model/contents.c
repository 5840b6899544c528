/* SPDX-License-Identifier: MIT */
/* The operations that change an array's size or elements. They leave published ones alone. */
#include "model.h"

static size_t room(const struct model *m)
{
    return room_above(m, m->size);
}

static size_t unpublished(const struct model *m)
{
    return m->size - m->published;
}

static size_t start_of(const struct model *m, size_t count)
{
    return m->published + random_below(unpublished(m) - count + 1);
}

void compare(struct run *run, const struct model *m, size_t first, size_t count)
{
    OK(gpuvec_read(m->v, first, count, run->scratch, m->stream));
    SAME_BYTES(run->scratch, element(m, first), count * m->element_size);
}

/* Takes the model to `size` by the policy, unless the call had to be refused. */
static bool grew(struct model *m, size_t size, gpuvec_status status)
{
    size_t most = m->recipe.max_size ? m->recipe.max_size : SIZE_MAX, wanted = m->capacity;
    double factor = m->recipe.factor > 0 ? m->recipe.factor : m->recipe.shared ? 2 : 1.5;

    FAILS(status, size > most ? GPUVEC_ERR_FULL : GPUVEC_OK);
    if (status || size == m->size)
        return false;
    if (size > m->capacity || (double)m->size > m->recipe.threshold * (double)m->capacity)
        wanted = gv_min(gv_max(size, (size_t)((double)m->capacity * factor)), most);
    /* The rule for spare memory holds all arrays back, except those that move by a chosen factor.
     */
    m->capacity = m->first_data || m->recipe.factor == 0
                      ? gv_min(wanted, gpuvec_bytes_held(m->v) / m->element_size)
                      : wanted;
    m->size = size;
    m->defined = gv_max(m->defined, size);
    return true;
}

static void append_host(struct run *run, struct model *m)
{
    size_t count = some(m, room(m)), first = m->size;
    const void *source = noise(run);

    if (grew(m, first + count, gpuvec_append(m->v, source, count, m->stream)))
        memcpy(element(m, first), source, count * m->element_size);
}

/* The source may be the array itself. The caller orders another array's stream against it. */
static void append_array(struct run *run, struct model *m)
{
    const struct model *other = &run->models[random_below(MODELS)];
    const struct model *from = random_below(4) || other->state != AWAKE ? m : other;
    size_t bytes = from->size * from->element_size, first = m->size;
    size_t count = some(m, gv_min(room(m), bytes / m->element_size));
    size_t offset = random_below(bytes - count * m->element_size + 1);

    if (count == 0)
        return;
    if (from->stream != m->stream)
        OK(gpuvec_sync(device(), from->stream));
    if (grew(m, first + count, gpuvec_append(m->v, at(from->v, offset), count, m->stream)))
        memcpy(element(m, first), from->bytes + offset, count * m->element_size);
    if (from->stream != m->stream)
        OK(gpuvec_sync(device(), m->stream));
}

bool resize_to(struct model *m, size_t size)
{
    size_t first = m->size;

    if (size < first) {
        OK(gpuvec_resize(m->v, size, m->stream));
        m->size = size;
    } else if (grew(m, size, gpuvec_resize(m->v, size, m->stream))) {
        memset(element(m, first), 0, (size - first) * m->element_size);
    }
    return m->size == size;
}

static void resize_up(struct run *run, struct model *m)
{
    (void)run;
    resize_to(m, m->size + some(m, room(m)));
}

static void resize_down(struct run *run, struct model *m)
{
    (void)run;
    resize_to(m, random_below(40) ? m->size - some(m, unpublished(m)) : start_of(m, 0));
}

static void set_size(struct run *run, struct model *m)
{
    (void)run;
    m->size += some(m, m->defined - m->size);
    OK(gpuvec_set_size(m->v, m->size));
}

static void reserve(struct run *run, struct model *m)
{
    size_t count = m->size + some(m, room(m));
    bool fits = !m->recipe.max_size || count <= m->recipe.max_size;

    (void)run;
    FAILS(gpuvec_reserve(m->v, count, m->stream), fits ? GPUVEC_OK : GPUVEC_ERR_FULL);
    m->capacity = gv_max(m->capacity, fits ? count : 0);
    m->greatest = gv_max(m->greatest, fits ? count : 0);
}

/* A piece that readers have mapped cannot be replaced with a smaller one. */
static void shrink(struct run *run, struct model *m)
{
    size_t least =
        gv_round_up(m->size * m->element_size, m->first_data ? device()->granularity : 1);

    (void)run;
    OK(gpuvec_shrink_to_fit(m->v, m->stream));
    m->capacity = m->defined = m->size;
    if (m->published)
        return;
    m->greatest = m->size;
    EQUAL(gpuvec_bytes_held(m->v), least);
}

static void write_range(struct run *run, struct model *m)
{
    size_t count = some(m, unpublished(m)), first = start_of(m, count);
    const void *source = noise(run);

    OK(gpuvec_write(m->v, first, count, source, m->stream));
    memcpy(element(m, first), source, count * m->element_size);
}

static void fill_range(struct run *run, struct model *m)
{
    size_t count = some(m, gv_min(unpublished(m), 100000)), first = start_of(m, count);
    const void *value = noise(run);

    OK(gpuvec_fill(m->v, first, count, value, m->stream));
    for (size_t i = first; i < first + count; i++)
        memcpy(element(m, i), value, m->element_size);
}

static void read_range(struct run *run, struct model *m)
{
    size_t count = some(m, m->size);

    compare(run, m, random_below(2) ? m->size - count : random_below(m->size - count + 1), count);
}

/* Adds the first bytes to the last. One in ten keeps the stream busy with a single thread. */
static void add_bytes(struct run *run, struct model *m)
{
    size_t bytes = m->size * m->element_size;
    size_t count = random_below(gv_min(unpublished(m) * m->element_size / 2, 2000) + 1);
    unsigned slow = random_below(10) == 0;

    (void)run;
    if (count == 0)
        return;
    OK(gpuvec_private_add(device(), GPUVEC_U8, at(m->v, bytes - count), at(m->v, bytes - count),
                          at(m->v, 0), count,
                          &(struct gpuvec_launch){random_below(2), slow, slow, 0}, m->stream));
    for (size_t i = 0; i < count; i++)
        m->bytes[bytes - count + i] += m->bytes[i];
}

/* Keeps none, few, half, most or all, and the first `kept` in any case. The caller frees it. */
static unsigned char *new_mask(const struct run *run, size_t count, size_t kept)
{
    static const unsigned bounds[] = {0, 8, 128, 128, 250, 250, 256};
    unsigned bound = bounds[random_below(GV_LENGTH(bounds))];
    const unsigned char *dice = noise(run);
    unsigned char *mask = zero_bytes(count);

    for (size_t i = 0; i < count; i++)
        mask[i] = i < kept || dice[i] < bound ? dice[i] | 2 : 0;
    return mask;
}

static size_t select_rows(const struct model *m, unsigned char *to, const unsigned char *from,
                          const unsigned char *mask, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        if (mask[i])
            memmove(to + kept++ * m->element_size, from + i * m->element_size, m->element_size);
    }
    return kept;
}

/* From the host or from the array itself. How far ahead this call grows is its own affair. */
static void append_if(struct run *run, struct model *m)
{
    bool itself = random_below(2);
    size_t count = some(m, itself ? gv_min(room(m), m->size) : room(m));
    size_t first = itself ? random_below(m->size - count + 1) : 0;
    const unsigned char *rows = itself ? element(m, first) : noise(run);
    unsigned char *mask = new_mask(run, count, 0);
    size_t kept = select_rows(m, run->scratch, rows, mask, count);
    bool fits = !m->recipe.max_size || m->size + kept <= m->recipe.max_size;

    FAILS(gpuvec_append_if(m->v, itself ? (void *)at(m->v, first * m->element_size) : rows, mask,
                           count, m->stream),
          fits ? GPUVEC_OK : GPUVEC_ERR_FULL);
    if (fits) {
        memcpy(element(m, m->size), run->scratch, kept * m->element_size);
        m->size += kept;
        AT_MOST(m->capacity, gpuvec_capacity(m->v));
        m->capacity = gpuvec_capacity(m->v);
    }
    m->defined = m->size;
    free(mask);
}

static void keep_if(struct run *run, struct model *m)
{
    size_t kept = random_below(4) ? start_of(m, 0) : m->published;
    unsigned char *mask = new_mask(run, m->size, kept);

    OK(gpuvec_keep_if(m->v, mask, m->stream));
    m->defined = m->size = select_rows(m, m->bytes, m->bytes, mask, m->size);
    free(mask);
}

static void erase(struct run *run, struct model *m)
{
    size_t count = some(m, unpublished(m)), first = start_of(m, count);

    (void)run;
    OK(gpuvec_erase(m->v, first, count, m->stream));
    memmove(element(m, first), element(m, first + count),
            (m->size - first - count) * m->element_size);
    m->defined = m->size -= count;
}

/* For an array that is suspended, or has a push open, or is a reader. */
void expect_no_change(struct run *run, struct model *m)
{
    const unsigned char *bytes = noise(run);
    gpuvec_sink sink;

    FAILS(gpuvec_reserve(m->v, m->capacity + 1, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_resize(m->v, m->size + 1, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_set_size(m->v, 0), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_shrink_to_fit(m->v, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_append(m->v, bytes, 1, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_write(m->v, 0, 1, bytes, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_fill(m->v, 0, 1, bytes, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_append_if(m->v, bytes, bytes, 1, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_keep_if(m->v, bytes, m->stream), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_erase(m->v, 0, 1, m->stream), GPUVEC_ERR_INVALID);
    if (target != CPU)
        FAILS(gpuvec_push_begin(m->v, &sink, m->stream), GPUVEC_ERR_INVALID);
    if (m->state == ASLEEP)
        FAILS(gpuvec_read(m->v, 0, 1, run->scratch, m->stream), GPUVEC_ERR_INVALID);
    else
        FAILS(gpuvec_suspend(m->v, GPUVEC_KEEP, m->stream), GPUVEC_ERR_INVALID);
}

const struct operation contents_operations[] = {
    OPERATION(shrink, 8, AWAKE, EVERY_KIND),
    OPERATION(reserve, 40, AWAKE, EVERY_KIND),
    OPERATION(add_bytes, 40, AWAKE, EVERY_KIND),
    OPERATION(set_size, 50, AWAKE, EVERY_KIND),
    OPERATION(resize_up, 100, AWAKE, EVERY_KIND),
    OPERATION(resize_down, 120, AWAKE, EVERY_KIND),
    OPERATION(append_host, 150, AWAKE, EVERY_KIND),
    OPERATION(append_array, 100, AWAKE, EVERY_KIND),
    OPERATION(write_range, 80, AWAKE, EVERY_KIND),
    OPERATION(fill_range, 80, AWAKE, EVERY_KIND),
    OPERATION(read_range, 150, AWAKE | PUSHING, EVERY_KIND),
    OPERATION(append_if, 30, AWAKE, EVERY_KIND),
    OPERATION(keep_if, 6, AWAKE, EVERY_KIND),
    OPERATION(erase, 15, AWAKE, EVERY_KIND),
    OPERATION(expect_no_change, 40, ASLEEP | PUSHING, UNSHARED),
    {0},
};
