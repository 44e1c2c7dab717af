"""A hash of each row, by which equal rows are found.

It is a sum over the cells, to which zeros add nothing, so dense and sparse rows hash alike.
"""
import numpy as np

from cython cimport floating
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from ..base.random cimport next_random


cdef enum:
    BLOCK = 256  # rows, whose cells stay in the cache whichever way the matrix is stored


cdef inline uint64_t hash_cell(double value, uint64_t salt) noexcept nogil:
    cdef uint64_t bits
    value = value if value == value else NAN
    memcpy(&bits, &value, sizeof(double))
    bits ^= salt
    return next_random(&bits) & -<uint64_t>(value != 0)


cdef inline uint64_t salt_of(uint64_t column) noexcept nogil:
    return next_random(&column)


def hash_dense_rows(const floating[:, :] X):
    result = np.zeros(X.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef Py_ssize_t block, row, column
    cdef uint64_t salt
    with nogil:
        for block in range((X.shape[0] + BLOCK - 1) // BLOCK):
            for column in range(X.shape[1]):
                salt = salt_of(column)
                for row in range(block * BLOCK, min((block + 1) * BLOCK, X.shape[0])):
                    hashes[row] += hash_cell(X[row, column], salt)
    return result


def hash_sparse_rows(
    const double[::1] values, const int64_t[::1] row_starts, const int32_t[::1] columns
):
    result = np.zeros(row_starts.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef Py_ssize_t row, cell
    with nogil:
        for row in range(hashes.shape[0]):
            for cell in range(row_starts[row], row_starts[row + 1]):
                hashes[row] += hash_cell(values[cell], salt_of(columns[cell]))
    return result
