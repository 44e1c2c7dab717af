"""Encode categories for one tree: sum its rows by level, make the encodings, and look them up.

Arrays per level hold one encoding after another, and the plan's `starts` say where each begins.
"""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ..base.lanes cimport bit_length, pair, pair_add, pair_load, pair_of, pair_store
from ..base.random cimport next_random, random_below, random_fraction
from ..base.runtime cimport (
    address, copy_out, drop_gil, extend, owner_for_worst_case, retake_gil, scratch,
)
from ..data.table cimport code_at
from .encodings cimport N_FOLDS, Encoding, encode_levels, encoding_at, read_encodings
from .splits cimport allocate_decoder, split_on_levels

FOLDS = N_FOLDS

# These keep a seed's draws of folds and of scores apart from its others.
cdef uint64_t FOLD_STREAM = 1ULL << 62
cdef uint64_t SCORE_STREAM = 1ULL << 63


cdef enum:
    BLOCK = 1024  # rows are listed so many at a time, which saves a branch that chance decides


cdef int read_level_rows(LevelRows* out, rows) except -1:
    out.n_rows, out.n_outputs = rows.targets.shape
    out.levels = <const uint8_t*>address(rows.levels)
    out.line_size, out.level_size = rows.levels[0].nbytes, rows.levels.itemsize
    out.units = <const int64_t*>address(rows.units)
    out.originals = <const int64_t*>address(rows.originals)
    if rows.targets.dtype == np.int32:
        out.labels = <const int32_t*>address(rows.targets)
    else:
        out.numbers = <const double*>address(rows.targets)
    out.n_values, out.weight_scale = rows.n_values, rows.weight_scale
    return 0


cdef inline Py_ssize_t level_at(
    const LevelRows* rows, Py_ssize_t line, Py_ssize_t row
) noexcept nogil:
    return code_at(rows.levels + line * rows.line_size, rows.level_size, row)


cdef inline double score_of(
    const LevelRows* rows, Py_ssize_t row, const double* direction
) noexcept nogil:
    """Project a row's numbers, or the indicators of its classes, on a direction."""
    cdef Py_ssize_t output, first = row * rows.n_outputs
    cdef double score = 0
    for output in range(rows.n_outputs):
        if rows.labels:
            score += direction[rows.labels[first + output]]
        else:
            score += direction[output] * rows.numbers[first + output]
    return score


cdef inline void add_pair(double* sums, pair terms) noexcept nogil:
    pair_store(sums, pair_add(pair_load(sums), terms))


cdef inline void add_row(LevelSums* level, int fold, double weight, double score) noexcept nogil:
    add_pair(&level.folds[fold].weight, pair_of(weight, weight * score))
    add_pair(&level.squared_weights, pair_of(weight * weight, weight * score * score))


cdef class Encoder:
    """Gives some `LevelRows` the encodings of one tree after another, in one thread.

    It learns each tree's from the rows, unless it is given `encodings`. The splits on those are
    left as they are, for whoever has the whole tree.
    """

    def __init__(self, rows, encodings=None):
        self.plan, self.learns = rows.plan, encodings is None
        self.encodings = self.plan.empty_encodings() if self.learns else encodings
        self.memory = [*owner_for_worst_case(), rows]
        read_level_rows(&self.rows, rows)
        read_encodings(&self.own, self.memory, self.plan, self.encodings)
        cdef Py_ssize_t k, n_rows = self.rows.n_rows, n_encodings = 2 * self.own.n_encoded
        allocate_decoder(
            &self.decoder, self.memory, len(self.plan.n_categories), self.plan.sources,
            self.plan.starts, self.encodings.of_level, 2 * n_rows,
        )
        self.columns = <EncodedColumn*>scratch(self.memory, n_encodings, sizeof(EncodedColumn))
        for k in range(n_encodings):
            self.columns[k].codes = <uint8_t*>scratch(self.memory, n_rows, sizeof(int32_t))
        self.folds = np.empty(n_rows, np.uint8)
        self.fold_of = <uint8_t*>address(self.folds)
        shape = self.own.starts[self.own.n_encoded], sizeof(LevelSums) // sizeof(double)
        self.sums = np.empty(shape)
        self.level_sums = <LevelSums*>address(self.sums)
        self.direction = <double*>scratch(self.memory, self.rows.n_values, sizeof(double))
        if self.rows.originals:
            self.pooled_weights = <double*>scratch(self.memory, n_rows, sizeof(double))

    def sum_levels(self, const double[::1] weights, uint32_t seed):
        """Return a line of `LevelSums` for each level. Those of two sets of rows can be added."""
        with nogil:
            self.deal_folds(seed)
            self.add_up(&weights[0], seed)
        return self.sums.copy()

    def encode(self, const double[::1] weights, uint32_t seed):
        """Return what a builder sees: a line for each encoding, with the value of each row."""
        cdef Py_ssize_t k, row
        cdef EncodedColumn column
        self.encode_rows(&weights[0], seed)
        result = np.empty((2 * self.own.n_encoded, self.rows.n_rows), np.float32)
        cdef float[:, ::1] values = result
        for k in range(values.shape[0]):
            column = self.columns[k]
            for row in range(values.shape[1]):
                values[k, row] = column.uniques[code_at(column.codes, column.code_size, row)]
        return result

    cdef void deal_folds(self, uint32_t seed) noexcept nogil:
        """A row's fold depends on nothing but its unit's number and the seed."""
        cdef const int64_t* units = self.rows.units
        cdef uint8_t* folds = self.fold_of
        cdef uint64_t state = seed ^ FOLD_STREAM
        cdef uint64_t first = next_random(&state)
        cdef Py_ssize_t row
        for row in range(self.rows.n_rows):
            state = first + units[row]
            folds[row] = random_below(&state, N_FOLDS)

    cdef const double* pool_copies(self, const double* weights) noexcept nogil:
        """Give a row the weight of all its copies, which would pass for many rows that agree."""
        cdef Py_ssize_t row
        memset(self.pooled_weights, 0, self.rows.n_rows * sizeof(double))
        for row in range(self.rows.n_rows):
            self.pooled_weights[self.rows.originals[row]] += weights[row]
        return self.pooled_weights

    cdef void add_up(self, const double* weights, uint32_t seed) noexcept nogil:
        """Sum the rows of positive weight by level, with scores along a random direction."""
        cdef LevelRows rows = self.rows
        cdef const int64_t* starts = self.own.starts
        cdef LevelSums* sums = self.level_sums
        cdef Py_ssize_t listed[BLOCK]
        cdef Py_ssize_t block, row, k, i, n, n_encoded = self.own.n_encoded
        cdef uint64_t state = seed ^ SCORE_STREAM
        cdef double weight, score
        cdef int fold
        if rows.originals:
            weights = self.pool_copies(weights)
        for k in range(rows.n_values):
            self.direction[k] = 2 * random_fraction(&state) - 1
        memset(sums, 0, starts[n_encoded] * sizeof(LevelSums))
        for block in range((rows.n_rows + BLOCK - 1) // BLOCK):
            n = 0
            for row in range(block * BLOCK, min((block + 1) * BLOCK, rows.n_rows)):
                listed[n] = row
                n += weights[row] > 0
            for i in range(n):
                row = listed[i]
                fold, weight = self.fold_of[row], weights[row] * rows.weight_scale
                score = score_of(&rows, row, self.direction)
                for k in range(n_encoded):
                    add_row(sums + starts[k] + level_at(&rows, k, row), fold, weight, score)

    cdef void look_up(self, Py_ssize_t k) noexcept nogil:
        """Write the columns of a feature's target encoding and of its random one."""
        cdef LevelRows rows = self.rows
        cdef const uint8_t* folds = self.fold_of
        cdef Py_ssize_t row, cell, other = k + self.own.n_encoded
        cdef Encoding target = encoding_at(&self.own, k), random = encoding_at(&self.own, other)
        cdef EncodedColumn first = start_column(self.columns + k, target)
        cdef EncodedColumn second = start_column(self.columns + other, random)
        for row in range(rows.n_rows):
            cell = level_at(&rows, k, row) * N_FOLDS + folds[row]
            # Each code overwrites the spare bytes of the one before.
            memcpy(first.codes + row * first.code_size, target.ranks + cell, sizeof(int32_t))
            memcpy(second.codes + row * second.code_size, random.ranks + cell, sizeof(int32_t))

    cdef void encode_rows(self, const double* weights, uint32_t seed) noexcept nogil:
        """Fill `columns` for the tree whose rows have these weights."""
        cdef Py_ssize_t k
        self.deal_folds(seed)
        if self.learns:
            self.add_up(weights, seed)
            encode_levels(&self.own, self.level_sums, seed)
        for k in range(self.own.n_encoded):
            self.look_up(k)

    cdef int decode_splits(self, Buffer* branches, Buffer* pool) except -1 nogil:
        return split_on_levels(&self.decoder, <Branch*>branches.data, branches.size, pool)


cdef inline EncodedColumn start_column(EncodedColumn* column, Encoding encoding) noexcept nogil:
    column.uniques, column.n_uniques = encoding.values, encoding.n_values
    column.code_size = max((bit_length(encoding.n_values - 1) + 7) // 8, 1)
    return column[0]


def make_encodings(plan, const double[:, ::1] sums, uint32_t seed):
    """Return the encodings of the tree whose rows have these `Encoder.sum_levels`."""
    cdef list memory = []
    cdef Encodings own
    encodings = plan.empty_encodings()
    read_encodings(&own, memory, plan, encodings)
    cdef PyThreadState* thread = drop_gil(8 * N_FOLDS * sums.shape[0])
    encode_levels(&own, <const LevelSums*>&sums[0, 0], seed)
    retake_gil(thread)
    return encodings


def split_levels_in_order(
    Branch[::1] branches, const uint32_t[::1] pool, Py_ssize_t n_features, sources, starts, of_level
):
    """Turn the splits on feature `n_features + k` into ordered ones on `sources[k]`, in place.

    `of_level[starts[k]:starts[k + 1]]` has the number that stands for each level. Return the pool
    with the tables of ranks added.
    """
    cdef list memory = []
    cdef Decoder decoder
    cdef Buffer words = Buffer(NULL, 0, 0)
    allocate_decoder(&decoder, memory, n_features, sources, starts, of_level, branches.shape[0])
    try:
        with nogil:
            extend(&words, pool.shape[0], sizeof(uint32_t))
            memcpy(words.data, &pool[0], pool.shape[0] * sizeof(uint32_t))
            split_on_levels(&decoder, &branches[0], branches.shape[0], &words)
        return copy_out(&words, np.uint32)
    finally:
        free(words.data)
