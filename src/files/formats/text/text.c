/* SPDX-License-Identifier: MIT */
/*
 * Tables of numbers. No row, cell or column is dropped or read as something else without a note,
 * a line that may be data is refused, and no message advises a step that loses data.
 */
#include "files/formats/text/columns.h"
#include "files/formats/text/rows.h"
#include "files/formats/text/write.h"

bool text_is_number(const char *text)
{
    struct number number;

    return number_read((struct span){text, text + strlen(text)}, '\0', &number);
}

static int decode(struct input *input, struct store *store)
{
    struct run *run = input->source.run;
    struct values values;
    struct head head = {0};
    struct lines lines = {0};
    size_t rows = 0;

    if (!values_open(&values, input, store) && !lines_open(&lines, input) &&
        !head_read(&head, &lines) && !rows_read(&lines, &head, &values, &rows) &&
        !values_finish(&values)) {
        size_t columns = layout_columns(&head.trial.layout);

        input->form.rank = columns > 1 ? 2 : 1;
        input->form.shape[0] = rows;
        input->form.shape[1] = columns;
        input->counted = true;
        input->vacant = rows == 0;
        if (!columns_settle(&head, &values) && input->vacant)
            input_note(input, "holds no numbers");
    }
    head_close(&head);
    values_close(&values);
    lines_close(&lines);
    return run->status;
}

const struct format text_format = {
    .name = "text",
    .suffixes = {".txt", ".csv", ".tsv"},
    .write_header = text_write_header,
    .decode = decode,
    .encode = text_encode,
};
