/* SPDX-License-Identifier: MIT */
/*
 * Without --type numbers go in as i64, and are rewritten as f64 when the
 * first fraction comes, so that a pipe is read only once.
 */
#include "files/formats/text/values.h"

#include <math.h>
#include <stdlib.h>

#define LOWEST (UINT64_C(1) << 63) /* the bits of INT64_MIN */

int values_open(struct values *values, struct input *input, struct store *store)
{
    const struct element *type = file_settings(input->source.run)->type;

    *values = (struct values){.input = input, .store = store, .start = store->size};
    values->open_type = !type;
    input->form.type = type ? type : element_of(GPUVEC_I64);
    values->packed = malloc(sizeof values->doubles);
    return values->packed ? EXIT_DONE : fail_host_memory(input->source.run);
}

void values_close(struct values *values)
{
    free(values->packed);
}

static int flush(struct values *values)
{
    const struct element *type = values->input->form.type;
    size_t count = values->count;

    if (element_is_real(type))
        lanes_from_doubles(values->packed, values->doubles, type, count);
    else
        lanes_from_integers(values->packed, values->integers, type, count);
    values->count = 0;
    return store_append(values->store, values->packed, count * type->size);
}

/* Gives the integers so far their final type, and their -0 its final form. */
static int settle_type(struct values *values, gpuvec_type type)
{
    struct store *store = values->store;

    if (flush(values))
        return store->run->status;
    values->open_type = false;
    values->input->form.type = element_of(type);
    for (size_t offset = values->start; offset < store->size; offset += sizeof values->integers) {
        size_t bytes = MIN(store->size - offset, sizeof values->integers);

        if (store->read(store, offset, values->integers, bytes))
            break;
        for (size_t i = 0; i < bytes / sizeof *values->integers; i++) {
            bool minus_zero = values->minus_zero && values->integers[i] == LOWEST;

            if (type == GPUVEC_F64)
                values->doubles[i] = minus_zero ? -0.0 : (double)(int64_t)values->integers[i];
            else if (minus_zero)
                values->integers[i] = 0;
        }
        if (store->write(store, offset, values->integers, bytes))
            break;
    }
    return store->run->status;
}

static bool to_integer(const struct number *number, const struct element *type, uint64_t *bits)
{
    uint64_t size, most = UINT64_MAX >> (64 - 8 * type->size);

    if (type->kind == 'i')
        most = most / 2 + number->negative;
    else if (number->negative)
        most = 0;
    if (!number_whole(number, &size) || size > most)
        return false;
    *bits = number->negative ? 0 - size : size;
    return true;
}

/* Returns whether the number could be put in the batch without settling on f64. */
static bool add_as_i64(struct values *values, const struct number *number, size_t line)
{
    uint64_t *bits = &values->integers[values->count];

    if (!number->integer)
        return false;
    if (!to_integer(number, values->input->form.type, bits)) {
        values->huge_line = line;
        values->past_u64 = !to_integer(number, element_of(GPUVEC_U64), bits);
        return false;
    }
    if (!fits_double(number->digits) && !values->rounded_line)
        values->rounded_line = line;
    if (number->negative && (*bits == 0 || *bits == LOWEST)) {
        /* The two would share their bits, but only a writer of floats makes a -0. */
        if (*bits ? values->minus_zero : values->lowest)
            return false;
        *(*bits ? &values->lowest : &values->minus_zero) = true;
        *bits = LOWEST;
    }
    return true;
}

/* Whether every float type holds it closely, so that it need not be rounded to find out. */
static bool is_ordinary(const struct number *number)
{
    double size = fabs(number->value);

    return size <= 256 ? size >= 0x1p-14 : size <= 0x1p15 && !number->integer;
}

/* One that is past 64 bits counts as rounded, as nearly all are. */
static bool holds_integer(double held, const struct number *number)
{
    return held == number->value && number->exponent == 0 && fits_double(number->digits);
}

static int add_as_settled(struct values *values, const struct number *number, struct span cell,
                          size_t line)
{
    const struct element *type = values->input->form.type;

    if (!number->integer)
        values->huge_line = 0;
    if (number->exponent == -3 && number->digits >= 1000 && number->digits <= 999999)
        values->grouped_line = values->grouped_line ? values->grouped_line : line;
    else if (!number->integer && !number->special)
        values->grouped_line = SIZE_MAX;
    if (element_is_real(type)) {
        double held = type->lane == GPUVEC_F64 || is_ordinary(number)
                          ? number->value
                          : lane_round(number->value, type);

        values->doubles[values->count] = number->value;
        if (number->integer && !values->rounded_line && !holds_integer(held, number))
            values->rounded_line = line;
        if (held == 0 && number->digits && !values->vanished_line)
            values->vanished_line = line;
        if (number->special || isfinite(held))
            return EXIT_DONE;
    } else if (to_integer(number, type, &values->integers[values->count])) {
        return EXIT_DONE;
    }
    return line_fail(values->input, line, "'%.*s' does not fit %s", SHOWN(cell), type->name);
}

int values_add(struct values *values, const struct number *number, struct span cell, size_t line)
{
    if (values->open_type && !add_as_i64(values, number, line) && settle_type(values, GPUVEC_F64))
        return values->input->source.run->status;
    if (!values->open_type && add_as_settled(values, number, cell, line))
        return EXIT_FILE;
    return ++values->count == VALUE_BATCH ? flush(values) : EXIT_DONE;
}

int values_finish(struct values *values)
{
    struct input *input = values->input;
    const struct element *type = input->form.type;

    if (values->huge_line)
        return line_fail(input, values->huge_line, "an integer does not fit i64%s",
                         values->past_u64 ? " or u64, and is rounded only if --type names a float"
                                          : "; use --type u64");
    if (values->rounded_line && element_is_real(type))
        line_note(input, values->rounded_line, "an integer is rounded, as %s cannot hold it",
                  type->name);
    if (values->vanished_line)
        line_note(input, values->vanished_line, "a number is too small for %s, and becomes 0",
                  type->name);
    if (values->open_type && values->minus_zero)
        settle_type(values, GPUVEC_I64);
    else
        flush(values);
    return input->source.run->status;
}

int values_reorder(const struct values *values, const size_t *order, size_t columns)
{
    struct store *store = values->store;
    size_t size = values->input->form.type->size, row = columns * size, kept = 0, window;
    char *before, *after;

    while (kept < columns && order[kept] == kept)
        kept++;
    if (kept == columns)
        return EXIT_DONE;
    window = MAX(WINDOW / 2 / row, 1) * row;
    before = malloc(2 * window);
    if (!before)
        return fail_host_memory(store->run);
    after = before + window;
    for (size_t offset = values->start; offset < store->size; offset += window) {
        size_t bytes = MIN(store->size - offset, window);

        if (store->read(store, offset, before, bytes))
            break;
        for (size_t first = 0; first < bytes; first += row) {
            for (size_t i = 0; i < columns; i++)
                memcpy(after + first + i * size, before + first + order[i] * size, size);
        }
        if (store->write(store, offset, after, bytes))
            break;
    }
    free(before);
    return store->run->status;
}
