/* SPDX-License-Identifier: MIT */
/* The sizes, numbers and shares that flags take. */
#include "fuzz.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct amount amount;
    size_t bytes, again;
    double number;

    assert(text);
    if (parse_size(text, &bytes)) {
        assert(bytes <= PTRDIFF_MAX);
        if (strspn(text, "0123456789") == strlen(text))
            assert(bytes == strtoul(text, NULL, 10));
        /* A size as printed has two decimals, and near the limit it may round up to it. */
        if (parse_size(size_text(bytes).text, &again))
            assert(fabs((double)again - (double)bytes) <= 0.01 * (double)bytes);
        else
            assert(bytes > PTRDIFF_MAX / 100 * 99);
    }
    if (parse_number(text, "", &number))
        assert(isfinite(number) && !signbit(number));
    if (parse_share(text, &amount))
        assert(amount.share > 0 && amount.share <= 1);
    free(text);
    return 0;
}
