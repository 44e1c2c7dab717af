/* Vector primitives. The width never changes a result.
 *
 *   vec    LANES doubles
 *   lvec   LANES 64-bit integers
 *   ivec   INT_LANES 32-bit integers
 *   fvec   INT_LANES floats
 *   pair   two doubles
 *
 * Each primitive has a portable form, in the compiler's vector extensions or in plain C. Beside it
 * stand the instructions that compilers do not find by themselves. lanes.pxd says what each does.
 */
#ifndef RFOREST_LANES_H
#define RFOREST_LANES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if !defined(__GNUC__) || defined(RFOREST_ONE_LANE)
#define LANES 1
#elif (defined(_WIN32) || defined(__CYGWIN__)) && !defined(__clang__)
#define LANES 2 /* GCC does not align Windows' stack for wider vectors */
#elif defined(__AVX512BW__) && defined(__AVX512DQ__)
#define LANES 8
#define USE_AVX512
#define USE_AVX2
#elif defined(__AVX2__)
#define LANES 4
#define USE_AVX2
#else
#define LANES 2
#if defined(__aarch64__)
#define USE_NEON
#endif
#endif

#if defined(USE_AVX2)
#include <immintrin.h>
#elif defined(USE_NEON)
#include <arm_neon.h>
#elif LANES == 2 && defined(__SSE2__)
#include <emmintrin.h>
#endif

#if defined(__GNUC__)
/* The return type of a procedure that is compiled anew at each call, for its literal arguments. */
#define specialised __attribute__((always_inline)) void
#define PRIMITIVE static inline __attribute__((always_inline))
#else
#define specialised void
#define PRIMITIVE static inline
#endif

/* Arithmetic that wraps around, for scalars and for vectors, in the width of the plain operator.
 *
 * Builds with vectors have -fwrapv, since their spare lanes compute on any bits. One lane has none
 * to spare, and serves compilers that lack the flag.
 */

#if LANES > 1
#define WRAPPING(a, op, b) ((a) op (b))
#else
#define WRAPPING(a, op, b) _Generic((a) op (b), \
    int32_t: (int32_t)((uint32_t)(a) op (uint32_t)(b)), \
    default: (int64_t)((uint64_t)(a) op (uint64_t)(b)))
#endif
#define wrapping_add(a, b) WRAPPING(a, +, b)
#define wrapping_sub(a, b) WRAPPING(a, -, b)
#define wrapping_mul(a, b) WRAPPING(a, *, b)
#define wrapping_shift(a, distance) WRAPPING(a, <<, distance)

/* Types, and lane-wise operations */

#if LANES > 1

#define INT_LANES (2 * LANES)
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(4), may_alias))
#define LANE(a, l) (a)[l]
#define SELECT(condition, x, y) (((condition) & (x)) | (~(condition) & (y)))

typedef double vec VECTOR(8 * LANES);
typedef int64_t lvec VECTOR(8 * LANES);
typedef int32_t ivec VECTOR(8 * LANES);
typedef float fvec VECTOR(8 * LANES);
typedef double pair VECTOR(16);

PRIMITIVE lvec bits_of(vec a) { return (lvec)a; }
PRIMITIVE vec from_bits(lvec a) { return (vec)a; }
PRIMITIVE ivec float_bits(fvec a) { return (ivec)a; }
PRIMITIVE fvec float_from_bits(ivec a) { return (fvec)a; }
PRIMITIVE fvec to_floats(ivec a) { return __builtin_convertvector(a, fvec); }
PRIMITIVE ivec minus_one_if_less(ivec a, ivec b) { return a < b; }
PRIMITIVE ivec minus_one_if_equal(ivec a, ivec b) { return a == b; }
PRIMITIVE pair pair_of(double a, double b) { return (pair){a, b}; }
PRIMITIVE pair pair_add(pair a, pair b) { return a + b; }

#else

#define INT_LANES 1
#define LANE(a, l) (&(a))[l]
#define SELECT(condition, x, y) ((condition) ? (x) : (y))

typedef double vec;
typedef int64_t lvec;
typedef int32_t ivec;
typedef float fvec;
typedef struct { double first, second; } pair;

PRIMITIVE lvec bits_of(vec a) { lvec b; memcpy(&b, &a, 8); return b; }
PRIMITIVE vec from_bits(lvec a) { vec b; memcpy(&b, &a, 8); return b; }
PRIMITIVE ivec float_bits(fvec a) { ivec b; memcpy(&b, &a, 4); return b; }
PRIMITIVE fvec float_from_bits(ivec a) { fvec b; memcpy(&b, &a, 4); return b; }
PRIMITIVE fvec to_floats(ivec a) { return (float)a; }
PRIMITIVE ivec minus_one_if_less(ivec a, ivec b) { return -(a < b); }
PRIMITIVE ivec minus_one_if_equal(ivec a, ivec b) { return -(a == b); }
PRIMITIVE pair pair_of(double a, double b) { pair p = {a, b}; return p; }
PRIMITIVE pair pair_add(pair a, pair b) { return pair_of(a.first + b.first, a.second + b.second); }

#endif

PRIMITIVE vec splat(double x) { vec zero = {0}; return x - zero; }
PRIMITIVE lvec long_splat(int64_t x) { lvec zero = {0}; return x + zero; }
PRIMITIVE ivec int_splat(int32_t x) { ivec zero = {0}; return x + zero; }
PRIMITIVE fvec float_splat(float x) { fvec zero = {0}; return x - zero; }
PRIMITIVE vec load(const double *from) { return *(const vec *)from; }
PRIMITIVE lvec long_load(const int64_t *from) { return *(const lvec *)from; }
PRIMITIVE ivec int_load(const int32_t *from) { return *(const ivec *)from; }
PRIMITIVE pair pair_load(const double *from) { return *(const pair *)from; }
PRIMITIVE void store(double *to, vec a) { *(vec *)to = a; }
PRIMITIVE void long_store(int64_t *to, lvec a) { *(lvec *)to = a; }
PRIMITIVE void int_store(int32_t *to, ivec a) { *(ivec *)to = a; }
PRIMITIVE void pair_store(double *to, pair a) { *(pair *)to = a; }
PRIMITIVE vec vabs(vec a) { return from_bits(bits_of(a) & INT64_MAX); }

PRIMITIVE ivec int_lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return int_load(numbers);
}
PRIMITIVE ivec minus_one_but_last(size_t n) {
    static const _Alignas(64) int32_t step[32] = {-1, -1, -1, -1, -1, -1, -1, -1
#if INT_LANES > 8
        , -1, -1, -1, -1, -1, -1, -1, -1
#endif
    };
    return int_load(step + (INT_LANES < 8 ? 8 - INT_LANES : 0) + n);
}
PRIMITIVE lvec long_lane_numbers(void) {
    static const int64_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return long_load(numbers);
}

#if defined(USE_AVX512)

#define BITS(a) ((__m512i)(a))
PRIMITIVE vec if_greater(vec a, vec b, vec x, vec y) {
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_GT_OQ), y, x);
}
PRIMITIVE lvec long_if_equal(vec a, vec b, lvec x, lvec y) {
    return (lvec)_mm512_mask_blend_epi64(_mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ), BITS(y), BITS(x));
}
PRIMITIVE lvec long_if_greater(lvec a, lvec b, lvec x, lvec y) {
    return (lvec)_mm512_mask_blend_epi64(
        _mm512_cmpgt_epi64_mask(BITS(a), BITS(b)), BITS(y), BITS(x));
}
PRIMITIVE lvec add_unless_greater(lvec a, lvec b, lvec total, lvec x) {
    return (lvec)_mm512_mask_add_epi64(
        BITS(total), _mm512_cmple_epi64_mask(BITS(a), BITS(b)), BITS(total), BITS(x));
}
PRIMITIVE ivec int_if_greater(ivec a, ivec b, ivec x, ivec y) {
    return (ivec)_mm512_mask_blend_epi32(
        _mm512_cmpgt_epi32_mask(BITS(a), BITS(b)), BITS(y), BITS(x));
}
PRIMITIVE vec vmax(vec a, vec b) { return _mm512_max_pd(a, b); }
PRIMITIVE vec vmin(vec a, vec b) { return _mm512_min_pd(a, b); }
PRIMITIVE lvec long_min(lvec a, lvec b) { return (lvec)_mm512_min_epi64(BITS(a), BITS(b)); }
PRIMITIVE ivec int_max(ivec a, ivec b) { return (ivec)_mm512_max_epi32(BITS(a), BITS(b)); }
PRIMITIVE ivec int_min(ivec a, ivec b) { return (ivec)_mm512_min_epi32(BITS(a), BITS(b)); }
PRIMITIVE lvec long_load_ints(const int32_t *from) {
    return (lvec)_mm512_cvtepi32_epi64(_mm256_loadu_si256((const __m256i *)from));
}
/* Left to widen a mask itself, GCC 12 may spill its 16 bits and then reload 32. */
PRIMITIVE unsigned mask_bits(__mmask16 mask) {
    unsigned bits;
    __asm__("kmovw %1, %0" : "=r"(bits) : "k"(mask));
    return bits;
}
PRIMITIVE unsigned sign_bits(ivec a) { return mask_bits(_mm512_movepi32_mask(BITS(a))); }
PRIMITIVE unsigned greater_bits(ivec a, ivec b) {
    return mask_bits(_mm512_cmpgt_epi32_mask(BITS(a), BITS(b)));
}
PRIMITIVE unsigned less_bits(vec a, vec b) {
    unsigned bits;
    __asm__("kmovb %1, %0" : "=r"(bits) : "k"(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)));
    return bits;
}

#else

PRIMITIVE lvec long_if_equal(vec a, vec b, lvec x, lvec y) { return SELECT((lvec)(a == b), x, y); }
PRIMITIVE lvec long_if_greater(lvec a, lvec b, lvec x, lvec y) {
    return SELECT((lvec)(a > b), x, y);
}
PRIMITIVE lvec add_unless_greater(lvec a, lvec b, lvec total, lvec x) {
    return wrapping_add(total, long_if_greater(a, b, long_splat(0), x));
}
PRIMITIVE ivec int_if_greater(ivec a, ivec b, ivec x, ivec y) { return SELECT(a > b, x, y); }
PRIMITIVE lvec long_min(lvec a, lvec b) { return long_if_greater(a, b, b, a); }

#if defined(USE_AVX2)

#define BITS(a) ((__m256i)(a))
PRIMITIVE vec if_greater(vec a, vec b, vec x, vec y) {
    return _mm256_blendv_pd(y, x, (__m256d)(a > b));
}
PRIMITIVE vec vmax(vec a, vec b) { return _mm256_max_pd(a, b); }
PRIMITIVE vec vmin(vec a, vec b) { return _mm256_min_pd(a, b); }
PRIMITIVE ivec int_max(ivec a, ivec b) { return (ivec)_mm256_max_epi32(BITS(a), BITS(b)); }
PRIMITIVE ivec int_min(ivec a, ivec b) { return (ivec)_mm256_min_epi32(BITS(a), BITS(b)); }
PRIMITIVE lvec long_load_ints(const int32_t *from) {
    return (lvec)_mm256_cvtepi32_epi64(_mm_loadu_si128((const __m128i *)from));
}
PRIMITIVE unsigned sign_bits(ivec a) { return _mm256_movemask_ps((__m256)a); }
PRIMITIVE unsigned less_bits(vec a, vec b) { return _mm256_movemask_pd((__m256d)(a < b)); }

#else

PRIMITIVE vec if_greater(vec a, vec b, vec x, vec y) {
    return from_bits(SELECT((lvec)(a > b), bits_of(x), bits_of(y)));
}
PRIMITIVE vec vmax(vec a, vec b) { return if_greater(a, b, a, b); }
PRIMITIVE vec vmin(vec a, vec b) { return if_greater(b, a, a, b); }
PRIMITIVE unsigned less_bits(vec a, vec b) {
    unsigned bits = 0;
    for (int l = 0; l < LANES; l++) bits |= (unsigned)(LANE(a, l) < LANE(b, l)) << l;
    return bits;
}

#if defined(USE_NEON)
PRIMITIVE ivec int_max(ivec a, ivec b) { return (ivec)vmaxq_s32((int32x4_t)a, (int32x4_t)b); }
PRIMITIVE ivec int_min(ivec a, ivec b) { return (ivec)vminq_s32((int32x4_t)a, (int32x4_t)b); }
PRIMITIVE lvec long_load_ints(const int32_t *from) { return (lvec)vmovl_s32(vld1_s32(from)); }
PRIMITIVE unsigned sign_bits(ivec a) {
    return vaddvq_s32((int32x4_t)((a >> 31) & (ivec){1, 2, 4, 8}));
}
#else
PRIMITIVE ivec int_max(ivec a, ivec b) { return int_if_greater(a, b, a, b); }
PRIMITIVE ivec int_min(ivec a, ivec b) { return int_if_greater(a, b, b, a); }
PRIMITIVE lvec long_load_ints(const int32_t *from) {
    lvec a = {0};
    for (int l = 0; l < LANES; l++) LANE(a, l) = from[l];
    return a;
}
PRIMITIVE unsigned sign_bits(ivec a) {
    unsigned bits = 0;
    for (int l = 0; l < INT_LANES; l++) bits |= (unsigned)(LANE(a, l) < 0) << l;
    return bits;
}
#endif

#endif

PRIMITIVE unsigned greater_bits(ivec a, ivec b) { return sign_bits(minus_one_if_less(b, a)); }

#endif

PRIMITIVE ivec int_blend(ivec mask, ivec x, ivec y) { return (mask & x) | (~mask & y); }

PRIMITIVE fvec float_sqrt(fvec a) {
#if defined(USE_AVX512)
    return _mm512_sqrt_ps(a);
#elif defined(USE_AVX2)
    return _mm256_sqrt_ps(a);
#else
    for (int l = 0; l < INT_LANES; l++) LANE(a, l) = sqrtf(LANE(a, l));
    return a;
#endif
}

PRIMITIVE ivec dot_halves(ivec a, ivec b) {
#if defined(USE_AVX512)
    return (ivec)_mm512_madd_epi16(BITS(a), BITS(b));
#elif defined(USE_AVX2)
    return (ivec)_mm256_madd_epi16(BITS(a), BITS(b));
#elif LANES == 2 && defined(__SSE2__)
    return (ivec)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    ivec low_a = wrapping_shift(a, 16) >> 16, low_b = wrapping_shift(b, 16) >> 16;
    return wrapping_add((a >> 16) * (b >> 16), low_a * low_b);
#endif
}

PRIMITIVE vec if_shares_bits(const uint64_t *words, uint64_t bits, vec x, vec y) {
    lvec given = long_load((const int64_t *)words), wanted = long_splat((int64_t)bits);
#if defined(USE_AVX512)
    return _mm512_mask_blend_pd(_mm512_test_epi64_mask(BITS(given), BITS(wanted)), y, x);
#elif defined(USE_AVX2)
    return _mm256_blendv_pd(x, y, (__m256d)((given & wanted) == 0));
#elif LANES == 2 && !defined(USE_NEON)
    ivec is_zero = (ivec)(given & wanted) == 0; /* SSE2 compares only 32 bits at a time */
    is_zero &= (ivec){is_zero[1], is_zero[0], is_zero[3], is_zero[2]};
    return from_bits(SELECT((lvec)is_zero, bits_of(y), bits_of(x)));
#else
    return from_bits(SELECT((given & wanted) == 0, bits_of(y), bits_of(x)));
#endif
}

PRIMITIVE vec split_exponent(vec a, vec *exponent) {
    const int64_t root_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000;
    lvec shifted = wrapping_add(bits_of(a), one - root_half);
    *exponent = from_bits((shifted >> 52) | 0x4330000000000000) - (4503599627370496.0 + 1023);
    return from_bits((shifted & 0x000FFFFFFFFFFFFF) + root_half);
}

PRIMITIVE void add_words(int64_t *to, const int64_t *from, int n) {
#if LANES > 1
    typedef int64_t two_words VECTOR(16);
    typedef int64_t four_words VECTOR(32);
    for (; n >= 4; n -= 4, to += 4, from += 4) *(four_words *)to += *(const four_words *)from;
    if (n & 2) *(two_words *)to += *(const two_words *)from;
    if (n & 1) to[n - 1] += from[n - 1];
#else
    for (int j = 0; j < n; j++) to[j] = wrapping_add(to[j], from[j]);
#endif
}

/* Bits of a scalar */

#if defined(__GNUC__)
PRIMITIVE int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }
PRIMITIVE int count_bits(uint64_t x) { return __builtin_popcountll(x); }
PRIMITIVE int lowest_bit(uint64_t x) { return __builtin_ctzll(x); }
PRIMITIVE void prefetch(const void *address) { __builtin_prefetch(address); }
#else
PRIMITIVE int bit_length(uint64_t x) { int n = 0; for (; x; x >>= 1) n++; return n; }
PRIMITIVE int count_bits(uint64_t x) { int n = 0; for (; x; x &= x - 1) n++; return n; }
PRIMITIVE int lowest_bit(uint64_t x) { return bit_length(x & (0 - x)) - 1; }
PRIMITIVE void prefetch(const void *address) { (void)address; }
#endif

/* Moves between lanes. With literal arguments, each is one shuffle. */

#if LANES > 1 && !defined(__clang__)
PRIMITIVE ivec int_shuffle(ivec a, ivec b, ivec lanes) { return __builtin_shuffle(a, b, lanes); }
PRIMITIVE lvec long_shuffle(lvec a, lvec b, lvec lanes) { return __builtin_shuffle(a, b, lanes); }
#elif defined(USE_AVX512) /* Clang finds a shuffle in the loop below only for fewer lanes */
PRIMITIVE ivec int_shuffle(ivec a, ivec b, ivec lanes) {
    return (ivec)_mm512_permutex2var_epi32(BITS(a), BITS(lanes), BITS(b));
}
PRIMITIVE lvec long_shuffle(lvec a, lvec b, lvec lanes) {
    return (lvec)_mm512_permutex2var_epi64(BITS(a), BITS(lanes), BITS(b));
}
#else
#define SHUFFLE(n) \
    for (int l = 0; l < n; l++) { \
        int from = (int)LANE(lanes, l); \
        LANE(lanes, l) = from < n ? LANE(a, from % n) : LANE(b, from % n); \
    } \
    return lanes;
PRIMITIVE ivec int_shuffle(ivec a, ivec b, ivec lanes) { SHUFFLE(INT_LANES) }
PRIMITIVE lvec long_shuffle(lvec a, lvec b, lvec lanes) { SHUFFLE(LANES) }
#endif

PRIMITIVE ivec int_swap_lanes(ivec a, int bits) {
    return int_shuffle(a, a, int_lane_numbers() ^ bits);
}
PRIMITIVE lvec long_swap_lanes(lvec a, int bits) {
    return long_shuffle(a, a, long_lane_numbers() ^ bits);
}
PRIMITIVE ivec int_min_or_max(ivec a, ivec b, int bit) {
#if defined(USE_AVX512)
    __mmask16 upper = bit == 1 ? 0xAAAA : bit == 2 ? 0xCCCC : bit == 4 ? 0xF0F0 : 0xFF00;
    return (ivec)_mm512_mask_max_epi32(BITS(int_min(a, b)), upper, BITS(a), BITS(b));
#else
    ivec lanes = int_lane_numbers();
    return int_shuffle(int_min(a, b), int_max(a, b), lanes + (lanes & bit) / bit * INT_LANES);
#endif
}
PRIMITIVE lvec long_shift_lanes(lvec a, int distance) {
    return long_shuffle(long_splat(0), a, long_lane_numbers() + (LANES - distance));
}
PRIMITIVE ivec int_shift_lanes(ivec a, int distance) {
    return int_shuffle(int_splat(0), a, int_lane_numbers() + (INT_LANES - distance));
}
PRIMITIVE ivec int_running_sums(ivec a) {
#if defined(USE_AVX2) && !defined(USE_AVX512) /* moves within a half of the vector cost less */
    a += (ivec)_mm256_slli_si256(BITS(a), 4);
    a += (ivec)_mm256_slli_si256(BITS(a), 8);
    __m256i ends = _mm256_shuffle_epi32(BITS(a), 0xFF);
    return a + (ivec)_mm256_permute2x128_si256(ends, ends, 0x08);
#else
    if (INT_LANES > 1) a += int_shift_lanes(a, 1);
    if (INT_LANES > 2) a += int_shift_lanes(a, 2);
    if (INT_LANES > 4) a += int_shift_lanes(a, 4);
    if (INT_LANES > 8) a += int_shift_lanes(a, 8);
    return a;
#endif
}
PRIMITIVE ivec int_last(ivec a) { return int_shuffle(a, a, int_splat(INT_LANES - 1)); }
PRIMITIVE lvec long_last(lvec a) { return long_shuffle(a, a, long_splat(LANES - 1)); }

/* Reductions over lanes */

#define REDUCE(swap, n, step) \
    if (n > 8) { b = swap(a, 8); a = step; } \
    if (n > 4) { b = swap(a, 4); a = step; } \
    if (n > 2) { b = swap(a, 2); a = step; } \
    if (n > 1) { b = swap(a, 1); a = step; } \
    return LANE(a, 0);
PRIMITIVE vec swap_lanes(vec a, int bits) { return from_bits(long_swap_lanes(bits_of(a), bits)); }
PRIMITIVE double largest(vec a) { vec b; REDUCE(swap_lanes, LANES, vmax(a, b)) }
PRIMITIVE double smallest(vec a) { vec b; REDUCE(swap_lanes, LANES, vmin(a, b)) }
PRIMITIVE int64_t long_smallest(lvec a) { lvec b; REDUCE(long_swap_lanes, LANES, long_min(a, b)) }
PRIMITIVE int64_t long_sum(lvec a) { lvec b; REDUCE(long_swap_lanes, LANES, a + b) }
PRIMITIVE int64_t long_union(lvec a) { lvec b; REDUCE(long_swap_lanes, LANES, a | b) }
PRIMITIVE int32_t int_largest(ivec a) { ivec b; REDUCE(int_swap_lanes, INT_LANES, int_max(a, b)) }
PRIMITIVE int32_t int_smallest(ivec a) { ivec b; REDUCE(int_swap_lanes, INT_LANES, int_min(a, b)) }
PRIMITIVE int32_t int_sum(ivec a) { ivec b; REDUCE(int_swap_lanes, INT_LANES, a + b) }

/* Gathers. The gather instructions are slower than these on many processors. */

PRIMITIVE int32_t word_at(const uint8_t *from) { int32_t x; memcpy(&x, from, 4); return x; }
PRIMITIVE int64_t long_at(const uint8_t *from) { int64_t x; memcpy(&x, from, 8); return x; }
#define ITEM(l) ((const uint8_t *)from + size * (uint32_t)at[l])

#if defined(USE_AVX2)

PRIMITIVE __m256i two_ints(const void *from, size_t size, const int32_t *at) {
    return _mm256_blend_epi32(
        _mm256_set1_epi32(word_at(ITEM(0))), _mm256_set1_epi32(word_at(ITEM(1))), 0xAA);
}
PRIMITIVE __m256i four_ints(const void *from, size_t size, const int32_t *at, int n) {
    __m256i lower = two_ints(from, size, at);
    return n <= 2 ? lower : _mm256_blend_epi32(lower, two_ints(from, size, at + 2), 0xCC);
}
PRIMITIVE __m256i eight_ints(const void *from, size_t size, const int32_t *at, int n) {
    __m256i lower = four_ints(from, size, at, n);
    return n <= 4 ? lower : _mm256_blend_epi32(lower, four_ints(from, size, at + 4, 4), 0xF0);
}
PRIMITIVE __m256i two_longs(const void *from, size_t size, const int32_t *at) {
    return _mm256_blend_epi32(
        _mm256_set1_epi64x(long_at(ITEM(0))), _mm256_set1_epi64x(long_at(ITEM(1))), 0xCC);
}
PRIMITIVE __m256i four_longs(const void *from, size_t size, const int32_t *at, int n) {
    __m256i lower = two_longs(from, size, at);
    return n <= 2 ? lower : _mm256_blend_epi32(lower, two_longs(from, size, at + 2), 0xF0);
}

#if defined(USE_AVX512)
PRIMITIVE ivec int_gather_first(const void *from, size_t size, const int32_t *at, int n) {
    __m512i lower = _mm512_castsi256_si512(eight_ints(from, size, at, n));
    return (ivec)(n <= 8 ? lower : _mm512_inserti64x4(lower, eight_ints(from, size, at + 8, 8), 1));
}
PRIMITIVE lvec long_gather(const void *from, size_t size, const int32_t *at, int n) {
    __m512i lower = _mm512_castsi256_si512(four_longs(from, size, at, n));
    return (lvec)(n <= 4 ? lower : _mm512_inserti64x4(lower, four_longs(from, size, at + 4, 4), 1));
}
#else
PRIMITIVE ivec int_gather_first(const void *from, size_t size, const int32_t *at, int n) {
    return (ivec)eight_ints(from, size, at, n);
}
PRIMITIVE lvec long_gather(const void *from, size_t size, const int32_t *at, int n) {
    return (lvec)four_longs(from, size, at, n);
}
#endif

#else

PRIMITIVE ivec int_gather_first(const void *from, size_t size, const int32_t *at, int n) {
    ivec a = {0};
    for (int l = 0; l < INT_LANES && l < n; l++) LANE(a, l) = word_at(ITEM(l));
    return a;
}
PRIMITIVE lvec long_gather(const void *from, size_t size, const int32_t *at, int n) {
    lvec a = {0};
    for (int l = 0; l < LANES && l < n; l++) LANE(a, l) = long_at(ITEM(l));
    return a;
}

#endif

PRIMITIVE ivec int_gather(const void *from, size_t size, const int32_t *at) {
    return int_gather_first(from, size, at, INT_LANES);
}

#if defined(USE_AVX512)
PRIMITIVE __m512i one_of_16(const int64_t *table, __m512i at) {
    return _mm512_permutex2var_epi64(BITS(long_load(table)), at, BITS(long_load(table + 8)));
}
PRIMITIVE __m512i one_of_32(const int64_t *table, __m512i at) {
    __mmask8 upper = _mm512_test_epi64_mask(at, _mm512_set1_epi64(16));
    return _mm512_mask_blend_epi64(upper, one_of_16(table, at), one_of_16(table + 16, at));
}
#endif
PRIMITIVE lvec long_look_up(const int64_t *table, int length, const int32_t *at, int32_t mask) {
    int32_t places[LANES];
#if defined(USE_AVX512)
    __m512i lanes = BITS(long_load_ints(at)); /* the permutations ignore the higher bits */
    if (length <= 16) return (lvec)one_of_16(table, lanes);
    if (length <= 32) return (lvec)one_of_32(table, lanes);
    if (length <= 64) {
        __mmask8 upper = _mm512_test_epi64_mask(lanes, _mm512_set1_epi64(32));
        __m512i rest = length <= 48 ? one_of_16(table + 32, lanes) : one_of_32(table + 32, lanes);
        return (lvec)_mm512_mask_blend_epi64(upper, one_of_32(table, lanes), rest);
    }
#endif
    (void)length;
    for (int l = 0; l < LANES; l++) places[l] = at[l] & mask;
    return long_gather(table, sizeof(int64_t), places, LANES);
}

/* A table of up to MAX_PERMUTED integers is looked up in registers. */
PRIMITIVE ivec int_permute(const int32_t *table, int length, ivec at) {
#if defined(USE_AVX512)
#define MAX_PERMUTED 256
#define OF_32(i) \
    _mm512_permutex2var_epi32(BITS(int_load(table + i)), BITS(at), BITS(int_load(table + i + 16)))
#define EITHER(bit, a, b) \
    _mm512_mask_blend_epi32(_mm512_test_epi32_mask(BITS(at), BITS(int_splat(bit))), a, b)
#define OF_64(i) EITHER(32, OF_32(i), OF_32(i + 32))
#define OF_128(i) EITHER(64, OF_64(i), OF_64(i + 64))
    if (length <= 16) return (ivec)_mm512_permutexvar_epi32(BITS(at), BITS(int_load(table)));
    if (length <= 32) return (ivec)OF_32(0);
    if (length <= 64) return (ivec)OF_64(0);
    if (length <= 128) return (ivec)OF_128(0);
    if (length <= 256) return (ivec)EITHER(128, OF_128(0), OF_128(128));
    return (ivec)_mm512_i32gather_epi32(BITS(at), table, 4);
#elif defined(USE_AVX2)
#define MAX_PERMUTED 16
#define OF_8(i) ((ivec)_mm256_permutevar8x32_epi32(BITS(int_load(table + i)), BITS(at)))
    if (length <= 8) return OF_8(0);
    if (length <= 16) return int_if_greater(at, int_splat(7), OF_8(8), OF_8(0));
    return (ivec)_mm256_i32gather_epi32(table, BITS(at), 4);
#else
#define MAX_PERMUTED 1
    if (length == 1) return int_splat(table[0]);
    for (int l = 0; l < INT_LANES; l++) LANE(at, l) = table[LANE(at, l)];
    return at;
#endif
}
PRIMITIVE void long_store_ints(int32_t *to, lvec a) {
#if defined(USE_AVX512)
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtepi64_epi32(BITS(a)));
#elif defined(USE_AVX2)
    __m256i low_halves = _mm256_permutevar8x32_epi32(BITS(a), BITS(int_lane_numbers() * 2));
    _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(low_halves));
#else
    for (int l = 0; l < LANES; l++) to[l] = (int32_t)LANE(a, l);
#endif
}

/* Packing chosen lanes together */

#if defined(USE_AVX512)

PRIMITIVE void prepare_packing(void) {}
PRIMITIVE ivec int_pack(ivec a, unsigned chosen) {
    return (ivec)_mm512_mask_compress_epi32(BITS(a), (__mmask16)chosen, BITS(a));
}
PRIMITIVE ivec int_partition(ivec a, unsigned chosen) {
    __mmask16 rest = (__mmask16)(0xFFFFu << count_bits(chosen));
    return (ivec)_mm512_mask_expand_epi32(
        BITS(int_pack(a, chosen)), rest, BITS(int_pack(a, ~chosen)));
}

#else

/* For each set of lanes, as bits: its lanes in order, and then the others. */
typedef uint8_t lane_order[INT_LANES];
static inline lane_order *lane_orders(void) {
    static lane_order orders[1 << INT_LANES];
    return orders;
}
static inline void prepare_packing(void) {
    for (unsigned chosen = 0; chosen < 1u << INT_LANES; chosen++) {
        int next[2] = {count_bits(chosen), 0};
        for (int l = 0; l < INT_LANES; l++) lane_orders()[chosen][next[chosen >> l & 1]++] = l;
    }
}
PRIMITIVE ivec int_partition(ivec a, unsigned chosen) {
    const uint8_t *order = lane_orders()[chosen];
#if defined(USE_AVX2)
    __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)order));
    return (ivec)_mm256_permutevar8x32_epi32(BITS(a), lanes);
#elif defined(USE_NEON)
    uint16x8_t lanes = vmovl_u8(vcreate_u8((uint32_t)word_at(order)));
    uint32x4_t bytes = vmovl_u16(vget_low_u16(lanes)) * 0x04040404 + 0x03020100;
    return (ivec)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)bytes);
#else
    ivec packed = a;
    for (int l = 0; l < INT_LANES; l++) LANE(packed, l) = LANE(a, order[l]);
    return packed;
#endif
}
PRIMITIVE ivec int_pack(ivec a, unsigned chosen) { return int_partition(a, chosen); }

#endif

#endif
