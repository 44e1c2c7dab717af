/* The vector primitives that only walks need. lookups.pxd says what each does. */
#ifndef RFOREST_LOOKUPS_H
#define RFOREST_LOOKUPS_H

#include "lanes.h"

PRIMITIVE void gather_pairs(
    const uint32_t *words, size_t step, const int32_t *at, ivec *first, ivec *second) {
#if LANES == 4 /* Shuffles within the halves of a vector are the cheap ones. */
    int32_t order[] = {at[0], at[1], at[4], at[5], at[2], at[3], at[6], at[7]};
    __m256 lower = (__m256)long_gather(words, 4 * step, order, LANES);
    __m256 upper = (__m256)long_gather(words, 4 * step, order + LANES, LANES);
    *first = (ivec)_mm256_shuffle_ps(lower, upper, 0x88);
    *second = (ivec)_mm256_shuffle_ps(lower, upper, 0xDD);
#elif LANES > 1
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

PRIMITIVE void fetch(const void *start, size_t n_bytes) {
    for (size_t at = 0; at < n_bytes; at += 64) prefetch((const char *)start + at);
#if defined(__GNUC__)
    __asm__ volatile(""); /* GCC drops the calls of a function that only prefetches. */
#endif
}

PRIMITIVE ivec masked_gather(const int32_t *table, const int32_t *at, uint32_t mask) {
    int32_t places[INT_LANES];
    for (int l = 0; l < INT_LANES; l++) places[l] = (int32_t)((uint32_t)at[l] & mask);
    return int_gather(table, 4, places);
}

PRIMITIVE ivec coded_gather(const int32_t *table, const uint8_t *codes, const int32_t *at) {
    int32_t places[INT_LANES];
    for (int l = 0; l < INT_LANES; l++) places[l] = codes[(uint32_t)at[l]];
    return int_gather(table, 4, places);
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

#endif
