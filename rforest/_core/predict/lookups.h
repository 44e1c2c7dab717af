/* The vector primitives that only walks need. lookups.pxd says what each does. */
#ifndef RFOREST_LOOKUPS_H
#define RFOREST_LOOKUPS_H

#include "lanes.h"

PRIMITIVE void gather_pairs(
    const uint32_t *words, size_t step, const int32_t *at, ivec *first, ivec *second) {
#if LANES > 1
    ivec lower = (ivec)long_gather(words, 4 * step, at, LANES);
    ivec upper = (ivec)long_gather(words, 4 * step, at + LANES, LANES);
    *first = int_shuffle(lower, upper, 2 * int_lane_numbers());
    *second = int_shuffle(lower, upper, 2 * int_lane_numbers() + 1);
#else
    *first = (int32_t)words[step * (uint32_t)at[0]];
    *second = (int32_t)words[step * (uint32_t)at[0] + 1];
#endif
}

PRIMITIVE uint64_t kept_scalar(uint64_t x) {
#if defined(__GNUC__)
    __asm__("" : "+r"(x));
#endif
    return x;
}

PRIMITIVE ivec whole_parts(ivec float_bits) {
#if LANES > 1
    typedef float floats VECTOR(8 * LANES);
    return __builtin_convertvector((floats)float_bits, ivec);
#else
    float x;
    memcpy(&x, &float_bits, 4);
    return (ivec)x;
#endif
}

PRIMITIVE ivec int_look_up(const int32_t *table, int size, const int32_t *at) {
#if defined(USE_AVX512)
#define OF_32(i) \
    _mm512_permutex2var_epi32(BITS(int_load(table + i)), places, BITS(int_load(table + i + 16)))
#define EITHER(bit, a, b) \
    _mm512_mask_blend_epi32(_mm512_test_epi32_mask(places, BITS(int_splat(bit))), a, b)
#define OF_64(i) EITHER(32, OF_32(i), OF_32(i + 32))
#define OF_128(i) EITHER(64, OF_64(i), OF_64(i + 64))
    __m512i places = BITS(int_load(at));
    if (size <= 32) return (ivec)OF_32(0);
    if (size <= 64) return (ivec)OF_64(0);
    if (size <= 128) return (ivec)OF_128(0);
    if (size <= 256) return (ivec)EITHER(128, OF_128(0), OF_128(128));
#elif defined(USE_AVX2)
#define OF_8(i) ((ivec)_mm256_permutevar8x32_epi32(BITS(int_load(table + i)), BITS(int_load(at))))
    if (size <= 8) return OF_8(0);
    if (size <= 16) return int_if_greater(int_load(at), int_splat(7), OF_8(8), OF_8(0));
#else
    if (size == 1) return int_splat(table[0]);
#endif
    return int_gather(table, 4, at);
}

#endif
