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

/* The return type of a procedure that is compiled anew at each call, for its literal arguments. */
#if defined(__GNUC__)
#define specialised __attribute__((always_inline)) void
#else
#define specialised void
#endif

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
#if LANES == 4
    return _mm256_blendv_pd(y, x, (__m256d)mask);
#else
    return (vec)((mask & (vec_bits)x) | (~mask & (vec_bits)y));
#endif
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
static inline pair pair_load_ints(const int32_t *from) {
#if LANES == 4
    return _mm_cvtepi32_pd(_mm_loadl_epi64((const __m128i *)from));
#else
    return pair_of(from[0], from[1]);
#endif
}
static inline ivec int_blend(ivec mask, ivec x, ivec y) {
#if LANES == 4
    return (ivec)_mm256_blendv_ps((__m256)y, (__m256)x, (__m256)mask);
#else
    return (mask & x) | (~mask & y);
#endif
}
static inline vec add_bits(vec a, vec b) { return from_bits(bits_of(a) + bits_of(b)); }
static inline vec vabs(vec a) { return from_bits(bits_of(a) & INT64_MAX); }

static inline ivec int_lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return int_load(numbers);
}

static inline int32_t word_at(const uint8_t *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

/* Moves between lanes.
 *
 *   int_gather        lane l is the word that starts at byte `size * rows[l]`
 *   int_pick          lane l is lane `picks[l]` of a
 *   sign_bits         bit l is the sign of lane l
 *   int_store_zipped  writes a lane of each vector in turn
 *
 * The others serve lines of eight integers, which take one vector or several *parts*.
 *
 *   int_load_swapped  reads the line with its halves swapped
 *   int_store_halves  writes each half of the line to a place of its own
 *   load_across       makes four lines: item l of half h of line r is `from[l][at + 4 * h + r]`
 */
#if LANES == 4

static inline __m256i two_words(const uint8_t *from, size_t size, const int32_t *rows) {
    return _mm256_blend_epi32(
        _mm256_set1_epi32(word_at(from + size * (uint32_t)rows[0])),
        _mm256_set1_epi32(word_at(from + size * (uint32_t)rows[1])), 0xAA);
}
/* The gather instruction is slower than this on many processors. */
static inline ivec int_gather(const uint8_t *from, size_t size, const int32_t *rows) {
    __m256i lower = _mm256_blend_epi32(
        two_words(from, size, rows), two_words(from, size, rows + 2), 0xCC);
    __m256i upper = _mm256_blend_epi32(
        two_words(from, size, rows + 4), two_words(from, size, rows + 6), 0xCC);
    return (ivec)_mm256_blend_epi32(lower, upper, 0xF0);
}
static inline ivec int_pick(ivec a, const uint8_t *picks) {
    __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)picks));
    return (ivec)_mm256_permutevar8x32_epi32((__m256i)a, lanes);
}
static inline unsigned sign_bits(ivec a) { return _mm256_movemask_ps((__m256)a); }
static inline void int_store_zipped(int32_t *to, ivec even, ivec odd) {
    __m256i early = _mm256_unpacklo_epi32((__m256i)even, (__m256i)odd);
    __m256i late = _mm256_unpackhi_epi32((__m256i)even, (__m256i)odd);
    _mm256_storeu2_m128i((__m128i *)(to + 8), (__m128i *)to, early);
    _mm256_storeu2_m128i((__m128i *)(to + 12), (__m128i *)(to + 4), late);
}
static inline ivec int_load_swapped(const int32_t *line, int part) {
    return (ivec)_mm256_loadu2_m128i((const __m128i *)line, (const __m128i *)(line + 4));
}
static inline void int_store_halves(int32_t *lower, int32_t *upper, int part, ivec a) {
    _mm256_storeu2_m128i((__m128i *)upper, (__m128i *)lower, (__m256i)a);
}
static inline void load_across(int32_t *const *from, size_t at, int part, ivec *lines) {
    __m256i a = (__m256i)int_load(from[0] + at), b = (__m256i)int_load(from[1] + at);
    __m256i c = (__m256i)int_load(from[2] + at), d = (__m256i)int_load(from[3] + at);
    __m256i early_ab = _mm256_unpacklo_epi32(a, b), late_ab = _mm256_unpackhi_epi32(a, b);
    __m256i early_cd = _mm256_unpacklo_epi32(c, d), late_cd = _mm256_unpackhi_epi32(c, d);
    lines[0] = (ivec)_mm256_unpacklo_epi64(early_ab, early_cd);
    lines[1] = (ivec)_mm256_unpackhi_epi64(early_ab, early_cd);
    lines[2] = (ivec)_mm256_unpacklo_epi64(late_ab, late_cd);
    lines[3] = (ivec)_mm256_unpackhi_epi64(late_ab, late_cd);
}

#else

static inline ivec int_gather(const uint8_t *from, size_t size, const int32_t *rows) {
    int32_t lanes[INT_LANES];
    for (int l = 0; l < INT_LANES; l++) lanes[l] = word_at(from + size * (uint32_t)rows[l]);
    return int_load(lanes);
}
static inline ivec int_pick(ivec a, const uint8_t *picks) {
    int32_t given[INT_LANES], lanes[INT_LANES];
    int_store(given, a);
    for (int l = 0; l < INT_LANES; l++) lanes[l] = given[picks[l]];
    return int_load(lanes);
}
static inline unsigned sign_bits(ivec a) {
    int32_t lanes[INT_LANES];
    unsigned bits = 0;
    int_store(lanes, a);
    for (int l = 0; l < INT_LANES; l++) bits |= (unsigned)(lanes[l] < 0) << l;
    return bits;
}
static inline void int_store_zipped(int32_t *to, ivec even, ivec odd) {
    int32_t lanes[2 * INT_LANES];
    int_store(lanes, even);
    int_store(lanes + INT_LANES, odd);
    for (int l = 0; l < 2 * INT_LANES; l++) to[l] = lanes[l % 2 * INT_LANES + l / 2];
}
static inline ivec int_load_swapped(const int32_t *line, int part) {
    return int_load(line + (part * INT_LANES ^ 4));
}
static inline void int_store_halves(int32_t *lower, int32_t *upper, int part, ivec a) {
    int first = part * INT_LANES;
    int_store((first < 4 ? lower : upper) + first % 4, a);
}
static inline void load_across(int32_t *const *from, size_t at, int part, ivec *lines) {
    int32_t lanes[INT_LANES];
    int first = part * INT_LANES;
    for (int r = 0; r < 4; r++) {
        for (int l = 0; l < INT_LANES; l++) lanes[l] = from[first % 4 + l][at + first / 4 * 4 + r];
        lines[r] = int_load(lanes);
    }
}

#endif

/* Write a positive a as mantissa * 2^exponent, with the mantissa in [sqrt(1/2), sqrt(2)). */
static inline vec split_exponent(vec a, vec *exponent) {
    const int64_t root_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000;
    vec_bits shifted = bits_of(a) + (one - root_half);
    *exponent = from_bits((shifted >> 52) | 0x4330000000000000) - (4503599627370496.0 + 1023);
    return from_bits((shifted & 0x000FFFFFFFFFFFFF) + root_half);
}

#endif
