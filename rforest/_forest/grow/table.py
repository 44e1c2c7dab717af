"""The training data, ranked once for all trees (see _core/data/table.pxd)."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._core.data.ranks import COLUMN, N_QUANTILES, Ranker
from ..threads import InterruptCheck, map_in_threads
from ..types import Array, Matrix, as_floats, sparse_pattern

_FEWEST_CELLS, _MOST_CELLS = 1 << 16, 1 << 21  # in one task
_CELLS_TO_DROP_LEVELS = 1 << 24  # from here on, their memory matters more than a look into X
# A wide table gets fewer quantiles for each column, down to the median and the range.
_QUANTILES_IN_TABLE, _FEWEST_QUANTILES, _ROWS_PER_QUANTILE = 1 << 14, 3, 4
# A sparse table of more columns gets none for those of fewer cells, which are most of them.
_MANY_SPARSE_COLUMNS, _FEW_CELLS = 1 << 12, 10


class Quantiles(NamedTuple):
    """Some rising values of some features, from the least to the greatest."""

    features: Array  # int32, rising
    values: Array  # float32, as (features, quantiles); NaN if all cells are missing
    counts: Array  # of the cells that are at most each value


@dataclass(frozen=True, eq=False)
class RankedTable:
    stores: list[Array]  # of codes and uniques; one for each block of columns
    columns: Array
    store_of: Array  # int32 per column
    n_categories: Array  # int32 per column; -1 for numbers
    n_rows: int
    checksum: int  # of the values as float32, whatever their type and layout
    row_order: Array | None  # the row of X that each stored row is, unless they are the same
    quantiles: Quantiles
    source: Array | None = None  # X itself, if some column keeps no levels
    # Sparse tables only: where the cells are, by column and by row.
    column_starts: Array | None = None
    cell_rows: Array | None = None
    row_starts: Array | None = None
    cell_columns: Array | None = None

    def with_features(self, features: Array) -> "RankedTable":
        """Return the table with a further feature like each of these."""
        chosen = np.concatenate([np.arange(len(self.columns)), features])
        return replace(
            self,
            columns=self.columns[chosen],
            store_of=self.store_of[chosen],
            n_categories=self.n_categories[chosen],
        )

    def with_raw_columns(self, X: Matrix, n_threads: int) -> "RankedTable":
        """Return the table with its columns of many values raw, which random cuts read faster."""
        coding = self.columns
        is_plain = (coding["is_precise"] | coding["is_sparse"]) == 0
        chosen = np.flatnonzero(is_plain & (coding["code_size"] > 1) & (self.n_categories < 0))
        if not len(chosen):
            return self
        cells = X[:, chosen].astype(np.float32, copy=False)
        raw = rank_table(cells, self.n_categories[chosen], n_threads, True, self.row_order)
        columns, store_of = coding.copy(), self.store_of.copy()
        columns[chosen], store_of[chosen] = raw.columns, raw.store_of + len(self.stores)
        return replace(self, stores=self.stores + raw.stores, columns=columns, store_of=store_of)

    def beside_rows(self, rows: Array, X: Array) -> "RankedTable":
        """Return the table of X, which is `np.hstack([own, own[rows]])`, without ranking it.

        This table must be dense, and store the rows of `own` in their order.
        """
        stores = [store.copy() for store in self.stores]
        for column, store in zip(self.columns, self.store_of, strict=True):
            start = column["codes_at"]
            for size in [int(column["code_size"]), 1][: 1 + column["has_coarse_codes"]]:
                codes = stores[store][start : start + size * self.n_rows].view(f"V{size}")
                codes[:] = codes[rows]
                start += codes.nbytes
        return replace(
            self.with_features(np.arange(len(self.columns))),
            stores=self.stores + stores,
            store_of=np.concatenate([self.store_of, self.store_of + len(stores)]),
            source=None if self.source is None else X,
        )

    def stored(self, values: Array | None) -> Array | None:
        """Put values for the rows of X into the order in which the table stores them."""
        if values is None:
            return None
        return np.ascontiguousarray(values if self.row_order is None else values[self.row_order])

    def restored(self, values: Array) -> Array:
        """Return a copy of values for the stored rows, in the order of X."""
        result = np.empty_like(values)
        result[slice(None) if self.row_order is None else self.row_order] = values
        return result


def rank_table(
    X: Matrix,
    n_categories: Array,
    n_threads: int,
    may_stay_raw: bool = False,
    row_order: Array | None = None,
) -> RankedTable:
    """Rank each column. Raises OverflowError for a value beyond float32."""
    n_rows, n_columns = X.shape
    columns = np.zeros(n_columns, COLUMN)
    columns["is_raw"] = may_stay_raw & (n_categories < 0)
    if isinstance(X, np.ndarray) and X.size >= _CELLS_TO_DROP_LEVELS and not may_stay_raw:
        can_be_read = X.dtype in (np.float32, np.float64) and X.flags.aligned
        columns["has_no_uniques"] = can_be_read & (n_categories < 0)
    checksums = np.zeros(n_columns, np.uint32)
    pattern: tuple[Array, ...] = ()
    if isinstance(X, np.ndarray):
        starts, cell_rows = np.arange(n_columns + 1, dtype=np.int64) * n_rows, None
    else:
        by_row, X = sparse_pattern(X.tocsr()), X.tocsc()
        starts, cell_rows = sparse_pattern(X)
        pattern = (starts, cell_rows, *by_row)
    quantiles, places = _room_for_quantiles(n_rows, starts, is_sparse=bool(pattern))

    def start_worker(check_interrupt: InterruptCheck) -> Callable[[slice], Array]:
        ranker = Ranker(n_rows, row_order, quantiles.values, quantiles.counts, check_interrupt)

        def rank_block(block: slice) -> Array:
            results = columns[block], checksums[block], places[block]
            if cell_rows is None:
                return ranker.rank_dense(as_floats(X[:, block]), *results)
            cells = slice(starts[block.start], starts[block.stop])
            values = np.require(X.data[cells], np.float64, ["C", "A"])
            offsets = starts[block.start : block.stop + 1] - cells.start
            return ranker.rank_sparse(values, cell_rows[cells], offsets, *results)

        return rank_block

    blocks = _blocks_of_columns(starts, n_threads)
    stores = map_in_threads(start_worker, blocks, n_threads)
    store_of = np.arange(len(blocks), dtype=np.int32).repeat([b.stop - b.start for b in blocks])
    checksum = zlib.crc32(checksums.data)
    source = np.asarray(X) if columns["has_no_uniques"].any() else None
    return RankedTable(
        stores,
        columns,
        store_of,
        n_categories,
        n_rows,
        checksum,
        row_order,
        quantiles,
        source,
        *pattern,
    )


def _room_for_quantiles(n_rows: int, starts: Array, is_sparse: bool) -> tuple[Quantiles, Array]:
    """Also return each column's place among them, or -1."""
    features = places = np.arange(len(starts) - 1, dtype=np.int32)
    if is_sparse and len(features) > _MANY_SPARSE_COLUMNS:
        features = np.flatnonzero(np.diff(starts) >= _FEW_CELLS).astype(np.int32)
        places.fill(-1)
        places[features] = np.arange(len(features))
    most = min(
        N_QUANTILES, _QUANTILES_IN_TABLE // (len(features) + 1), n_rows // _ROWS_PER_QUANTILE
    )
    shape = len(features), max(most, _FEWEST_QUANTILES)
    return Quantiles(features, np.empty(shape, np.float32), np.empty(shape, np.int32)), places


def _blocks_of_columns(starts: Array, n_threads: int) -> list[slice]:
    work = starts + np.arange(len(starts))
    n_blocks = 1 if n_threads == 1 else 4 * n_threads
    size = min(max(work[-1] // n_blocks + 1, _FEWEST_CELLS), _MOST_CELLS)
    edges = np.searchsorted(work, np.arange(0, work[-1], size))
    return [slice(*ends) for ends in pairwise(sorted({*edges.tolist(), len(starts) - 1}))]
