"""Read a table a column or a few rows at a time, whatever its container."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import scipy.sparse

from .._forest.threads import Result, map_columns
from .._forest.types import Array
from .cells import Cells


class Table:
    """An array or a sparse matrix with rows and columns. Each column is read at most once."""

    #: Whether even a table of numbers is read faster with `rows` than with `numbers`.
    is_faster_by_row = False
    n_threads = 1  # that may read its columns

    def __init__(self, source: Any, labels: Sequence[Hashable] | None = None) -> None:
        self.source = source  # of whichever library the user chose
        self.shape: tuple[int, int] = source.shape
        self.labels = labels
        self._columns: dict[int, Cells] = {}

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """The labels, if they are text."""
        labels = self.labels or ()
        names = tuple(str(label) for label in labels if isinstance(label, str))
        if 0 < len(names) < len(labels):
            raise TypeError(
                "Feature names are only supported if all input features have string names, but "
                f"your input has {sorted({type(label).__qualname__ for label in labels})} as "
                "feature name / column name types. If you want feature names to be stored and "
                "validated, you must convert them all to strings, by using X.columns = "
                "X.columns.astype(str) for example. Otherwise you can remove feature / column "
                "names from your input data, or convert them all to a non-string data type."
            )
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"X has several columns named {repeated!r}; rename or drop them.")
        return names or None

    @property
    def is_sparse(self) -> bool:
        return scipy.sparse.issparse(self.source)

    @cached_property
    def numbers(self) -> Array | None:
        """The table as one matrix, dense or sparse, if all its columns have a numeric type."""
        return self.source if self.source.dtype.kind in "biuf" else None

    def boolean_columns(self) -> list[int]:
        """Return the columns of `numbers` that held booleans."""
        return []

    def rows(self) -> Sequence[Sequence[object]] | None:
        """Return the cells as Python values, unless that would change any."""
        return self.source.tolist() if self.source.dtype.kind in "OU" else None

    def column(self, index: int) -> Cells:
        if index not in self._columns:
            self._columns[index] = self._read_column(index)
        return self._columns[index]

    def map_columns(self, read: Callable[[int], Result], indices: Sequence[int]) -> list[Result]:
        """The first is read alone: a frame builds its look-ups on first use, without a lock."""
        first = list(map(read, indices[:1]))
        return first + map_columns(read, indices[1:], self.shape[0], self.n_threads)

    def array_of(self, index: int) -> Array:
        """Return a column in the type that NumPy gives it."""
        return self.source[:, index]

    def _read_column(self, index: int) -> Cells:
        return Cells(self.array_of(index))
