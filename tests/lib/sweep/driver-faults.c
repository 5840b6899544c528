/* SPDX-License-Identifier: MIT */
/* Every call to the driver may fail, and the fake driver catches what it claims to. */
#include "../../support/caller.h"
#include "../../support/fake/fake.h"
#include "../../support/faults.h"
#include "cpu/cpu.h"
#include "storage/mapped.h"

#define FAULT(result, persistent, fatal, status, words) \
    { \
        fake_fail, fake_failed_call, fake_objects, persistent, CUDA_ERROR_##result, fatal, \
            GPUVEC_ERR_##status, words \
    }

static const struct fault faults[] = {
    FAULT(UNKNOWN, false, false, DRIVER, "CUDA_ERROR_UNKNOWN"),
    FAULT(UNKNOWN, true, false, DRIVER, "CUDA_ERROR_UNKNOWN"),
    FAULT(OUT_OF_MEMORY, false, false, NO_MEMORY, "GPU"),
    FAULT(OUT_OF_MEMORY, true, false, NO_MEMORY, "GPU"),
    FAULT(ILLEGAL_ADDRESS, false, true, DRIVER, "CUDA_ERROR_ILLEGAL_ADDRESS"),
    FAULT(DEINITIALIZED, false, true, DRIVER, "CUDA_ERROR_DEINITIALIZED"),
};

START_TEST(every_driver_call_may_fail)
{
    sweep(&faults[_i / SWEEP_PARTS], (size_t)_i % SWEEP_PARTS);
}
END_TEST

enum offence {
    UNMAP_UNDER_A_KERNEL,
    UNMAP_PART,
    MAP_TWICE,
    FREE_MAPPED_ADDRESSES,
    WRITE_PAST_THE_MAPPING,
    WRITE_TO_READ_ONLY_MEMORY,
    USE_A_STREAM_AFTER_A_RESET,
    CALL_WITHOUT_A_CONTEXT,
    LEAK,
    OFFENCE_COUNT
};

static void use_a_stream_after_a_reset(void)
{
    CUstream stream = new_stream();
    CUcontext context;

    CU(cu.DevicePrimaryCtxReset(0));
    CU(gv_cu.DevicePrimaryCtxRetain(&context, 0));
    gv_cu.StreamSynchronize(stream);
}

START_TEST(the_fake_driver_stops_a_program_that_breaks_a_rule)
{
    const size_t bytes = 4 * GV_MIB;
    gpuvec *v = new_mapped(1);
    CUdeviceptr address = gv_address(gpuvec_data(v));

    OK(gpuvec_reserve(v, bytes, NULL));
    if (_i != CALL_WITHOUT_A_CONTEXT)
        enter_context();
    if (_i == UNMAP_UNDER_A_KERNEL)
        double_slowly(v, 1, NULL);
    if (_i == UNMAP_UNDER_A_KERNEL || _i == UNMAP_PART)
        gv_cu.MemUnmap(address, _i == UNMAP_PART ? bytes / 2 : bytes);
    if (_i == MAP_TWICE)
        gv_cu.MemMap(address, bytes, 0, gv_mapped(v->store)->range->pieces[0].handle, 0);
    if (_i == FREE_MAPPED_ADDRESSES)
        gv_cu.MemAddressFree(address, gpuvec_private_bytes_reserved(v));
    if (_i == WRITE_TO_READ_ONLY_MEMORY)
        CU(gv_cu.MemSetAccess(address, bytes,
                              &(CUmemAccessDesc){{.type = CU_MEM_LOCATION_TYPE_DEVICE},
                                                 CU_MEM_ACCESS_FLAGS_PROT_READ},
                              1));
    if (_i == USE_A_STREAM_AFTER_A_RESET)
        use_a_stream_after_a_reset();
    gv_cu.MemsetD8Async(address, 0, bytes + (_i == WRITE_PAST_THE_MAPPING), NULL);
    gv_cu.StreamSynchronize(NULL);
    /* Only a leak may get this far, and only exit() looks for one. */
    (_i == LEAK ? exit : _Exit)(EXIT_SUCCESS);
}
END_TEST

static bool host_reaches(const void *address)
{
    enum gv_place place;

    OK(gv_cpu_locate(device(), &address, 1, 1, &place));
    return place != GV_PLACE_NOWHERE;
}

START_TEST(the_fake_driver_hides_device_memory_and_defers_work)
{
    setenv("GPUVEC_FAKE_MANAGED", "exclusive", 1);
    EACH_KIND (kind) {
        gpuvec *v = new_copy(kind->recipe, "\1", 1);
        char byte;

        double_slowly(v, 1, NULL);
        EQUAL(host_reaches(gpuvec_data(v)), kind->recipe.pinned);
        if (kind->recipe.storage < GPUVEC_STORAGE_MANAGED) {
            fake_load(&byte, gpuvec_data(v), 1);
            TRUE(byte == 1);
        }
        HOLDS(v, "\2", 1);
        EQUAL(host_reaches(gpuvec_data(v)), kind >= kinds + 2);
        destroy(v);
    }
}
END_TEST

void add_driver_fault_tests(void)
{
    TCase *fake = ADD_TESTS("fake", "", the_fake_driver_hides_device_memory_and_defers_work);

    tcase_add_loop_exit_test(fake, the_fake_driver_stops_a_program_that_breaks_a_rule,
                             FAKE_VIOLATION, 0, OFFENCE_COUNT);
    tcase_add_loop_test(ADD_TESTS("driver-faults", "", NULL), every_driver_call_may_fail, 0,
                        (int)GV_LENGTH(faults) * SWEEP_PARTS);
}
