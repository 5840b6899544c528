/* SPDX-License-Identifier: MIT */
#include "reference.h"

#include <math.h>

int reference_exponent_bits(gpuvec_type type)
{
    static const int bits[GV_TYPE_COUNT] = {
        [GPUVEC_F16] = 5, [GPUVEC_BF16] = 8, [GPUVEC_F32] = 8, [GPUVEC_F64] = 11};

    return bits[type];
}

uint64_t reference_bits(gpuvec_type type, const void *elements, size_t index)
{
    switch (gv_type_size(type)) {
    case 1:
        return ((const uint8_t *)elements)[index];
    case 2:
        return ((const uint16_t *)elements)[index];
    case 4:
        return ((const uint32_t *)elements)[index];
    default:
        return ((const uint64_t *)elements)[index];
    }
}

bool reference_is_nan(gpuvec_type type, uint64_t bits)
{
    int width = 8 * (int)gv_type_size(type), exponent = reference_exponent_bits(type);
    uint64_t infinity = ((UINT64_C(1) << exponent) - 1) << (width - 1 - exponent);

    return exponent && (bits & ((UINT64_C(1) << (width - 1)) - 1)) > infinity;
}

/* A 16-bit float with `digits` bits of fraction. */
static double decode(unsigned bits, int digits)
{
    int top = 0x7fff >> digits, bias = top / 2;
    int exponent = (int)(bits & 0x7fff) >> digits, fraction = (int)bits & ((1 << digits) - 1);
    double size;

    if (exponent == top)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = ldexp(fraction, 1 - bias - digits);
    else
        size = ldexp(fraction + (1 << digits), exponent - bias - digits);
    return bits & 0x8000 ? -size : size;
}

static uint16_t encode(double value, int digits)
{
    int top = 0x7fff >> digits, bias = top / 2, sign = signbit(value) ? 0x8000 : 0;
    int exponent = ilogb(fmax(fabs(value), ldexp(1, 1 - bias)));

    if (isnan(value))
        return 0x7fff;
    if (exponent > bias)
        return (uint16_t)(sign | top << digits);
    /* The leading one adds to the exponent field, and so does a carry out of the rounding. */
    return (uint16_t)(sign | (((exponent + bias - 1) << digits) +
                              (int)rint(ldexp(fabs(value), digits - exponent))));
}

#define EACH(T, sum) \
    for (size_t i = 0; i < count; i++) { \
        T x = ((const T *)a)[i], y = ((const T *)b)[i]; \
        ((T *)out)[i] = (T)(sum); \
    }

void reference_add(gpuvec_type type, void *out, const void *a, const void *b, size_t count)
{
    int digits = 15 - reference_exponent_bits(type);

    if (type == GPUVEC_F16 || type == GPUVEC_BF16) {
        EACH(uint16_t, encode(decode(x, digits) + decode(y, digits), digits))
    } else if (type == GPUVEC_F32) {
        EACH(float, x + y)
    } else if (type == GPUVEC_F64) {
        EACH(double, x + y)
    } else if (gv_type_size(type) == 1) {
        EACH(uint8_t, x + y)
    } else if (gv_type_size(type) == 2) {
        EACH(uint16_t, x + y)
    } else if (gv_type_size(type) == 4) {
        EACH(uint32_t, x + y)
    } else {
        EACH(uint64_t, x + y)
    }
}
