/* SPDX-License-Identifier: MIT */
/* The variables that fake.h describes. */
#include "internal.h"

struct settings settings;

size_t parse_size(const char *text)
{
    char *unit;
    size_t size = strtoull(text, &unit, 10);

    return size << (*unit == 'K' ? 10 : *unit == 'M' ? 20 : *unit == 'G' ? 30 : 0);
}

static size_t number(const char *name, size_t otherwise)
{
    const char *text = getenv(name);

    return text ? parse_size(text) : otherwise;
}

static bool equals(const char *name, const char *value)
{
    const char *text = getenv(name);

    return text && strcmp(text, value) == 0;
}

static struct ability ability(const char *name)
{
    return (struct ability){!equals(name, "no"), !equals(name, "no") && !equals(name, "refused")};
}

static struct quirk quirk(const char *name, const char *detail)
{
    const char *text = getenv(name), *colon = text ? strchr(text, ':') : NULL;

    return (struct quirk){text ? (int)parse_size(text) : -1, colon ? colon + 1 : detail};
}

void read_settings(void)
{
    settings = (struct settings){
        .gpus = gv_min(number("GPUVEC_FAKE_GPUS", 1), MAX_GPUS),
        .memory = number("GPUVEC_FAKE_MEMORY", GV_GIB),
        .granularity = number("GPUVEC_FAKE_GRANULARITY", 2 * GV_MIB),
        .addresses = number("GPUVEC_FAKE_ADDRESSES", 32768 * GV_GIB),
        .host_memory = number("GPUVEC_FAKE_HOST_MEMORY", 64 * GV_GIB),
        .host_node = (int)number("GPUVEC_FAKE_HOST_NODE", 0),
        .mapping = ability("GPUVEC_FAKE_MAPPING"),
        .host_numa = ability("GPUVEC_FAKE_HOST_NUMA"),
        .compression = ability("GPUVEC_FAKE_COMPRESSION"),
        .rdma = ability("GPUVEC_FAKE_RDMA"),
        .descriptors = ability("GPUVEC_FAKE_DESCRIPTORS"),
        .peers = ability("GPUVEC_FAKE_PEERS"),
        .managed = !equals("GPUVEC_FAKE_MANAGED", "no"),
        .concurrent =
            !equals("GPUVEC_FAKE_MANAGED", "no") && !equals("GPUVEC_FAKE_MANAGED", "exclusive"),
        .pageable = number("GPUVEC_FAKE_PAGEABLE", 0),
        .watchdog = number("GPUVEC_FAKE_WATCHDOG", 0),
        .no_image = number("GPUVEC_FAKE_NO_IMAGE", 0),
        .stub = number("GPUVEC_FAKE_STUB", 0),
        .leaks = number("GPUVEC_FAKE_LEAKS", 0),
        .version = (int)number("GPUVEC_FAKE_VERSION", CUDA_VERSION),
        .init = (CUresult)number("GPUVEC_FAKE_INIT", CUDA_SUCCESS),
        .taken = quirk("GPUVEC_FAKE_TAKEN", "0"),
        .lose = quirk("GPUVEC_FAKE_LOSE", "1"),
        .hang = quirk("GPUVEC_FAKE_HANG", "cuStreamSynchronize"),
        .slow = quirk("GPUVEC_FAKE_SLOW", "100"),
        .flip = quirk("GPUVEC_FAKE_FLIP", NULL),
        .fail = getenv("GPUVEC_FAKE_FAIL"),
    };
}
