"""Find copies of rows across partitions (see _forest/copies.py), without gathering the rows."""

from collections.abc import Sequence
from dataclasses import replace

import dask
import numpy as np
from dask.delayed import Delayed

from ..._forest.copies import DistinctRows, hash_rows
from ..._forest.targets import Targets
from ..._forest.tree import Shape
from ..._forest.types import Array
from ..tasks import combine_all, on_each, shared
from .rows import Partition, Rows

_SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 1 << 22, 10_000
_ID_BITS = np.uint64(52)  # which a float holds


def has_copies(partitions: Sequence[Delayed], shape: Shape, n_rows: int) -> bool:
    """Judge by a sample that is chosen by the rows' features, and so has all copies of its rows."""
    step = n_rows // max(_SAMPLE_CELLS // shape.n_features, _FEWEST_SAMPLE_ROWS) + 1
    sample = combine_all(_merge, on_each(_sample, partitions, step))
    return dask.delayed(_are_copied)(sample, shared(shape), n_rows).compute()


def with_copies_marked(partition: Partition, shape: Shape, n_rows: int) -> Partition:
    """Give an id that follows from its contents to each row that chance would seldom repeat."""
    rows = partition.rows
    distinct, sets = _distinct(replace(rows, weights=None))
    found = _as_distinct_rows(distinct, shape)
    is_rare = found.counts > found.most_by_chance(n_rows)
    shared_ids = -1 - (_hashes(rows) >> np.uint64(64) - _ID_BITS).astype(np.int64)
    return replace(partition, rows=replace(rows, ids=np.where(is_rare[sets], shared_ids, rows.ids)))


def _hashes(rows: Rows) -> Array:
    return hash_rows(rows.matrix) + hash_rows(rows.targets) * np.uint64(3)


def _distinct(rows: Rows) -> tuple[Rows, Array]:
    """Return the distinct rows, with their counts as weights, and each row's place among them."""
    _, firsts, sets = np.unique(_hashes(rows), return_index=True, return_inverse=True)
    return replace(rows.take(firsts), weights=np.bincount(sets, rows.weights)), sets


def _sample(partition: Partition, step: int) -> Rows:
    chosen = np.flatnonzero(hash_rows(partition.rows.matrix) % np.uint64(step) == 0)
    return _distinct(replace(partition.rows.take(chosen), weights=None))[0]


def _merge(samples: Sequence[Rows]) -> Rows:
    return _distinct(Rows.join(samples))[0]


def _are_copied(sample: Rows, shape: Shape, n_rows: int) -> bool:
    return bool((_as_distinct_rows(sample, shape).set_sizes(shape.n_categories, n_rows) > 1).any())


def _as_distinct_rows(rows: Rows, shape: Shape) -> DistinctRows:
    parts = (None, rows.targets) if shape.n_classes else (rows.targets, None)
    return DistinctRows(
        rows.matrix, Targets(shape.n_classes, *parts), np.asarray(rows.weights, int)
    )
