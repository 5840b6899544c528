/* SPDX-License-Identifier: MIT */
/* The GPUs, and what they say of themselves. */
#include "internal.h"

#include <stdio.h>

struct gpu gpus[MAX_GPUS];

static struct gpu *visible[MAX_GPUS];
static int visible_count;

/* Each byte of GPU n's UUID is 0xa0 + n. */
static int uuid_byte(size_t number)
{
    return 0xa0 + (int)number;
}

static size_t number_named(const char *name)
{
    char *end;
    size_t number = strtoul(name, &end, 10);

    if (end != name)
        return number;
    for (number = 0; number < settings.gpus; number++) {
        char start[16];

        snprintf(start, sizeof start, "GPU-%02x", (unsigned)uuid_byte(number));
        if (strncmp(name, start, strlen(start)) == 0)
            break;
    }
    return number;
}

/* As in the real driver, the list ends at the first name that is not a GPU's. */
int find_gpus(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3,4,5,6,7";

    while (*list && visible_count < MAX_GPUS && number_named(list) < settings.gpus) {
        int number = (int)number_named(list);
        struct gpu *gpu = &gpus[number];

        *gpu = (struct gpu){.number = number, .primary = {gpu}, .legacy = {gpu, 0, true}};
        if (number == settings.taken.gpu)
            gpu->used = parse_size(settings.taken.detail);
        visible[visible_count++] = gpu;
        list += strcspn(list, ",");
        list += *list == ',';
    }
    return visible_count;
}

struct gpu *gpu_at(CUdevice ordinal)
{
    RULE(ordinal >= 0 && ordinal < visible_count, "there is no device %d", ordinal);
    return visible[ordinal];
}

int ordinal_of(int number)
{
    int ordinal = visible_count - 1;

    while (ordinal >= 0 && visible[ordinal]->number != number)
        ordinal--;
    return ordinal;
}

CUresult serve_DeviceGetCount(int *count)
{
    CALL_OR_FAIL(0);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGet(CUdevice *device, int ordinal)
{
    CALL_OR_FAIL(0);
    gpu_at(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetName(char *name, int room, CUdevice device)
{
    CALL_OR_FAIL(0);
    snprintf(name, (size_t)room, "Fake GPU %d", gpu_at(device)->number);
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetPCIBusId(char *id, int room, CUdevice device)
{
    CALL_OR_FAIL(0);
    snprintf(id, (size_t)room, "0000:%02d:00.0", gpu_at(device)->number + 1);
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    CALL_OR_FAIL(0);
    memset(uuid->bytes, uuid_byte((size_t)gpu_at(device)->number), sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult serve_DeviceTotalMem(size_t *bytes, CUdevice device)
{
    CALL_OR_FAIL(0);
    gpu_at(device);
    *bytes = settings.memory;
    return CUDA_SUCCESS;
}

CUresult serve_DeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice device)
{
    const struct {
        CUdevice_attribute name;
        int value;
    } attributes[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, MULTIPROCESSORS},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, SHARED_MEMORY},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1000000},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 128},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, settings.mapping.claimed},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
         settings.descriptors.claimed},
        {CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED, settings.compression.claimed},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, settings.rdma.claimed},
        {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, settings.rdma.claimed},
        {CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED, 1},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1},
        {ATTRIBUTE_HOST_NUMA_ID, settings.host_node},
        {ATTRIBUTE_HOST_NUMA_MAPPING, settings.host_numa.claimed},
        {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, settings.managed},
        {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, settings.concurrent},
        {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, settings.pageable},
        {CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, settings.watchdog},
    };
    size_t i = 0;

    CALL_OR_FAIL(0);
    gpu_at(device);
    if ((name == ATTRIBUTE_HOST_NUMA_ID && settings.version < HOST_NUMA_SINCE) ||
        (name == ATTRIBUTE_HOST_NUMA_MAPPING &&
         settings.version < HOST_NUMA_MAPPING_ATTRIBUTE_SINCE))
        return CUDA_ERROR_INVALID_VALUE;
    while (i < GV_LENGTH(attributes) && attributes[i].name != name)
        i++;
    RULE(i < GV_LENGTH(attributes), "attribute %d is not served", name);
    *value = attributes[i].value;
    return CUDA_SUCCESS;
}

CUresult serve_DeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    CALL_OR_FAIL(0);
    *can = gpu_at(device) != gpu_at(peer) && settings.peers.claimed;
    return CUDA_SUCCESS;
}
