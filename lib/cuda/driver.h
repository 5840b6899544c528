/* SPDX-License-Identifier: MIT */
/* The NVIDIA driver, loaded at run time. */
#ifndef GV_DRIVER_H
#define GV_DRIVER_H

#include "gpuvec.h"

#include <cudaTypedefs.h>
#include <stdbool.h>

/* X(name without "cu", version). The version pins the signature under any toolkit and driver. */
#define GV_DRIVER_CALLS(X) \
    X(GetErrorName, 6000) \
    X(GetErrorString, 6000) \
    X(Init, 2000) \
    X(DeviceCanAccessPeer, 4000) \
    X(DeviceGet, 2000) \
    X(DeviceGetAttribute, 2000) \
    X(DeviceGetCount, 2000) \
    X(DeviceGetName, 2000) \
    X(DeviceGetPCIBusId, 4010) \
    X(DeviceGetUuid, 11040) \
    X(DeviceTotalMem, 3020) \
    X(DevicePrimaryCtxRetain, 7000) \
    X(DevicePrimaryCtxRelease, 11000) \
    X(CtxGetCurrent, 4000) \
    X(CtxPushCurrent, 4000) \
    X(CtxPopCurrent, 4000) \
    X(CtxSynchronize, 2000) \
    X(ModuleLoadData, 2000) \
    X(ModuleGetFunction, 2000) \
    X(ModuleUnload, 2000) \
    X(FuncGetAttribute, 2020) \
    X(FuncSetAttribute, 9000) \
    X(LaunchKernel, 4000) \
    X(MemGetInfo, 3020) \
    X(MemAlloc, 3020) \
    X(MemAllocManaged, 6000) \
    X(MemFree, 3020) \
    X(MemHostAlloc, 2020) \
    X(MemFreeHost, 2000) \
    X(MemHostRegister, 6050) \
    X(MemHostUnregister, 4000) \
    X(MemAdvise, 8000) \
    X(MemPrefetchAsync, 8000) \
    X(MemGetAllocationGranularity, 10020) \
    X(MemAddressReserve, 10020) \
    X(MemAddressFree, 10020) \
    X(MemCreate, 10020) \
    X(MemRelease, 10020) \
    X(MemMap, 10020) \
    X(MemUnmap, 10020) \
    X(MemSetAccess, 10020) \
    X(MemExportToShareableHandle, 10020) \
    X(MemImportFromShareableHandle, 10020) \
    X(PointerGetAttributes, 7000) \
    X(MemcpyAsync, 4000) \
    X(MemsetD8Async, 3020) \
    X(StreamCreate, 2000) \
    X(StreamDestroy, 4000) \
    X(StreamGetCaptureInfo, 11030) \
    X(StreamIsCapturing, 10000) \
    X(StreamSynchronize, 2000) \
    X(StreamWaitEvent, 3020) \
    X(ThreadExchangeStreamCaptureMode, 10010) \
    X(UserObjectCreate, 11030) \
    X(UserObjectRelease, 11030) \
    X(GraphRetainUserObject, 11030) \
    X(EventCreate, 2000) \
    X(EventDestroy, 4000) \
    X(EventQuery, 2000) \
    X(EventRecord, 2000) \
    X(EventSynchronize, 2000)

#define GV_DRIVER_MEMBER(name, version) PFN_cu##name##_v##version name;

struct gv_driver {
    GV_DRIVER_CALLS(GV_DRIVER_MEMBER)
    int version;
    bool forked; /* this is a child of the process that started the driver */
};

extern struct gv_driver gv_cu;

/* Loads and starts the driver, once. Until it has succeeded, gv_cu is empty. */
gpuvec_status gv_driver_start(void);

/* Turns a driver's error into a status, with the message "WHO: cannot DOING: cause". */
gpuvec_status gv_driver_fail(CUresult result, const char *who, const char *doing);

/* Whether the context that returned this can never work again. */
bool gv_driver_fatal(CUresult result);

#endif
