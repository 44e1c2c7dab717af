"""Ishwaran, Kogalur, Blackstone and Lauer's random survival forest."""

import zlib
from typing import ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import BaseEnsemble
from sklearn.utils import Tags

from ..._export.predictor import ExportError
from ..._forest.grow.risks import LeafRisks
from ..._forest.predict.curves import mean_curves
from ..._forest.samples import Samples
from ..._forest.sampling import Sampling
from ..._forest.settings import Criterion
from ..._forest.survival import concordance, events_by_time, log_rank_scores, time_ranks
from ..._forest.targets import Targets
from ..._forest.tree import Tree
from ..._forest.types import Array
from ..._input import labels
from ..._input.containers import TableLike
from ..._input.schema import Schema
from ..._persist.storage import is_array, is_rising, require
from .. import trees
from ..docs import documented
from ..forest_base import Forest
from ..forests import ForestRegressor
from ..parameters import OobScore, Seed
from ..training_data import TrainingData
from .outcomes import read_outcomes, read_times
from .step_function import StepFunction


@documented
class RandomSurvivalForest(Forest, BaseEnsemble):
    """A random forest for times until an event, of which some are censored.

    Nodes are split by log-rank scores. A row's curve is the mean, over the trees, of the
    Kaplan-Meier or Nelson-Aalen curve of its leaf. Parameters and methods are scikit-survival's.
    """

    _member_class = trees.DecisionTreeRegressor
    _leaf_meaning = "risk"
    _parameter_constraints = ForestRegressor._parameter_constraints | {
        "oob_score": ["boolean", callable],
        "low_memory": ["boolean"],
    }
    _parameter_docs: ClassVar = {
        "oob_score": (
            "bool or callable",
            "Whether to score each row by the trees that did not draw it: by concordance, or by a "
            "``metric(y_true, risks)``.",
        ),
        "low_memory": ("bool", "Whether leaves keep only their risk, which gives no curves."),
    }
    _fitted_attributes = ("unique_times_", "is_event_time_")
    estimator_params = tuple(name for name in Forest.estimator_params if name != "criterion")

    criterion = "logrank"
    min_impurity_decrease = 0.0
    ccp_alpha = 0.0
    monotonic_cst = None

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: float | None = None,
        low_memory: bool = False,
        categorical_features: ArrayLike | None = None,
        replace: bool = True,
        max_features_per_tree: float | str | None = None,
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : structured array with two fields, or frame with two columns
            Whether each row had its event, and then the time of the event or of the censoring.
        sample_weight : array-like of shape (n_samples,), optional
            In a plain bootstrap, the odds of drawing each row; otherwise its weight in the tree.
        sample_groups : array-like of shape (n_samples,), optional
            A label per row. Each tree then draws whole groups, and `max_samples` counts groups.
        """
        return super().fit(X, y, sample_weight, sample_groups)

    def predict(self, X: TableLike) -> Array:
        """Return each row's risk: its cumulative hazard, summed over the training events' times."""
        return self._from_values(self._predict_values(X))

    def predict_survival_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return each row's probability of having had no event by each time.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        return_array : bool
            Whether to return the values at `unique_times_`, and no functions.
        times : float or array-like of float, optional
            Return an array of the values at these times instead.

        Returns
        -------
        ndarray
            Numbers, as (n_samples, n_times). Or else a function of time for each row, whose
            attributes `x` and `y` hold the times and the values of its steps.
        """
        return self._curves(X, return_array, times, of_survival=True)

    def predict_cumulative_hazard_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return each row's cumulative hazard, in the forms of `predict_survival_function`."""
        return self._curves(X, return_array, times, of_survival=False)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's concordance: the share of comparable pairs that risks put in order.

        A pair is comparable if one row's event is known to come first. Equal risks count half, and
        a pair weighs the product of its rows' weights.
        """
        risks = self.predict(X)
        targets = Targets.of_survival(*read_outcomes(labels.target_columns(y)))
        labels.check_length(targets, len(risks))
        index = concordance(
            targets, risks, _checked(labels.read_weights(sample_weight, len(risks)))
        )
        if np.isnan(index):
            raise ValueError("y has no comparable pairs: no row is known to outlast any event.")
        return index

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _read_targets(self, outputs: list[Array]) -> Targets:
        events, times = read_outcomes(outputs)
        self.unique_times_, self.n_outputs_ = np.unique(times), 1
        return Targets.of_survival(events, times)

    def _read_training_data(
        self,
        X: TableLike,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None = None,
        earlier: Schema | None = None,
    ) -> TrainingData:
        data = super()._read_training_data(X, y, sample_weight, groups, earlier)
        weights = _checked(data.weights)
        self.is_event_time_ = events_by_time(data.targets, weights) > 0
        if not self.is_event_time_.any():
            which = "rows" if weights is None else "rows with weight"
            raise ValueError(
                f"y has no events: all {which} are censored, so no risk can be learnt."
            )
        return data

    def _level_targets(self, data: TrainingData) -> Targets:
        scores = log_rank_scores(data.targets, data.weights)
        return Targets.of_numbers(scores[:, None], Criterion.SQUARED_ERROR)

    def _leaf_payload(self, data: TrainingData) -> LeafRisks:
        return LeafRisks(data.targets, data.weights, self.is_event_time_, not self.low_memory)

    def _check_fitted(self) -> None:
        super()._check_fitted()
        times = self.unique_times_
        require(is_array(times, "f", None) and is_rising(times), "the times do not rise")
        require(is_array(self.is_event_time_, "b", len(times)), "times and events disagree")

    def _identity(self) -> dict[str, object]:
        return {"times and events": (self.unique_times_.tobytes(), self.is_event_time_.tobytes())}

    def _add_trees(
        self, grown: list[Tree], seeds: list[int], sampling: Sampling, max_features: int
    ) -> None:
        n_kept, checksum = len(self.estimators_), self._checksum_of_times()
        super()._add_trees(grown, seeds, sampling, max_features)
        for member in self.estimators_[n_kept:]:
            member._times_checksum = checksum

    def _checksum_of_times(self) -> int:
        """Trees keep this, since their samples hold only the ranks of the times."""
        return zlib.crc32(self.unique_times_.astype("<f8").data)

    def _targets_as_y(self, targets: Targets) -> Array:
        y = np.empty(len(targets.values), [("event", bool), ("time", np.float64)])
        y["event"], y["time"] = targets.values[:, 0], self.unique_times_[time_ranks(targets)]
        return y

    def _score_values(self, values: Array, targets: Targets, weights: Array | None) -> float:
        return concordance(targets, values[:, 0], weights)

    def _predictor(self) -> NoReturn:
        raise ExportError(
            "RandomSurvivalForest cannot be exported, since its curves would be lost. Store it "
            "with rforest.save."
        )

    def _curves(
        self, X: TableLike, as_array: bool, times: ArrayLike | None, of_survival: bool
    ) -> Array:
        ensemble = self._ensemble()
        asked = self.unique_times_ if times is None else read_times(times)
        reduce = mean_curves(self._samples(), self.unique_times_, asked, of_survival)
        curves = self._map_rows(ensemble, X, reduce)
        if as_array or times is not None:
            return curves
        functions = (StepFunction(asked, curve, float(of_survival)) for curve in curves)
        return np.fromiter(functions, object, len(curves))

    def _samples(self) -> list[Samples]:
        """Return the trees' samples, once it is known that they rank the forest's times."""
        samples, checksum = [], self._checksum_of_times()
        for index, member in enumerate(self.estimators_):
            if getattr(member, "_times_checksum", None) != checksum:
                raise ValueError(f"estimators_[{index}] was not grown on this forest's times.")
            if member._tree.samples is None:
                raise NotImplementedError("Curves need a forest fitted with low_memory=False.")
            samples.append(member._tree.samples)
        return samples


def _checked(weights: Array | None) -> Array | None:
    if weights is not None and weights.min() < 0:
        raise ValueError("A survival forest takes no negative weights: they give no hazards.")
    return weights
