"""What the kernels need to know of a mean over trees (see _core/explain/trees.pxd)."""

from dataclasses import dataclass

import numpy as np

from ..._core.explain.shapley import used_features
from ..predict.ensemble import Ensemble
from ..targets import first_classes
from ..threads import pinned_property
from ..tree import Shape, Tree, of_one_width
from ..types import Array, Matrix, dense


@dataclass(frozen=True)
class TreeMean:
    """The mean over trees of their leaves' numbers, class shares or votes."""

    ensemble: Ensemble
    vote: bool
    column_of_feature: Array

    @pinned_property
    def trees(self) -> list[Tree]:
        return of_one_width(self.ensemble.trees)

    @property
    def shape(self) -> Shape:
        return self.ensemble.shape

    @pinned_property
    def features(self) -> Array:
        """Those that the trees use, which in a wide table are few. The kernels see no others."""
        return used_features(self.trees, self.shape.n_features)

    @pinned_property
    def columns(self) -> Array:
        """Each player's column."""
        return np.unique(self.column_of_feature[self.features])

    @pinned_property
    def player_of(self) -> Array:
        """For each feature; it means nothing for those that are not used."""
        return self.columns.searchsorted(self.column_of_feature).astype(np.int32)

    def cells_of(self, X: Matrix, rows: Array) -> Array:
        return dense(X[np.ix_(rows, self.features)])

    @pinned_property
    def first_classes(self) -> Array | None:
        n_classes = self.shape.n_classes
        return first_classes(n_classes).astype(np.int32) if n_classes else None

    def predict(self, X: Matrix, n_threads: int) -> Array:
        reduction = self.ensemble.reduction("vote" if self.vote else "mean")
        return self.ensemble.map_rows(X, reduction, n_threads)

    @pinned_property
    def scale(self) -> float:
        """A power of two that keeps a sum over the trees of differences of leaves finite."""
        return 0.25 ** len(self.trees).bit_length()

    def finish(self, sums: Array, whole: float) -> Array:
        """Turn the kernels' sums over trees into means, in place. Entries are on the last axis.

        An output's first class gets what the others leave of `whole`.
        """
        sums /= self.scale * len(self.trees)
        if self.first_classes is not None:
            for shares in np.split(sums, self.first_classes[1:], axis=-1):
                shares[..., 0] = whole - sum_in_order(shares[..., 1:], axis=-1)
        return sums


def sum_in_order(array: Array, axis: int) -> Array | int:
    """NumPy's own order of adding depends on the shape, and so on the rows in a chunk."""
    return sum(np.moveaxis(array, axis, 0))
