/* SPDX-License-Identifier: MIT */
#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[GV_MESSAGE_BYTES];

void gv_explain(const char *format, ...)
{
    char message[sizeof last_error];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

const char *gpuvec_last_error(void)
{
    return last_error;
}

const char *gpuvec_strerror(gpuvec_status status)
{
    switch (status) {
    case GPUVEC_OK:
        return "success";
    case GPUVEC_ERR_INVALID:
        return "invalid argument";
    case GPUVEC_ERR_NO_MEMORY:
        return "out of memory";
    case GPUVEC_ERR_NO_DEVICE:
        return "no usable GPU";
    case GPUVEC_ERR_DRIVER:
        return "the driver failed";
    case GPUVEC_ERR_UNSUPPORTED:
        return "not supported";
    case GPUVEC_ERR_FULL:
        return "the array is full";
    case GPUVEC_ERR_ENDED:
        return "the writer is gone";
    }
    return "unknown status";
}
