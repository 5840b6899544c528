/* SPDX-License-Identifier: MIT */
/* Ordered claims that break a rule are refused, soon, and counted. */
#include "rounds.h"

#define THREADS ((size_t)33)

struct claimers {
    gpuvec *v, *verdicts;
    struct offer offer;
};

/* With the memory in place, so that a short timeout can only concern the order. */
static struct claimers begin(unsigned timeout_ms)
{
    struct claimers c = {new_with_timeout(1, 0, timeout_ms), new_verdicts(9 * THREADS), {0}};

    c.offer = (struct offer){
        .call = CLAIM_BYTES_IN_ORDER, .count = 1, .verdicts = gpuvec_data(c.verdicts)};
    OK(gpuvec_reserve(c.v, 100 * THREADS, NULL));
    OK(gpuvec_push_begin(c.v, &c.offer.sinks[0], NULL));
    return c;
}

/* Returns how many threads got their byte. */
static size_t claim(struct claimers *c, unsigned announced, unsigned blocks)
{
    OK(gpuvec_fill(c->verdicts, 0, gpuvec_size(c->verdicts), "", NULL));
    OK(gpuvec_push_order(c->v, announced, NULL));
    launch_blocks(c->offer, blocks, THREADS, NULL);
    return count_verdicts(c->verdicts, ACCEPTED);
}

static void expect_unprepared(struct claimers *c, size_t blocks)
{
    size_t refused;

    EQUAL(count_verdicts(c->verdicts, REFUSED), blocks * THREADS);
    FAILS(gpuvec_push_sync(c->v, &refused, NULL), GPUVEC_ERR_INVALID);
    SAYS("announced");
    EQUAL(refused, blocks * THREADS);
}

START_TEST(each_launch_must_be_announced_with_all_its_blocks)
{
    struct claimers c = begin(PATIENT_MS);

    launch_blocks(c.offer, 2, THREADS, NULL);
    expect_unprepared(&c, 2);
    EQUAL(claim(&c, 4, 5), 0);
    expect_unprepared(&c, 5);
    EQUAL(claim(&c, 9, 5), 5 * THREADS);
    launch_blocks(c.offer, 5, THREADS, NULL);
    expect_unprepared(&c, 5);
    EQUAL(claim(&c, 100000, 9), 9 * THREADS);
    OK(gpuvec_push_end(c.v, NULL, NULL));
    EQUAL(gpuvec_size(c.v), 14 * THREADS);
    destroy(c.v);
    destroy(c.verdicts);
}
END_TEST

START_TEST(a_block_that_never_claims_ends_the_output)
{
    for (unsigned absent = 0; absent < 5; absent += 4) {
        struct claimers c = begin(50);
        size_t accepted, refused;

        c.offer.absent = 1 + absent;
        accepted = claim(&c, 9, 9);
        AT_MOST(accepted, absent * THREADS); /* less only if the machine stood still */
        c.offer.absent = 0;
        EQUAL(claim(&c, 2, 2), 0);
        FAILS(gpuvec_push_sync(c.v, &refused, NULL), GPUVEC_ERR_FULL);
        SAYS("every thread");
        EQUAL(gpuvec_size(c.v), accepted);
        EQUAL(refused, 10 * THREADS - accepted);

        EQUAL(claim(&c, 1, 1), THREADS);
        OK(gpuvec_push_end(c.v, NULL, NULL));
        destroy(c.v);
        destroy(c.verdicts);
    }
}
END_TEST

START_TEST(other_claims_may_come_between_ordered_launches_but_not_within_one)
{
    struct claimers c = begin(PATIENT_MS);

    for (unsigned round = 0; round < 4; round++) {
        c.offer.call = round % 2 ? CLAIM_BYTES : CLAIM_BYTES_IN_ORDER;
        EQUAL(claim(&c, 9, 9), 9 * THREADS);
    }
    OK(gpuvec_push_sync(c.v, NULL, NULL));

    c.offer.call = CLAIM_BYTES_MIXED;
    claim(&c, 9, 9);
    c.offer.call = CLAIM_BYTES_IN_ORDER;
    claim(&c, 9, 9);
    FAILS(gpuvec_push_sync(c.v, NULL, NULL), GPUVEC_ERR_INVALID);
    SAYS("two claims");

    EQUAL(claim(&c, 9, 9), 9 * THREADS);
    OK(gpuvec_push_sync(c.v, NULL, NULL));
    c.offer.call = CLAIM_BYTES_MIXED;
    claim(&c, 2, 2);
    FAILS(gpuvec_push_end(c.v, NULL, NULL), GPUVEC_ERR_INVALID);
    destroy(c.v);
    destroy(c.verdicts);
}
END_TEST

void add_order_tests(void)
{
    ADD_PUSH_TESTS("order", "threads", each_launch_must_be_announced_with_all_its_blocks,
                   a_block_that_never_claims_ends_the_output,
                   other_claims_may_come_between_ordered_launches_but_not_within_one);
}
