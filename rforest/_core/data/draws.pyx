"""Bootstrap draws: the ones that `numpy.random.RandomState(seed)` makes, several times faster.

Other libraries recompute a tree's rows from its seed, so the stream must be that generator's:
Matsumoto and Nishimura's Mersenne Twister. Here it runs in blocks, in vectors and without the GIL.
"""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.lanes cimport bit_length
from ..base.random cimport next_random
from ..base.runtime cimport address, drop_gil, retake_gil


cdef enum:
    STATE_SIZE = 624
    LAG = 397


cdef struct Twister:
    uint32_t state[STATE_SIZE]
    uint32_t words[STATE_SIZE]


cdef void seed_twister(Twister* twister, uint32_t seed) noexcept nogil:
    cdef uint32_t i
    for i in range(STATE_SIZE):
        twister.state[i] = seed
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1


cdef inline uint32_t twist(uint32_t word, uint32_t following, uint32_t lagged) noexcept nogil:
    cdef uint32_t joined = word & 0x80000000U | following & 0x7FFFFFFFU
    return lagged ^ joined >> 1 ^ (0U - (joined & 1U)) & 0x9908B0DFU


cdef void next_words(Twister* twister) noexcept nogil:
    cdef uint32_t* state = twister.state
    cdef uint32_t word
    cdef Py_ssize_t i
    for i in range(STATE_SIZE - LAG):
        state[i] = twist(state[i], state[i + 1], state[i + LAG])
    for i in range(STATE_SIZE - LAG, STATE_SIZE - 1):
        state[i] = twist(state[i], state[i + 1], state[i + LAG - STATE_SIZE])
    state[STATE_SIZE - 1] = twist(state[STATE_SIZE - 1], state[0], state[LAG - 1])
    for i in range(STATE_SIZE):
        word = state[i] ^ state[i] >> 11
        word ^= word << 7 & 0x9D2C5680U
        word ^= word << 15 & 0xEFC60000U
        twister.words[i] = word ^ word >> 18


cdef void fill_uniformly(
    uint32_t seed, uint32_t n, int32_t* draws, Py_ssize_t n_draws
) noexcept nogil:
    """Write up to a block of draws too many."""
    cdef uint32_t mask = (1ULL << bit_length(n - 1)) - 1, word
    cdef Py_ssize_t i, n_drawn = 0
    cdef Twister twister
    seed_twister(&twister, seed)
    while n_drawn < n_draws:
        next_words(&twister)
        for i in range(STATE_SIZE):
            word = twister.words[i] & mask
            draws[n_drawn] = word
            n_drawn += word < n


def draw_uniformly(uint32_t seed, uint32_t n, Py_ssize_t n_draws):
    """Return `RandomState(seed).randint(n, size=n_draws)`."""
    result = np.empty(n_draws + STATE_SIZE, np.int32)
    cdef int32_t* draws = <int32_t*>address(result)
    cdef PyThreadState* state = drop_gil(n_draws)
    fill_uniformly(seed, n, draws, n_draws)
    retake_gil(state)
    return result[:n_draws]


def draw_by_probability(
    uint32_t seed, const double[::1] cdf, const int32_t[::1] guide, Py_ssize_t n_draws
):
    """Return `cdf.searchsorted(RandomState(seed).random_sample(n_draws), "right")`.

    `guide[k]` is the answer for `k / len(guide)`, and that length is a power of two.
    """
    result = np.empty(n_draws + STATE_SIZE, np.int32)
    cdef int32_t[::1] draws = result
    cdef double fractions[STATE_SIZE]
    cdef Py_ssize_t i, n_drawn = 0
    cdef int32_t at
    cdef Twister twister
    with nogil:
        seed_twister(&twister, seed)
        while n_drawn < n_draws:
            next_words(&twister)
            for i in range(STATE_SIZE // 2):
                fractions[i] = 2.0 ** -53 * (
                    (twister.words[2 * i] >> 5) * 2.0 ** 26 + (twister.words[2 * i + 1] >> 6)
                )
                draws[n_drawn + i] = guide[<Py_ssize_t>(fractions[i] * guide.shape[0])]
            for i in range(STATE_SIZE // 2):
                at = draws[n_drawn]
                at += cdf[at] <= fractions[i]
                while cdf[at] <= fractions[i]:
                    at += 1
                draws[n_drawn] = at
                n_drawn += 1
    return result[:n_draws]


def draw_subset(uint64_t seed, Py_ssize_t n, Py_ssize_t n_draws):
    """Return so many of `range(n)`, by Floyd's method. Every subset is as likely as any other.

    No library recomputes these, and small trees grow faster than a Mersenne Twister is seeded.
    """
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


def count_draws(const int32_t[::1] draws, Py_ssize_t n):
    """Return how often each of `range(n)` was drawn, as float64."""
    result = np.empty(n)
    cdef double* counts = <double*>address(result)
    cdef const int32_t* drawn = &draws[0]
    cdef Py_ssize_t i, n_draws = draws.shape[0]
    cdef PyThreadState* state = drop_gil(n + n_draws)
    memset(counts, 0, n * sizeof(double))
    for i in range(n_draws):
        counts[drawn[i]] += 1
    retake_gil(state)
    return result
