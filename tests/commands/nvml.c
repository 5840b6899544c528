/* SPDX-License-Identifier: MIT */
/*
 * A libnvidia-ml.so.1 for the fake driver's GPUs. GPUVEC_FAKE_JOB is the UUID of one that another
 * process computes on, and GPUVEC_FAKE_HIDDEN_JOB of one where only that process's memory shows.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INSUFFICIENT_SIZE 7
#define VERSION_MISMATCH 25

#define CALL(name, ...) \
    int nvml##name(__VA_ARGS__); \
    int nvml##name(__VA_ARGS__)

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

static bool named_by(const char *variable, const char *gpu)
{
    const char *uuid = getenv(variable);

    return uuid && strcmp(uuid, gpu) == 0;
}

CALL(Init_v2, void)
{
    return 0;
}

CALL(Shutdown, void)
{
    return 0;
}

CALL(SystemGetDriverVersion, char *version, unsigned length)
{
    snprintf(version, length, "1.2.3");
    return 0;
}

CALL(DeviceGetHandleByUUID, const char *uuid, const char **gpu)
{
    *gpu = uuid;
    return 0;
}

CALL(DeviceGetComputeRunningProcesses_v3, const char *gpu, unsigned *count, const void *processes)
{
    *count = named_by("GPUVEC_FAKE_JOB", gpu);
    return *count && !processes ? INSUFFICIENT_SIZE : 0;
}

CALL(DeviceGetMemoryInfo_v2, const char *gpu, struct memory *memory)
{
    memory->used = named_by("GPUVEC_FAKE_HIDDEN_JOB", gpu) ? 1 << 30 : 0;
    return memory->version == 0x02000028 ? 0 : VERSION_MISMATCH;
}

CALL(DeviceGetMaxPcieLinkGeneration, const char *gpu, unsigned *generation)
{
    (void)gpu;
    *generation = 5;
    return 0;
}

CALL(DeviceGetMaxPcieLinkWidth, const char *gpu, unsigned *lanes)
{
    (void)gpu;
    *lanes = 16;
    return 0;
}
