/* SPDX-License-Identifier: MIT */
/* One loop for each element type. Nothing in them branches, so that the compiler vectorizes all. */
#include "cpu/cpu.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

static inline uint32_t bits_of(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t pick(bool condition, uint32_t yes, uint32_t no)
{
    uint32_t mask = 0 - (uint32_t)condition;

    return (yes & mask) | (no & ~mask);
}

/* The difference between the exponent biases of f32 and f16, in f32's position. */
#define REBIAS (UINT32_C(112) << 23)

static inline float widen_f16(uint32_t half)
{
    uint32_t size = half & 0x7fff;
    uint32_t normal = (size << 13) + pick(size >= 0x7c00, 2 * REBIAS, REBIAS);
    uint32_t subnormal = bits_of((float)(int32_t)size * 0x1p-24F);

    return float_of(pick(size < 0x400, subnormal, normal) | (half & 0x8000) << 16);
}

static inline uint16_t narrow_f16(float value)
{
    uint32_t size = bits_of(value) & 0x7fffffff;
    uint32_t normal = (size - REBIAS + 0xfff + (size >> 13 & 1)) >> 13;
    /* Beside 0.5, a float's last bit is worth f16's, so this addition does the rounding. */
    uint32_t subnormal = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
    uint32_t finite = pick(size < REBIAS + (1 << 23), subnormal, normal < 0x7c00 ? normal : 0x7c00);

    return (uint16_t)(pick(size > 0x7f800000, 0x7e00, finite) | (bits_of(value) >> 16 & 0x8000));
}

/* A NaN that comes of adding two bf16 values has no low bits set, so rounding leaves it a NaN. */
static inline uint16_t narrow_bf16(float value)
{
    uint32_t bits = bits_of(value);

    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

typedef uint8_t lane_u8;
typedef uint16_t lane_u16, lane_f16, lane_bf16;
typedef uint32_t lane_u32;
typedef uint64_t lane_u64;
typedef float lane_f32;
typedef double lane_f64;

#define plus_u8(a, b) (uint8_t)((a) + (b))
#define plus_u16(a, b) (uint16_t)((a) + (b))
#define plus_u32(a, b) ((a) + (b))
#define plus_u64(a, b) ((a) + (b))
#define plus_f16(a, b) narrow_f16(widen_f16(a) + widen_f16(b))
#define plus_bf16(a, b) narrow_bf16(float_of((uint32_t)(a) << 16) + float_of((uint32_t)(b) << 16))
#define plus_f32(a, b) ((a) + (b))
#define plus_f64(a, b) ((a) + (b))

/* `restrict` would forbid adding in place; the pragma promises only that iterations are apart. */
#define LOOP(function, lane) \
    static void function(void *out, const void *a, const void *b, size_t count) \
    { \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++)((lane_##lane *)out)[i] = \
            plus_##lane(((const lane_##lane *)a)[i], ((const lane_##lane *)b)[i]); \
    }

#define PLAIN_LOOP(NAME, name, bytes, lane) LOOP(add_##name, lane)
#define PLAIN_ENTRY(NAME, name, bytes, lane) add_##name,
GV_TYPES(PLAIN_LOOP)

#ifdef __x86_64__
#define AVX2_LOOP(NAME, name, bytes, lane) __attribute__((target("avx2"))) LOOP(avx2_##name, lane)
#define AVX2_ENTRY(NAME, name, bytes, lane) avx2_##name,
GV_TYPES(AVX2_LOOP)

/* Converting f16 by hand is slower than memory. Every processor with AVX2 can do it itself. */
__attribute__((target("avx2,f16c"))) static void f16c_f16(void *out, const void *a, const void *b,
                                                          size_t count)
{
    size_t vectors = count / 8;

    for (size_t i = 0; i < vectors; i++) {
        __m256 x = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)a + i));
        __m256 y = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)b + i));

        _mm_storeu_si128((__m128i_u *)out + i, _mm256_cvtps_ph(x + y, _MM_FROUND_TO_NEAREST_INT));
    }
    avx2_f16((__m128i_u *)out + vectors, (const __m128i_u *)a + vectors,
             (const __m128i_u *)b + vectors, count % 8);
}
#endif

gv_cpu_loop *gv_cpu_loop_for(gpuvec_type type)
{
    static gv_cpu_loop *const plain[] = {GV_TYPES(PLAIN_ENTRY)};
#ifdef __x86_64__
    static gv_cpu_loop *const avx2[] = {GV_TYPES(AVX2_ENTRY)};

    if (__builtin_cpu_supports("avx2"))
        return type == GPUVEC_F16 ? f16c_f16 : avx2[type];
#endif
    return plain[type];
}
