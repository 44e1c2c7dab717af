"""The vector primitives. Cython sees scalars; C applies their operators lane by lane."""
from libc.stdint cimport int32_t


cdef extern from "lanes.h" nogil:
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
    int part_four(
        const int32_t* rows, const int32_t* keys, int32_t cut, int32_t* left, int32_t* right
    )

    pair pair_of(double first, double second)
    pair pair_load(const double* source)
    void pair_store(double* target, pair a)
    pair pair_add(pair a, pair b)
    void unzip(const pair* pairs, vec* first, vec* second)


cdef enum:
    # Arrays that vectors run over have this many spare items at the end.
    PADDING = 16


cdef inline Py_ssize_t n_vectors(size_t n_items) noexcept nogil:
    return (n_items + LANES - 1) // LANES


cdef inline int32_t int_largest(ivec a) noexcept nogil:
    cdef int32_t lanes[INT_LANES]
    cdef int lane
    int_store(lanes, a)
    cdef int32_t top = lanes[0]
    for lane in range(INT_LANES):
        top = max(top, lanes[lane])
    return top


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
