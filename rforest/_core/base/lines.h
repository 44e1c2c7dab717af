/* Moves between lanes for the batched search. */
#if LANES <= 4
static inline int32_t int_first(ivec a) { return LANE(a, 0); }
static inline vec add_bits(vec a, vec b) { return from_bits(bits_of(a) + bits_of(b)); }
static inline pair pair_load_ints(const int32_t *from) { return pair_of(from[0], from[1]); }
static inline void unzip(const pair *p, vec *first, vec *second) {
    for (int l = 0; l < LANES; l++) {
        LANE(*first, l) = ((const double *)(p + l))[0];
        LANE(*second, l) = ((const double *)(p + l))[1];
    }
}
#if LANES == 4

static inline ivec int_pick(ivec a, const uint8_t *picks) {
    __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)picks));
    return (ivec)_mm256_permutevar8x32_epi32((__m256i)a, lanes);
}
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

static inline ivec int_pick(ivec a, const uint8_t *picks) {
    int32_t given[INT_LANES], lanes[INT_LANES];
    int_store(given, a);
    for (int l = 0; l < INT_LANES; l++) lanes[l] = given[picks[l]];
    return int_load(lanes);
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

#endif
