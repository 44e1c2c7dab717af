"""Quantiles of the training targets that share a row's leaves.

Each leaf keeps its *sample*: its targets in rising order, with their running share of its weight.
"""
import numpy as np

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint32_t

from ..base.runtime cimport address, scratch


cdef struct Samples:
    # One tree's, output by output.
    const uint32_t* starts
    const double* values
    const double* cdf
    Py_ssize_t n_values


cdef struct Stretch:
    # The part of one leaf's sample that may still hold the answer.
    const double* values
    const double* cdf
    Py_ssize_t n
    double share_before
    Py_ssize_t n_below  # of the pivot


def sort_into_leaves(
    const int32_t[::1] rows_by_target,
    const double[:] targets,
    const double[::1] weights,
    const int32_t[::1] leaf_of_row,
    const uint32_t[::1] starts,
    double[::1] values,
    double[::1] cdf,
):
    """Fill in the samples of a tree's leaves, for one output."""
    cdef uint32_t[::1] ends = np.array(starts)
    cdef Py_ssize_t i, leaf
    cdef int32_t row
    cdef double total
    with nogil:
        for i in range(rows_by_target.shape[0]):
            row = rows_by_target[i]
            if weights[row] != 0:
                leaf = leaf_of_row[row]
                values[ends[leaf]] = targets[row]
                cdf[ends[leaf]] = weights[row]
                ends[leaf] += 1
        for leaf in range(starts.shape[0] - 1):
            total = 0
            for i in range(starts[leaf], starts[leaf + 1]):
                total += cdf[i]
                cdf[i] = total
            for i in range(starts[leaf], starts[leaf + 1]):
                cdf[i] /= total


cdef inline Py_ssize_t count_up_to(const Stretch* stretch, double pivot, bint ties) noexcept nogil:
    cdef Py_ssize_t half, low = 0, n = stretch.n
    cdef double value
    while True:
        half = n // 2
        value = stretch.values[low + half]
        if n == 1:
            return low + ((value < pivot) | (ties & (value == pivot)))
        low += half * ((value < pivot) | (ties & (value == pivot)))
        n -= half


cdef inline double share_of(const Stretch* stretch, Py_ssize_t n) noexcept nogil:
    return (stretch.cdf[max(n - 1, 0)] - stretch.share_before) * (n > 0)


cdef double select(Stretch* stretches, Py_ssize_t n, double wanted) noexcept nogil:
    """Quickselect over sorted stretches: the least value up to which shares add to `wanted`."""
    cdef Py_ssize_t i, kept, n_up_to, turn = 0
    cdef double pivot = NAN, answer = INFINITY, share
    cdef Stretch stretch
    while n:
        turn = (turn * 40503 + 7) & 0xFFFFFFF
        pivot = stretches[turn % n].values[stretches[turn % n].n // 2]
        share = 0
        for i in range(n):
            stretches[i].n_below = count_up_to(stretches + i, pivot, True)
            share += share_of(stretches + i, stretches[i].n_below)
        kept = 0
        for i in range(n):
            stretch = stretches[i]
            if share >= wanted:
                stretch.n = count_up_to(&stretch, pivot, False)
            else:
                n_up_to = stretch.n_below
                stretch.share_before += share_of(&stretch, n_up_to)
                stretch.values += n_up_to
                stretch.cdf += n_up_to
                stretch.n -= n_up_to
            stretches[kept] = stretch
            kept += stretch.n > 0
        n = kept
        if share >= wanted:
            answer = pivot
        else:
            wanted -= share
    return answer if answer < INFINITY else pivot


cdef class QuantileReader:
    cdef list memory
    cdef Samples* samples

    def __init__(self, list trees):
        self.memory = [trees]
        self.samples = <Samples*>scratch(self.memory, len(trees), sizeof(Samples))
        for t, tree in enumerate(trees):
            self.samples[t] = Samples(
                <const uint32_t*>address(tree.sample_starts),
                <const double*>address(tree.sample_values),
                <const double*>address(tree.sample_cdf),
                tree.sample_starts[len(tree.sample_starts) - 1],
            )

    def read(
        self, const int32_t[:, ::1] leaves, const double[::1] quantiles, double[:, :, ::1] out
    ):
        """Fill `out[row, output, quantile]`. Negative leaves do not count."""
        cdef Py_ssize_t n_trees = leaves.shape[0], row, output, q, i, n
        cdef list memory = []
        cdef Stretch* whole = <Stretch*>scratch(memory, 2 * n_trees, sizeof(Stretch))
        cdef Stretch* working = whole + n_trees
        cdef double wanted
        with nogil:
            for row in range(leaves.shape[1]):
                for output in range(out.shape[1]):
                    n = self.gather(leaves, row, output, whole)
                    for q in range(quantiles.shape[0]):
                        for i in range(n):
                            working[i] = whole[i]
                        # The slack lets shares that meet a quantile exactly reach it.
                        wanted = INFINITY if quantiles[q] == 1 else quantiles[q] * n * (1 - 1e-12)
                        out[row, output, q] = select(working, n, wanted)

    cdef Py_ssize_t gather(
        self, const int32_t[:, ::1] leaves, Py_ssize_t row, Py_ssize_t output, Stretch* stretches
    ) noexcept nogil:
        cdef const Samples* samples
        cdef Py_ssize_t t, leaf, start, n = 0
        for t in range(leaves.shape[0]):
            leaf = leaves[t, row]
            if leaf >= 0:
                samples = self.samples + t
                start = output * samples.n_values + samples.starts[leaf]
                stretches[n] = Stretch(
                    samples.values + start, samples.cdf + start,
                    samples.starts[leaf + 1] - samples.starts[leaf], 0, 0,
                )
                n += 1
        return n
