/* SPDX-License-Identifier: MIT */
#include "files/array/names.h"

#include <stdlib.h>
#include <string.h>

bool names_allocate(struct names *names, size_t count, size_t bytes)
{
    size_t each = sizeof *names->list + sizeof *names->sorted + sizeof "";

    *names = (struct names){.list = malloc(count * each + bytes + 1)};
    if (!names->list)
        return false;
    names->sorted = (char ***)(names->list + count);
    names->end = (char *)(names->sorted + count);
    return true;
}

void names_free(struct names *names)
{
    free(names->list);
    *names = (struct names){0};
}

void names_add(struct names *names, const char *text, size_t length)
{
    names->list[names->count++] = names->end;
    names->end = mempcpy(names->end, text, length);
    *names->end++ = '\0';
}

static int compare_names(const char *a, const char *b)
{
    return strcasecmp(a, b) ? strcasecmp(a, b) : strcmp(a, b);
}

static int compare_places(const void *left, const void *right)
{
    char **a = *(char **const *)left, **b = *(char **const *)right;
    int order = compare_names(*a, *b);

    return order ? order : (a > b) - (a < b);
}

void names_sort(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        names->sorted[i] = &names->list[i];
    qsort(names->sorted, names->count, sizeof *names->sorted, compare_places);
}

bool names_are_distinct(const struct names *names)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(*names->sorted[i], i ? *names->sorted[i - 1] : "") == 0)
            return false;
    }
    return true;
}

size_t names_find(const struct names *names, const char *name, size_t *place)
{
    size_t found = 0;

    for (int any_case = 0; any_case <= 1 && !found; any_case++) {
        for (size_t i = 0; i < names->count; i++) {
            if ((any_case ? strcasecmp : strcmp)(names->list[i], name) == 0) {
                *place = i;
                found++;
            }
        }
    }
    return found;
}

enum likeness names_compare(const struct names *names, const struct names *model, size_t *order)
{
    size_t shared = 0;
    bool moved = false;

    for (size_t i = 0, j = 0; i < names->count && j < model->count;) {
        size_t here = (size_t)(names->sorted[i] - names->list);
        size_t there = (size_t)(model->sorted[j] - model->list);
        int sign = compare_names(names->list[here], model->list[there]);

        if (sign == 0 && order)
            order[there] = here;
        shared += sign == 0;
        moved |= here != there && strcasecmp(names->list[here], model->list[there]) == 0;
        i += sign <= 0;
        j += sign >= 0;
    }
    if (shared == names->count && shared == model->count)
        return moved ? NAMES_SHUFFLED : NAMES_SAME;
    return moved ? NAMES_CROSSED : NAMES_OTHER;
}
