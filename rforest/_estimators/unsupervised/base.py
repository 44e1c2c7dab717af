"""What the forests without a target share."""

from dataclasses import replace
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from ..._export.predictor import ExportError
from ..._forest.settings import Criterion, Settings
from ..._forest.targets import Targets
from ..._forest.types import Array
from ..._input.containers import TableLike, as_table, is_records
from .. import trees
from ..forest_base import Forest
from ..training_data import TrainingData


class UnsupervisedForest(Forest):
    """Each node takes one random cut of one random feature.

    The trees are those of a regression on noise, in which no node of several rows is pure.
    """

    estimator_params = tuple(name for name in Forest.estimator_params if name != "max_features")

    # What a kind gets if it lacks the parameter.
    criterion = "squared_error"
    min_samples_split = 2
    min_samples_leaf = 1
    min_weight_fraction_leaf = 0.0
    max_leaf_nodes = None
    min_impurity_decrease = 0.0
    ccp_alpha = 0.0
    monotonic_cst = None

    @property
    def estimator(self) -> trees.ExtraTreeRegressor:
        """An unfitted tree of the kind that the forest grows."""
        return trees.ExtraTreeRegressor(max_features=1)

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
        return super().fit(
            X, np.zeros(len(X) if is_records(X) else as_table(X).shape[0]), sample_weight
        )

    def _read_targets(self, outputs: list[Array]) -> Targets:
        noise = check_random_state(self.random_state).uniform(size=(len(outputs[0]), 1))
        return Targets.of_numbers(noise, Criterion.SQUARED_ERROR)

    def _read_settings(self, n_rows: int) -> Settings:
        return replace(super()._read_settings(n_rows), max_features=1)

    def _level_targets(self, data: TrainingData) -> None:
        return None

    def _predictor(self) -> NoReturn:
        raise ExportError(
            f"{type(self).__name__} is neither a classifier nor a regressor, so it cannot be "
            "exported. Store it with rforest.save."
        )

    def _reread_training_data(self, X: TableLike, y: ArrayLike) -> NoReturn:
        raise ValueError(f"{type(self).__name__} has no target, and so no out-of-bag score.")
