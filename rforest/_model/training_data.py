"""Checked training data, its ranks, and the fingerprint by which it is known again."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._forest.copies import find_copies
from .._forest.grow.categories import lie_in_one_unit
from .._forest.grow.locality import table_for_growth
from .._forest.grow.table import RankedTable, rank_table
from .._forest.row_tags import tag_rows
from .._forest.settings import Settings
from .._forest.targets import Targets
from .._forest.tree import Shape
from .._forest.types import Array, Matrix, nonzero_cells, within_float32
from .._input.containers import TableLike
from .._input.kinds import Ordered
from .._input.levels import as_level, key_of
from .._input.schema import Schema
from .outcomes import Outcome, shape_of


@dataclass(frozen=True)
class TrainingData:
    schema: Schema
    outcome: Outcome
    features: Matrix  # if sparse, compressed by rows or by columns, as it came
    targets: Targets
    weights: Array | None
    source: TableLike  # X as the user gave it
    groups: Array | None = None  # numbered from 0
    group_labels: Array | None = None
    n_threads: int = 1  # for all work on these rows

    @property
    def n_rows(self) -> int:
        return self.features.shape[0]

    @property
    def shape(self) -> Shape:
        return shape_of(self.schema, self.outcome)

    @property
    def units(self) -> Array | None:
        """A number for each row, which its group or its copies share."""
        return self.copies if self.groups is None else self.groups

    @cached_property
    def copies(self) -> Array | None:
        """A number for each row, which its copies share. Groups take the place of these."""
        if self.groups is not None or not self.outcome.has_target:
            return None
        return find_copies(self.features, self.targets, self.schema.n_categories, self.n_threads)

    @cached_property
    def row_tags(self) -> Array:
        if self.group_labels is None:
            return tag_rows(self.features, self.targets, None)
        names = (ascii(key_of(as_level(label))).encode() for label in self.group_labels)
        of_group = np.fromiter(map(zlib.crc32, names), np.uint32)
        return tag_rows(self.features, self.targets, of_group[self.groups])

    @cached_property
    def matrix(self) -> Matrix:
        """The features as they would be in new rows: if sparse, compressed by rows."""
        X = self.features
        if not isinstance(X, np.ndarray):
            return X.tocsr()
        for column, kind in self.schema.kinds.items():
            if isinstance(kind, Ordered) and (rows := self._with_own_level(column, kind)).any():
                X = X.copy() if X is self.features else X
                X[rows, column] = kind.unseen
        return X

    def _with_own_level(self, column: int, kind: Ordered) -> Array:
        """Flag the rows whose level would be unknown without them, and so have no rank."""
        ranks = np.array(kind.ranks, self.features.dtype)
        levels = ranks.searchsorted(self.features[:, column])  # NaN comes last
        if not np.bincount(levels, minlength=len(ranks))[: len(ranks)].all():
            return np.zeros(self.n_rows, bool)  # the type lists levels beforehand
        units = np.arange(self.n_rows) if self.copies is None else self.copies
        return lie_in_one_unit(levels, units)[levels] & (levels < len(ranks))

    def table_for_growth(self, settings: Settings) -> RankedTable:
        with self._naming_overflow():
            X, n_categories = self.features, self.schema.n_categories
            return table_for_growth(X, n_categories, self.targets, settings, self.n_threads)

    def ranked(self, may_stay_raw: bool = False) -> RankedTable:
        """Rank the features, with the rows in their own order."""
        with self._naming_overflow():
            return rank_table(self.features, self.schema.n_categories, self.n_threads, may_stay_raw)

    def table_of_rows(self, rows: Array | slice) -> RankedTable:
        """Rank some rows for random splits, with infinity as the largest float32."""
        rank = partial(
            rank_table,
            n_categories=self.schema.n_categories,
            n_threads=self.n_threads,
            may_stay_raw=True,
        )
        try:
            return rank(self.features[rows])
        except OverflowError:
            return rank(within_float32(self.features[rows]))

    def fingerprint(self, table: RankedTable) -> int:
        """Return a checksum of the features, as precise as the trees see them, and the targets."""
        precise = self._checksum_of(np.flatnonzero(table.columns["is_precise"]))
        return (precise | 1) << 64 | table.checksum << 32 | self.targets.checksum()

    def fingerprints(self) -> set[int]:
        """Return every fingerprint that a fit on this data can have left."""
        fingerprint = self.fingerprint(self.ranked(may_stay_raw=True))
        return {fingerprint, fingerprint % 2**64}  # format 1 has only the lower bits

    def _checksum_of(self, features: Array) -> int:
        """The ranks' own checksum rounds to float32. This one is the same for dense and sparse."""
        checksum = 0
        for rows, values in nonzero_cells(self.features, features):
            counts = np.abs(values) > 0  # the ranks' checksum tells NaN from zero
            for part in rows[counts], values[counts]:
                checksum = zlib.crc32(part.astype("<f8").data, checksum)
        return checksum

    @contextmanager
    def _naming_overflow(self) -> Iterator[None]:
        try:
            yield
        except OverflowError:
            raise self.schema.too_large_error(self.features) from None
