/* SPDX-License-Identifier: MIT */
/* What can be learnt about the GPUs without starting a context on them. */
#include "cuda/gpu.h"

#include "error.h"

#include <stdio.h>

gpuvec_status gpuvec_device_count(int *count)
{
    gpuvec_status status;
    CUresult result;

    if (!count)
        return gv_fail_null("count");
    *count = 0;
    status = gv_driver_start();
    if (status)
        return status;
    result = gv_cu.DeviceGetCount(count);
    if (result)
        return gv_driver_fail(result, "the NVIDIA driver", "count the GPUs");
    return *count ? GPUVEC_OK : gv_fail(GPUVEC_ERR_NO_DEVICE, "the NVIDIA driver finds no GPU");
}

static CUresult read_uuid(CUdevice ordinal, char *text)
{
    CUuuid uuid;
    CUresult result = gv_cu.DeviceGetUuid(&uuid, ordinal);

    text += sprintf(text, "GPU");
    for (int i = 0; i < 16 && !result; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;

        text += sprintf(text, "%s%02x", dash ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return result;
}

static CUresult read_attributes(CUdevice ordinal, struct gpuvec_facts *facts)
{
    int major, minor, shared, kilohertz, bus_bits, mapping, managed, concurrent, pageable, watchdog;
    const struct {
        CUdevice_attribute name;
        int *value;
    } attributes[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &facts->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &shared},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, &kilohertz},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, &bus_bits},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, &mapping},
        {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, &managed},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, &concurrent},
        {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, &pageable},
        {CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, &watchdog},
    };

    for (size_t i = 0; i < GV_LENGTH(attributes); i++) {
        CUresult result =
            gv_cu.DeviceGetAttribute(attributes[i].value, attributes[i].name, ordinal);

        if (result)
            return result;
    }
    facts->architecture = 10 * major + minor;
    facts->shared_memory = (size_t)shared;
    facts->peak_rate = 2 * (kilohertz * 1e3) * (bus_bits / 8.0); /* two transfers a clock */
    facts->mapping = mapping;
    facts->managed = managed;
    facts->concurrent_managed = concurrent;
    facts->pageable = pageable;
    facts->watchdog = watchdog;
    return CUDA_SUCCESS;
}

gpuvec_status gpuvec_private_describe(int index, struct gpuvec_facts *facts)
{
    CUdevice ordinal;
    CUresult result;
    int count;
    gpuvec_status status = gpuvec_device_count(&count);

    if (status)
        return status;
    if (index >= count)
        return gv_fail(GPUVEC_ERR_NO_DEVICE, "there is no GPU %d: the last visible one is GPU %d",
                       index, count - 1);
    *facts = (struct gpuvec_facts){.driver_version = gv_cu.version};
    result = gv_cu.DeviceGet(&ordinal, index);
    if (!result)
        result = gv_cu.DeviceGetName(facts->name, sizeof facts->name - 1, ordinal);
    if (!result)
        result = gv_cu.DeviceGetPCIBusId(facts->pci, sizeof facts->pci - 1, ordinal);
    if (!result)
        result = gv_cu.DeviceTotalMem(&facts->memory, ordinal);
    if (!result)
        result = read_uuid(ordinal, facts->uuid);
    if (!result)
        result = read_attributes(ordinal, facts);
    return result ? gv_driver_fail(result, "the NVIDIA driver", "describe the GPU") : GPUVEC_OK;
}

static CUresult ask_peer(CUdevice ordinal, int index, bool *reaches)
{
    CUdevice owner;
    int can = 1;
    CUresult result = gv_cu.DeviceGet(&owner, index);

    if (!result && owner != ordinal)
        result = gv_cu.DeviceCanAccessPeer(&can, ordinal, owner);
    *reaches = can;
    return result;
}

gpuvec_status gv_gpu_reaches(gpuvec_device *device, int index, bool *reaches)
{
    return GV_IN_CONTEXT(device, ask_peer(gv_gpu(device)->ordinal, index, reaches),
                         "ask about another GPU");
}
