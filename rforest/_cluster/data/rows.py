"""Checked training rows, as workers keep and exchange them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from ..._forest.types import MAX_ROWS, Array, Matrix
from ..tasks import Sized


@dataclass(frozen=True, eq=False)
class Rows(Sized):
    matrix: Matrix
    targets: Array  # (rows, outputs), as in `Targets.values`
    weights: Array | None
    ids: Array  # int64, distinct over all partitions

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Array) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.matrix[rows], self.targets[rows], weights, self.ids[rows])

    def weighted_by(self, class_weights: Array | None) -> Array | None:
        """Return the weights times those of each row's classes."""
        if class_weights is None:
            return self.weights
        factors = class_weights[self.targets].prod(axis=1)
        return factors if self.weights is None else self.weights * factors

    def sum_by_class(self, amounts: Array | None, n_values: int) -> Array:
        """Add up an amount for each row, by default 1."""
        return np.sum([np.bincount(labels, amounts, n_values) for labels in self.targets.T], axis=0)

    @classmethod
    def join(cls, pieces: Sequence["Rows"]) -> "Rows":
        matrices = [piece.matrix for piece in pieces]
        is_dense = isinstance(matrices[0], np.ndarray)
        weights = [piece.weights for piece in pieces if piece.weights is not None]
        return cls(
            np.concatenate(matrices) if is_dense else scipy.sparse.vstack(matrices, "csr"),
            np.concatenate([piece.targets for piece in pieces]),
            np.concatenate(weights) if weights else None,
            np.concatenate([piece.ids for piece in pieces]),
        )


@dataclass(frozen=True, eq=False)
class Partition(Sized):
    """Rows in an order that follows from their contents alone.

    A source need not give its rows in the same order twice. In this order, a partition that is
    computed again after a worker's death still gives each row the same draws.
    """

    number: int
    rows: Rows
    positions: Array  # of the rows in the source
    checksum: int

    @classmethod
    def of(cls, number: int, matrix: Matrix, targets: Array, weights: Array | None) -> "Partition":
        hashes = _hash_rows(matrix) + _mix(_hash_rows(targets))
        if weights is not None:
            hashes = _mix(hashes) + _hash_rows(weights[:, None])
        positions = hashes.argsort(kind="stable")
        rows = Rows(matrix, targets, weights, positions).take(positions)
        ids = np.arange(len(rows), dtype=np.int64) + number * MAX_ROWS
        return cls(number, replace(rows, ids=ids), positions, int(_mix(hashes).sum()))

    def without_features(self) -> "Partition":
        return replace(self, rows=replace(self.rows, matrix=np.empty((len(self.rows), 0))))


def changed_error(number: int) -> RuntimeError:
    return RuntimeError(
        f"Partition {number} was lost with a worker, and its source gave other rows the second "
        "time. Give any random step a seed, or write the data to files and fit on those."
    )


def _hash_rows(matrix: Matrix) -> Array:
    salts = _mix(np.arange(1, matrix.shape[1] + 1, dtype=np.uint64))
    hashes = np.zeros(matrix.shape[0], np.uint64)
    if isinstance(matrix, np.ndarray):
        for column, salt in zip(matrix.T, salts, strict=True):
            hashes += _hash_cells(column, salt)
    else:
        cells = matrix.tocoo()
        np.add.at(hashes, cells.row, _hash_cells(cells.data, salts[cells.col]))
    return hashes


def _hash_cells(cells: Array, salts: Array) -> Array:
    return _mix(cells.astype(np.float64).view(np.uint64) ^ salts)


def _mix(words: Array) -> Array:
    """The last step of Steele, Lea and Flood's SplitMix64."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
