/* SPDX-License-Identifier: MIT */
/*
 * Each MPI rank takes a GPU of its machine, or else the CPU, and collects in one array what the
 * rank before it sends, without knowing how much that will be.
 *
 *     mpicc ranks.c $(pkg-config --cflags --libs gpuvec) -o ranks && mpirun -n 4 ./ranks
 */
#include "example.h"

#include <mpi.h>
#include <stdbool.h>

#define LONGEST_MESSAGE 65536

static gpuvec_device *open_local_device(void)
{
    int local_rank, gpus, index = GPUVEC_DEVICE_CPU;
    gpuvec_device *device;
    gpuvec_status status;
    MPI_Comm machine;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_free(&machine);

    status = gpuvec_device_count(&gpus);
    if (status != GPUVEC_ERR_NO_DEVICE) {
        check(status);
        index = local_rank % gpus;
    }
    check(gpuvec_device_open(&device, index));
    return device;
}

/* What a rank has to send. The receiver uses these two only to check. */
static int total_of(int rank)
{
    return 1000003 + rank % 8 * 300007;
}

static int number_of(int rank, int i)
{
    return rank ^ i;
}

/* An empty message means that its sender has no more. */
static void exchange(gpuvec *v, int rank, int to, int from)
{
    static int outgoing[LONGEST_MESSAGE], incoming[LONGEST_MESSAGE];
    int sent = 0;

    while (to != MPI_PROC_NULL || from != MPI_PROC_NULL) {
        int count = 0, room = LONGEST_MESSAGE - sent % 50021, received;
        MPI_Status status;

        while (count < room && sent < total_of(rank))
            outgoing[count++] = number_of(rank, sent++);
        MPI_Sendrecv(outgoing, count, MPI_INT, to, 0, incoming, LONGEST_MESSAGE, MPI_INT, from, 0,
                     MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_INT, &received);

        /* Host memory may be reused on return, so one buffer is enough, with any MPI. */
        check(gpuvec_append(v, incoming, (size_t)received, NULL));
        if (count == 0)
            to = MPI_PROC_NULL;
        if (received == 0)
            from = MPI_PROC_NULL;
    }
}

static bool holds_all_of(const gpuvec *v, int sender)
{
    int total = total_of(sender), *found = malloc((size_t)total * sizeof *found);
    bool right = found && gpuvec_size(v) == (size_t)total;

    if (right)
        check(gpuvec_read(v, 0, gpuvec_size(v), found, NULL));
    for (int i = 0; right && i < total; i++)
        right = found[i] == number_of(sender, i);
    free(found);
    return right;
}

int main(int argc, char **argv)
{
    int rank, ranks, previous;
    gpuvec_device *device;
    bool right;
    gpuvec *v;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    previous = (rank + ranks - 1) % ranks;
    device = open_local_device();
    check(gpuvec_create(&v, device, sizeof(int), NULL));

    exchange(v, rank, (rank + 1) % ranks, previous);
    right = holds_all_of(v, previous);
    printf("rank %d has %zu numbers on device %d (%s): %s\n", rank, gpuvec_size(v),
           gpuvec_device_index(device), gpuvec_device_name(device), right ? "right" : "WRONG");

    check(gpuvec_destroy(v, NULL));
    gpuvec_device_close(device);
    MPI_Finalize();
    return right ? 0 : 1;
}
