/* SPDX-License-Identifier: MIT */
/* The socket's file, and who gets in. */
#include "sharing.h"

#include "share/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOBODY 65534

static struct stat look_at(const char *path)
{
    struct stat file;

    TRUE(lstat(path, &file) == 0);
    return file;
}

static void leave_dead_socket(const char *path)
{
    int dead = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    TRUE(gv_socket_bind(dead, path));
    close(dead);
}

START_TEST(the_socket_is_private_from_the_start)
{
    umask(0);
    do_create(0);
    EQUAL(mode_at_bind, S_IFSOCK | 0600);
    EQUAL(umask(0), 0);
    do_destroy(0);
    TRUE(access(PATH, F_OK) != 0);
}
END_TEST

static void expect_untouched(const char *path, const char *words)
{
    ino_t before = look_at(path).st_ino;

    note("%s", path);
    FAILS(try_writer(&array, path), GPUVEC_ERR_INVALID);
    SAYS(path);
    SAYS(words);
    EQUAL(look_at(path).st_ino, before);
}

START_TEST(only_a_dead_socket_is_replaced)
{
    int stream = socket(AF_UNIX, SOCK_STREAM, 0), datagram = socket(AF_UNIX, SOCK_DGRAM, 0);
    gpuvec *writer, *reader = NULL;

    TRUE(close(creat("file", 0600)) == 0 && mkdir("folder", 0700) == 0);
    TRUE(mkfifo("fifo", 0600) == 0 && symlink("nowhere", "dangling") == 0);
    TRUE(stream >= 0 && datagram >= 0);
    TRUE(gv_socket_bind(stream, "stream") && gv_socket_bind(datagram, "datagram"));
    TRUE(listen(stream, 1) == 0 && symlink(PATH, "link") == 0);
    leave_dead_socket(PATH);
    expect_untouched("file", "not a socket");
    expect_untouched("folder", "not a socket");
    expect_untouched("fifo", "not a socket");
    expect_untouched("dangling", "not a socket");
    expect_untouched("link", "not a socket");
    expect_untouched("stream", "in use");
    expect_untouched("datagram", "in use");
    pose_as_other_user(true);
    expect_untouched(PATH, "another user");
    pose_as_other_user(false);
    FAILS(try_writer(&array, "missing/array"), GPUVEC_ERR_INVALID);
    SAYS("No such file");

    FAILS(gpuvec_attach(&reader, device(), "file"), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_attach(&reader, device(), "stream"), GPUVEC_ERR_INVALID);
    FAILS(gpuvec_attach(&reader, device(), "missing"), GPUVEC_ERR_ENDED);
    FAILS(gpuvec_attach(&reader, device(), PATH), GPUVEC_ERR_ENDED);

    writer = new_writer();
    expect_untouched(PATH, "in use");
    OK(gpuvec_attach(&reader, device(), "link"));
    destroy(reader);
    destroy(writer);
}
END_TEST

START_TEST(a_stopped_writer_is_alive)
{
    struct remote writer = spawn();

    call(writer, do_create, 0);
    stop(writer);
    expect_untouched(PATH, "in use");
    slay(writer);
    destroy(new_writer());
}
END_TEST

static size_t try_to_create(size_t unused)
{
    (void)unused;
    return try_writer(&array, PATH) == GPUVEC_OK;
}

START_TEST(of_racing_writers_one_wins)
{
    struct remote writers[] = {spawn(), spawn(), spawn()};

    for (int round = 0; round < 30; round++) {
        size_t winners = 0;

        if (round % 2)
            leave_dead_socket(PATH);
        for (size_t i = 0; i < GV_LENGTH(writers); i++)
            begin(writers[i], try_to_create, 0);
        for (size_t i = 0; i < GV_LENGTH(writers); i++)
            winners += finish(writers[i]);
        EQUAL(winners, 1);
        for (size_t i = 0; i < GV_LENGTH(writers); i++)
            call(writers[i], do_destroy, 0);
    }
    for (size_t i = 0; i < GV_LENGTH(writers); i++)
        dismiss(writers[i]);
}
END_TEST

START_TEST(a_writer_removes_its_own_socket_and_no_other)
{
    gpuvec *first = new_writer(), *second;

    TRUE(unlink(PATH) == 0);
    second = new_writer();
    destroy(first);
    destroy(new_reader());
    TRUE(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
    destroy(second);
    TRUE(access("../" PATH, F_OK) != 0);
}
END_TEST

static size_t pose(size_t posing)
{
    pose_as_other_user(posing);
    return 0;
}

START_TEST(each_end_checks_the_user)
{
    struct remote writer = spawn();

    call(writer, do_create, 0);
    for (size_t writer_differs = 0; writer_differs < 2; writer_differs++) {
        call(writer, pose, writer_differs);
        pose(!writer_differs);
        FAILS(gpuvec_attach(&array, device(), PATH), GPUVEC_ERR_INVALID);
        SAYS("own user");
    }
    call(writer, pose, false);
    do_attach(0);
    do_destroy(0);
    dismiss(writer);
}
END_TEST

static size_t attach_as_nobody(size_t unused)
{
    gpuvec_device *own = device();

    (void)unused;
    if (seteuid(NOBODY) != 0)
        return 0;
    FAILS(gpuvec_attach(&array, own, PATH), GPUVEC_ERR_INVALID);
    SAYS("own user");
    TRUE(seteuid(0) == 0);
    return 1;
}

START_TEST(another_real_user_stays_out)
{
    struct remote reader = spawn();

    do_create(0);
    TRUE(chmod(".", 0755) == 0);
    if (geteuid() == 0 && call(reader, attach_as_nobody, 0)) {
        note("also after a careless chmod");
        TRUE(chmod(PATH, 0666) == 0);
        call(reader, attach_as_nobody, 0);
    } else {
        fputs("left out: only root can be another user\n", stderr);
    }
    dismiss(reader);
    do_destroy(0);
}
END_TEST

static bool put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    return file && (fputs(text, file) >= 0) + (fclose(file) == 0) == 2;
}

/* Own users, processes, network and mounts, in which the socket's folder has another name. */
static size_t enter_container(size_t unused)
{
    char users[32], groups[32];

    (void)unused;
    snprintf(users, sizeof users, "1234 %u 1", geteuid());
    snprintf(groups, sizeof groups, "1234 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC) == 0 &&
           put("/proc/self/uid_map", users) && put("/proc/self/setgroups", "deny") &&
           put("/proc/self/gid_map", groups) && mount("outside", "inside", "", MS_BIND, "") == 0 &&
           mount("none", "outside", "tmpfs", 0, "") == 0 &&
           mount("none", "/dev/shm", "tmpfs", 0, "") == 0;
}

/* The first child is the container's process 1. Leaks are not looked for, as that needs /proc. */
static size_t read_in_container(size_t size)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        TRUE(getpid() == 1 && geteuid() == 1234 && access("outside/" PATH, F_OK) != 0);
        /* A real driver does not start with another namespace's /proc. */
        TRUE(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "") == 0 ||
             target != GPU);
        device();
        /* A driver needs its devices and libraries; the CPU needs nothing but the socket. */
        TRUE(chdir("inside") == 0 && (target != CPU || chroot(".") == 0));
        do_attach(0);
        TRUE(close(creat("attached", 0600)) == 0);
        EQUAL(do_follow_to_end(0), size);
        _exit(EXIT_SUCCESS);
    }
    TRUE(waitpid(child, &status, 0) == child);
    if (status != 0)
        _exit(EXIT_FAILURE);
    return size;
}

START_TEST(a_container_needs_only_the_folder)
{
    struct remote reader = spawn();

    TRUE(mkdir("outside", 0700) == 0 && mkdir("inside", 0700) == 0);
    if (!call(reader, enter_container, 0)) {
        fputs("left out: this system allows no namespaces\n", stderr);
        slay(reader);
        return;
    }
    OK(try_writer(&array, "outside/" PATH));
    begin(reader, read_in_container, 2 * do_pieces(2));
    while (access("outside/attached", F_OK) != 0 &&
           poll(&(struct pollfd){reader.line, POLLIN, 0}, 1, 5) == 0)
        continue;
    do_pieces(2);
    do_destroy(0);
    finish(reader);
    slay(reader);
}
END_TEST

void add_access_tests(void)
{
    ADD_SHARING_TESTS("access", "", the_socket_is_private_from_the_start,
                      only_a_dead_socket_is_replaced, a_stopped_writer_is_alive,
                      of_racing_writers_one_wins, a_writer_removes_its_own_socket_and_no_other,
                      each_end_checks_the_user, another_real_user_stays_out,
                      a_container_needs_only_the_folder);
}
