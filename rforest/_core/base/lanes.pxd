"""The vector primitives. Cython sees scalars; C applies their operators lane by lane."""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy


cdef extern from "lanes.h" nogil:
    ctypedef void specialised
    ctypedef double vec
    ctypedef int64_t lvec
    ctypedef int32_t ivec
    ctypedef float fvec
    ctypedef struct pair:
        pass

    enum:
        LANES
        INT_LANES

    # These macros take scalars or vectors, of 32 or 64 bits, and give what the operator would.
    int64_t wrapping_add(int64_t a, int64_t b)
    int64_t wrapping_sub(int64_t a, int64_t b)
    int64_t wrapping_mul(int64_t a, int64_t b)
    int64_t wrapping_shift(int64_t a, int64_t distance)  # to the left

    vec splat(double x)
    vec load(const double* source)
    void store(double* target, vec a)
    vec if_greater(vec a, vec b, vec x, vec y)  # x if a > b, else y
    vec if_shares_bits(const uint64_t* words, uint64_t bits, vec x, vec y)  # x if words & bits
    vec vmax(vec a, vec b)  # b if either is NaN
    vec vmin(vec a, vec b)
    vec vabs(vec a)
    double largest(vec a)
    double smallest(vec a)
    unsigned int less_bits(vec a, vec b)  # bit l tells whether a < b in lane l
    # A positive a is mantissa * 2^exponent. The mantissa is returned, in [sqrt(1/2), sqrt(2)).
    vec split_exponent(vec a, vec* exponent)
    lvec bits_of(vec a)
    vec from_bits(lvec a)

    lvec long_splat(int64_t x)
    lvec long_load(const int64_t* source)
    lvec long_load_ints(const int32_t* source)
    void long_store(int64_t* target, lvec a)
    void long_store_ints(int32_t* target, lvec a)
    lvec long_lane_numbers()
    lvec long_if_equal(vec a, vec b, lvec x, lvec y)
    lvec long_if_greater(lvec a, lvec b, lvec x, lvec y)
    lvec add_unless_greater(lvec a, lvec b, lvec total, lvec x)  # total if a > b, else total + x
    int64_t long_smallest(lvec a)
    int64_t long_sum(lvec a)
    int64_t long_union(lvec a)  # of the lanes' bits
    lvec long_shift_lanes(lvec a, int distance)  # lane l is lane l - distance of a, or 0
    lvec long_shuffle(lvec a, lvec b, lvec lanes)  # the lanes of b are numbered after those of a
    lvec long_last(lvec a)  # in every lane
    # Lane l starts at byte `size * at[l]`. Lanes from `n` on may hold anything.
    lvec long_gather(const void* source, size_t size, const int32_t* at, int n)
    # Lane l is `table[at[l] & mask]`. A literal length lets a short table stay in registers.
    lvec long_look_up(const int64_t* table, int length, const int32_t* at, int32_t mask)
    void add_words(int64_t* target, const int64_t* source, int n)

    ivec int_splat(int32_t x)
    ivec int_load(const int32_t* source)
    void int_store(int32_t* target, ivec a)
    ivec int_lane_numbers()
    ivec minus_one_but_last(size_t n)  # the last n lanes are 0; this takes only a load
    ivec minus_one_if_less(ivec a, ivec b)
    ivec minus_one_if_equal(ivec a, ivec b)
    ivec int_if_greater(ivec a, ivec b, ivec x, ivec y)
    ivec int_blend(ivec mask, ivec if_set, ivec if_clear)
    ivec dot_halves(ivec a, ivec b)  # a lane is two signed 16-bit numbers
    ivec int_max(ivec a, ivec b)
    ivec int_min(ivec a, ivec b)
    int32_t int_largest(ivec a)
    int32_t int_smallest(ivec a)
    int32_t int_sum(ivec a)
    unsigned int sign_bits(ivec a)
    unsigned int greater_bits(ivec a, ivec b)
    ivec int_swap_lanes(ivec a, int bits)  # lane l is lane l ^ bits of a
    ivec int_shuffle(ivec a, ivec b, ivec lanes)
    ivec int_running_sums(ivec a)  # lane l is the sum of the lanes up to l
    ivec int_last(ivec a)
    ivec int_permute(const int32_t* table, int length, ivec at)
    ivec int_min_or_max(ivec a, ivec b, int bit)  # the maximum where the lane's number has the bit
    ivec int_gather(const void* source, size_t size, const int32_t* at)
    ivec int_gather_first(const void* source, size_t size, const int32_t* at, int n)  # lanes
    # Both put the chosen lanes first, in order. Only `int_partition` lets the others follow.
    ivec int_pack(ivec a, unsigned int chosen)
    ivec int_partition(ivec a, unsigned int chosen)
    void prepare_packing()  # a module that packs calls this when it is imported

    fvec float_splat(float x)
    fvec float_sqrt(fvec a)
    fvec to_floats(ivec a)
    ivec float_bits(fvec a)  # those of floats from 0 up are in the floats' order
    fvec float_from_bits(ivec a)

    pair pair_of(double first, double second)
    pair pair_load(const double* source)
    void pair_store(double* target, pair a)
    pair pair_add(pair a, pair b)

    int32_t word_at(const uint8_t* source)
    int bit_length(uint64_t x)
    int count_bits(uint64_t x)
    int lowest_bit(uint64_t x)
    void prefetch(const void* address)


cdef enum:
    # Arrays that vectors run over have this many spare items at the end: two of the widest vectors.
    PADDING = 32


cdef inline Py_ssize_t n_vectors(size_t n_items) noexcept nogil:
    return (n_items + LANES - 1) // LANES


cdef inline Py_ssize_t n_int_vectors(size_t n_items) noexcept nogil:
    return (n_items + INT_LANES - 1) // INT_LANES


cdef inline ivec minus_one_if_within(int32_t at, int32_t n_items) noexcept nogil:
    """Tell which lanes of the vector at index `at` of an array hold items, and not padding."""
    return minus_one_if_less(int_lane_numbers(), int_splat(n_items - at))


cdef inline int32_t int_first(ivec a) noexcept nogil:
    cdef int32_t lanes[INT_LANES]
    int_store(lanes, a)
    return lanes[0]


cdef inline float float_first(fvec a) noexcept nogil:
    cdef float lanes[INT_LANES]
    memcpy(lanes, &a, sizeof(a))
    return lanes[0]


cdef inline lvec first_lanes(lvec a, int64_t n) noexcept nogil:
    """Set all but the first `n` lanes to 0."""
    return long_if_greater(long_splat(n), long_lane_numbers(), a, long_splat(0))


cdef inline specialised store_in_pairs(int64_t* target, lvec a, lvec b) noexcept nogil:
    """Store each lane of `a`, followed by that of `b`."""
    cdef lvec lanes = long_lane_numbers()
    cdef lvec zipped = (lanes >> 1) + (lanes & long_splat(1)) * long_splat(LANES)
    long_store(target, long_shuffle(a, b, zipped))
    long_store(target + LANES, long_shuffle(a, b, zipped + long_splat((LANES + 1) // 2)))


cdef inline fvec add_swapped(fvec a, int bits) noexcept nogil:
    return a + float_from_bits(int_swap_lanes(float_bits(a), bits)) if bits < INT_LANES else a


cdef inline float float_sum(fvec a) noexcept nogil:
    """Its rounding depends on the number of lanes."""
    return float_first(add_swapped(add_swapped(add_swapped(add_swapped(a, 1), 2), 4), 8))


cdef inline lvec running_sums(lvec a) noexcept nogil:
    """Add to each lane all lanes before it."""
    if LANES > 1:
        a += long_shift_lanes(a, 1)
    if LANES > 2:
        a += long_shift_lanes(a, 2)
    if LANES > 4:
        a += long_shift_lanes(a, 4)
    return a
