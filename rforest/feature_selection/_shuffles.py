"""Choose the rows whose cells a shadow gets, so that it is as dependent as its column."""

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from .._forest.copies import count_distinct, find_copies, hash_rows
from .._forest.types import Array
from .._model.training_data import TrainingData

_POWER_STEPS = 3  # towards a group's first principal component
_START_NOISE = 1e-3  # for the groups in which y is constant


def find_relabelled_copies(data: TrainingData) -> Array | None:
    """Number the rows that are copies but for columns that never repeat, such as a row number."""
    X, schema = np.asarray(data.features), data.schema
    repeats = np.array(
        [count_distinct(hash_rows(X[:, [column]])) < len(X) for column in range(schema.n_columns)]
    )
    if repeats.all() or not repeats.any():
        return None
    kept = repeats[schema.column_of_feature]
    return find_copies(X[:, kept], data.targets, schema.n_categories[kept], data.n_threads)


def shuffle_units(
    units: Array, weights: Array | None, random: np.random.Generator
) -> tuple[Array, Array]:
    """Pair each unit (a row, its copies, or a group) with a random one, row by row in their order.

    So a column that is alike or drifts within units has such a shadow, which can fit as much by
    chance. Half of the partners run backwards, or a trend that all units share would survive.
    Return each row's partner, and flag the spare rows of larger units, whose partners repeat.
    The others are a run that starts at random. Rows without weight take no part.
    """
    partners, is_spare = np.arange(len(units)), np.zeros(len(units), bool)
    rows = np.flatnonzero(np.ones(len(units)) if weights is None else weights)
    rows = rows[units[rows].argsort(kind="stable")]
    _, starts, sizes = np.unique(units[rows], return_index=True, return_counts=True)
    other = random.permutation(len(sizes))
    shared = np.minimum(sizes, sizes[other])
    own_run, other_run = starts + random.integers(sizes - shared + 1), starts[other]
    other_run += random.integers(sizes[other] - shared + 1)
    is_reversed, shared = (random.random(len(sizes)) < 0.5).repeat(sizes), shared.repeat(sizes)
    place = np.arange(len(rows)) - own_run.repeat(sizes)
    is_spare[rows] = (place < 0) | (place >= shared)
    partners[rows] = rows[other_run.repeat(sizes) + np.where(is_reversed, ~place, place) % shared]
    return partners, is_spare


def flip_groups(
    partners: Array, rows: Array, groups: Array, y: Array, random: np.random.Generator
) -> Array:
    """Pair some rows with the same partners anew: by rising y, or in half of the groups by falling.

    A shadow then follows y within groups as closely as its column does, but in a random direction.
    That is chance if each group has a slope of its own, in whatever order the rows come.
    """
    own, others, flipped = groups[rows], partners[rows], partners.copy()
    signs = random.choice([-1, 1], groups.max() + 1)[own]
    flipped[rows[np.lexsort((y[rows], own))]] = others[np.lexsort((signs * y[others], own))]
    return flipped


def rank_in_groups(X: Array, y: Array, groups: Array, random: np.random.Generator) -> Array:
    """Rank rows by y, and equal ones along the course that all columns share in their group.

    Classes say little of a group's hidden order, such as time. Its first principal component does.
    """
    members = csr_array((np.ones(len(y)), (groups, np.arange(len(y)))))
    ranks = rankdata(np.nan_to_num(np.c_[X, y], nan=-np.inf), axis=0)
    ranks -= (members @ ranks)[groups] / np.bincount(groups)[groups, None]
    lengths = np.sqrt(members @ ranks**2)[groups]
    ranks /= np.where(lengths > 0, lengths, 1)
    course = ranks[:, -1] + _START_NOISE * random.standard_normal(len(y))
    for _ in range(_POWER_STEPS):
        course = (ranks * (members @ (ranks * course[:, None]))[groups]).sum(axis=1)
    return np.lexsort((course, y)).argsort()
