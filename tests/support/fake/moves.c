/* SPDX-License-Identifier: MIT */
/* What the kernels that select and remove rows are meant to do, in the plainest way. */
#include "moves.h"

#define SECTION_WORDS (GV_MARK_SECTION / GV_MARK_WORD)
#define SECTION_STRIPS (GV_MARK_SECTION / GV_MARK_STRIP)

static void touch_marks(struct work *work, const struct gv_marks *marks)
{
    size_t count = GV_MARK_SECTIONS(marks->rows);

    RULE((uintptr_t)marks->words % GV_VECTOR == 0, "the marks are not aligned");
    touch(work, marks->words, count * SECTION_WORDS * sizeof *marks->words);
    touch(work, marks->strips, count * SECTION_STRIPS * sizeof *marks->strips);
    touch(work, marks->sections, (count + 1) * sizeof *marks->sections);
}

void list_mark(struct work *work)
{
    const struct gv_marking *marking = &work->arguments.marking;

    touch_marks(work, &marking->marks);
    touch(work, marking->mask, marking->marks.rows);
}

void run_mark(const struct work *work)
{
    const struct gv_marks *marks = &work->arguments.marking.marks;
    const struct gpu *gpu = work->stream.gpu;

    for (size_t section = 0; section < GV_MARK_SECTIONS(marks->rows); section++) {
        size_t first = section * GV_MARK_SECTION;
        size_t rows = gv_min(marks->rows - first, GV_MARK_SECTION);
        unsigned char mask[GV_MARK_SECTION] = {0};
        uint32_t words[SECTION_WORDS] = {0};
        uint16_t strips[SECTION_STRIPS];
        uint64_t kept = 0;

        load(gpu, mask, work->arguments.marking.mask + first, rows);
        for (size_t strip = 0; strip < SECTION_STRIPS; strip++) {
            strips[strip] = (uint16_t)kept;
            for (size_t i = strip * GV_MARK_STRIP; i < gv_min((strip + 1) * GV_MARK_STRIP, rows);
                 i++) {
                words[i / GV_MARK_WORD] |= (uint32_t)(mask[i] != 0) << i % GV_MARK_WORD;
                kept += mask[i] != 0;
            }
        }
        store(gpu, marks->words + section * SECTION_WORDS, words, sizeof words);
        store(gpu, marks->strips + section * SECTION_STRIPS, strips, sizeof strips);
        store(gpu, marks->sections + section, &kept, sizeof kept);
    }
}

void list_total(struct work *work)
{
    touch_marks(work, &work->arguments.marks);
}

void run_total(const struct work *work)
{
    const struct gv_marks *marks = &work->arguments.marks;
    size_t count = GV_MARK_SECTIONS(marks->rows);
    uint64_t before = 0, kept;

    for (size_t i = 0; i < count; i++, before += kept) {
        load(work->stream.gpu, &kept, marks->sections + i, sizeof kept);
        store(work->stream.gpu, marks->sections + i, &before, sizeof before);
    }
    store(work->stream.gpu, marks->sections + count, &before, sizeof before);
}

/* How much a gather writes is not known until it runs, so only its first byte is listed. */
static void touch_move(struct work *work, const struct gv_move *move, size_t written)
{
    touch(work, move->to, written);
    touch(work, move->from, move->bytes);
    if (move->handover.next) {
        touch(work, move->handover.next, sizeof *move->handover.next);
        touch(work, move->handover.loaded, GV_HANDOVER_LINES * move->handover.stride);
    }
}

/* Holds the host to its part, and leaves the handover used, as the kernel does. */
static void use_handover(const struct work *work, const struct gv_move *move, size_t written)
{
    const struct gpu *gpu = work->stream.gpu;
    uint32_t next;

    if (!move->handover.next) {
        RULE(!gv_overlap(move->to, written, move->from, move->bytes),
             "a move in place has no handover");
        return;
    }
    load(gpu, &next, move->handover.next, sizeof next);
    RULE(move->to <= move->from && next == 0, "a move goes up, or its handover is used");
    for (; next < gv_tile_count(move); next++) {
        unsigned char loaded;

        load(gpu, &loaded, GV_LOADED_FLAG(move->handover, next), 1);
        RULE(!loaded, "a tile is loaded before its move");
        store(gpu, GV_LOADED_FLAG(move->handover, next), "\1", 1);
    }
    store(gpu, move->handover.next, &next, sizeof next);
}

void list_slide(struct work *work)
{
    touch_move(work, &work->arguments.move, work->arguments.move.bytes);
}

void run_slide(const struct work *work)
{
    use_handover(work, &work->arguments.move, work->arguments.move.bytes);
    run_vectors(work);
}

void list_gather(struct work *work)
{
    touch_move(work, &work->arguments.selection.move, 1);
    touch_marks(work, &work->arguments.selection.marks);
}

/* A kernel takes a tile's place from the counts, so they must agree with the bits. */
static void check_counts(const struct work *work, size_t row, size_t kept)
{
    const struct gv_marks *marks = &work->arguments.selection.marks;
    uint64_t section;
    uint16_t strip;

    load(work->stream.gpu, &section, marks->sections + row / GV_MARK_SECTION, sizeof section);
    load(work->stream.gpu, &strip, marks->strips + row / GV_MARK_STRIP, sizeof strip);
    RULE(section + strip == kept, "the marks count wrongly before row %zu", row);
}

void run_gather(const struct work *work)
{
    const struct gv_selection *selection = &work->arguments.selection;
    const struct gpu *gpu = work->stream.gpu;
    size_t size = selection->row_bytes, rows = selection->marks.rows, kept = 0;
    char *strip = malloc(gv_min(rows, GV_MARK_STRIP) * size);
    uint32_t words[GV_MARK_STRIP / GV_MARK_WORD];

    RULE(strip, "the host is out of memory");
    RULE(selection->move.bytes == rows * size, "the marks are for another source");
    for (size_t first = 0; first < rows; first += GV_MARK_STRIP) {
        size_t count = gv_min(rows - first, GV_MARK_STRIP), packed = 0;

        check_counts(work, first, kept);
        load(gpu, words, selection->marks.words + first / GV_MARK_WORD, sizeof words);
        load(gpu, strip, selection->move.from + first * size, count * size);
        for (size_t i = 0; i < count; i++) {
            if (words[i / GV_MARK_WORD] >> i % GV_MARK_WORD & 1)
                memmove(strip + packed++ * size, strip + i * size, size);
        }
        store(gpu, selection->move.to + kept * size, strip, packed * size);
        kept += packed;
    }
    use_handover(work, &selection->move, kept * size);
    free(strip);
}
