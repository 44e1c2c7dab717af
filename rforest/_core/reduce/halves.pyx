"""Compare what the trees of two halves of the data say of a row (see _forest/predict/errors.py)."""
import numpy as np

from libc.stdint cimport int32_t

from ..base.runtime cimport address, scratch
from ..data.draws cimport TREES_PER_HALF


cdef class HalfComparer:
    """`blocks` numbers some of the trees, as (blocks, 2 halves, TREES_PER_HALF)."""

    cdef list memory
    cdef const double** leaf_values  # per tree
    cdef Py_ssize_t n_outputs
    cdef const int32_t[:, :, ::1] blocks

    def __init__(self, trees, blocks):
        cdef Py_ssize_t i
        self.memory, self.blocks, self.n_outputs = [trees], blocks, trees[0].shape.n_outputs
        self.leaf_values = <const double**>scratch(self.memory, len(trees), sizeof(double*))
        for i in range(len(trees)):
            self.leaf_values[i] = <const double*>address(trees[i].leaf_values)

    def compare(self, const int32_t[:, ::1] leaves, const double[:, ::1] factors, Py_ssize_t first):
        """Return two sums of squares for each row, from a leaf in every tree.

        A tree's score is its leaf's values from the `first` on, times the row's factors. One sum
        is of the differences between a block's two means, and one of the scores around those.
        """
        result = np.zeros((2, leaves.shape[1]))
        cdef double[:, ::1] squares = result
        cdef double scores[<int>TREES_PER_HALF]
        cdef double means[2]
        cdef Py_ssize_t block, row, half, i, tree
        with nogil:
            for block in range(self.blocks.shape[0]):
                for row in range(leaves.shape[1]):
                    for half in range(2):
                        for i in range(TREES_PER_HALF):
                            tree = self.blocks[block, half, i]
                            scores[i] = dot(
                                self.leaf_values[tree] + leaves[tree, row] * self.n_outputs + first,
                                &factors[row, 0], factors.shape[1],
                            )
                        means[half] = mean_of(scores)
                        squares[1, row] += squares_around(scores, means[half])
                    squares[0, row] += (means[0] - means[1]) * (means[0] - means[1])
        return result[0], result[1]


cdef inline double dot(const double* values, const double* factors, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += values[i] * factors[i]
    return total


cdef inline double mean_of(const double* scores) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(1, TREES_PER_HALF):
        total += scores[i] - scores[0]
    return scores[0] + total / <int>TREES_PER_HALF


cdef inline double squares_around(const double* scores, double mean) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(TREES_PER_HALF):
        total += (scores[i] - mean) * (scores[i] - mean)
    return total
