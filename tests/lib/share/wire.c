/* SPDX-License-Identifier: MIT */
/*
 * Plays each end by hand, with the bytes of docs/sharing.md. They are frozen: a later release that
 * fails the first two tests can no longer share an array with this one.
 */
#include "sharing.h"

#include "clock.h"
#include "share/private.h"
#include "share/socket.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct packet {
    const char *bytes;
    size_t length;
};
#define PACKET(text) ((struct packet){text, sizeof(text) - 1})

/* 64 KiB is a whole number of pages on every Linux. */
#define WORDS ((size_t)8192)
#define N_0 "\0\0\0\0\0\0\0\0"
#define N_1 "\1\0\0\0\0\0\0\0"
#define N_8 "\10\0\0\0\0\0\0\0"
#define N_16K "\0\100\0\0\0\0\0\0"
#define N_64K "\0\0\1\0\0\0\0\0"
#define N_128K "\0\0\2\0\0\0\0\0"
#define N_HUGE "\0\0\377\377\377\377\377\377"
#define NO_UUID N_0 N_0 N_0 N_0 N_0 N_0

#define HELLO "GVEC\1\0\1\0\1\0\0\0"
#define REFUSAL "GVEC\1\0\2\0"
#define ARRAY "GVEC\1\0\3\0"
#define PIECE "GVEC\1\0\4\0"
#define RECEIPT "GVEC\1\0\5\0"
#define OUR_ARRAY ARRAY N_8 N_16K NO_UUID "tag"

union rights {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(2 * sizeof(int))];
};

static void send_with(int line, struct packet packet, int descriptor, size_t copies)
{
    union rights rights = {{CMSG_LEN(copies * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)packet.bytes, packet.length},
                             .msg_iovlen = 1,
                             .msg_control = copies ? &rights : NULL,
                             .msg_controllen = copies ? CMSG_SPACE(copies * sizeof(int)) : 0};

    memcpy(rights.bytes + CMSG_LEN(0), (int[]){descriptor, descriptor}, 2 * sizeof(int));
    TRUE(sendmsg(line, &message, MSG_NOSIGNAL) == (ssize_t)packet.length);
}

static void say(int line, struct packet packet)
{
    send_with(line, packet, -1, 0);
}

/* Returns the descriptor that came with it, or -1. An empty packet stands for the end. */
static int hear(int line, struct packet packet)
{
    char bytes[1024];
    union rights rights = {{0}};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    ssize_t length = recvmsg(line, &message, 0);
    int descriptor = -1;

    if (length < 0) /* the reset that a peer causes by leaving something unread */
        length = recvmsg(line, &message, 0);
    EQUAL((size_t)length, packet.length);
    SAME_BYTES(bytes, packet.bytes, packet.length);
    if (message.msg_controllen)
        memcpy(&descriptor, rights.bytes + CMSG_LEN(0), sizeof descriptor);
    return descriptor;
}

static int dial(void)
{
    int line = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    TRUE(line >= 0 && gv_socket_connect(line, PATH));
    return line;
}

static size_t create_and_publish(size_t count)
{
    gpuvec_options *options = shared_options(PATH);

    OK(gpuvec_options_set_max_size(options, 2 * WORDS));
    OK(gpuvec_private_options_set_label(options, "tag", 3));
    OK(gpuvec_create(&array, device(), sizeof(uint64_t), options));
    gpuvec_options_destroy(options);
    OK(gpuvec_reserve(array, WORDS, NULL));
    return do_publish(count);
}

static uint64_t word_in(int file, off_t offset)
{
    uint64_t word = 0;

    TRUE(pread(file, &word, sizeof word, offset) == sizeof word);
    return word;
}

START_TEST(the_writer_sends_the_frozen_bytes)
{
    int line, board, piece;
    uint64_t bell;

    create_and_publish(5);
    line = dial();
    say(line, PACKET(HELLO));
    board = hear(line, PACKET(OUR_ARRAY));
    piece = hear(line, PACKET(PIECE N_0 N_64K N_0));
    EQUAL(word_in(board, 0), 5);
    EQUAL(word_in(piece, 32), word_at(4));
    say(line, PACKET(RECEIPT N_1));

    bell = word_in(board, 8);
    do_publish(2 * WORDS - 5);
    piece = hear(line, PACKET(PIECE N_64K N_64K N_64K));
    EQUAL(word_in(piece, 65536), word_at(WORDS));
    EQUAL(word_in(board, 0), 2 * WORDS);
    TRUE(word_in(board, 8) != bell);

    note("a later reader that still speaks version 1, and one that does not");
    line = dial();
    say(line, PACKET("GVEC\3\0\1\0\1\0\0\0more"));
    hear(line, PACKET(OUR_ARRAY));
    line = dial();
    say(line, PACKET("GVEC\3\0\1\0\2\0\0\0"));
    hear(line, PACKET(REFUSAL "\1\0\0\0"));
    hear(line, PACKET(""));

    note("the other refusals");
    pose_as_other_user(true);
    hear(dial(), PACKET(REFUSAL "\2\0\0\0"));
    pose_as_other_user(false);
    for (int i = 2; i < 64; i++)
        dial();
    hear(dial(), PACKET(REFUSAL "\3\0\0\0"));
    do_destroy(0);
}
END_TEST

/* A writer by hand, and a real reader in another process. */
struct mock {
    struct remote reader;
    int listener, line, board, memory;
};

static int sealed_file(size_t bytes)
{
    int file = memfd_create("mock", MFD_ALLOW_SEALING);

    TRUE(ftruncate(file, (off_t)bytes) == 0 && fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return file;
}

/* The halves of the array lie in the file the other way round. */
static struct mock new_mock(void)
{
    struct mock mock = {spawn(), socket(AF_UNIX, SOCK_SEQPACKET, 0), -1, -1,
                        sealed_file(2 * WORDS * sizeof(uint64_t))};

    TRUE(mock.listener >= 0 && gv_socket_bind(mock.listener, PATH) &&
         listen(mock.listener, 1) == 0);
    for (size_t i = 0; i < 2 * WORDS; i++)
        TRUE(write(mock.memory, &(uint64_t){word_at((i + WORDS) % (2 * WORDS))}, 8) == 8);
    return mock;
}

static void answer(struct mock *mock, step *run, size_t argument)
{
    begin(mock->reader, run, argument);
    close(mock->line);
    close(mock->board);
    mock->board = sealed_file(16);
    mock->line = accept(mock->listener, NULL, NULL);
    TRUE(mock->line >= 0);
    hear(mock->line, PACKET(HELLO));
}

static void post(const struct mock *mock, uint64_t size)
{
    _Atomic uint64_t *page = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_SHARED, mock->board, 0);

    TRUE(page != MAP_FAILED);
    page[0] = size;
    atomic_fetch_add((_Atomic uint32_t *)&page[1], 1);
    syscall(SYS_futex, &page[1], FUTEX_WAKE, 1, NULL, NULL, 0);
    munmap((void *)page, 16);
}

static size_t check_label(size_t unused)
{
    size_t length = unused;

    SAME_BYTES(gpuvec_private_label(array, &length), "tag", 3);
    return length;
}

START_TEST(the_reader_takes_the_frozen_bytes)
{
    struct mock mock = new_mock();

    answer(&mock, do_attach, 0);
    post(&mock, 5);
    send_with(mock.line, PACKET(OUR_ARRAY), mock.board, 1);
    send_with(mock.line, PACKET(PIECE N_0 N_64K N_64K), mock.memory, 1);
    hear(mock.line, PACKET(RECEIPT N_1));
    EQUAL(finish(mock.reader), 5);
    EQUAL(call(mock.reader, check_label, 0), 3);

    note("a piece may come after the size that needs it");
    begin(mock.reader, do_follow, WORDS + 1);
    post(&mock, 2 * WORDS);
    gv_nap(20 * GV_MILLISECOND);
    send_with(mock.line, PACKET(PIECE N_64K N_64K N_0), mock.memory, 1);
    hear(mock.line, PACKET(RECEIPT "\2\0\0\0\0\0\0\0"));
    EQUAL(finish(mock.reader), 2 * WORDS);

    note("no size on the board takes a reader back, or past its memory");
    post(&mock, 1);
    EQUAL(call(mock.reader, do_follow, 0), 2 * WORDS);
    post(&mock, UINT64_MAX);
    close(mock.line);
    EQUAL(call(mock.reader, do_follow_to_end, 0), 2 * WORDS);
    dismiss(mock.reader);
}
END_TEST

struct mistake {
    struct packet packet;
    size_t descriptors;
    gpuvec_status status;
    const char *words;
};

#define MISTAKE(text, descriptors, status, words) \
    { \
        {text, sizeof(text) - 1}, descriptors, GPUVEC_ERR_##status, words \
    }

static const struct mistake bad_answers[] = {
    MISTAKE("HTTP/1.1 400 Bad Request", 0, INVALID, "not one of gpuvec's"),
    MISTAKE("GVEC\1\0\3", 1, INVALID, "not one of gpuvec's"),
    MISTAKE("GVEC\1\0\6\0", 0, INVALID, "type"),
    MISTAKE("GVEC\2\0\3\0" N_8 N_16K NO_UUID, 1, INVALID, "version"),
    MISTAKE(ARRAY N_8 N_16K N_0, 1, INVALID, "length"),
    MISTAKE(ARRAY N_0 N_16K NO_UUID, 1, INVALID, "impossible"),
    MISTAKE(ARRAY N_8 N_HUGE NO_UUID, 1, INVALID, "impossible"),
    MISTAKE(ARRAY N_8 N_16K "\33[2J\0\0\0\0" N_0 N_0 N_0 N_0 N_0, 1, INVALID, "not text"),
    MISTAKE(OUR_ARRAY, 0, INVALID, "descriptors"),
    MISTAKE(OUR_ARRAY, 2, INVALID, "descriptors"),
    MISTAKE(PIECE N_0 N_64K N_0, 1, INVALID, "out of turn"),
    MISTAKE("GVEC\7\0\2\0\1\0\0\0more", 0, UNSUPPORTED, "version 7"),
    MISTAKE("GVEC\7\0\2\0\11\0\0\0", 0, UNSUPPORTED, "reason 9"),
    MISTAKE("", 0, ENDED, "gone"),
};

static const struct mistake bad_pieces[] = {
    MISTAKE(PIECE N_0 N_64K N_0, 1, INVALID, "not the next"),
    MISTAKE(PIECE N_128K N_64K N_0, 1, INVALID, "not the next"),
    MISTAKE(PIECE N_64K N_128K N_0, 1, INVALID, "maximum"),
    MISTAKE(PIECE N_64K N_0 N_0, 1, INVALID, "impossible"),
    MISTAKE(PIECE N_64K N_HUGE N_0, 1, INVALID, "impossible"),
    MISTAKE(PIECE N_64K N_64K N_HUGE, 1, INVALID, "impossible"),
    MISTAKE(PIECE N_64K N_8 N_0, 1, INVALID, "whole pages"),
    MISTAKE(PIECE N_64K N_64K N_8, 1, INVALID, "whole pages"),
    MISTAKE(PIECE N_64K N_64K N_128K, 1, INVALID, ""), /* past the file's end */
    MISTAKE(PIECE N_64K N_64K N_0 "!", 1, INVALID, "length"),
    MISTAKE(PIECE N_64K N_64K N_0, 0, INVALID, "descriptors"),
    MISTAKE(OUR_ARRAY, 1, INVALID, "out of turn"),
};

static size_t fail_to_attach(size_t argument)
{
    const struct mistake *mistake = (const struct mistake *)argument;
    size_t before = open_descriptors();

    note("%s", mistake->words);
    FAILS(gpuvec_attach(&array, device(), PATH), mistake->status);
    SAYS(mistake->words);
    EQUAL(open_descriptors(), before);
    return 0;
}

static size_t fail_to_follow(size_t argument)
{
    const struct mistake *mistake = (const struct mistake *)argument;

    note("%s", mistake->words);
    for (int i = 0; i < 2; i++) {
        FAILS(gpuvec_follow(array, WORDS + 1, LONG_MS), mistake->status);
        SAYS(mistake->words);
    }
    EQUAL(gpuvec_size(array), WORDS);
    verify(array);
    return do_destroy(0);
}

START_TEST(a_reader_refuses_bad_messages_and_keeps_what_it_has)
{
    static const struct mistake bad_board = MISTAKE("", 0, INVALID, "short or not sealed");
    struct mock mock = new_mock();

    for (const struct mistake *m = bad_answers; m < bad_answers + GV_LENGTH(bad_answers); m++) {
        answer(&mock, fail_to_attach, (size_t)m);
        send_with(mock.line, m->packet, mock.board, m->descriptors);
        finish(mock.reader);
    }
    for (int i = 0; i < 2; i++) {
        answer(&mock, fail_to_attach, (size_t)&bad_board);
        send_with(mock.line, PACKET(OUR_ARRAY), i ? sealed_file(8) : memfd_create("mock", 0), 1);
        finish(mock.reader);
    }
    for (const struct mistake *m = bad_pieces; m < bad_pieces + GV_LENGTH(bad_pieces); m++) {
        answer(&mock, do_attach, 0);
        post(&mock, WORDS);
        send_with(mock.line, PACKET(OUR_ARRAY), mock.board, 1);
        send_with(mock.line, PACKET(PIECE N_0 N_64K N_64K), mock.memory, 1);
        finish(mock.reader);
        send_with(mock.line, m->packet, mock.memory, m->descriptors);
        post(&mock, 2 * WORDS);
        call(mock.reader, fail_to_follow, (size_t)m);
    }
    dismiss(mock.reader);
}
END_TEST

START_TEST(a_writer_hangs_up_on_bad_messages_and_serves_on)
{
    static const char too_long[600] = "GVEC\2\0\1\0\1";
    const struct packet openings[] = {
        PACKET("GET / HTTP/1.1"),       PACKET(RECEIPT N_1),         PACKET(HELLO "!"),
        PACKET("GVEC\1\0\1\0\2\0\0\0"), {too_long, sizeof too_long}, PACKET(""),
    };
    const struct packet sequels[] = {PACKET(HELLO), PACKET(RECEIPT N_0), PACKET(RECEIPT N_8),
                                     PACKET(RECEIPT "\1")};
    struct remote writer = spawn();
    size_t before;
    int line;

    call(writer, create_and_publish, 5);
    before = call(writer, do_count_descriptors, 0);
    for (size_t i = 0; i < GV_LENGTH(openings); i++) {
        line = dial();
        say(line, openings[i]);
        hear(line, PACKET(""));
    }
    for (size_t i = 0; i < GV_LENGTH(sequels); i++) {
        line = dial();
        say(line, PACKET(HELLO));
        hear(line, PACKET(OUR_ARRAY));
        hear(line, PACKET(PIECE N_0 N_64K N_0));
        say(line, sequels[i]);
        hear(line, PACKET(""));
    }
    line = dial();
    send_with(line, PACKET(HELLO), STDIN_FILENO, 2);
    hear(line, PACKET(""));
    EQUAL(call(writer, do_count_descriptors, 0), before);

    note("a caller that says nothing keeps nobody out");
    dial();
    EQUAL(do_attach(0), 5);
    do_destroy(0);
    dismiss(writer);
}
END_TEST

/* Returns how many pieces come, to a reader that sends its first receipt just before the end. */
static size_t take_pieces_while_closing(struct remote writer, size_t pieces)
{
    char bytes[GV_MESSAGE_BYTES];
    struct gv_message receipt = {.type = GV_MESSAGE_RECEIPT};
    int line;

    call(writer, do_create, 0);
    call(writer, do_pieces, pieces);
    line = dial();
    say(line, PACKET(HELLO));
    TRUE(read(line, bytes, sizeof bytes) > 0);
    begin(writer, do_destroy, 0);
    gv_nap(20 * GV_MILLISECOND);
    while (read(line, bytes, sizeof bytes) > 0) {
        receipt.taken++;
        gv_socket_send(line, &receipt, -1);
    }
    finish(writer);
    close(line);
    return receipt.taken;
}

START_TEST(destroying_serves_a_reader_that_is_far_behind)
{
    struct remote writer = spawn();

    /* On a busy machine this reader may look stopped, and is then rightly left behind. */
    for (int tries = 0; take_pieces_while_closing(writer, 300) < 300; tries++)
        TRUE(tries < 20);
    dismiss(writer);
}
END_TEST

/* A lock lasts while any descriptor, mapping or unread message refers to the open file. */
START_TEST(the_memory_is_free_when_the_last_process_has_gone)
{
    struct remote writer = spawn(), reader = spawn(), stopped = spawn();
    int line, memory, observer;
    char name[32];

    call(writer, create_and_publish, 5);
    line = dial();
    say(line, PACKET(HELLO));
    hear(line, PACKET(OUR_ARRAY));
    memory = hear(line, PACKET(PIECE N_0 N_64K N_0));
    snprintf(name, sizeof name, "/proc/self/fd/%d", memory);
    observer = open(name, O_RDONLY);
    TRUE(flock(memory, LOCK_EX) == 0 && close(memory) == 0 && close(line) == 0);

    call(reader, do_attach, 0);
    call(stopped, do_attach, 0);
    stop(stopped);
    call(writer, do_publish, WORDS);
    slay(writer);
    slay(stopped);
    TRUE(flock(observer, LOCK_EX | LOCK_NB) != 0);
    call(reader, do_destroy, 0);
    TRUE(flock(observer, LOCK_EX) == 0);
    dismiss(reader);
}
END_TEST

void add_wire_tests(void)
{
    ADD_SHARING_TESTS("wire", "", the_writer_sends_the_frozen_bytes,
                      the_reader_takes_the_frozen_bytes,
                      destroying_serves_a_reader_that_is_far_behind,
                      the_memory_is_free_when_the_last_process_has_gone);
    ADD_SHARING_TESTS("bad-messages", "native", a_reader_refuses_bad_messages_and_keeps_what_it_has,
                      a_writer_hangs_up_on_bad_messages_and_serves_on);
}
