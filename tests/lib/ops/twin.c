/* SPDX-License-Identifier: MIT */
/* The plain reference that the tests compare with, and their inputs. */
#include "cases.h"

struct twin new_twin(gpuvec *v, size_t size)
{
    size_t row_bytes = gpuvec_element_size(v);
    struct twin twin = {v, random_bytes(size * row_bytes), size, row_bytes};

    OK(gpuvec_append(v, twin.bytes, size, NULL));
    OK(gpuvec_sync(device(), NULL));
    return twin;
}

void free_twin(struct twin *twin)
{
    destroy(twin->v);
    free(twin->bytes);
}

static void replace_rows(struct twin *twin, size_t first, const unsigned char *source,
                         const unsigned char *mask, size_t count)
{
    size_t size = twin->row_bytes;
    unsigned char *bytes = zero_bytes((first + count) * size);

    memcpy(bytes, twin->bytes, first * size);
    twin->size = first;
    for (size_t i = 0; i < count; i++) {
        if (mask[i])
            memcpy(bytes + twin->size++ * size, source + i * size, size);
    }
    free(twin->bytes);
    twin->bytes = bytes;
}

void expect_append_if(struct twin *twin, const unsigned char *source, const unsigned char *mask,
                      size_t count)
{
    replace_rows(twin, twin->size, source, mask, count);
}

void expect_keep_if(struct twin *twin, const unsigned char *mask)
{
    replace_rows(twin, 0, twin->bytes, mask, twin->size);
}

void expect_erase(struct twin *twin, size_t first, size_t count)
{
    size_t size = twin->row_bytes;

    twin->size -= count;
    memmove(twin->bytes + first * size, twin->bytes + (first + count) * size,
            (twin->size - first) * size);
}

unsigned char *new_mask(size_t count, enum density density)
{
    unsigned char *mask = zero_bytes(count);
    bool keep = density == ALL;

    for (size_t i = 0; i < count; i++) {
        uint64_t word = random_word();
        bool rare = word % (count < 1000 ? 8 : 512) == 0;

        if (density == HALF)
            keep = word & 1;
        else if (density == FEW || density == MOST)
            keep = rare == (density == FEW);
        else if (density == RUNS && word % (count / 8 + 1) == 0)
            keep = !keep;
        mask[i] = (unsigned char)(keep << (word >> 61));
    }
    return mask;
}

struct placed place(const struct kind *kind, const void *bytes, size_t count, size_t skew)
{
    struct placed placed = {0};

    if (!kind) {
        placed.pageable = zero_bytes(skew + count);
        placed.at = memcpy(placed.pageable + skew, bytes, count);
        return placed;
    }
    /* Exactly that much, so that a sanitizer sees a read past the end. */
    placed.holder = new_array(1, kind->recipe);
    OK(gpuvec_reserve(placed.holder, skew + count, NULL));
    OK(gpuvec_set_size(placed.holder, skew + count));
    OK(gpuvec_write(placed.holder, skew, count, bytes, NULL));
    OK(gpuvec_sync(device(), NULL));
    placed.at = (unsigned char *)at(placed.holder, skew);
    return placed;
}

void free_placed(struct placed *placed)
{
    destroy(placed->holder);
    free(placed->pageable);
}

static const struct kind *const moving = &kinds[1];

/* Aligned half of the time, because that is the usual case and has its own code. */
static size_t random_skew(void)
{
    return random_below(2) ? random_below(256) : 0;
}

void try_append_if(struct twin *twin, size_t count, enum density density)
{
    unsigned char *rows = random_bytes(count * twin->row_bytes), *mask = new_mask(count, density);
    struct placed source = place(moving, rows, count * twin->row_bytes, random_skew());
    struct placed flags = place(moving, mask, count, random_skew());

    OK(gpuvec_append_if(twin->v, source.at, flags.at, count, NULL));
    free_placed(&source);
    free_placed(&flags);
    expect_append_if(twin, rows, mask, count);
    AGREES(*twin);
    free(rows);
    free(mask);
}

void try_keep_if(struct twin *twin, enum density density)
{
    unsigned char *mask = new_mask(twin->size, density);
    struct placed flags = place(moving, mask, gv_max(twin->size, 1), random_skew());
    struct outline outline = outline_of(twin->v);

    OK(gpuvec_keep_if(twin->v, flags.at, NULL));
    free_placed(&flags);
    expect_keep_if(twin, mask);
    AGREES(*twin);
    outline.size = twin->size;
    UNCHANGED(twin->v, outline);
    free(mask);
}

void try_erase(struct twin *twin, size_t first, size_t count)
{
    struct outline outline = outline_of(twin->v);

    OK(gpuvec_erase(twin->v, first, count, NULL));
    expect_erase(twin, first, count);
    AGREES(*twin);
    outline.size = twin->size;
    UNCHANGED(twin->v, outline);
}
