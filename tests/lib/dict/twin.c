/* SPDX-License-Identifier: MIT */
#include "twin.h"

#include "dict/dict.h"
#include "gpuvec/hash.h"

struct twin new_twin(size_t key_size, size_t max_size)
{
    struct twin t = {.key_size = key_size, .max_size = max_size ? max_size : SIZE_MAX};
    gpuvec_options *options;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_max_size(options, max_size));
    OK(gpuvec_dict_create(&t.d, device(), key_size, options));
    gpuvec_options_destroy(options);
    return t;
}

void destroy_twin(struct twin *t)
{
    OK(gpuvec_dict_destroy(t->d, NULL));
    free(t->keys);
    free(t->slots);
}

/* The number is at the end of the key, behind bytes that all keys share. */
unsigned char *keys_of(const struct twin *t, const uint64_t *numbers, size_t count)
{
    unsigned char *keys = zero_bytes(count * t->key_size);
    size_t bytes = gv_min(t->key_size, sizeof *numbers);

    for (size_t i = 0; i < count; i++)
        memcpy(keys + (i + 1) * t->key_size - bytes, numbers + i, bytes);
    return keys;
}

/* Among them are the key of all zeros and, up to 8 bytes, that of all ones. */
unsigned char *random_keys(const struct twin *t, size_t count, size_t distinct)
{
    uint64_t *numbers = (uint64_t *)zero_bytes(count * sizeof *numbers);
    unsigned char *keys;

    for (size_t i = 0; i < count; i++)
        numbers[i] = random_below(distinct) - 1;
    keys = keys_of(t, numbers, count);
    free(numbers);
    return keys;
}

static size_t *slot_of(const struct twin *t, const unsigned char *key)
{
    size_t at = 0;

    for (size_t i = 0; i < t->key_size; i++)
        at = (at ^ key[i]) * 0x100000001b3 + (at >> 29);
    for (;; at++) {
        size_t *slot = &t->slots[at % t->slot_count];

        if (!*slot || memcmp(t->keys + (*slot - 1) * t->key_size, key, t->key_size) == 0)
            return slot;
    }
}

static void index_anew(struct twin *t, size_t room)
{
    unsigned char *keys = realloc(t->keys, room * t->key_size + 1);

    TRUE(keys);
    t->keys = keys;
    free(t->slots);
    t->slot_count = 2 * room + 1;
    t->slots = (size_t *)zero_bytes(t->slot_count * sizeof *t->slots);
    for (size_t row = 0; row < t->size; row++)
        *slot_of(t, t->keys + row * t->key_size) = row + 1;
}

/* Memory of that kind, which is an array unless it is pageable. */
struct lodging {
    gpuvec *v;
    unsigned char *start;
};

static struct lodging lodge(enum place place, const void *bytes, size_t count, size_t skew)
{
    unsigned char *host = zero_bytes(skew + count);
    gpuvec *v;

    if (bytes)
        memcpy(host + skew, bytes, count);
    if (place == PAGEABLE)
        return (struct lodging){NULL, host};
    v = new_copy((struct recipe){.pinned = place == PINNED}, host, skew + count);
    free(host);
    return (struct lodging){v, gpuvec_data(v)};
}

static void leave(struct lodging lodging)
{
    if (lodging.v)
        destroy(lodging.v);
    else
        free(lodging.start);
}

static void expect_rows(const struct twin *t, const unsigned char *keys, struct lodging rows,
                        size_t count)
{
    int64_t *expected = (int64_t *)zero_bytes(count * sizeof *expected);

    for (size_t i = 0; i < count; i++)
        expected[i] = t->slots ? (int64_t)*slot_of(t, keys + i * t->key_size) - 1 : -1;
    if (rows.v)
        HOLDS(rows.v, expected, count * sizeof *expected);
    else
        SAME_BYTES(rows.start, expected, count * sizeof *expected);
    free(expected);
}

void insert_in_both(struct twin *t, const unsigned char *keys, size_t count, bool with_rows)
{
    struct lodging given = lodge(t->key_place, keys, count * t->key_size, t->skew);
    struct lodging rows = lodge(t->row_place, NULL, count * sizeof(int64_t), 0);
    struct outline outline = outline_of(gpuvec_dict_keys(t->d));
    size_t before = t->size, held = gpuvec_dict_bytes_held(t->d);

    index_anew(t, t->size + count);
    for (const unsigned char *key = keys; key < keys + count * t->key_size; key += t->key_size) {
        size_t *slot = slot_of(t, key);

        if (!*slot) {
            memcpy(t->keys + t->size * t->key_size, key, t->key_size);
            *slot = ++t->size;
        }
    }
    FAILS(gpuvec_dict_insert(t->d, given.start + t->skew, count,
                             with_rows ? (int64_t *)rows.start : NULL, NULL),
          t->size > t->max_size ? GPUVEC_ERR_FULL : GPUVEC_OK);
    if (t->size > t->max_size) {
        UNCHANGED(gpuvec_dict_keys(t->d), outline);
        EQUAL(gpuvec_dict_bytes_held(t->d), held);
        t->size = before;
        index_anew(t, t->size);
    } else if (with_rows) {
        expect_rows(t, keys, rows, count);
    }
    EQUAL(gpuvec_size(gpuvec_dict_keys(t->d)), t->size);
    leave(given);
    leave(rows);
}

void find_in_both(const struct twin *t, const unsigned char *keys, size_t count)
{
    struct lodging given = lodge(t->key_place, keys, count * t->key_size, t->skew);
    struct lodging rows = lodge(t->row_place, NULL, count * sizeof(int64_t), 0);

    OK(gpuvec_dict_find(t->d, given.start + t->skew, count, (int64_t *)rows.start, NULL));
    expect_rows(t, keys, rows, count);
    leave(given);
    leave(rows);
}

size_t *remove_from_map(struct twin *t, const unsigned char *keys, size_t count)
{
    size_t *origins = (size_t *)zero_bytes(t->size * sizeof *origins);
    size_t *gone = (size_t *)zero_bytes(count * sizeof *gone), removed = 0, last = t->size;

    for (size_t row = 0; row < t->size; row++)
        origins[row] = row;
    for (size_t i = 0; i < count && t->size; i++) {
        size_t link = *slot_of(t, keys + i * t->key_size);

        if (link && origins[link - 1] != SIZE_MAX) {
            origins[link - 1] = SIZE_MAX;
            gone[removed++] = link - 1;
        }
    }
    t->size -= removed;
    for (size_t i = 0; i < removed; i++) {
        if (gone[i] >= t->size)
            continue;
        while (origins[--last] == SIZE_MAX) {
        }
        origins[gone[i]] = last;
        memcpy(t->keys + gone[i] * t->key_size, t->keys + last * t->key_size, t->key_size);
    }
    index_anew(t, t->size);
    free(gone);
    return origins;
}

void remove_in_both(struct twin *t, const unsigned char *keys, size_t count)
{
    const size_t widths[] = {3, 20, t->size < 5000 ? 560 : 16};
    struct lodging given = lodge(t->key_place, keys, count * t->key_size, t->skew);
    const void *start = given.start + t->skew;
    unsigned char *values = random_bytes(t->size * gv_max(widths[1], widths[2]));
    gpuvec *columns[GV_LENGTH(widths)];
    size_t *origins;

    if (t->keys_are_own)
        start = at(gpuvec_dict_keys(t->d), (size_t)(keys - t->keys));
    for (size_t i = 0; i < GV_LENGTH(widths); i++) {
        columns[i] = new_mapped(widths[i]);
        OK(gpuvec_append(columns[i], values, t->size, NULL));
    }
    OK(gpuvec_dict_remove(t->d, start, count, columns, GV_LENGTH(columns), NULL));
    origins = remove_from_map(t, keys, count);
    for (size_t i = 0; i < GV_LENGTH(widths); i++) {
        unsigned char *expected = zero_bytes(t->size * widths[i]);

        for (size_t row = 0; row < t->size; row++)
            memcpy(expected + row * widths[i], values + origins[row] * widths[i], widths[i]);
        HOLDS(columns[i], expected, t->size);
        destroy(columns[i]);
        free(expected);
    }
    HOLDS(gpuvec_dict_keys(t->d), t->keys, t->size);
    leave(given);
    free(values);
    free(origins);
}

void keep_in_both(struct twin *t, const unsigned char *mask)
{
    size_t kept = 0;

    OK(gpuvec_dict_keep_if(t->d, mask, NULL));
    for (size_t row = 0; row < t->size; row++) {
        if (mask[row])
            memmove(t->keys + kept++ * t->key_size, t->keys + row * t->key_size, t->key_size);
    }
    t->size = kept;
    index_anew(t, kept);
}

void clear_both(struct twin *t)
{
    OK(gpuvec_dict_clear(t->d, NULL));
    t->size = 0;
    index_anew(t, 0);
}

void compare_twins(const struct twin *t)
{
    HOLDS(gpuvec_dict_keys(t->d), t->keys, t->size);
    find_in_both(t, t->keys, t->size);
}

static uint64_t inverse_of(uint64_t odd)
{
    uint64_t inverse = odd;

    for (int i = 0; i < 5; i++)
        inverse *= 2 - odd * inverse;
    return inverse;
}

/* The word that turns a hash of `before` into `wanted`. This also keeps the hash from changing. */
static uint64_t word_for_hash(uint64_t before, uint64_t wanted)
{
    uint64_t x = wanted;

    x = (x ^ x >> 31 ^ x >> 62) * inverse_of(0x94d049bb133111eb);
    x = (x ^ x >> 27 ^ x >> 54) * inverse_of(0xbf58476d1ce4e5b9);
    x = x ^ x >> 30 ^ x >> 60 ^ before;
    EQUAL(gpuvec_hash_more(before, x), wanted);
    return x;
}

unsigned char *colliding_keys(const struct twin *t, size_t count, size_t distinct)
{
    size_t words = t->key_size / 8;
    uint64_t *keys = (uint64_t *)zero_bytes(count * t->key_size);

    for (uint64_t i = 0; i < count; i++) {
        uint64_t number = i % distinct, side = (number % 3 == 0) * (uint64_t)1 << 31;
        uint64_t hash = side | number << 4;

        keys[words * i] = word_for_hash(t->d->seed, hash);
        if (words == 2)
            keys[2 * i + 1] = word_for_hash(hash, 0);
    }
    return (unsigned char *)keys;
}
