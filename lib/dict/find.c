/* SPDX-License-Identifier: MIT */
#include "dict/batch.h"

#include "error.h"
#include "sizes.h"

gpuvec_status gpuvec_dict_find(const gpuvec_dict *d, const void *keys, size_t count, int64_t *rows,
                               gpuvec_stream stream)
{
    struct gv_batch batch = {d, keys, count, rows, stream, .key_stage = NULL};
    gpuvec_status status = gv_dict_check(d, __func__);
    struct gv_dict_work work;

    if (status || count == 0)
        return status;
    if (!rows)
        return gv_fail_null("rows");
    status = gv_batch_open(&batch);
    if (!status)
        status = gv_dict_mend((gpuvec_dict *)d, stream); /* which changes no key */
    for (size_t done = 0; done < count && !status; done += work.count) {
        status = gv_batch_load(&batch, done, gv_min(count - done, batch.most_in_part), &work);
        if (!status)
            status = gv_dict_queue(d, work, stream);
        if (!status)
            status = gv_batch_store(&batch, done, &work);
    }
    if (!status && batch.key_stage)
        status = gpuvec_sync(d->keys->device, stream);
    gv_batch_close(&batch, status);
    return status;
}

gpuvec_status gpuvec_dict_get_view(const gpuvec_dict *d, gpuvec_dict_view *view,
                                   gpuvec_stream stream)
{
    gpuvec_status status = gv_dict_check(d, __func__);

    if (!view)
        return gv_fail_null("the view");
    if (!status)
        status = gv_dict_mend((gpuvec_dict *)d, stream);
    if (!status)
        *view = gv_dict_view(d);
    return status;
}
