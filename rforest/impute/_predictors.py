"""Choose the few columns of a wide table from which each column is predicted.

Each column becomes some *terms*, whose correlations show curved and categorical dependence too.
Every pair of columns is compared, but by products of matrices, which cost little beside forests.
"""

import zlib

import numpy as np
from scipy.stats import rankdata

from .._forest.types import Array
from .._input.schema import Schema

_N_STEPS = 4  # predictors from one step were too alike, and the error on one table rose by 14%
_SHARE_OF_UNITS = 0.75  # the others are left to measure the errors
# A number's terms are waves over its ranks. The first only falls, and so counts the most.
_WAVE_HEIGHTS = np.array([1, 0.6, 0.4])
_MOST_LEVELS = 16  # of a category, that get a term
_RIDGE = 0.1
_ROUNDING = 1e-9
# Terms are multiples of this, with a norm of about 1 at most. Their products then add up exactly in
# float32, so neither the processor nor the threads of BLAS change them.
_GRID = 2.0**-11


def split_rows(
    features: Array, rows: Array, groups: Array | None, random: np.random.Generator
) -> Array:
    """Return most of some rows, in random order. Groups and copies are not split."""
    labels = [zlib.crc32(features[row].data) for row in rows] if groups is None else groups[rows]
    units = np.unique(labels, return_inverse=True)[1]
    turns = random.permutation(units.max() + 1)[units]
    return random.permutation(rows[turns <= _SHARE_OF_UNITS * turns.max()])


class Screen:
    """Some columns of a table, as terms that are 0 in a gap."""

    def __init__(
        self,
        schema: Schema,
        columns: list[int],
        features: Array,
        gaps: Array,
        weights: Array | None,
    ) -> None:
        self._columns, self._gaps = np.array(columns), gaps
        weights = np.ones(len(features)) if weights is None else weights
        by_column = [_terms_of(schema, one, features, ~gaps[:, one], weights) for one in columns]
        self._starts = np.cumsum([0, *map(len, by_column[:-1])])
        self._terms = np.vstack(by_column)
        self._by_column = np.split(self._terms, self._starts[1:])
        self._squares = np.einsum("ij,ij->i", self._terms, self._terms).astype(float)
        self._spreads = np.sqrt(np.add.reduceat(self._squares**2, self._starts)) + _ROUNDING

    def choose(self, column: int, partners: Array, n_predictors: int) -> Array:
        """Return a column's predictors. Each step adds those that best explain what is left."""
        own, has_value = self._columns.searchsorted(column), ~self._gaps[:, column]
        is_partner = np.isin(self._columns, partners)
        chosen, left = np.empty(0, np.intp), self._by_column[own]
        for step in range(min(_N_STEPS, n_predictors)):
            if step:
                known = np.vstack([self._by_column[one] for one in chosen]) * has_value
                left = _residuals(self._by_column[own], known)
            ranking = np.argsort(-self._scores(left), kind="stable")
            ranking = ranking[~np.isin(ranking, [own, *chosen])]
            if step < _N_STEPS // 2:
                # Partners tend to be the best predictors, but a row that needs a fill lacks them.
                ranking = ranking[is_partner[ranking].argsort(kind="stable")]
            chosen = np.r_[chosen, ranking[: len(range(step, n_predictors, _N_STEPS))]]
        return self._columns[chosen]

    def _scores(self, targets: Array) -> Array:
        """Return how far each column's association exceeds chance, which favours many terms."""
        products = (self._terms @ targets.T).astype(float)
        by_chance = self._squares * (targets**2).sum(dtype=float) / targets.shape[1]
        excess = np.einsum("ij,ij->i", products, products) - by_chance
        return np.add.reduceat(excess, self._starts) / self._spreads


def _residuals(targets: Array, known: Array) -> Array:
    products = known @ known.T + _RIDGE * np.eye(len(known))
    return _on_grid(targets - np.linalg.solve(products, known @ targets.T).T @ known)


def _on_grid(terms: Array) -> Array:
    return (np.rint(terms / _GRID) * _GRID).astype(np.float32)


def _terms_of(
    schema: Schema, column: int, features: Array, has_value: Array, weights: Array
) -> Array:
    """Return a column's centred terms, as (terms, rows)."""
    if not has_value.any():
        return np.zeros((1, len(features)), np.float32)
    own, weights = features[:, schema.features_of(column)][has_value].T, weights[has_value]
    if column in schema.levels:
        levels, counts = np.unique(own, return_counts=True)
        commonest = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
        raw, heights = own == commonest[:, None], np.ones(len(commonest))
    else:
        angles = np.pi * (rankdata(own, axis=1) - 0.5) / own.shape[1]
        raw = np.cos(np.vstack([(wave + 1) * angles for wave in range(len(_WAVE_HEIGHTS))]))
        heights = _WAVE_HEIGHTS.repeat(len(own))
    weights = weights / weights.max()
    centred = (raw - np.average(raw, 1, weights, keepdims=True)) * np.sqrt(weights)
    norms = np.linalg.norm(centred, axis=1)
    terms = np.zeros((len(raw), len(features)))
    terms[:, has_value] = centred * (heights / np.where(norms > _ROUNDING, norms, np.inf))[:, None]
    return _on_grid(terms)
