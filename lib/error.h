/* SPDX-License-Identifier: MIT */
#ifndef GV_ERROR_H
#define GV_ERROR_H

#include "gpuvec.h"

#define GV_MESSAGE_BYTES 512

/* Sets this thread's last error. An argument may be gpuvec_last_error() itself. */
__attribute__((format(printf, 1, 2))) void gv_explain(const char *format, ...);

#define gv_fail(status, ...) (gv_explain(__VA_ARGS__), (gpuvec_status)(status))
#define gv_fail_null(what) gv_fail(GPUVEC_ERR_INVALID, "%s: %s is NULL", __func__, what)
#define gv_fail_host_memory() gv_fail(GPUVEC_ERR_NO_MEMORY, "the host is out of memory")

#endif
