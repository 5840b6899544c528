/* SPDX-License-Identifier: MIT */
/*
 * A libnvidia-ml.so.1 for the fake driver's GPUs. GPUVEC_FAKE_NVML lists their traits, each after
 * its GPU's number, as in "0:job 2:narrow":
 *
 *   job            another process computes on it
 *   memory         1 GiB of it is in use, by no process that shows
 *   numa           its memory is a NUMA node
 *   mig            it is a MIG instance, so that it has no answers of a whole card's
 *   correctable    each reading finds one more such ECC error
 *   uncorrectable  likewise
 *   scarred        it starts with 5 uncorrectable errors
 *   lifetime       it has only the aggregate ECC counters
 *   plain          it has neither ECC nor row remapping
 *   pending        a row remap is pending
 *   failed         a row remap has failed
 *   narrow         its link has 8 of its 16 lanes
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INVALID_ARGUMENT 2
#define NOT_SUPPORTED 3
#define NO_PERMISSION 4
#define NOT_FOUND 6
#define INSUFFICIENT_SIZE 7
#define VERSION_MISMATCH 25

#define GPUS 8

#define CALL(name, ...) \
    int nvml##name(__VA_ARGS__); \
    int nvml##name(__VA_ARGS__)

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

static struct device {
    int number;
    bool instance;
    unsigned long long errors[2];
} cards[GPUS], instances[GPUS];

static int users;

static bool has(const struct device *device, const char *trait)
{
    const char *traits = getenv("GPUVEC_FAKE_NVML");
    char word[32];

    if (!users)
        abort();
    snprintf(word, sizeof word, "%d:%s", device->number, trait);
    return traits && strstr(traits, word);
}

CALL(Init_v2, void)
{
    for (int i = 0; i < GPUS; i++) {
        cards[i] = (struct device){.number = i};
        instances[i] = (struct device){.number = i, .instance = true};
    }
    users++;
    return 0;
}

CALL(Shutdown, void)
{
    users--;
    return 0;
}

CALL(SystemGetDriverVersion, char *version, unsigned length)
{
    snprintf(version, length, "1.2.3");
    return 0;
}

/* The UUID of the fake driver's GPU n starts with GPU-an. */
CALL(DeviceGetHandleByUUID, const char *uuid, struct device **device)
{
    int number = uuid[strlen("GPU-a")] - '0';
    bool mig = has(&cards[number], "mig");

    if (strncmp(uuid, mig ? "MIG-" : "GPU-", 4) != 0)
        return NOT_FOUND;
    *device = mig ? &instances[number] : &cards[number];
    return 0;
}

CALL(DeviceGetDeviceHandleFromMigDeviceHandle, const struct device *device, struct device **card)
{
    *card = &cards[device->number];
    return device->instance ? 0 : INVALID_ARGUMENT;
}

CALL(DeviceGetComputeRunningProcesses_v3, const struct device *device, unsigned *count,
     const void *processes)
{
    if (has(device, "mig") && !device->instance)
        return NO_PERMISSION;
    *count = has(device, "job");
    return *count && !processes ? INSUFFICIENT_SIZE : 0;
}

CALL(DeviceGetMemoryInfo_v2, const struct device *device, struct memory *memory)
{
    if (has(device, "mig") && !device->instance)
        return NO_PERMISSION;
    memory->used = has(device, "memory") ? 1 << 30 : 0;
    return memory->version == 0x02000028 ? 0 : VERSION_MISMATCH;
}

static int answer(const struct device *device, unsigned *to, unsigned value)
{
    if (device->instance)
        return INVALID_ARGUMENT;
    *to = value;
    return 0;
}

CALL(DeviceGetNumaNodeId, const struct device *device, unsigned *node)
{
    return has(device, "numa") ? answer(device, node, 1) : NOT_SUPPORTED;
}

CALL(DeviceGetMaxPcieLinkGeneration, const struct device *device, unsigned *generation)
{
    return answer(device, generation, 5);
}

CALL(DeviceGetMaxPcieLinkWidth, const struct device *device, unsigned *lanes)
{
    return answer(device, lanes, 16);
}

CALL(DeviceGetCurrPcieLinkWidth, const struct device *device, unsigned *lanes)
{
    return answer(device, lanes, has(device, "narrow") ? 8 : 16);
}

CALL(DeviceGetTotalEccErrors, struct device *device, int uncorrectable, int aggregate,
     unsigned long long *count)
{
    if (device->instance)
        return INVALID_ARGUMENT;
    if (has(device, "plain") || (has(device, "lifetime") && !aggregate))
        return NOT_SUPPORTED;
    device->errors[uncorrectable] += has(device, uncorrectable ? "uncorrectable" : "correctable");
    *count = device->errors[uncorrectable] + (uncorrectable && has(device, "scarred") ? 5 : 0);
    return 0;
}

CALL(DeviceGetRemappedRows, const struct device *device, unsigned *correctable,
     unsigned *uncorrectable, unsigned *pending, unsigned *failed)
{
    if (has(device, "plain") || has(device, "mig"))
        return NOT_SUPPORTED;
    *correctable = *uncorrectable = 3;
    *pending = has(device, "pending");
    *failed = has(device, "failed");
    return 0;
}
