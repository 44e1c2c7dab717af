"""The loops of row sampling that NumPy would run slowly or while holding the GIL."""
import numpy as np

from libc.stdint cimport int32_t


def count_draws(const int32_t[::1] draws, Py_ssize_t n):
    """Return how often each of `range(n)` was drawn, as float64."""
    result = np.zeros(n)
    cdef double[::1] counts = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(draws.shape[0]):
            counts[draws[i]] += 1
    return result


def invert_cdf(const double[::1] cdf, const int32_t[::1] guide, const double[::1] uniforms):
    """Return `cdf.searchsorted(uniforms, "right")` in constant expected time for each.

    `guide[k]` is the answer for `k / len(guide)`, and that length is a power of two.
    """
    result = np.empty(uniforms.shape[0], np.int32)
    cdef int32_t[::1] draws = result
    cdef Py_ssize_t i
    cdef int32_t at
    with nogil:
        for i in range(uniforms.shape[0]):
            draws[i] = guide[<Py_ssize_t>(uniforms[i] * guide.shape[0])]
        for i in range(uniforms.shape[0]):
            at = draws[i] + (cdf[draws[i]] <= uniforms[i])
            while cdf[at] <= uniforms[i]:
                at += 1
            draws[i] = at
    return result
