/* SPDX-License-Identifier: MIT */
#include "sharing.h"

#include "kernels.h"

#include <dirent.h>
#include <ftw.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHUNK ((size_t)1 << 18) /* words */

static char top[4096];

static void enter_folder(void)
{
    char folder[] = "XXXXXX";

    TRUE(chdir(top) == 0 && mkdtemp(folder) && chdir(folder) == 0);
}

TCase *add_fixture(TCase *group)
{
    tcase_add_checked_fixture(group, enter_folder, NULL);
    return group;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file;
    (void)kind;
    (void)place;
    return remove(path);
}

int run_sharing_tests(void)
{
    const char *temporary = getenv("TMPDIR");
    int status;

    snprintf(top, sizeof top, "%s/gpuvec-share-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(top)) {
        perror(top);
        return EXIT_FAILURE;
    }
    add_following_tests();
    add_limit_tests();
    add_access_tests();
    add_death_tests();
    status = run_tests();
    return nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0 ? status : EXIT_FAILURE;
}

uint64_t word_at(size_t index)
{
    return (index + 1) * WORD_STEP;
}

size_t granule(void)
{
    return device()->granularity / sizeof(uint64_t);
}

gpuvec_options *shared_options(const char *path)
{
    gpuvec_options *options;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_factor(options, 1));
    OK(gpuvec_options_set_shared(options, path));
    return options;
}

gpuvec_status try_writer(gpuvec **out, const char *path)
{
    gpuvec_options *options = shared_options(path);
    gpuvec_status status = gpuvec_create(out, device(), sizeof(uint64_t), options);

    gpuvec_options_destroy(options);
    return status;
}

gpuvec *new_writer(void)
{
    gpuvec *v = NULL;

    OK(try_writer(&v, PATH));
    return v;
}

gpuvec *new_reader(void)
{
    gpuvec *v = NULL;

    OK(gpuvec_attach(&v, device(), PATH));
    return v;
}

void append_words(gpuvec *v, size_t count)
{
    uint64_t *words = (uint64_t *)zero_bytes(count * sizeof *words);
    size_t first = gpuvec_size(v);

    for (size_t i = 0; i < count; i++)
        words[i] = word_at(first + i);
    OK(gpuvec_append(v, words, count, NULL));
    free(words);
}

void publish_now(gpuvec *v)
{
    OK(gpuvec_publish(v, NULL));
    OK(gpuvec_sync(device(), NULL));
}

void verify(const gpuvec *v)
{
    uint64_t *words = (uint64_t *)zero_bytes(gv_min(gpuvec_size(v), CHUNK) * sizeof *words);

    for (size_t first = 0; first < gpuvec_size(v); first += CHUNK) {
        size_t count = gv_min(gpuvec_size(v) - first, CHUNK);

        OK(gpuvec_read(v, first, count, words, NULL));
        for (size_t i = 0; i < count; i++)
            EXPECT(words[i] == word_at(first + i), "element %zu of %zu is wrong", first + i,
                   gpuvec_size(v));
    }
    free(words);
}

size_t open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t count = 0;

    TRUE(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

void limit_descriptors(size_t most)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3];
    struct rlimit limit;

    TRUE(syscall(SYS_capget, &header, rights) == 0);
    rights[0].effective &= ~(1U << CAP_SYS_RESOURCE | 1U << CAP_SYS_ADMIN);
    TRUE(syscall(SYS_capset, &header, rights) == 0);
    TRUE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = most;
    TRUE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}
