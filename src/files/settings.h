/* SPDX-License-Identifier: MIT */
#ifndef FILES_SETTINGS_H
#define FILES_SETTINGS_H

struct file_settings {
    const char *output;
};

#endif
