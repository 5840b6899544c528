/* SPDX-License-Identifier: MIT */
/* Two MPI ranks on one device send arrays back and forth, as those grow, shrink and sleep. */
#include <gpuvec.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi-ext.h> /* which must follow mpi.h */

#define PART ((size_t)1 << 20) /* words */
#define PARTS 32

static gpuvec_device *device;
static unsigned *host, *expected;
static int rank;

static void check(gpuvec_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", gpuvec_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* Returns the seconds of one way. */
static double there_and_back(gpuvec *v)
{
    int count = (int)gpuvec_size(v);
    double start;

    check(gpuvec_sync(device, NULL));
    MPI_Barrier(MPI_COMM_WORLD);
    start = MPI_Wtime();
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender)
            MPI_Send(gpuvec_data(v), count, MPI_UNSIGNED, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(gpuvec_data(v), count, MPI_UNSIGNED, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    return (MPI_Wtime() - start) / 2;
}

/* Only the first rank has the new words, and then both must. */
static bool carries(gpuvec *v, unsigned round)
{
    size_t count = gpuvec_size(v);

    for (size_t i = 0; i < count; i++)
        expected[i] = (unsigned)i * 2654435761U + round;
    if (rank == 0)
        check(gpuvec_write(v, 0, count, expected, NULL));
    there_and_back(v);
    check(gpuvec_read(v, 0, count, host, NULL));
    return memcmp(host, expected, count * sizeof *host) == 0;
}

static bool try_storage(gpuvec_storage storage, const char *name)
{
    gpuvec_options *options;
    double seconds = 0;
    int right = true;
    gpuvec *v;

    check(gpuvec_options_create(&options));
    check(gpuvec_options_set_storage(options, storage));
    check(gpuvec_create(&v, device, sizeof *host, options));
    gpuvec_options_destroy(options);
    for (unsigned parts = 1; parts <= PARTS; parts *= 2) {
        check(gpuvec_resize(v, parts * PART, NULL));
        right &= carries(v, parts);
    }
    for (int i = 0; i < 5; i++)
        seconds += there_and_back(v) / 5;
    check(gpuvec_resize(v, 5 * PART + 1, NULL));
    check(gpuvec_shrink_to_fit(v, NULL));
    right &= carries(v, 100);
    if (storage == GPUVEC_STORAGE_MAPPED) {
        check(gpuvec_suspend(v, GPUVEC_KEEP, NULL));
        check(gpuvec_resume(v, NULL));
        right &= carries(v, 101);
    }
    check(gpuvec_destroy(v, NULL));
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s storage, %.1f GB/s: %s\n", name, PARTS * PART * sizeof *host / seconds / 1e9,
               right ? "right" : "WRONG");
    return right;
}

static bool knows_gpus(void)
{
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
    return MPIX_Query_cuda_support();
#else
    return false;
#endif
}

int main(int argc, char **argv)
{
    bool right = true;

    check(gpuvec_device_open(&device, GPUVEC_DEVICE_AUTO));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    host = malloc(PART * PARTS * 2 * sizeof *host);
    if (!host)
        return 1;
    expected = host + PARTS * PART;
    if (gpuvec_device_index(device) != GPUVEC_DEVICE_CPU && !knows_gpus()) {
        puts("this MPI cannot send a GPU's memory, or needs OMPI_MCA_opal_cuda_support=true");
    } else {
        right &= try_storage(GPUVEC_STORAGE_MAPPED, "mapped");
        right &= try_storage(GPUVEC_STORAGE_MOVING, "moving");
    }
    MPI_Finalize();
    gpuvec_device_close(device);
    free(host);
    return !right;
}
