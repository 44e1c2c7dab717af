"""Meinshausen's quantile regression forest."""

from typing import Any, ClassVar, NoReturn

import numpy as np
from sklearn.ensemble._forest import ForestRegressor as SklearnForestRegressor
from sklearn.utils._param_validation import StrOptions

from .._export.sklearn_tree import ExportError
from .._forest.grow.samples import LeafSamples
from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.types import Array
from . import trees
from .base import TrainingData
from .docs import documented
from .forests import ForestRegressor
from .out_of_bag import OutOfBag

_MEDIAN = np.array([0.5])


# It is no RandomForestRegressor to scikit-learn's tools, which would take it to predict the mean.
@documented
class RandomForestQuantileRegressor(ForestRegressor, SklearnForestRegressor):
    """A random forest that predicts quantiles of the target.

    A training row weighs in by its share of the leaf that it has in common with the new row,
    averaged over the trees. A quantile is the least target at which those weights reach it.
    """

    _member_class = trees.DecisionTreeRegressor
    _aggregations: ClassVar = {"mean"}
    _parameter_constraints = ForestRegressor._parameter_constraints | {
        "aggregation": [StrOptions(_aggregations)],
        "monotonic_cst": [None],  # it would bind the means, and not the quantiles
    }

    def predict(self, X: Any, quantiles: Any = 0.5) -> Array:
        """Return quantiles of each row's target: the median by default.

        The shape is (n_samples,), then outputs if several, then quantiles if given as a list.
        """
        ensemble = self._ensemble()
        levels = _read_quantiles(quantiles)
        found = self._map_rows(ensemble, X, lambda leaves: ensemble.quantiles(leaves, levels))
        return self._arrange(found, quantiles)

    def oob_quantiles(self, X: Any, y: Any, quantiles: Any = 0.5) -> Array:
        """Return quantiles for the training data, each row's from the trees that did not see it."""
        out_of_bag = OutOfBag.of_given_data(self, X, y)
        levels = _read_quantiles(quantiles)
        found = out_of_bag.map_rows(lambda leaves: out_of_bag.ensemble.quantiles(leaves, levels))
        return self._arrange(found, quantiles)

    def to_sklearn(self) -> NoReturn:
        """Raise ValueError: scikit-learn has no such forest."""
        raise ExportError("scikit-learn's forests only average; they cannot give quantiles.")

    def _leaf_payload(self, data: TrainingData) -> LeafSamples:
        return LeafSamples(data.targets)

    def _reduction(self, ensemble: Ensemble, partial: bool = False) -> Reduction:
        return lambda leaves: ensemble.quantiles(leaves, _MEDIAN)[:, :, 0]

    def _adds_up(self) -> bool:
        return False

    def _arrange(self, found: Array, quantiles: Any) -> Array:
        return self._from_values(found if np.ndim(quantiles) else found[:, :, 0])


def _read_quantiles(quantiles: Any) -> Array:
    levels = np.array(quantiles, np.float64, ndmin=1)
    if levels.ndim != 1 or not len(levels) or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must be one or more numbers in [0, 1], got {quantiles!r}.")
    return levels
