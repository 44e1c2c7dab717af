"""The passes over the rows: give each a fold and a score, sum them by level, and look up keys.

`levels` has a line per keyed feature: each row's code + 1, or 0 where it is missing. Arrays per
level hold one key after another, and `starts` says where each begins.
"""
import numpy as np

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..base.random cimport next_random, random_below, random_fraction
from ..base.runtime cimport address, drop_gil, retake_gil
from .sums cimport N_FOLDS, LevelSums


cdef enum:
    BLOCK = 1024  # rows whose terms stay in the cache while all features read them


cdef struct Terms:
    Py_ssize_t row
    Py_ssize_t fold
    double weight
    double score
    double squared_weight
    double squared_score


ctypedef fused level_t:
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


cdef inline void add_terms(
    const Terms* terms, Py_ssize_t n, const level_t* levels, LevelSums* sums
) noexcept nogil:
    cdef LevelSums* level
    cdef Terms added
    cdef Py_ssize_t i
    for i in range(n):
        added = terms[i]
        level = sums + levels[added.row]
        level.folds[added.fold].weight += added.weight
        level.folds[added.fold].score += added.score
        level.squared_weights += added.squared_weight
        level.squared_scores += added.squared_score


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
    cdef Terms terms[BLOCK]
    cdef Py_ssize_t block, row, feature, n
    cdef double weight, score
    cdef PyThreadState* thread = drop_gil(n_features * n_rows)
    for block in range((n_rows + BLOCK - 1) // BLOCK):
        n = 0
        for row in range(block * BLOCK, min((block + 1) * BLOCK, n_rows)):
            weight = weights[row] * weight_scale
            score = weight * scores[row]
            terms[n] = Terms(row, folds[row], weight, score, weight * weight, score * scores[row])
            n += weight > 0
        for feature in range(n_features):
            add_terms(terms, n, &levels[feature, 0], sums + starts[feature])
    retake_gil(thread)
    return result


def look_up_ranks(
    const level_t[:, ::1] levels,
    const int32_t[::1] lines,
    const int64_t[::1] starts,
    const uint8_t[::1] folds,
    const int32_t[:, ::1] ranks,
    int32_t[:, ::1] codes,
):
    """Fill a line of `codes` for each key, which reads the line `lines[key]` of `levels`."""
    cdef Py_ssize_t key, row, n_rows = levels.shape[1]
    cdef const level_t* level_of
    cdef const int32_t* rank_of
    cdef PyThreadState* thread = drop_gil(lines.shape[0] * n_rows)
    for key in range(lines.shape[0]):
        level_of = &levels[lines[key], 0]
        rank_of = &ranks[starts[key], 0]
        for row in range(n_rows):
            codes[key, row] = rank_of[<size_t>level_of[row] * N_FOLDS + folds[row]]
    retake_gil(thread)
