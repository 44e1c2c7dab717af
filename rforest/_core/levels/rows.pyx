"""The passes over the rows: give each a fold and a score, sum them by level, and look up keys.

`levels` has a line per keyed feature: each row's code + 1, or 0 in place of NaN. Arrays per
level hold one key after another, and `starts` says where each begins.
"""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..base.random cimport next_random, random_below, random_fraction
from ..base.runtime cimport address, drop_gil, retake_gil
from .sums cimport N_FOLDS, LevelSums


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


def look_up_ranks(
    const level_t[:, ::1] levels,
    const int64_t[::1] starts,
    const uint8_t[::1] folds,
    const int32_t[:, ::1] ranks,
    code_t[:, ::1] codes,
):
    """Fill a line of `codes` for each learnt key, and then one for each blind key."""
    cdef Py_ssize_t feature, row, n_features = levels.shape[0], n_rows = levels.shape[1]
    cdef const uint8_t* fold_of = &folds[0]
    cdef const level_t* level_of
    cdef const int32_t* learnt_ranks
    cdef const int32_t* blind_ranks
    cdef code_t* learnt
    cdef code_t* blind
    cdef size_t cell
    cdef PyThreadState* thread = drop_gil(n_features * n_rows)
    for feature in range(n_features):
        level_of = &levels[feature, 0]
        learnt_ranks = &ranks[starts[feature], 0]
        blind_ranks = &ranks[starts[n_features + feature], 0]
        learnt = &codes[feature, 0]
        blind = &codes[n_features + feature, 0]
        for row in range(n_rows):
            cell = <size_t>level_of[row] * N_FOLDS + fold_of[row]
            learnt[row] = learnt_ranks[cell]
            blind[row] = blind_ranks[cell]
    retake_gil(thread)
