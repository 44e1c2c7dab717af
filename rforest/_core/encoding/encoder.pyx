"""Encode categories for one tree: sum its rows by level, make the encodings, and look them up.

`levels` has a line per encoded feature: each row's code + 1, or 0 in place of NaN. Arrays per
level hold one encoding after another, and `starts` says where each begins.
"""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..base.random cimport next_random, random_below, random_fraction
from ..base.runtime cimport address, drop_gil, retake_gil
from ..tree.nodes cimport TABLE_ALIGNMENT, Branch
from .encodings cimport N_FOLDS, Encoding, LevelSums, encode_randomly, list_means, rank_means
from .splits cimport EncodedSplits, group_splits, number_thresholds, point_to_table, write_table

FOLDS = N_FOLDS


cdef enum:
    BLOCK = 1024  # rows are listed so many at a time, which saves a branch that chance decides


ctypedef fused level_t:
    uint8_t
    uint16_t
    uint32_t


ctypedef fused code_t:
    uint8_t
    uint16_t
    uint32_t


ctypedef fused target_t:
    int32_t
    double


def draw_folds(const int64_t[::1] units, uint64_t seed):
    """Return each row's fold, which depends on nothing but its unit's number and the seed."""
    result = np.empty(units.shape[0], np.uint8)
    cdef uint8_t* folds = <uint8_t*>address(result)
    cdef uint64_t state, first = next_random(&seed)
    cdef Py_ssize_t row
    cdef PyThreadState* thread = drop_gil(units.shape[0])
    for row in range(units.shape[0]):
        state = first + units[row]
        folds[row] = random_below(&state, N_FOLDS)
    retake_gil(thread)
    return result


def draw_scores(const target_t[:, ::1] targets, Py_ssize_t n_values, uint64_t seed):
    """Project each row's numbers, or the indicators of its classes, on a random direction."""
    cdef double[::1] direction = np.empty(n_values)
    result = np.zeros(targets.shape[0])
    cdef double* scores = <double*>address(result)
    cdef Py_ssize_t row, k
    cdef PyThreadState* thread = drop_gil(targets.shape[0] * targets.shape[1])
    for k in range(n_values):
        direction[k] = 2 * random_fraction(&seed) - 1
    for row in range(targets.shape[0]):
        for k in range(targets.shape[1]):
            if target_t is double:
                scores[row] += direction[k] * targets[row, k]
            else:
                scores[row] += direction[targets[row, k]]
    retake_gil(thread)
    return result


cdef inline void add_row(LevelSums* level, int fold, double weight, double score) noexcept nogil:
    level.folds[fold].weight += weight
    level.folds[fold].score += weight * score
    level.squared_weights += weight * weight
    level.squared_scores += weight * score * score


def sum_levels(
    const level_t[:, ::1] levels,
    const int64_t[::1] starts,
    const uint8_t[::1] folds,
    const double[::1] scores,
    const double[::1] weights,
    double weight_scale,
):
    """Return a line of `LevelSums` for each level, over the rows of positive weight."""
    cdef Py_ssize_t n_features = levels.shape[0], n_rows = levels.shape[1]
    result = np.zeros((starts[n_features], sizeof(LevelSums) // sizeof(double)))
    cdef LevelSums* sums = <LevelSums*>address(result)
    cdef Py_ssize_t rows[BLOCK]
    cdef Py_ssize_t block, row, feature, i, n
    cdef double weight, score
    cdef uint8_t fold
    cdef PyThreadState* thread = drop_gil(n_features * n_rows)
    for block in range((n_rows + BLOCK - 1) // BLOCK):
        n = 0
        for row in range(block * BLOCK, min((block + 1) * BLOCK, n_rows)):
            rows[n] = row
            n += weights[row] > 0
        for i in range(n):
            row = rows[i]
            fold, weight, score = folds[row], weights[row] * weight_scale, scores[row]
            for feature in range(n_features):
                add_row(sums + starts[feature] + levels[feature, row], fold, weight, score)
    retake_gil(thread)
    return result


def make_encodings(
    const double[:, ::1] sums,
    const int64_t[::1] starts,
    const double[::1] rows_to_unfold,
    uint64_t seed,
):
    """Return the arrays of each feature's target encoding, and then of each one's random one."""
    cdef Py_ssize_t k, n, n_encodings = starts.shape[0] - 1, n_levels = starts[n_encodings]
    of_level = np.empty(n_levels, np.float32)
    ranks = np.zeros((n_levels, N_FOLDS), np.int32)
    values = np.zeros((n_levels, N_FOLDS), np.float32)
    n_values = np.empty(n_encodings, np.int64)
    cdef Encoding encoding, first = Encoding(
        0, <float*>address(of_level), <int32_t*>address(ranks), <float*>address(values), 0
    )
    cdef int64_t* counts = <int64_t*>address(n_values)
    cdef const LevelSums* levels = <const LevelSums*>&sums[0, 0]
    cdef int64_t[:, ::1] items = np.empty((2, N_FOLDS * sums.shape[0]), np.int64)
    cdef PyThreadState* thread = drop_gil(4 * N_FOLDS * n_levels)
    for k in range(n_encodings):
        encoding.n_levels = starts[k + 1] - starts[k]
        encoding.of_level = first.of_level + starts[k]
        encoding.ranks = first.ranks + starts[k] * N_FOLDS
        encoding.values = first.values + starts[k] * N_FOLDS
        if k < n_encodings // 2:
            n = list_means(&encoding, levels + starts[k], rows_to_unfold[k], &seed, &items[0, 0])
            rank_means(&encoding, &items[0, 0], &items[1, 0], n)
        else:
            encode_randomly(&encoding, levels + starts[k - n_encodings // 2], &seed)
        counts[k] = encoding.n_values
    retake_gil(thread)
    return of_level, ranks, values, n_values


def look_up_ranks(
    const level_t[:, ::1] levels,
    const int64_t[::1] starts,
    const uint8_t[::1] folds,
    const int32_t[:, ::1] ranks,
    code_t[:, ::1] codes,
):
    """Fill a line of `codes` for each target encoding, and then one for each random one."""
    cdef Py_ssize_t feature, row, n_features = levels.shape[0], n_rows = levels.shape[1]
    cdef const uint8_t* fold_of = &folds[0]
    cdef const level_t* level_of
    cdef const int32_t* target_ranks
    cdef const int32_t* random_ranks
    cdef code_t* target_codes
    cdef code_t* random_codes
    cdef size_t cell
    cdef PyThreadState* thread = drop_gil(n_features * n_rows)
    for feature in range(n_features):
        level_of = &levels[feature, 0]
        target_ranks = &ranks[starts[feature], 0]
        random_ranks = &ranks[starts[n_features + feature], 0]
        target_codes = &codes[feature, 0]
        random_codes = &codes[n_features + feature, 0]
        for row in range(n_rows):
            cell = <size_t>level_of[row] * N_FOLDS + fold_of[row]
            target_codes[row] = target_ranks[cell]
            random_codes[row] = random_ranks[cell]
    retake_gil(thread)


def split_levels_in_order(
    array,
    pool,
    Py_ssize_t n_features,
    const int32_t[::1] sources,
    const int64_t[::1] starts,
    const float[::1] encoded,
):
    """Turn the splits on feature `n_features + k` into ordered ones on `sources[k]`, in place.

    `encoded[starts[k]:starts[k + 1]]` has the number that each level stands for. Return the pool
    with the tables of ranks added, and the features that had splits before the change.
    """
    cdef Branch* branches = <Branch*>address(array)
    cdef Py_ssize_t k, n_nodes = len(array), n_encodings = sources.shape[0], size = len(pool)
    grown = np.zeros(size + starts[n_encodings] + n_encodings * TABLE_ALIGNMENT, np.uint32)
    grown[:size] = pool
    cdef uint32_t* words = <uint32_t*>address(grown)
    cdef int64_t[::1] ends = np.zeros(n_features + n_encodings, np.int64)
    cdef int64_t[:, ::1] items = np.empty((2, n_nodes), np.int64)
    cdef float[::1] thresholds = np.empty(n_nodes, np.float32)
    cdef EncodedSplits splits = EncodedSplits(NULL, 0, &items[1, 0], &thresholds[0], 0)
    cdef PyThreadState* thread = drop_gil(4 * (n_nodes + starts[n_encodings]))
    group_splits(branches, n_nodes, ends.shape[0], &ends[0], &items[0, 0])
    for k in range(n_encodings):
        splits.items = &items[0, ends[n_features + k - 1]]
        splits.n = ends[n_features + k] - ends[n_features + k - 1]
        if splits.n:
            size = (size + TABLE_ALIGNMENT - 1) // TABLE_ALIGNMENT * TABLE_ALIGNMENT
            number_thresholds(&splits)
            write_table(&splits, &encoded[starts[k]], starts[k + 1] - starts[k], words + size)
            point_to_table(&splits, branches, sources[k], words, size)
            size += 1 + words[size]
    retake_gil(thread)
    used = [k for k in range(ends.shape[0]) if ends[k] > (ends[k - 1] if k else 0)]
    return grown[:size].copy(), used
