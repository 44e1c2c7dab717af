"""What the forests without a target share."""

from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from ..._export.predictor import ExportError
from ..._forest.settings import Criterion
from ..._forest.targets import Targets
from ..._forest.types import Array
from ..._input.containers import TableLike, as_table
from .. import trees
from ..forest_base import Forest
from ..training_data import TrainingData


class UnsupervisedForest(Forest):
    """Each node takes one random cut of one random feature.

    The trees are those of a regression on noise, in which no node of several rows is pure.
    """

    _member_class = trees.ExtraTreeRegressor
    criterion = "squared_error"

    def fit(  # type: ignore[override]
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : object
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            If trees draw their rows, the odds of drawing each; otherwise its weight in the tree.
        """
        return super().fit(X, np.zeros(as_table(X).shape[0]), sample_weight)

    def _read_targets(self, outputs: list[Array]) -> Targets:
        noise = check_random_state(self.random_state).uniform(size=(len(outputs[0]), 1))
        return Targets.of_numbers(noise, Criterion.SQUARED_ERROR)

    def _level_targets(self, data: TrainingData) -> None:
        return None

    def _predictor(self) -> NoReturn:
        raise ExportError(
            f"{type(self).__name__} is neither a classifier nor a regressor, so it cannot be "
            "exported. Store it with rforest.save."
        )

    def _reread_training_data(self, X: TableLike, y: ArrayLike) -> NoReturn:
        raise ValueError(f"{type(self).__name__} has no target, and so no out-of-bag score.")
