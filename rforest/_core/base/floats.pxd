"""Floats as integers in the same order, and thresholds between floats."""
from libc.float cimport DBL_MAX, FLT_MAX
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from .lanes cimport (
    float_bits, float_from_bits, fvec, int_max, int_splat, ivec, wrapping_add, wrapping_sub,
)


cdef enum:
    INFINITE_FLOAT_KEY = 0x7F800000  # NaN lies beyond it, on either side


cdef inline int32_t float_key(float x) noexcept nogil:
    """Return an integer that sorts as `x` does. Both zeros give 0.

    That is the bits of `abs(x)`, negated if `x` is negative: `bits >> 31` is then -1, and else 0.
    """
    cdef int32_t bits = 0
    memcpy(&bits, &x, sizeof(bits))
    return (bits & INT32_MAX ^ bits >> 31) - (bits >> 31)


cdef inline int32_t float_size(float x) noexcept nogil:
    """Return the key of `abs(x)`."""
    cdef int32_t bits = 0
    memcpy(&bits, &x, sizeof(bits))
    return bits & INT32_MAX


cdef inline int64_t double_bits(double x) noexcept nogil:
    cdef int64_t bits = 0
    memcpy(&bits, &x, sizeof(bits))
    return bits


cdef inline double bits_double(int64_t bits) noexcept nogil:
    cdef double x = 0
    memcpy(&x, &bits, sizeof(x))
    return x


cdef inline double power_of_two(int exponent) noexcept nogil:
    return bits_double(<int64_t>(1023 + exponent) << 52)


cdef inline int64_t double_key(double x) noexcept nogil:
    cdef int64_t bits = double_bits(x)
    return (bits & INT64_MAX ^ bits >> 63) - (bits >> 63)


cdef inline float key_float(int32_t key) noexcept nogil:
    cdef int32_t negated = wrapping_sub(0, key), bits = max(key, negated) | key & ~INT32_MAX
    cdef float x = 0
    memcpy(&x, &bits, sizeof(x))
    return x


cdef inline double key_double(int64_t key) noexcept nogil:
    cdef int64_t negated = wrapping_sub(0, key)
    return bits_double(max(key, negated) | key & ~INT64_MAX)


cdef inline float round_down(double x) noexcept nogil:
    """Return the largest float32 that is not above `x`."""
    cdef float nearest = <float>x
    return key_float(float_key(nearest) - (nearest > x))


cdef inline double last_rounding_to(float x) noexcept nogil:
    """Return the largest float64 whose cast to float32 is not above `x`."""
    if x >= FLT_MAX:
        return DBL_MAX
    cdef double halfway = (<double>x + key_float(wrapping_add(float_key(x), 1))) / 2
    return key_double(double_key(halfway) - (<float>halfway > x))


cdef inline double unit_scale(double x) noexcept nogil:
    """Return the power of two that brings a positive `x` into [1/2, 1), or as near as exists."""
    cdef int64_t exponent = 2045 - (double_bits(x) >> 52)
    return bits_double(max(exponent, 1) << 52)


cdef inline int32_t float_as_bits(float x) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &x, sizeof(bits))
    return bits


cdef inline float bits_float(int32_t bits) noexcept nogil:
    cdef float x
    memcpy(&x, &bits, sizeof(x))
    return x


cdef inline ivec float_keys(fvec values) noexcept nogil:
    """Return each lane's `float_key`."""
    cdef ivec bits = float_bits(values)
    return (bits & int_splat(INT32_MAX) ^ bits >> 31) - (bits >> 31)


cdef inline fvec keys_floats(ivec keys) noexcept nogil:
    """Return each lane's `key_float`."""
    cdef ivec negated = wrapping_sub(int_splat(0), keys)
    return float_from_bits(int_max(keys, negated) | keys & int_splat(~INT32_MAX))
