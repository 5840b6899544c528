/* SPDX-License-Identifier: MIT */
#include "files/formats/text/text.h"

const struct format text_format = {
    .name = "text",
    .suffixes = {".txt", ".csv", ".tsv"},
    .decode = text_decode,
    .encode = text_encode,
};
