"""Draws without replacement, for trees that grow faster than NumPy can seed a generator."""
import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint64_t

from ..base.random cimport next_random


def draw_subset(uint64_t seed, Py_ssize_t n, Py_ssize_t n_draws):
    """Return so many of `range(n)`, by Floyd's method. Every subset is as likely as any other."""
    if not 0 <= n_draws <= n:
        raise ValueError(f"cannot draw {n_draws} of {n} without replacement")
    result = np.empty(n_draws, np.int32)
    cdef int32_t[::1] draws = result
    cdef uint8_t[::1] taken_bits = np.zeros(n // 8 + 1, np.uint8)
    cdef Py_ssize_t i, highest, drawn
    for i in range(n_draws):
        highest = n - n_draws + i
        drawn = next_random(&seed) % <uint64_t>(highest + 1)
        if taken_bits[drawn >> 3] >> (drawn & 7) & 1:
            drawn = highest
        taken_bits[drawn >> 3] |= 1 << (drawn & 7)
        draws[i] = drawn
    return result
