/* SPDX-License-Identifier: MIT */
/* What the CPU and a GPU must compute alike. */
#ifndef GV_EMBEDDING_FORMULAS_H
#define GV_EMBEDDING_FORMULAS_H

#include "embedding/work.h"
#include "gpuvec/hash.h"

#include <math.h>

#define GV_FORMULA GPUVEC_HASH_FUNCTION

/* A new row's values follow from this hash. Checkpoints rely on them, so neither may change. */
GV_FORMULA uint64_t gv_row_hash(uint64_t seed, gpuvec_embedding_key key)
{
    uint64_t hash = gpuvec_hash_more(0x9e3779b97f4a7c15ULL, seed);

    return gpuvec_hash_more(gpuvec_hash_more(hash, (uint64_t)key.table), (uint64_t)key.id);
}

/* A key's owner among several, from its gv_row_hash() with the seed 0. It must never change. */
GV_FORMULA uint32_t gv_owner_of(uint64_t row_hash, uint32_t owners)
{
    return (uint32_t)((row_hash & UINT32_MAX) * owners >> 32);
}

/* Only the last product rounds, so every device gets the same bits. */
GV_FORMULA float gv_first_value(uint64_t row_hash, uint32_t place, float scale)
{
    uint32_t bits = (uint32_t)(gpuvec_hash_more(row_hash, place / 2) >> 32 * (place % 2)) >> 8;

    return (float)((int32_t)(2 * bits + 1) - (1 << 24)) * 0x1p-24F * scale;
}

/* The floats that are stored for a row's state. */
GV_FORMULA uint32_t gv_state_pitch(gpuvec_optimizer optimizer, uint32_t pitch)
{
    if (optimizer == GPUVEC_OPTIMIZER_ADAM)
        return 2 * pitch;
    return optimizer == GPUVEC_OPTIMIZER_ADAGRAD ? pitch : optimizer != GPUVEC_OPTIMIZER_SGD;
}

/* Bags */

struct gv_bag {
    uint32_t begin;
    uint32_t end;
    uint32_t sample;
    uint32_t feature;
};

/* Whether the offset at an index, from 0 to the count of bags, may be where it is. */
GV_FORMULA bool gv_offset_is_sound(const struct gv_bags *bags, uint32_t index)
{
    int64_t offset = bags->offsets[index];

    return index ? bags->offsets[index - 1] <= offset && offset <= bags->id_count : offset == 0;
}

GV_FORMULA struct gv_bag gv_bag_at(const struct gv_bags *bags, uint32_t index)
{
    struct gv_bag bag;

    bag.begin = bags->offsets ? (uint32_t)bags->offsets[index] : index * bags->length;
    bag.end = bags->offsets ? (uint32_t)bags->offsets[index + 1] : bag.begin + bags->length;
    bag.sample = bags->offsets ? index % bags->samples : index / bags->features;
    bag.feature = bags->offsets ? index / bags->samples : index % bags->features;
    return bag;
}

GV_FORMULA bool gv_is_padding(const struct gv_bags *bags, uint32_t position)
{
    return bags->has_padding && bags->ids[position] == bags->padding_id;
}

GV_FORMULA gpuvec_embedding_key gv_key_at(const struct gv_bags *bags, uint32_t feature,
                                          uint32_t position)
{
    gpuvec_embedding_key key = {bags->tables ? bags->tables[feature] : feature,
                                bags->ids[position]};

    return key;
}

/* What a bag's sum is multiplied by. */
GV_FORMULA float gv_bag_weight(const struct gv_bags *bags, struct gv_bag bag)
{
    uint32_t counted = bag.end - bag.begin;

    if (bags->pooling != GPUVEC_POOLING_MEAN)
        return 1;
    for (uint32_t position = bag.begin; bags->has_padding && position < bag.end; position++)
        counted -= gv_is_padding(bags, position);
    return counted ? 1 / (float)counted : 0;
}

/* The element of a gradient at which the vector of an id in that bag starts. */
GV_FORMULA uint64_t gv_gradient_start(const struct gv_gradient *gradient, struct gv_bag bag,
                                      uint32_t position, uint64_t dim)
{
    const struct gv_bags *bags = &gradient->bags;

    if (bags->pooling)
        return bag.sample * gradient->stride + bag.feature * dim;
    if (bags->offsets)
        return position * gradient->stride;
    return bag.sample * gradient->stride +
           (position - bag.sample * bags->features * bags->length) * dim;
}

/* Optimizers */

GV_FORMULA double gv_power(double base, uint64_t exponent)
{
    double power = 1;

    for (; exponent; exponent >>= 1) {
        power *= exponent & 1 ? base : 1;
        base *= base;
    }
    return power;
}

/* Counts a step, and returns its rule. `squares` is the square of the gradients' norm. */
GV_FORMULA struct gv_rule gv_begin_step(struct gv_control *control,
                                        const gpuvec_embedding_settings *settings, double squares)
{
    double rate = settings->rate_on_device ? *settings->rate_on_device : settings->rate;
    double clip = settings->max_norm > 0 ? settings->max_norm / (sqrt(squares) + 1e-6) : 1;
    uint64_t age = ++control->steps.of_optimizer;
    struct gv_rule rule;

    rule.optimizer = control->setup.optimizer;
    if (rule.optimizer == GPUVEC_OPTIMIZER_ADAM)
        rate *= sqrt(1 - gv_power(settings->beta2, age)) / (1 - gv_power(settings->beta1, age));
    else if (rule.optimizer != GPUVEC_OPTIMIZER_SGD)
        rate /= 1 + (double)(age - 1) * settings->rate_decay;
    rule.rate = (float)rate;
    rule.clip = clip > 1 ? 1 : (float)clip;
    rule.epsilon = (float)settings->epsilon;
    rule.initial_sum = (float)settings->initial_sum;
    rule.first_share = (float)(1 - settings->beta1);
    rule.second_share = (float)(1 - settings->beta2);
    rule.step = ++control->steps.in_all;
    rule.state = control->setup.state;
    return rule;
}

/* Adds to a sum of squares, and returns the rate that Adagrad then gives the gradient. */
GV_FORMULA float gv_adagrad_rate(const struct gv_rule *rule, float *sum, float square)
{
    *sum += square;
    return rule->rate / (sqrtf(rule->initial_sum + *sum) + rule->epsilon);
}

/* Updates both moments, and returns what Adam subtracts from the value. */
GV_FORMULA float gv_adam_change(const struct gv_rule *rule, float *first, float *second,
                                float gradient)
{
    *first += (gradient - *first) * rule->first_share;
    *second += (gradient * gradient - *second) * rule->second_share;
    return rule->rate * *first / (sqrtf(*second) + rule->epsilon);
}

/* Choosing rows */

GV_FORMULA bool gv_is_chosen(const struct gv_choice *choice, const struct gv_columns *columns,
                             uint64_t row)
{
    uint64_t changed = columns->changed[row];

    changed = changed < choice->newest ? changed : choice->newest;
    if (changed < choice->from || changed > choice->until)
        return false;
    if (changed == choice->until &&
        (choice->tie == 0 || gv_row_hash(0, columns->keys[row]) >= choice->tie))
        return false;
    return choice->any_table || columns->keys[row].table == choice->table;
}

#endif
