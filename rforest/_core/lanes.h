/* Vector primitives. Each acts lane by lane, so the width never changes a result.
 *
 *   vec    LANES doubles
 *   ivec   INT_LANES 32-bit integers
 *   pair   two doubles
 */
#ifndef RFOREST_LANES_H
#define RFOREST_LANES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__) && !defined(RFOREST_ONE_LANE)

#if defined(__AVX2__)
#include <immintrin.h>
#define LANES 4
#else
#define LANES 2
#endif
#define INT_LANES (2 * LANES)
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(4), may_alias))

typedef double vec VECTOR(8 * LANES);
typedef int64_t vec_bits VECTOR(8 * LANES);
typedef int32_t ivec VECTOR(8 * LANES);
typedef double pair VECTOR(16);

static inline vec splat(double x) { return x - (vec){0}; }
static inline ivec int_splat(int32_t x) { return x - (ivec){0}; }
static inline int32_t int_first(ivec a) { return a[0]; }
static inline ivec minus_one_if_less(ivec a, ivec b) { return a < b; }
static inline ivec minus_one_if_equal(ivec a, ivec b) { return a == b; }
static inline vec_bits bits_of(vec a) { return (vec_bits)a; }
static inline vec from_bits(vec_bits a) { return (vec)a; }
static inline pair pair_of(double a, double b) { return (pair){a, b}; }
static inline pair pair_add(pair a, pair b) { return a + b; }

/* a > b ? x : y */
static inline vec if_greater(vec a, vec b, vec x, vec y) {
    vec_bits mask = (vec_bits)(a > b);
    return (vec)((mask & (vec_bits)x) | (~mask & (vec_bits)y));
}

#if LANES == 4
static inline vec vmax(vec a, vec b) { return _mm256_max_pd(a, b); }
static inline vec vmin(vec a, vec b) { return _mm256_min_pd(a, b); }
static inline ivec int_max(ivec a, ivec b) { return (ivec)_mm256_max_epi32((__m256i)a, (__m256i)b); }
static inline ivec int_min(ivec a, ivec b) { return (ivec)_mm256_min_epi32((__m256i)a, (__m256i)b); }
static inline vec load_ints(const int32_t *from) {
    return _mm256_cvtepi32_pd(_mm_loadu_si128((const __m128i *)from));
}
static inline int count_less(vec a, vec b) {
    return __builtin_popcount(_mm256_movemask_pd((__m256d)(a < b)));
}
static inline double largest(vec a) {
    __m128d half = _mm_max_pd(_mm256_castpd256_pd128(a), _mm256_extractf128_pd(a, 1));
    return _mm_cvtsd_f64(_mm_max_sd(half, _mm_unpackhi_pd(half, half)));
}
/* The first and the second halves of LANES pairs. */
static inline void unzip(const pair *p, vec *first, vec *second) {
    __m256d even = _mm256_set_m128d(p[2], p[0]), odd = _mm256_set_m128d(p[3], p[1]);
    *first = _mm256_unpacklo_pd(even, odd);
    *second = _mm256_unpackhi_pd(even, odd);
}
#else
static inline vec vmax(vec a, vec b) { return if_greater(a, b, a, b); }
static inline vec vmin(vec a, vec b) { return if_greater(b, a, a, b); }
static inline ivec int_max(ivec a, ivec b) { return b ^ ((a ^ b) & (a > b)); }
static inline ivec int_min(ivec a, ivec b) { return a ^ ((a ^ b) & (a > b)); }
static inline vec load_ints(const int32_t *from) { return (vec){from[0], from[1]}; }
static inline int count_less(vec a, vec b) { return (a[0] < b[0]) + (a[1] < b[1]); }
static inline double largest(vec a) { return a[0] > a[1] ? a[0] : a[1]; }
static inline void unzip(const pair *p, vec *first, vec *second) {
    *first = (vec){p[0][0], p[1][0]};
    *second = (vec){p[0][1], p[1][1]};
}
#endif

#else /* One lane, for compilers without vector extensions. */

#define LANES 1
#define INT_LANES 1

typedef double vec;
typedef int64_t vec_bits;
typedef int32_t ivec;
typedef struct { double first, second; } pair;

static inline vec splat(double x) { return x; }
static inline ivec int_splat(int32_t x) { return x; }
static inline int32_t int_first(ivec a) { return a; }
static inline ivec minus_one_if_less(ivec a, ivec b) { return -(a < b); }
static inline ivec minus_one_if_equal(ivec a, ivec b) { return -(a == b); }
static inline vec_bits bits_of(vec a) { vec_bits b; memcpy(&b, &a, 8); return b; }
static inline vec from_bits(vec_bits a) { vec b; memcpy(&b, &a, 8); return b; }
static inline pair pair_of(double a, double b) { pair p = {a, b}; return p; }
static inline pair pair_add(pair a, pair b) {
    return pair_of(a.first + b.first, a.second + b.second);
}
static inline vec if_greater(vec a, vec b, vec x, vec y) { return a > b ? x : y; }
static inline vec vmax(vec a, vec b) { return a > b ? a : b; }
static inline vec vmin(vec a, vec b) { return a < b ? a : b; }
static inline ivec int_max(ivec a, ivec b) { return a > b ? a : b; }
static inline ivec int_min(ivec a, ivec b) { return a < b ? a : b; }
static inline vec load_ints(const int32_t *from) { return *from; }
static inline int count_less(vec a, vec b) { return a < b; }
static inline double largest(vec a) { return a; }
static inline void unzip(const pair *p, vec *first, vec *second) {
    *first = p->first;
    *second = p->second;
}

#endif

static inline vec load(const double *from) { return *(const vec *)from; }
static inline void store(double *to, vec a) { *(vec *)to = a; }
static inline ivec int_load(const int32_t *from) { return *(const ivec *)from; }
static inline void int_store(int32_t *to, ivec a) { *(ivec *)to = a; }
static inline pair pair_load(const double *from) { return *(const pair *)from; }
static inline void pair_store(double *to, pair a) { *(pair *)to = a; }
static inline vec vabs(vec a) { return from_bits(bits_of(a) & INT64_MAX); }

/* Copy four rows to `left` if their key is at most `cut`, else to `right`, in order.
 * Returns how many went left. Either side may have four places overwritten. */
static inline int part_four(
    const int32_t *rows, const int32_t *keys, int32_t cut, int32_t *left, int32_t *right
) {
#if LANES == 4
    static const int32_t set_lanes[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3},
    };
    __m128 four = _mm_loadu_ps((const float *)rows);
    __m128i above = _mm_cmpgt_epi32(_mm_loadu_si128((const __m128i *)keys), _mm_set1_epi32(cut));
    unsigned goes_right = _mm_movemask_ps(_mm_castsi128_ps(above)), goes_left = goes_right ^ 15;
    const __m128i *picks = (const __m128i *)set_lanes;
    _mm_storeu_ps((float *)left, _mm_permutevar_ps(four, _mm_loadu_si128(picks + goes_left)));
    _mm_storeu_ps((float *)right, _mm_permutevar_ps(four, _mm_loadu_si128(picks + goes_right)));
    return __builtin_popcount(goes_left);
#else
    int n_left = 0;
    for (int i = 0; i < 4; i++) {
        left[n_left] = right[i - n_left] = rows[i];
        n_left += keys[i] <= cut;
    }
    return n_left;
#endif
}

/* Write a positive a as mantissa * 2^exponent, with the mantissa in [sqrt(1/2), sqrt(2)). */
static inline vec split_exponent(vec a, vec *exponent) {
    const int64_t root_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000;
    vec_bits shifted = bits_of(a) + (one - root_half);
    *exponent = from_bits((shifted >> 52) | 0x4330000000000000) - (4503599627370496.0 + 1023);
    return from_bits((shifted & 0x000FFFFFFFFFFFFF) + root_half);
}

#endif
