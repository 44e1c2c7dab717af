"""Monotonic constraints, which keep each node's value within a range."""
from libc.math cimport INFINITY


cdef struct Range:
    double lower
    double upper


cdef inline Range any_value() noexcept nogil:
    return Range(-INFINITY, INFINITY)


cdef inline double clip(Range allowed, double value) noexcept nogil:
    return min(max(value, allowed.lower), allowed.upper)


cdef inline void divide_range(
    int direction, double left_value, double right_value, Range* left, Range* right
) noexcept nogil:
    """Both start as the parent's. Keep all values below one child under those below the other."""
    cdef double middle = clip(left[0], left_value / 2 + right_value / 2)
    (left if direction > 0 else right).upper = middle
    (right if direction > 0 else left).lower = middle
