"""What a model keeps of its training table, to compare new rows with: counts, column by column."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._forest.grow.categories import lie_in_one_unit
from .._forest.grow.table import Quantiles
from .._forest.stored import Stored, is_array, is_count, is_number, require
from .._forest.types import MAX_ROWS, Array, Matrix
from .._input.kinds import Categories, Identifiers, Ordered
from .._input.schema import Schema

#: The quantiles of fewer rows would be much of the table itself, and of three rows all of it.
FEWEST_ROWS = 12


@dataclass(frozen=True, eq=False)
class TableSummary(Stored, name="table summary"):
    """No value in it is tied to a row, or to a value of another column."""

    n_rows: int
    #: How many rows tell as much as one independent row would. It is 1 without groups.
    group_size: float
    # These three are `Quantiles`, without the calendar parts of dates.
    columns: Array
    quantiles: Array
    counts: Array
    #: The rows of each level but None, for one of the `counted_levels` after another.
    level_counts: Array
    #: With groups: for the same levels, 1 if one group has all their rows.
    lone_levels: Array | None = None

    @classmethod
    def of(
        cls,
        schema: Schema,
        X: Matrix,
        quantiles: Quantiles,
        groups: Array | None = None,
        rows: Array | slice = slice(None),
    ) -> "TableSummary | None":
        """Summarize some rows of X, whose ranking has found the `quantiles`."""
        n_rows = X.shape[0] if isinstance(rows, slice) else len(rows)
        if n_rows < FEWEST_ROWS:
            return None
        narrow = np.min_scalar_type(n_rows)
        own = slice(quantiles.features.searchsorted(np.int32(schema.n_columns)))
        kinds = counted_levels(schema).items()
        by_level = [_count_levels(kind, X[rows, at]) for at, kind in kinds]
        group_size, lone = 1.0, []
        if groups is not None:
            group_size = float((np.bincount(groups[rows]) ** 2).sum() / n_rows)
            lone = [_find_lone_levels(kind, X[rows, at], groups[rows]) for at, kind in kinds]
        return cls(
            n_rows=n_rows,
            group_size=group_size,
            columns=quantiles.features[own],
            quantiles=quantiles.values[own],
            counts=quantiles.counts[own].astype(narrow),
            level_counts=np.concatenate(by_level or [np.zeros(0)]).astype(narrow),
            lone_levels=np.concatenate(lone).astype(np.uint8) if lone else None,
        )

    def by_level(self, schema: Schema) -> dict[int, Array]:
        """Return each category's `level_counts`, and below them those of its lone levels alone."""
        kinds = counted_levels(schema)
        ends = np.cumsum(
            [len(kind.levels) - (None in kind.levels) for kind in kinds.values()], dtype=int
        )
        counts = self.level_counts.astype(np.int64)
        require(ends.max(initial=0) == len(counts), "levels and their counts disagree")
        are_lone = counts == 1 if self.lone_levels is None else self.lone_levels > 0
        parts = np.split(np.stack([counts, counts * are_lone]), ends, axis=1)[:-1]
        return dict(zip(kinds, parts, strict=True))

    def check(self) -> None:
        fits = partial(require, fault="the summary of the training table is malformed")
        fits(is_count(self.n_rows, MAX_ROWS) and is_number(self.group_size))
        fits(1 <= self.group_size <= self.n_rows)
        arrays = self.columns, self.quantiles, self.counts, self.level_counts
        fits(
            [(one.dtype.kind, one.ndim) for one in arrays]
            == [("i", 1), ("f", 2), ("u", 2), ("u", 1)]
        )
        fits(self.quantiles.shape == self.counts.shape and len(self.counts) == len(self.columns))
        fits(self.counts.shape[1] and (self.counts <= self.n_rows).all())
        fits((self.level_counts <= self.n_rows).all())
        fits(not any((one[:, 1:] < one[:, :-1]).any() for one in (self.quantiles, self.counts)))
        fits(self.lone_levels is None or is_array(self.lone_levels, "u", len(self.level_counts)))

    def check_for(self, schema: Schema) -> None:
        steps = np.diff(self.columns, prepend=-1, append=schema.n_columns)
        require((steps > 0).all(), "the summary is of other columns")
        totals = [counts.sum() for counts, _ in self.by_level(schema).values()]
        require(max(totals, default=0) <= self.n_rows, "levels have more rows than the table")


def counted_levels(schema: Schema) -> dict[int, Categories]:
    return {
        column: kind
        for column, kind in sorted(schema.kinds.items())
        if isinstance(kind, Categories) and not isinstance(kind, Identifiers)
    }


def _count_levels(kind: Categories, numbers: Array) -> Array:
    if isinstance(kind, Ordered):
        return np.diff(np.sort(numbers).searchsorted(kind.ranks, "right"), prepend=0)
    if np.isnan(numbers.max()):  # the gaps of a model from before None was a level
        numbers = numbers[~np.isnan(numbers)]
    counts = np.bincount(numbers.astype(np.intp), minlength=len(kind.levels))
    return np.delete(counts, kind.levels.index(None)) if None in kind.levels else counts


def _find_lone_levels(kind: Categories, numbers: Array, groups: Array) -> Array:
    """Sorted by their numbers, the rows of the counted levels follow each other."""
    counts, order = _count_levels(kind, numbers), numbers.argsort()
    if not isinstance(kind, Ordered) and None in kind.levels:
        order = order[numbers[order] != kind.levels.index(None)]
    levels = np.arange(len(counts)).repeat(counts)
    are_lone = lie_in_one_unit(levels, groups[order[: len(levels)]])
    return np.pad(are_lone, (0, len(counts) + 1))[: len(counts)]
