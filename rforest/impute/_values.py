"""The values that a column's gaps can get: those that it had in training.

So whole numbers stay whole, dates fall on days, and text keeps its spelling, with no rule for any.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._forest.types import Array
from .._input.cells import Cells, object_array
from .._input.kinds import Booleans, Categories, Dates, Kind, Numbers
from .._input.levels import as_level, spelled_by
from .._input.text import spelling
from .._input.writing import Patch

_MOST_NUMBERS = 10_000  # evenly spaced in rank, these are closer together than a forest's errors


def is_classified(kind: Kind) -> bool:
    return isinstance(kind, Categories | Booleans)


@dataclass(frozen=True, eq=False)
class Values:
    """A *fill* is an index among these values, which rise. For categories, it is also the class."""

    features: Array  # as (values, the column's features)
    cells: Array  # as the user gave them
    zone: str | None

    @classmethod
    def of(cls, kind: Kind, cells: Cells, features: Array, rows: Array) -> Self:
        """Collect the values of some rows, given the column's cells and features in all rows."""
        rows = rows[np.unique(features[rows, 0], return_index=True)[1]]
        if len(rows) > _MOST_NUMBERS and not is_classified(kind):
            rows = rows[np.linspace(0, len(rows) - 1, _MOST_NUMBERS).round().astype(int)]
        own = cells.values[rows if cells.indices is None else cells.indices[rows]]
        return cls(features[rows], own, cells.zone)

    @property
    def numbers(self) -> Array:
        return self.features[:, 0]

    def nearest(self, numbers: Array) -> Array:
        return self._borders.searchsorted(numbers)

    def features_near(self, numbers: Array) -> Array:
        """Return the features of the nearest values. NaN stays NaN."""
        return np.where(np.isnan(numbers)[:, None], np.nan, self.features[self.nearest(numbers)])

    def patch(self, kind: Kind, rows: Array, fills: Array, column: Cells) -> Patch:
        """Return fills as cells: text if the column's others are, and typed if those are."""
        patch = Patch(rows, self.cells[fills], self.zone)
        has_type = not len(column.values) and column.values.dtype.kind != "O"
        if len(rows) == len(column) and not has_type:
            return patch
        if (
            isinstance(kind, Dates)
            and kind.takes_any_midnight
            and column.values.dtype.kind == "M"
            and bool(kind.zone) != bool(column.zone)
        ):
            days = Cells(kind.decode(self.numbers[fills]))  # which begin by the column's clock
            seconds = Dates(column.zone, has_clock=False).encode(days)
            return Patch(rows, Dates().decode(seconds), column.zone)
        match self._is_text, _has_text(column.values):
            case True, False if not isinstance(kind, Categories | Numbers):
                return Patch(rows, kind.decode(self.numbers[fills]))
            case True, False if self._spelled is not None:
                return Patch(rows, self._spelled[fills])
            case False, True:
                own = patch.objects()
                plain = map(as_level, own) if isinstance(kind, Categories) else own
                return Patch(rows, object_array(list(map(str, plain))))
        return patch

    @cached_property
    def _borders(self) -> Array:
        return self.numbers[:-1] + np.diff(self.numbers) / 2

    @cached_property
    def _is_text(self) -> bool:
        return _has_text(self.cells)

    @cached_property
    def _spelled(self) -> Array | None:
        """The numbers, booleans or dates that the cells spell, if all do."""
        values = [spelled_by(text) if (text := spelling(one)) else one for one in self.cells]
        return None if any(one is None for one in values) else object_array(values)


def _has_text(cells: Array) -> bool:
    return cells.dtype.kind in "OSUT" and any(map(spelling, cells))
