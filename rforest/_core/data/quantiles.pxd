"""Note some quantiles of a column while it is ranked, and how many cells are at most each.

The first is the least value, and the last the greatest. Missing cells are in no count.
"""
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint64_t

from ..base.floats cimport INFINITE_FLOAT_KEY, key_float
from ..base.random cimport random_below
from ..base.sorting cimport key_of
from .ranking cimport Ranking, is_missing


cdef enum:
    MOST_QUANTILES = 17
    SAMPLED_PER_QUANTILE = 2


cdef struct Quantiles:
    float* values
    int32_t* counts
    Py_ssize_t n


cdef inline void note_no_values(Quantiles out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(out.n):
        out.values[k], out.counts[k] = NAN, 0


cdef inline void note_from_items(const Ranking* ranking, Quantiles out) noexcept nogil:
    """Read them off a column whose cells have all been sorted."""
    cdef Ranking own = ranking[0]
    cdef Py_ssize_t k, at = 0, last = own.n_listed - 1
    cdef double step = last / (out.n - 1.0)
    cdef int32_t key
    if last < 0:
        note_no_values(out)
        return
    for k in range(out.n):
        at = max(at, <Py_ssize_t>(k * step + 0.5))
        key = key_of(own.items[at])
        while at < last and key_of(own.items[at + 1]) == key:
            at += 1
        out.values[k], out.counts[k] = key_float(key), at + 1


cdef inline int32_t count_up_to(const int32_t* keys, Py_ssize_t n, int32_t most) noexcept nogil:
    cdef int32_t n_above = 0
    cdef Py_ssize_t i
    for i in range(n):
        n_above += keys[i] > most
    return n - n_above


cdef inline Py_ssize_t sort_sample(
    const int32_t* keys, Py_ssize_t n_cells, Py_ssize_t most, int32_t* sample
) noexcept nogil:
    """Take a value from each of some equal runs of cells. Return how many there are.

    Its place is random, since even steps could keep to one weekday.
    """
    cdef Py_ssize_t i, at, first, start = 0, n = 0, run = (n_cells + most - 1) // most
    cdef uint64_t state = 0
    cdef int32_t key
    while start < n_cells:
        run = min(run, n_cells - start)
        first = random_below(&state, run)
        for i in range(first, first + run):
            key = keys[start + (i if i < run else i - run)]
            if not is_missing(key):
                for at in range(n):  # an insertion without a branch
                    sample[at], key = min(sample[at], key), max(sample[at], key)
                sample[n] = key
                n += 1
                break
        start += run
    return n


cdef inline void note_by_counting(const Ranking* ranking, Quantiles out) noexcept nogil:
    """For a column whose cells are not all sorted: a sample gives the values, and all are counted.

    The cells' keys must not have become codes yet.
    """
    cdef const int32_t* keys = ranking.codes
    cdef int32_t sample[SAMPLED_PER_QUANTILE * MOST_QUANTILES]
    cdef Py_ssize_t i, k, n = ranking.n_cells
    cdef Py_ssize_t n_sampled = sort_sample(keys, n, SAMPLED_PER_QUANTILE * out.n - 1, sample)
    cdef int32_t key, low = INT32_MAX, high = INT32_MIN, previous = INT32_MIN, count = 0
    cdef int32_t n_before = 0, n_up_to_high = n  # the key of NaN lies beyond either end
    if not n_sampled:
        note_no_values(out)
        return
    if ranking.has_missing:
        n_before = count_up_to(keys, n, -INFINITE_FLOAT_KEY)
        n_up_to_high = count_up_to(keys, n, INFINITE_FLOAT_KEY)
    cdef const int32_t* distinct = ranking.listed_keys if ranking.repeats else ranking.codes
    cdef int32_t any_value = sample[0]
    for i in range(ranking.n_listed if ranking.repeats else n):
        key = any_value if is_missing(distinct[i]) else distinct[i]
        low, high = min(low, key), max(high, key)
    for k in range(out.n):
        key = low if k == 0 else high if k == out.n - 1 else sample[k * n_sampled // (out.n - 1)]
        if key != previous:
            count = (n_up_to_high if key == high else count_up_to(keys, n, key)) - n_before
        out.values[k], out.counts[k], previous = key_float(key), count, key


cdef inline void add_zeros(Quantiles out, int32_t n_zeros) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(out.n):
        out.counts[k] += n_zeros * (out.values[k] >= 0)
