"""Find equal rows and equal cells, mostly by hashing.

A row's hash is a sum over its cells, and zeros add nothing, so dense and sparse rows hash alike.
"""
import numpy as np

from cython cimport floating
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..base.lanes cimport bit_length
from ..base.random cimport next_random
from ..base.runtime cimport address
from .table cimport Column, code_at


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


cdef inline size_t slot_of(uint64_t key, int n_bits) noexcept nogil:
    return (key ^ key >> 29) * 0x9E3779B97F4A7C15ULL >> (64 - n_bits)


def number_distinct(const uint64_t[::1] keys):
    """Do as `np.unique(keys, True, True, True)[1:]`, but number the keys as they first occur."""
    cdef Py_ssize_t i, number, n = keys.shape[0], n_distinct = 0
    cdef int n_bits = bit_length(n) + 1
    cdef uint64_t key
    cdef size_t slot
    cdef int32_t[::1] table = np.zeros(1ULL << n_bits, np.int32)  # of numbers + 1
    results = [np.empty(n, np.intp) for _ in range(3)]
    cdef Py_ssize_t[::1] firsts = results[0], numbers = results[1], counts = results[2]
    with nogil:
        for i in range(n):
            key = keys[i]
            slot = slot_of(key, n_bits)
            while table[slot] and keys[firsts[table[slot] - 1]] != key:
                slot = (slot + 1) & (table.shape[0] - 1)
            if not table[slot]:
                firsts[n_distinct], counts[n_distinct] = i, 0
                n_distinct += 1
                table[slot] = n_distinct
            numbers[i] = number = table[slot] - 1
            counts[number] += 1
    return results[0][:n_distinct], results[1], results[2][:n_distinct]


cdef number_if_few(const uint64_t[::1] keys, Py_ssize_t most):
    """Number the keys, unless more than `most` differ. A bit for each hash mostly shows that."""
    cdef int n_bits = bit_length(keys.shape[0]) + 2
    cdef uint64_t[::1] seen = np.zeros((1ULL << n_bits) // 64 + 1, np.uint64)
    cdef Py_ssize_t i, n_seen = 0
    cdef size_t slot
    for i in range(keys.shape[0]):
        slot = slot_of(keys[i], n_bits)
        n_seen += ~seen[slot // 64] >> slot % 64 & 1
        seen[slot // 64] |= 1ULL << slot % 64
    if n_seen > most:
        return None
    firsts, numbers, _ = number_distinct(keys)
    return numbers.astype(np.int32) if len(firsts) <= most else None


def number_equal_rows(table, const int32_t[:, ::1] labels, Py_ssize_t most):
    """Number a dense table's distinct rows, with any labels. Return None if there are too many.

    Codes are strung together until a word is full, and the words are then numbered to make room.
    """
    cdef const Column[::1] columns = table.columns
    cdef const int32_t[::1] store_of = table.store_of
    cdef Py_ssize_t j, row, n_rows = table.n_rows, n_columns = columns.shape[0]
    cdef Py_ssize_t n_outputs = 0 if labels is None else labels.shape[1]
    cdef uint64_t[::1] keys = np.zeros(n_rows, np.uint64)
    cdef int n_bits, n_used = 0, label_bits = bit_length(labels.base.max()) if n_outputs else 0
    cdef const uint8_t* codes
    cdef size_t size, stride
    for j in range(n_columns + n_outputs):
        if j < n_columns:
            codes = <const uint8_t*>address(table.stores[store_of[j]]) + columns[j].codes_at
            size, stride = columns[j].coding.code_size, 1
            n_bits = 32 if columns[j].coding.is_raw else bit_length(columns[j].coding.n_uniques - 1)
        else:
            codes = <const uint8_t*>&labels[0, j - n_columns]
            size, stride, n_bits = sizeof(int32_t), n_outputs, label_bits
        if n_used + n_bits > 64:
            if (numbers := number_if_few(keys, most)) is None:
                return None
            keys, n_used = numbers.astype(np.uint64), bit_length(most)
        n_used += n_bits
        for row in range(n_rows):
            keys[row] = keys[row] << n_bits | <uint32_t>code_at(codes, size, row * stride)
    return number_if_few(keys, most)


def has_duplicates(const int64_t[::1] starts, const int32_t[::1] indices, Py_ssize_t n_columns):
    """Tell whether compressed rows store a cell twice. Unlike SciPy, this needs no sorted rows."""
    cdef int32_t[::1] last_rows = np.zeros(n_columns, np.int32)
    cdef Py_ssize_t row, cell
    cdef bint found = False
    with nogil:
        for row in range(1, starts.shape[0]):
            for cell in range(starts[row - 1], starts[row]):
                found |= last_rows[indices[cell]] == row
                last_rows[indices[cell]] = row
    return found


def ids_of(objects):
    """Return the `id` of each object in an array of them."""
    objects = np.ascontiguousarray(objects, object)
    result = np.empty(len(objects), np.uintp)
    memcpy(<void*>address(result), address(objects), result.nbytes)
    return result.astype(np.uint64, copy=False)
