/* SPDX-License-Identifier: MIT */
/* Known contents for arrays, and the naming of what differs from them. */
#include "node/node.h"

#include <inttypes.h>
#include <pattern.h>
#include <string.h>

#define SEED_A 0
#define SEED_B 2

int write_pattern(struct run *run, gpuvec_device *device, const gpuvec *v, size_t first,
                  uint64_t seed)
{
    struct gpuvec_pattern pattern = {gpuvec_data(v), first, gpuvec_size(v) - first, seed};

    return run_check(run, gpuvec_private_pattern_write(device, &pattern, NULL));
}

static json_t *hexadecimal(uint64_t bits)
{
    return json_sprintf("0x%016" PRIx64, bits);
}

int report_fault(struct run *run, const struct gpuvec_fault *fault, const char *doing,
                 const char *place, json_t *where)
{
    json_object_set_new(where, "expected", hexadecimal(fault->expected));
    json_object_set_new(where, "found", hexadecimal(fault->found));
    if (atomic_fetch_add(&run->wrong, fault->count) == 0)
        run_set(run, "fault", json_incref(where));
    json_decref(where);
    return run_fail(run, EXIT_WRONG,
                    "%s: %" PRIu64 " wrong word%s %s; at %s, expected 0x%016" PRIx64
                    " and found 0x%016" PRIx64,
                    run->facts.name, fault->count, fault->count == 1 ? "" : "s", doing, place,
                    fault->expected, fault->found);
}

static int report_at(struct run *run, const struct gpuvec_fault *fault, const char *doing,
                     const gpuvec *v, size_t offset)
{
    uintptr_t address = (uintptr_t)gpuvec_data(v) + offset;
    char place[80];

    snprintf(place, sizeof place, "address 0x%" PRIxPTR " (offset %zu)", address, offset);
    return report_fault(
        run, fault, doing, place,
        json_pack("{so sI}", "address", hexadecimal(address), "offset", (json_int_t)offset));
}

int verify_pattern(struct run *run, gpuvec_device *device, const gpuvec *v, uint64_t seed,
                   const char *doing)
{
    struct gpuvec_pattern pattern = {gpuvec_data(v), 0, gpuvec_size(v), seed};
    struct gpuvec_fault fault;

    if (run_check(run, gpuvec_private_pattern_check(device, &pattern, &fault, NULL)))
        return run->status;
    return fault.count ? report_at(run, &fault, doing, v, fault.index * WORD) : EXIT_DONE;
}

int operands_create(struct operands *operands, struct run *run, size_t bytes,
                    gpuvec_storage storage)
{
    int status = EXIT_DONE;

    *operands = (struct operands){.run = run, .count = bytes / sizeof(uint32_t)};
    for (int i = 0; i < 3 && !status; i++)
        status = array_allocate(run, &operands->arrays[i], WORD, bytes / WORD, storage);
    return status;
}

/* The sum gets a pattern too, so that an element which is never written shows. */
int operands_write(const struct operands *operands, gpuvec_device *writer)
{
    static const uint64_t seeds[] = {SEED_A + 1, SEED_A, SEED_B};
    int status = EXIT_DONE;

    for (int i = 0; i < 3 && !status; i++)
        status = write_pattern(operands->run, writer, operands->arrays[i], 0, seeds[i]);
    return status ? status : run_check(operands->run, gpuvec_sync(writer, NULL));
}

static uint32_t element(size_t index, uint64_t seed)
{
    uint64_t word = gv_pattern_word(index / 2, seed);
    uint32_t halves[2];

    memcpy(halves, &word, sizeof halves);
    return halves[index % 2];
}

int operands_verify(const struct operands *operands, const uint32_t *sum, size_t side)
{
    size_t columns = side ? side : operands->count;
    struct gpuvec_fault fault = {0};

    for (size_t row = 0, i = 0; i < operands->count; row++) {
        for (size_t column = 0; column < columns; column++, i++) {
            uint32_t expected =
                element(i, SEED_A) + element(side ? column * side + row : i, SEED_B);

            if (sum[i] != expected && fault.count++ == 0)
                fault = (struct gpuvec_fault){1, i, expected, sum[i]};
        }
    }
    if (!fault.count)
        return EXIT_DONE;
    return report_at(operands->run, &fault, "in a sum", operands->arrays[0],
                     fault.index * sizeof *sum);
}
