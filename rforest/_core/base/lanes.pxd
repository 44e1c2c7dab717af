"""The vector primitives. Cython sees scalars; C applies their operators lane by lane."""
from libc.stdint cimport int32_t, uint8_t


cdef extern from "lanes.h" nogil:
    ctypedef void specialised
    ctypedef double vec
    ctypedef int32_t ivec
    ctypedef struct pair:
        pass

    enum:
        LANES
        INT_LANES

    vec splat(double x)
    vec load(const double* source)
    vec load_ints(const int32_t* source)
    void store(double* target, vec a)
    vec if_greater(vec a, vec b, vec x, vec y)
    vec vmax(vec a, vec b)
    vec vmin(vec a, vec b)
    vec vabs(vec a)
    vec add_bits(vec a, vec b)
    int count_less(vec a, vec b)
    double largest(vec a)
    vec split_exponent(vec a, vec* exponent)

    ivec int_splat(int32_t x)
    ivec int_load(const int32_t* source)
    void int_store(int32_t* target, ivec a)
    ivec minus_one_if_less(ivec a, ivec b)
    ivec minus_one_if_equal(ivec a, ivec b)
    int32_t int_first(ivec a)
    ivec int_max(ivec a, ivec b)
    ivec int_min(ivec a, ivec b)
    int32_t word_at(const uint8_t* source)
    ivec int_blend(ivec mask, ivec if_set, ivec if_clear)
    ivec int_lane_numbers()
    ivec int_gather(const uint8_t* source, size_t size, const int32_t* rows)
    ivec int_pick(ivec a, const uint8_t* picks)
    unsigned int sign_bits(ivec a)
    void int_store_zipped(int32_t* target, ivec even, ivec odd)
    ivec int_load_swapped(const int32_t* line, int part)
    void int_store_halves(int32_t* lower, int32_t* upper, int part, ivec a)
    void load_across(int32_t** sources, size_t at, int part, ivec* lines)

    pair pair_of(double first, double second)
    pair pair_load(const double* source)
    pair pair_load_ints(const int32_t* source)
    void pair_store(double* target, pair a)
    pair pair_add(pair a, pair b)
    void unzip(const pair* pairs, vec* first, vec* second)


cdef enum:
    # Arrays that vectors run over have this many spare items at the end.
    PADDING = 16


cdef inline Py_ssize_t n_vectors(size_t n_items) noexcept nogil:
    return (n_items + LANES - 1) // LANES


cdef inline Py_ssize_t n_int_vectors(size_t n_items) noexcept nogil:
    return (n_items + INT_LANES - 1) // INT_LANES


cdef inline ivec minus_one_if_within(int32_t at, int32_t n_items) noexcept nogil:
    """Tell which lanes of the vector at index `at` of an array hold items, and not padding."""
    return minus_one_if_less(int_lane_numbers(), int_splat(n_items - at))


cdef inline int32_t int_largest(ivec a) noexcept nogil:
    cdef int32_t lanes[INT_LANES]
    cdef int lane
    int_store(lanes, a)
    cdef int32_t top = lanes[0]
    for lane in range(INT_LANES):
        top = max(top, lanes[lane])
    return top


cdef inline int32_t int_sum(ivec a) noexcept nogil:
    cdef int32_t lanes[INT_LANES]
    cdef int lane
    cdef int32_t total = 0
    int_store(lanes, a)
    for lane in range(INT_LANES):
        total += lanes[lane]
    return total


cdef inline vec vlog(vec x) noexcept nogil:
    """Natural logarithm of positive numbers, as 2 atanh((m - 1) / (m + 1)) of the mantissa."""
    cdef vec exponent
    cdef vec mantissa = split_exponent(x, &exponent)
    cdef vec s = (mantissa - splat(1)) / (mantissa + splat(1))
    cdef vec s2 = s * s
    cdef vec s4 = s2 * s2
    # Odd and even terms apart, which halves the chain of dependent operations.
    cdef vec odd = splat(2.0 / 19)
    cdef vec even = splat(2.0 / 17)
    cdef int term
    for term in range(4):
        odd = odd * s4 + splat(2.0 / (15 - 4 * term))
        even = even * s4 + splat(2.0 / (13 - 4 * term))
    return exponent * splat(0.6931471805599453) + s * (even + s2 * odd)
