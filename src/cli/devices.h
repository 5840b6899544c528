/* SPDX-License-Identifier: MIT */
/* From --device to an open device. */
#ifndef DEVICES_H
#define DEVICES_H

#include "cli/run.h"

bool is_device_name(const char *text);
int open_device(struct run *run);
int list_devices(struct run *run);

#endif
