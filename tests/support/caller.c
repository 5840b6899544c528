/* SPDX-License-Identifier: MIT */
#include "caller.h"

#include <dlfcn.h>
#include <pthread.h>

struct test_driver cu;

static void find_call(const char *name, int version, void *slot)
{
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress"), *call = NULL;
    CUresult (*find)(const char *name, void **call, int version, cuuint64_t flags);

    memcpy(&find, &symbol, sizeof find);
    CU(find(name, &call, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM));
    EXPECT(call, "the driver has no %s", name);
    memcpy(slot, &call, sizeof call);
}

#define FIND_CALL(name, version) find_call("cu" #name, version, &cu.name);

static void find_calls(void)
{
    TEST_DRIVER_CALLS(FIND_CALL)
}

void enter_context(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CUcontext context = gv_gpu(device())->context;

    pthread_once(&once, find_calls);
    CU(gv_cu.CtxPushCurrent(context));
}

void leave_context(void)
{
    CUcontext context;

    CU(gv_cu.CtxPopCurrent(&context));
}

CUstream new_stream(void)
{
    CUstream stream;

    CU(gv_cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

void double_slowly(gpuvec *v, size_t bytes, CUstream stream)
{
    OK(gpuvec_private_add(device(), GPUVEC_U8, at(v, 0), at(v, 0), at(v, 0), bytes,
                          &(struct gpuvec_launch){.threads = 1, .blocks = 1}, stream));
}

void add_driver_tests(void)
{
    add_stream_tests();
    add_context_tests();
    add_lifetime_tests();
}
