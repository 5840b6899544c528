/* SPDX-License-Identifier: MIT */
/* The memory that the CPU back end may use. */
#include "../../support/harness.h"
#include "host.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#define MEMINFO "MemTotal: 8388608 kB\nMemFree: 1 kB\nMemAvailable: 4194304 kB\n"
#define V1 "sys/fs/cgroup/memory/"
#define V2 "sys/fs/cgroup/"

static const struct machine {
    size_t total_mib, free_mib;
    const char *files[7][2];
} machines[] = {
    {8192, 4096, {{"proc/self/cgroup", "0::/a\n"}, {V2 "a/memory.max", "max\n"}}},
    /* The parent is tighter than the group itself, and its page cache can be dropped. */
    {1024,
     768,
     {{"proc/self/cgroup", "0::/a/b\n"},
      {V2 "a/b/memory.max", "2147483648\n"},
      {V2 "a/b/memory.current", "1048576\n"},
      {V2 "a/memory.max", "1073741824\n"},
      {V2 "a/memory.current", "536870912\n"},
      {V2 "a/memory.stat", "anon 5\ninactive_file 201326592\nactive_file 67108864\n"}}},
    /* A container, whose own group is the root of the mount. */
    {512,
     511,
     {{"proc/self/cgroup", "0::/docker/x\n"},
      {V2 "memory.max", "536870912\n"},
      {V2 "memory.current", "1048576\n"}}},
    {2048,
     1536,
     {{"proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/job\n0::/\n"},
      {V1 "memory.limit_in_bytes", "9223372036854771712\n"},
      {V1 "job/memory.limit_in_bytes", "2147483648\n"},
      {V1 "job/memory.usage_in_bytes", "1073741824\n"},
      {V1 "job/memory.stat", "inactive_file 1\ntotal_inactive_file 536870912\n"}}},
    {512,
     0,
     {{"proc/self/cgroup", "0::/\n"},
      {V2 "memory.max", "536870912\n"},
      {V2 "memory.current", "600000000\n"}}},
    {8192, 4096, {{NULL}}},
};

static void write_file(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX];
    FILE *file;

    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    file = fopen(path, "we");
    TRUE(file);
    fputs(text, file);
    TRUE(fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

START_TEST(free_memory_is_within_every_cgroup)
{
    const struct machine *machine = &machines[_i];
    char root[] = "machine-XXXXXX";
    struct gv_host_limits limits;

    TRUE(mkdtemp(root));
    write_file(root, "proc/meminfo", MEMINFO);
    for (size_t i = 0; machine->files[i][0]; i++)
        write_file(root, machine->files[i][0], machine->files[i][1]);
    limits = gv_host_limits(root);
    TRUE(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);

    EQUAL(limits.total, machine->total_mib * GV_MIB);
    /* Some is kept back for the rest of the program. */
    AT_MOST(limits.free, gv_excess(machine->free_mib * GV_MIB, GV_MIB));
    AT_MOST(machine->free_mib * GV_MIB, limits.free + 32 * GV_MIB + limits.total / 64);
}
END_TEST

START_TEST(more_than_is_free_is_a_refusal_and_not_a_kill)
{
    size_t total = device()->facts.memory;

    /* A small machine would be filled piece by piece before the refusal, so ask for far more. */
    for (size_t i = 0; i < 2; i++) {
        struct recipe recipe = {.storage = kinds[i].recipe.storage, .max_size = total + 9 * GV_GIB};
        gpuvec *v = new_copy(recipe, "kept", 4);
        struct outline before = outline_of(v);

        FAILS(gpuvec_resize(v, recipe.max_size, NULL), GPUVEC_ERR_NO_MEMORY);
        SAYS("CPU: out of memory");
        UNCHANGED(v, before);
        HOLDS(v, "kept", 4);
        destroy(v);
    }
}
END_TEST

START_TEST(the_cpu_has_no_kernels_to_push)
{
    gpuvec *v = new_mapped(1);

    FAILS(gpuvec_push_begin(v, &(gpuvec_sink){0}, NULL), GPUVEC_ERR_UNSUPPORTED);
    destroy(v);
}
END_TEST

void add_cpu_tests(void)
{
    TCase *cpu = ADD_TESTS("cpu", "", more_than_is_free_is_a_refusal_and_not_a_kill,
                           the_cpu_has_no_kernels_to_push);

    tcase_add_loop_test(cpu, free_memory_is_within_every_cgroup, 0, (int)GV_LENGTH(machines));
}
