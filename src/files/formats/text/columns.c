/* SPDX-License-Identifier: MIT */
#include "files/formats/text/columns.h"

#include <stdlib.h>

struct arrangement {
    size_t columns;
    size_t *cells; /* for each column of the result, its cell in the file */
    size_t *order; /* and its place in a stored row */
    size_t *spare;
    struct header header;
    enum likeness likeness; /* to the model */
};

static void list_columns(struct arrangement *plan, const struct layout *layout)
{
    struct range all = {layout->margin + layout->indexed, layout->width, 0};
    const struct range *ranges = layout->picks.count ? layout->picks.ranges : &all;
    size_t count = MAX(layout->picks.count, 1), *starts = plan->spare, stored = 0, start = 0;

    for (size_t i = 0; i < count; i++)
        starts[ranges[i].item] = MIN(ranges[i].end, layout->width) - ranges[i].first;
    for (size_t item = 0; item < count; item++) {
        start += starts[item];
        starts[item] = start - starts[item];
    }
    for (size_t i = 0; i < count; i++) {
        size_t column = starts[ranges[i].item];

        for (size_t cell = ranges[i].first; cell < MIN(ranges[i].end, layout->width); cell++) {
            plan->cells[column] = cell;
            plan->order[column++] = stored++;
        }
    }
}

static bool list_names(struct arrangement *plan, const struct names *all)
{
    struct names *names = &plan->header.names;

    if (!names_allocate(names, plan->columns, (size_t)(all->end - *all->list)))
        return false;
    for (size_t i = 0; i < plan->columns; i++)
        names_add(names, all->list[plan->cells[i]], strlen(all->list[plan->cells[i]]));
    names_sort(names);
    return true;
}

/* Before columns are taken by position: refuses a header that speaks against that. */
static int check_names(struct input *input, const struct header *own, const struct header *seen)
{
    enum likeness likeness = names_compare(&own->names, &seen->names, NULL);

    if (!seen->source || likeness == NAMES_SAME)
        return EXIT_DONE;
    if (likeness != NAMES_OTHER)
        return line_fail(input, own->line,
                         "the header has a name that line %zu of %s gives to another column; make "
                         "them agree, or pick by name with --columns",
                         seen->line, seen->source->name);
    if (own->stacked || seen->stacked ||
        text_is_number(*own->names.list) != text_is_number(*seen->names.list))
        return line_fail(input, own->line,
                         "the header differs from line %zu of %s, and either may be units or a row",
                         seen->line, seen->source->name);
    return EXIT_DONE;
}

static int match_names(struct arrangement *plan, const struct head *head)
{
    struct series *series = head->input->series;
    struct header *kept = series->model.source ? &series->other : &series->model;

    if (head->input->vacant)
        return series_add_rowless(series, &plan->header, head->doubted);
    if (series->model.names.count == plan->columns) /* Else it has none, or another shape. */
        plan->likeness = names_compare(&plan->header.names, &series->model.names, plan->spare);
    if (!series->model.source || plan->likeness > NAMES_SHUFFLED) {
        if (check_names(head->input, &plan->header, &series->model) ||
            check_names(head->input, &plan->header, &series->other))
            return EXIT_FILE;
        names_free(&kept->names);
        *kept = plan->header;
        plan->header.names = (struct names){0};
    }
    if (plan->likeness == NAMES_SHUFFLED) {
        for (size_t i = 0; i < plan->columns; i++)
            plan->spare[i] = plan->order[plan->spare[i]];
        plan->order = plan->spare;
    }
    return EXIT_DONE;
}

/* One line says all that there is to say about the header. */
static int note_header(const struct head *head, const struct title *title, enum likeness likeness)
{
    static const char *const matches[] = {
        [NAMES_SAME] = "",
        [NAMES_SHUFFLED] = "; the columns are matched by name to those of ",
        [NAMES_OTHER] = "; the columns are taken by position, though named otherwise in "};
    const struct trial *trial = &head->trial;
    const struct layout *layout = &trial->layout;
    bool asked = trial->files->header, skipped = title && !asked;
    /* The comment above it might have been meant. */
    bool in_doubt = title && asked && title->line > 1 && title->mixed;

    if (likeness == NAMES_OTHER && layout->commented && !asked && !layout->picks.count)
        likeness = NAMES_SAME; /* Comments often differ from file to file. */
    if (!skipped && !in_doubt && !layout->indexed && likeness == NAMES_SAME)
        return EXIT_DONE;
    return line_note(
        head->input, layout->header_line, "%s%s%s%s%s%s",
        skipped ? "skipped as a title" : "taken as the header", title ? ": " : "",
        title ? title->excerpt : "",
        layout->indexed
            ? "; the unnamed first column is left out as an index, unless --columns picks it"
            : "",
        matches[likeness], *matches[likeness] ? head->input->series->model.source->name : "");
}

static int note_titles(const struct head *head, enum likeness likeness)
{
    const struct layout *layout = &head->trial.layout;
    int status = EXIT_DONE;

    for (size_t i = 0; i < head->count && !status; i++) {
        const struct title *title = &head->titles[i];

        status =
            title->line == layout->header_line
                ? note_header(head, title, likeness)
                : line_note(head->input, title->line, "skipped as a title: %s", title->excerpt);
    }
    return status || !layout->commented ? status : note_header(head, NULL, likeness);
}

static int note_numbers_as_names(const struct head *head)
{
    const struct trial *trial = &head->trial;

    for (size_t i = 0; i < trial->items.count; i++) {
        const char *item = trial->items.list[i];
        struct range range;
        size_t place;

        if (range_read(item, &range) && range.first < trial->layout.width &&
            names_find(&trial->layout.names, item, &place) && place != range.first)
            return input_note(head->input, "'%s' in --columns is taken as the name of column %zu",
                              item, place + 1);
    }
    return EXIT_DONE;
}

int columns_settle(const struct head *head, const struct values *values)
{
    const struct layout *layout = &head->trial.layout;
    struct arrangement plan = {.columns = layout_columns(layout)};
    struct run *run = head->trial.run;

    if (!layout->names.count && (!layout->picks.count || head->input->vacant))
        return note_titles(head, NAMES_SAME);
    plan.cells = calloc(3 * plan.columns + 1, sizeof *plan.cells);
    if (!plan.cells)
        return fail_host_memory(run);
    plan.order = plan.cells + plan.columns;
    plan.spare = plan.order + plan.columns;
    plan.header = (struct header){.source = &head->input->source, .line = layout->header_line};
    plan.header.stacked = head->above.last.line == layout->header_line && head->count > 1 &&
                          head->titles[head->count - 2].cells == layout->width;
    list_columns(&plan, layout);
    if (layout->names.count && !list_names(&plan, &layout->names))
        fail_host_memory(run);
    else if (layout->names.count)
        match_names(&plan, head);
    if (!run->status && !values_reorder(values, plan.order, plan.columns) &&
        !note_titles(head, plan.likeness))
        note_numbers_as_names(head);
    names_free(&plan.header.names);
    free(plan.cells);
    return run->status;
}
