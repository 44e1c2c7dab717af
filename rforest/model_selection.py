"""Tune a forest on the validation set that it carries: its out-of-bag rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._estimators.access import scores_out_of_bag
from ._estimators.ensemble import Forest
from ._estimators.onnx_parser import KnownToSkl2onnx
from ._estimators.parameters import SCORER_NAMES, LazyConstraints, Rules
from ._estimators.scoring import Scoring, weighting
from ._forest.progress import progress
from ._forest.types import Array
from ._input.containers import TableLike
from ._sklearn import private
from ._tuning.candidates import Candidate, Given, Grid, make_candidates
from ._tuning.race import race

__all__ = ["OutOfBagSearch"]


def _forest_has(method: str) -> Callable[[OutOfBagSearch], bool]:
    return lambda search: hasattr(search.estimator, method)


class OutOfBagSearch(KnownToSkl2onnx, MetaEstimatorMixin, BaseEstimator):
    """Search a grid of a forest's parameters by out-of-bag scores, with no folds and no refit.

    It follows `sklearn.model_selection.GridSearchCV`. The data is prepared only once, candidates
    share trees where they can, and those that are clearly worse are stopped early.

    Parameters
    ----------
    estimator : forest
        An rforest forest with ``bootstrap=True``. It is not changed.
    param_grid : dict, list of dicts or None, default=None
        The values to try, by parameter. None searches `max_features`, `min_samples_leaf` and
        `max_samples`, starting from the estimator's own.
    scoring : str, callable or None, default=None
        A scorer, its name, or a ``metric(y_true, y_pred)``. Higher must be better. None is the
        score that the forest's `oob_score` names, or else that of its `score` method. If
        `oob_score` is a loss, it is negated.
    n_jobs : int or None, default=None
        The number of threads; None takes the estimator's. Results do not depend on it.
    verbose : int, default=0
        If nonzero, fit shows a progress bar.

    Attributes
    ----------
    best_estimator_ : forest
        The best candidate, with the trees that were scored.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its out-of-bag score.
    best_index_ : int
        Its index in `cv_results_`.
    cv_results_ : dict
        Per candidate: `params`, `param_<name>`, `mean_test_score`, `std_test_score` (0, as for one
        split), `rank_test_score`, whether it `stopped_early`, and the `n_trees` that its score is
        from. Candidates that stopped early rank after the others.
    scorer_ : callable
        What `score` uses.

    Examples
    --------
    >>> import rforest
    >>> from rforest.model_selection import OutOfBagSearch
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = rforest.RandomForestRegressor(random_state=0)
    >>> OutOfBagSearch(forest, {"min_samples_leaf": [10, 100]}).fit(X, y).best_params_
    {'min_samples_leaf': 10}
    """

    _parameter_constraints = LazyConstraints()
    _rules: ClassVar[Rules] = {
        "estimator": [object],
        "param_grid": [dict, list, tuple, None],
        "scoring": [SCORER_NAMES, callable, None],
    }

    def __init__(
        self,
        estimator: Forest,
        param_grid: Grid | None = None,
        *,
        scoring: Scoring = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        **params: ArrayLike,
    ) -> Self:
        """Run the search. If this fails or is interrupted, the search stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            The weights apply to both the fits and the scores.
        groups, sample_groups : array-like of shape (n_samples,), optional
            A group label for each row. Trees then draw whole groups, so that none scores a group
            that it saw. The two names mean the same, so give only one.
        **params : array-like
            With metadata routing, weights and groups under the aliases that the forest or the
            scorer requests.
        """
        self._validate_params()
        forest = _require_bags(self.estimator)
        n_jobs = forest.n_jobs if self.n_jobs is None else self.n_jobs
        if not (groups is None or sample_groups is None or np.array_equal(groups, sample_groups)):
            raise ValueError("groups and sample_groups mean the same here, so give only one.")
        groups = sample_groups if groups is None else groups
        routed = self._route("fit", sample_weight=sample_weight, sample_groups=groups, **params)
        to_fit, to_score = routed.estimator.fit, routed.scorer.score
        weights = to_fit.get("sample_weight"), to_score.get("sample_weight")
        given = Given(X, y, *weights, to_fit.get("sample_groups"))
        candidates = make_candidates(forest, self.param_grid, given, self.scoring, n_jobs)
        with progress(len(candidates), "Searching", "candidate", bool(self.verbose)) as advance:
            best = race(candidates, int(self.param_grid is None), advance)
        self.__dict__.update(
            best_estimator_=best.fitted_model(),
            best_params_=best.parameters,
            best_score_=best.score,
            best_index_=candidates.index(best),
            cv_results_=_results(candidates),
            scorer_=best.scorer.for_new_rows(best.sign),
        )
        self._register_with_skl2onnx()
        return self

    def predict(self, X: TableLike, **options: object) -> Array:
        """Return the best forest's predictions."""
        return self._best().predict(X, **options)

    @available_if(_forest_has("predict_proba"))
    def predict_proba(self, X: TableLike) -> Array | list[Array]:
        """Return the best forest's probabilities."""
        return self._best().predict_proba(X)

    @available_if(_forest_has("predict_log_proba"))
    def predict_log_proba(self, X: TableLike) -> Array | list[Array]:
        """Return the logarithms of the best forest's probabilities."""
        return self._best().predict_log_proba(X)

    @available_if(_forest_has("predict_interval"))
    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> Array:
        """Return the best forest's intervals."""
        return self._best().predict_interval(X, coverage)

    @available_if(_forest_has("predict_survival_function"))
    def predict_survival_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return the best forest's survival curves."""
        return self._best().predict_survival_function(X, return_array, times=times)

    @available_if(_forest_has("predict_cumulative_hazard_function"))
    def predict_cumulative_hazard_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> Array:
        """Return the best forest's cumulative hazards."""
        return self._best().predict_cumulative_hazard_function(X, return_array, times=times)

    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: ArrayLike,
    ) -> float:
        """Return the best forest's score on new rows, by `scoring`."""
        forest = self._best()
        routed = self._route("score", sample_weight=sample_weight, **params).scorer.score
        return self.scorer_(forest, X, y, **weighting(self.scorer_, routed.get("sample_weight")))

    def get_metadata_routing(self) -> MetadataRouter | MetadataRequest:
        """Return what the forest and the scorer ask for: weights and groups, unless they refuse."""
        if "_metadata_request" in vars(self):  # the user has set the search's own requests
            return super().get_metadata_routing()
        return self._router()

    def _router(self) -> MetadataRouter:
        scorer = self.scoring if callable(self.scoring) else self.estimator
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        to_score = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        return (
            MetadataRouter(owner=type(self).__name__)
            .add(
                estimator=_requests(
                    self.estimator, "fit", "sample_weight", "sample_groups", "groups"
                ),
                method_mapping=to_fit,
            )
            .add(scorer=_requests(scorer, "score", "sample_weight"), method_mapping=to_score)
        )

    def _route(self, method: str, **params: object) -> Bunch:
        given = {name: value for name, value in params.items() if value is not None}
        router = self._router()
        router.validate_metadata(method=method, params=given)
        return router.route_params(caller=method, params=given)

    @property
    def classes_(self) -> Array | list[Array]:
        """The best forest's classes."""
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns seen in `fit`, if they had any."""
        return self._best().feature_names_in_

    def _best(self) -> Forest:
        check_is_fitted(self)
        return self.best_estimator_

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


def _require_bags(estimator: object) -> Forest:
    if not scores_out_of_bag(estimator):
        kind = type(estimator)
        raise private("InvalidParameterError")(
            "OutOfBagSearch needs an rforest forest that scores itself on out-of-bag rows, not "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}. In a Pipeline, make the "
            "search the last step. For other estimators, use GridSearchCV."
        )
    return estimator


def _requests(consumer: object, method: str, *names: str) -> MetadataRequest:
    """Return a consumer's requests, with those that it leaves open granted."""
    requests = get_routing_for_object(consumer)
    for name in names:
        if getattr(requests, method).requests.get(name) is None:
            getattr(requests, method).add_request(param=name, alias=True)
    return requests


def _results(candidates: list[Candidate]) -> dict[str, object]:
    points = [candidate.parameters for candidate in candidates]
    results: dict[str, object] = {"params": points}
    for name in sorted(set().union(*points)):
        column = np.fromiter((point.get(name) for point in points), object)
        results[f"param_{name}"] = np.ma.array(column, mask=[name not in p for p in points])
    scores = np.array([candidate.score for candidate in candidates])
    stopped = np.array([not candidate.is_complete for candidate in candidates])
    order = rankdata(-np.where(np.isnan(scores), -np.inf, scores)) + len(scores) * stopped
    return results | {
        "mean_test_score": scores,
        "std_test_score": np.zeros(len(scores)),
        "rank_test_score": rankdata(order, "min").astype(np.int32),
        "stopped_early": stopped,
        "n_trees": np.array([candidate.n_trees for candidate in candidates]),
    }
