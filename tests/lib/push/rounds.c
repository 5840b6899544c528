/* SPDX-License-Identifier: MIT */
#include "rounds.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

gpuvec *new_with_timeout(size_t element_size, size_t max_size, unsigned milliseconds)
{
    gpuvec_options *options;
    gpuvec *v;

    OK(gpuvec_options_create(&options));
    OK(gpuvec_options_set_max_size(options, max_size));
    OK(gpuvec_options_set_push_timeout(options, milliseconds));
    OK(gpuvec_create(&v, device(), element_size, options));
    gpuvec_options_destroy(options);
    return v;
}

gpuvec *new_patient(size_t element_size)
{
    return new_with_timeout(element_size, 0, PATIENT_MS);
}

gpuvec *new_verdicts(size_t count)
{
    gpuvec *verdicts = new_mapped(1);

    OK(gpuvec_resize(verdicts, count, NULL));
    return verdicts;
}

static void *contents_of(const gpuvec *v, size_t first)
{
    size_t count = gpuvec_size(v) - first;
    void *contents = zero_bytes(count * gpuvec_element_size(v));

    OK(gpuvec_read(v, first, count, contents, NULL));
    return contents;
}

size_t count_verdicts(const gpuvec *verdicts, enum verdict verdict)
{
    unsigned char *told = contents_of(verdicts, 0);
    size_t count = 0;

    for (size_t n = 0; n < gpuvec_size(verdicts); n++)
        count += told[n] == verdict;
    free(told);
    return count;
}

struct round round_for(gpuvec *v, enum push_call call, unsigned words, unsigned numbers)
{
    note("call %d, %u words, %u numbers", call, words, numbers);
    return (struct round){
        .arrays = {v},
        .offer = {.call = call,
                  .words = words,
                  .end = numbers,
                  .grid = {scale.blocks, 1, 1},
                  .shape = {scale.threads, 1, 1}},
    };
}

void launch_blocks(struct offer offer, unsigned blocks, unsigned threads, gpuvec_stream stream)
{
    memcpy(offer.grid, (unsigned[]){blocks, 1, 1}, sizeof offer.grid);
    memcpy(offer.shape, (unsigned[]){threads, 1, 1}, sizeof offer.shape);
    TRUE(launch_offer(&offer, stream) == 0);
}

/* Some kernels have no loop, so the grid's last dimension grows until it covers the numbers. */
static void launch_part(gpuvec *v, struct offer part)
{
    size_t each = part.call == BY_ORDER ? CLAIM_GROUP : DENSE_SITES;
    size_t layer =
        each * part.shape[0] * part.shape[1] * part.shape[2] * part.grid[0] * part.grid[1];

    if (part.call >= BY_ORDER)
        part.grid[2] = (unsigned)gv_divide_up(part.end - part.first, layer);
    if (part.call == BY_ORDER)
        OK(gpuvec_push_order(v, (size_t)part.grid[0] * part.grid[1] * part.grid[2], NULL));
    TRUE(launch_offer(&part, NULL) == 0);
}

static void take_report(struct round *round, gpuvec_status status, const size_t *refused)
{
    FAILS(status, *refused ? GPUVEC_ERR_FULL : GPUVEC_OK);
    round->status = status ? status : round->status;
    round->refused += *refused;
}

static void launch_all(struct round *round)
{
    unsigned launches = round->launches ? round->launches : 1;
    unsigned share = (unsigned)gv_round_up(round->offer.end / launches + 1, CLAIM_GROUP);
    struct offer part = round->offer;
    size_t refused;

    for (part.first = 0; part.first < round->offer.end; part.first += share) {
        part.end = (unsigned)gv_min(part.first + share, round->offer.end);
        launch_part(round->arrays[0], part);
        if (round->syncs)
            take_report(round, gpuvec_push_sync(round->arrays[0], &refused, NULL), &refused);
    }
}

static double milliseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static atomic_bool kernels_done;

static void *raise_in_steps(void *argument)
{
    struct round *round = argument;
    struct gpuvec_sink_mailbox *mailbox = round->offer.sinks[0].mailbox;
    double last = milliseconds();

    for (size_t limit = 0; !kernels_done; sched_yield()) {
        if (__atomic_load_n(&mailbox->needed, __ATOMIC_RELAXED) <= limit)
            continue;
        if (round->step_ms)
            usleep(1000 * round->step_ms);
        limit = gv_min(limit + round->step, round->offer.sinks[0].max_size);
        __atomic_store_n(&mailbox->limit, limit, __ATOMIC_RELEASE);
        if (milliseconds() - last > round->longest_pause_ms)
            round->longest_pause_ms = milliseconds() - last;
        last = milliseconds();
    }
    return NULL;
}

/* With live growth off the library leaves the mailbox alone, so a thread can play the grower. */
static void launch_under_steps(struct round *round)
{
    pthread_t thread;

    for (size_t i = 0; i < GV_LENGTH(round->offer.sinks); i++) {
        round->offer.sinks[i].capacity = 0;
        round->offer.sinks[i].timeout_ms = round->step_ms ? 20 * round->step_ms : PATIENT_MS;
    }
    kernels_done = false;
    TRUE(pthread_create(&thread, NULL, raise_in_steps, round) == 0);
    launch_all(round);
    OK(gpuvec_sync(device(), NULL));
    kernels_done = true;
    pthread_join(thread, NULL);
}

static void begin(struct round *round, size_t arrays)
{
    gpuvec *columns[] = {round->arrays[0], round->low_bytes, round->squares};
    struct offer *offer = &round->offer;

    if (round->squares) {
        offer->low_bytes = gpuvec_data(round->low_bytes);
        offer->squares = gpuvec_data(round->squares);
        OK(gpuvec_push_begin_columns(columns, GV_LENGTH(columns), &offer->sinks[0], NULL));
    } else {
        for (size_t i = 0; i < arrays; i++)
            OK(gpuvec_push_begin(round->arrays[i], &offer->sinks[i], NULL));
    }
    offer->sinks[1] = offer->sinks[arrays - 1];
}

static void check_columns(const struct round *round, size_t first, const unsigned *items)
{
    size_t size = gpuvec_size(round->arrays[0]);
    unsigned long long *squares;
    unsigned char *low_bytes;

    EQUAL(gpuvec_size(round->low_bytes), size);
    EQUAL(gpuvec_size(round->squares), size);
    low_bytes = contents_of(round->low_bytes, first);
    squares = contents_of(round->squares, first);
    for (size_t row = 0; row < size - first; row++) {
        unsigned long long n = items[row * round->offer.words];

        TRUE(low_bytes[row] == n % 256 && squares[row] == n * n);
    }
    free(low_bytes);
    free(squares);
}

/* Crosses off each item from `first` on, which must have been accepted and not yet seen. */
static void cross_off(const struct round *round, size_t which, size_t first, unsigned char *told)
{
    const gpuvec *v = round->arrays[which];
    size_t count = gpuvec_size(v) - first, words = round->offer.words;
    enum push_call call = round->offer.call;
    unsigned *items = contents_of(v, first);

    for (const unsigned *item = items; item < items + count * words; item += words) {
        unsigned n = item[0];

        EXPECT(n < round->offer.end && (told[n] == ACCEPTED || told[n] == UNSURE),
               "slot %zu holds %u, not accepted", (size_t)(item - items) / words, n);
        TRUE(words == 1 || (item[1] == ~n && item[2] == n));
        TRUE(!round->arrays[1] || n % 2 == which);
        if ((call == BY_CLAIM || call == BY_INDEX) && n % CLAIM_GROUP)
            EQUAL(*(item - words), n - 1);
        TRUE(call != BY_ORDER || item == items || *(item - words) < n);
        told[n] = NOT_OFFERED;
    }
    if (round->squares)
        check_columns(round, first, items);
    free(items);
}

static void check_prefix(const unsigned char *told, size_t numbers)
{
    const unsigned char *refusal = memchr(told, REFUSED, numbers);

    TRUE(!refusal || !memchr(refusal, ACCEPTED, numbers - (size_t)(refusal - told)));
}

size_t play(struct round *round)
{
    size_t arrays = round->arrays[1] ? 2 : 1, numbers = round->offer.end;
    size_t before[2], accepted = 0, left = 0, refused;
    gpuvec *verdicts = new_verdicts(numbers);
    unsigned char *told;

    round->offer.verdicts = gpuvec_data(verdicts);
    round->status = GPUVEC_OK;
    round->refused = 0;
    for (size_t i = 0; i < arrays; i++)
        before[i] = gpuvec_size(round->arrays[i]);
    begin(round, arrays);
    (round->step ? launch_under_steps : launch_all)(round);
    for (size_t i = 0; i < arrays; i++) {
        gpuvec *v = round->squares ? round->squares : round->arrays[i];

        take_report(round, gpuvec_push_end(v, &refused, NULL), &refused);
        AT_MOST(gpuvec_size(v), gpuvec_capacity(v));
    }

    told = contents_of(verdicts, 0);
    if (round->offer.call == BY_ORDER && !round->syncs)
        check_prefix(told, numbers);
    TRUE(round->refused || !memchr(told, UNSURE, numbers));
    for (size_t i = 0; i < arrays; i++) {
        cross_off(round, i, before[i], told);
        accepted += gpuvec_size(round->arrays[i]) - before[i];
    }
    for (size_t n = 0; n < numbers; n++) {
        EXPECT(told[n] != ACCEPTED, "%zu was accepted and is not in the array", n);
        left += told[n] != NOT_OFFERED;
    }
    EQUAL(round->refused, left);
    TRUE(accepted + left >= numbers / 3);
    destroy(verdicts);
    free(told);
    return accepted;
}
