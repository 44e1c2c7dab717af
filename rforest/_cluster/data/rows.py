"""Checked training rows, as workers keep and exchange them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from ..._forest.copies import hash_rows
from ..._forest.types import MAX_ROWS, Array, Matrix
from ..tasks import Sized


@dataclass(frozen=True, eq=False)
class Rows(Sized):
    matrix: Matrix
    targets: Array  # (rows, outputs), as in `Targets.values`
    weights: Array | None
    ids: Array  # int64, distinct over all partitions; but a negative one is shared by copies

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Array) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(self.matrix[rows], self.targets[rows], weights, self.ids[rows])

    def fractions(self, seed: int) -> Array:
        """Return a random number in [0, 1) for each row, on which its copies agree."""
        salt = np.random.default_rng(seed).integers(1 << 52)
        return (hash_rows((self.ids ^ salt)[:, None]) >> np.uint64(11)) * 2.0**-53

    def weighted_by(self, class_weights: Array | None) -> Array | None:
        """Return the weights times those of each row's classes."""
        if class_weights is None:
            return self.weights
        factors = class_weights[self.targets].prod(axis=1)
        return factors if self.weights is None else self.weights * factors

    def all_weights(self, class_weights: Array | None) -> Array:
        """The same, as ones if there are none."""
        weights = self.weighted_by(class_weights)
        return np.ones(len(self)) if weights is None else weights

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
        others = targets if weights is None else np.c_[targets, weights]
        hashes = hash_rows(matrix) + hash_rows(others) * np.uint64(3)
        positions = hashes.argsort(kind="stable")
        rows = Rows(matrix, targets, weights, positions).take(positions)
        ids = np.arange(len(rows), dtype=np.int64) + number * MAX_ROWS
        return cls(number, replace(rows, ids=ids), positions, int((hashes * hashes).sum()))

    def without_features(self) -> "Partition":
        return replace(self, rows=replace(self.rows, matrix=np.empty((len(self.rows), 0))))


def changed_error(number: int) -> RuntimeError:
    return RuntimeError(
        f"Partition {number} was lost with a worker, and its source gave other rows the second "
        "time. Give any random step a seed, or write the data to files and fit on those."
    )
