"""Single trees. Each is a forest of one, without the sampling."""

from __future__ import annotations

from dataclasses import replace
from functools import partialmethod
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.tree
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import Bunch

from .._core.tree.topology import depths
from .._export import sklearn_model
from .._export.limits import ExportError
from .._export.sklearn_import import from_sklearn_tree
from .._export.sklearn_tree import view_of
from .._forest.grow.backends import count_threads
from .._forest.sampling import Bag
from .._forest.statistics import pruning_path
from .._forest.types import Array
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, Constraints
from .._model.fitted import FittedForest
from .._model.fitting import plan_forest, read_training_data, start_forest
from .._model.outcomes import Classification, Regression
from .._model.reducers import Aggregation
from .._model.samplers import LoneTreeSampler
from .._model.spec import Columns, ForestSpec, Growth
from .base import Estimator, column_names
from .docs import documented
from .parameters import (
    CLASSIFIER_GAINS,
    GAINS,
    REGRESSOR_GAINS,
    ClassWeight,
    Seed,
    current_criterion,
    draw_seeds,
    from_parameters,
)


class TreeEstimator(Estimator):
    #: Changes whenever any fitted tree does, which tells forests to look at their trees again.
    last_edit: ClassVar[object] = None
    _combined_by = "mean"  # a forest tells its trees

    def _spec(self) -> ForestSpec:
        return ForestSpec(
            sampler=from_parameters(LoneTreeSampler, self),
            targets=Classification if is_classifier(self) else Regression,
            gain=GAINS[self.criterion],
            reducer=Aggregation(),
            columns=from_parameters(Columns, self, guards_categories=False),
            growth=from_parameters(Growth, self),
        )

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Grow the tree. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
        check_input : bool
            Has no effect: the checks are cheap, and always run.
        """
        spec, n_threads = self._checked_spec(), count_threads(self.n_jobs)
        data = read_training_data(spec, X, y, sample_weight, n_threads=n_threads)
        plan = plan_forest(spec, data)
        tree = plan.grow_alone(draw_seeds(self.random_state, 1)[0], n_threads)
        forest = start_forest(spec, data, plan.table).with_trees([tree], [Bag(None, None)])
        self._wrap(forest, column_names(forest) | {"max_features_": plan.settings.max_features})
        return self

    def _fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **_: object
    ) -> Self:
        """scikit-learn's ensembles enter here, and must not reach its own builder."""
        return self.fit(X, y, sample_weight)

    def _wrap(self, forest: FittedForest, results: dict[str, object]) -> None:
        was_fitted = self.__sklearn_is_fitted__()
        super()._wrap(forest, results)
        if was_fitted:
            TreeEstimator.last_edit = object()

    def _n_threads(self, n_rows: int) -> int:
        return 1

    def _derived_attributes(self, forest: FittedForest) -> dict[str, object]:
        attributes = super()._derived_attributes(forest)
        if "n_classes_" in attributes:
            attributes["n_classes_"] = np.array(attributes["n_classes_"], np.intp)[()]
        return attributes

    def apply(self, X: TableLike, check_input: bool = True) -> Array:
        """Return the id of the leaf that each row reaches."""
        return self._apply(X, check_input)[0]

    def decision_path(self, X: TableLike, check_input: bool = True) -> csr_matrix | csr_array:
        """Return a sparse matrix that marks the nodes that each row passes."""
        return self._decision_paths(X, check_input)[0]

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        return int(depths(self._fitted().trees[0].branches()["left"]).max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self._fitted().trees[0].n_leaves

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Return the `ccp_alphas` at which the tree shrinks, and the leaves' `impurities` then."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(unpruned._fitted().trees[0])
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def tree_(self) -> Any:
        """The tree in scikit-learn's form: read-only, and built when first asked for."""
        forest = self._fitted()
        if self._combined_by != "mean":
            raise ExportError(
                f"This tree's forest predicts by the {self._combined_by} of its trees (see its "
                "aggregation and calibration), but tools that read tree_ would take their plain "
                "mean. To look at this one alone, use rforest.plot.tree or its to_sklearn()."
            )
        if self._holder.sklearn_tree is None:
            self._holder.sklearn_tree = view_of(forest.ensemble.trees[0], forest.schema)
        return self._holder.sklearn_tree

    @tree_.setter
    def tree_(self, source: Any) -> None:
        forest, is_clipped = self._fitted(), self.monotonic_cst is not None
        tree = from_sklearn_tree(source, forest.shape, self._spec().criterion, is_clipped)
        self._wrap(replace(forest, trees=[tree], weights=[1.0]), dict(vars(self)))

    def to_sklearn(self) -> BaseEstimator:
        """Return a plain scikit-learn tree that predicts the same."""
        return sklearn_model.to_sklearn(self, self._fitted())

    def _leaf_predictions(self, forest: FittedForest, X: TableLike, check_names: bool) -> Array:
        each_tree = forest.ensemble.each_tree
        return self._map_rows(forest, X, lambda leaves: each_tree(leaves)[0].T, check_names)


@documented
class DecisionTreeClassifier(TreeEstimator, sklearn.tree.DecisionTreeClassifier):
    """A classification tree with exact splits.

    Examples
    --------
    >>> tree = rforest.DecisionTreeClassifier().fit([["oak"], ["ash"]], ["hard", "soft"])
    >>> tree.predict([["ash"]]).tolist()
    ['soft']
    """

    _rules: ClassVar = {"criterion": [set(CLASSIFIER_GAINS)]}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = None,
        skip_constant_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: TableLike, check_input: bool = True) -> Array:
        """Return the most likely class of each row."""
        forest = self._fitted()
        return forest.classification.labels_of(self._leaf_predictions(forest, X, check_input))

    def predict_proba(self, X: TableLike, check_input: bool = True) -> Array | list[Array]:
        """Return the class fractions in each row's leaf; a list of such arrays if multi-output."""
        forest = self._fitted()
        return forest.classification.probabilities(self._values(forest, X, check_input))


@documented
class DecisionTreeRegressor(TreeEstimator, sklearn.tree.DecisionTreeRegressor):
    """A regression tree with exact splits.

    Examples
    --------
    >>> tree = rforest.DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8]], [10, 20, 90])
    >>> tree.predict([[3], [7]]).tolist()
    [15.0, 90.0]
    """

    _rules: ClassVar = {"criterion": [set(REGRESSOR_GAINS)]}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = None,
        skip_constant_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        criterion = current_criterion(criterion)
        self._store_parameters(locals())

    def predict(self, X: TableLike, check_input: bool = True) -> Array:
        """Return the value of each row's leaf."""
        forest = self._fitted()
        return forest.outcome.predictions(self._leaf_predictions(forest, X, check_input))


@documented
class ExtraTreeClassifier(DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier):
    """A classification tree that takes the best of one random threshold per drawn feature.

    Examples
    --------
    >>> rforest.ExtraTreeClassifier().fit([[0], [1]], ["no", "yes"]).predict([[1]]).tolist()
    ['yes']
    """

    __init__ = partialmethod(
        DecisionTreeClassifier.__init__, splitter="random", max_features="sqrt"
    )


@documented
class ExtraTreeRegressor(DecisionTreeRegressor, sklearn.tree.ExtraTreeRegressor):
    """A regression tree that takes the best of one random threshold per drawn feature.

    Examples
    --------
    >>> rforest.ExtraTreeRegressor().fit([[0], [1]], [2.5, 7.5]).predict([[1]]).tolist()
    [7.5]
    """

    __init__ = partialmethod(DecisionTreeRegressor.__init__, splitter="random", max_features=1.0)
