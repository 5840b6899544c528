/* SPDX-License-Identifier: MIT */
#include "files/formats/series.h"

#include "files/settings.h"

static int check_doubted(const struct header *doubted, const struct header *model)
{
    if (!doubted->source || names_compare(&doubted->names, &model->names, NULL) <= NAMES_SHUFFLED)
        return EXIT_DONE;
    return source_fail(doubted->source, "line %zu: '%.60s' is not a number, and no row follows%s",
                       doubted->line, doubted->names.list[0],
                       doubted->line == 1 ? "; if the line names the columns, use --header" : "");
}

int series_add_rowless(struct series *series, struct header *header, bool doubted)
{
    struct header *first = doubted ? &series->doubted : &series->rowless;

    if (first->source)
        return doubted ? check_doubted(header, first) : EXIT_DONE;
    *first = *header;
    header->names = (struct names){0};
    return EXIT_DONE;
}

static const struct header *chosen(const struct series *series)
{
    return series->model.source ? &series->model : &series->rowless;
}

int series_check(const struct series *series)
{
    return check_doubted(&series->doubted, chosen(series));
}

int series_settle(struct series *series, struct run *run, const struct form *form,
                  const struct names **names)
{
    const struct header *header = chosen(series);
    size_t columns = form->rank == 2 ? form->shape[1] : form->rank == 1;

    *names = file_settings(run)->header && columns && header->names.count == columns
                 ? &header->names
                 : NULL;
    series_check(series);
    notes_flush(&series->notes, run); /* now, as a reader that leaves early ends the process */
    return run->status;
}

void series_close(struct series *series, struct run *run)
{
    notes_flush(&series->notes, run);
    names_free(&series->model.names);
    names_free(&series->other.names);
    names_free(&series->rowless.names);
    names_free(&series->doubted.names);
}
