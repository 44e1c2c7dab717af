"""Single trees. Each is a forest of one, without the sampling."""

from functools import partialmethod
from typing import Self

import numpy as np
import sklearn.tree
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator, clone
from sklearn.tree._tree import Tree as SklearnTree
from sklearn.utils import Bunch, check_random_state

from .._core.tree.topology import depths
from .._export import sklearn_model
from .._export.exportable import Exportable
from .._export.predictor import ExportError
from .._export.sklearn_import import from_sklearn_tree
from .._export.sklearn_tree import view_of
from .._forest.grow.backends import count_threads
from .._forest.grow.growing import MAX_SEED, builder_seed
from .._forest.predict.ensemble import Ensemble
from .._forest.sampling import Sampling
from .._forest.settings import Settings
from .._forest.statistics import pruning_path
from .._forest.tree import Tree
from .._forest.types import Array
from .._input import labels
from .._input.containers import TableLike
from .._input.parameters import CategoricalFeatures, Constraints
from .._persist import state
from .._persist.storage import State
from .base import Cache, Classifier, TrainingData
from .docs import documented
from .parameters import (
    CLASSIFIER_CRITERIA,
    CRITERIA,
    REGRESSOR_CRITERIA,
    ClassWeight,
    Seed,
    current_criterion,
    read_settings,
    tree_constraints,
)
from .recipe import Recipe


def _builder_seed(random_state: Seed) -> int:
    if isinstance(random_state, int):  # the same draw, without the cost of a new RandomState
        return builder_seed(random_state)
    return check_random_state(random_state).randint(MAX_SEED)


class TreeEstimator(Exportable, Recipe):
    _tree: Tree
    # A forest tells its members how they were drawn, and how it combines them.
    _sampling: Sampling | None = None
    _combined_by = "mean"
    _forest_names: Array | None = None

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Grow the tree. `check_input` is accepted, but the checks are cheap and always run."""
        with self._fitting() as draft:
            plan = draft._plan(draft._read_training_data(X, y, sample_weight))
            seed = _builder_seed(self.random_state)
            draft._tree = plan.grow_alone(seed, count_threads(self.n_jobs))
            draft.max_features_ = plan.settings.max_features
        return self

    def _read_sampling(self, data: TrainingData) -> Sampling:
        weights = data.weights
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            # Unlike a forest, a tree balances the classes by their counts, as scikit-learn's do.
            factors = labels.weigh_classes(class_weight, None, data.targets, self._class_lists())
            weights = factors if weights is None else labels.check_total(weights * factors)
        return Sampling(data.features.shape[0], None, weights=weights)

    def _read_settings(self, n_rows: int) -> Settings:
        return read_settings(self, n_rows, random_cuts=self.splitter == "random")

    def _fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **_: object
    ) -> Self:
        """scikit-learn's ensembles enter here, and must not reach its own builder."""
        return self.fit(X, y, sample_weight)

    def apply(self, X: TableLike, check_input: bool = True) -> Array:
        """Return the id of the leaf that each row reaches."""
        return self._apply(X, check_input)[0]

    def decision_path(self, X: TableLike, check_input: bool = True) -> csr_matrix | csr_array:
        """Return a sparse matrix that marks the nodes that each row passes."""
        return self._decision_paths(X, check_input)[0]

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        self._require_fitted()
        return int(depths(self._tree.branches()["left"]).max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._require_fitted()
        return self._tree.n_leaves

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the decrease in impurity."""
        self._require_fitted()
        return self._schema.sum_by_column(self._tree.importances())

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Return the `ccp_alphas` at which the tree shrinks, and the leaves' `impurities` then."""
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(unpruned._tree)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def tree_(self) -> SklearnTree:
        """The tree in scikit-learn's form: read-only, and built when first asked for."""
        self._require_fitted()
        if self._combined_by != "mean":
            raise ExportError(
                f"This tree's forest predicts by the {self._combined_by} of its trees (see its "
                "aggregation and calibration), but tools that read tree_ would take their plain "
                "mean. To look at this one alone, use rforest.plot.tree or its to_sklearn()."
            )
        if self._cache.sklearn_tree is None:
            self._cache.sklearn_tree = view_of(self._tree, self._schema)
        return self._cache.sklearn_tree

    @tree_.setter
    def tree_(self, source: SklearnTree) -> None:
        self._require_fitted()
        clipped = self.monotonic_cst is not None
        self._tree = from_sklearn_tree(source, self._shape(), CRITERIA[self.criterion], clipped)
        self._cache.expire()
        self._cache = Cache()

    def to_sklearn(self) -> BaseEstimator:
        """Return a plain scikit-learn tree that predicts the same."""
        return sklearn_model.to_sklearn(self, self._predictor())

    def _ensemble(self) -> Ensemble:
        self._require_fitted()
        if self._cache.ensemble is None:
            self._cache.ensemble = Ensemble([self._tree])
        return self._cache.ensemble

    def _leaf_predictions(self, X: TableLike, check_names: bool) -> Array:
        ensemble = self._ensemble()
        return self._map_rows(
            ensemble, X, lambda found: ensemble.each_tree(found)[0].T, check_names
        )

    def __getstate__(self) -> State:
        trees = [self._tree] if self.__sklearn_is_fitted__() else []
        samplings = state.export_samplings([self._sampling])
        return state.export_state(self, trees) | {"samplings": samplings}

    def __setstate__(self, stored: State) -> None:
        with state.reading(stored):
            if (trees := state.import_state(self, stored)) is not None:
                [self._tree] = trees
                [self._sampling] = state.import_samplings(stored["samplings"])


@documented
class DecisionTreeClassifier(TreeEstimator, Classifier, sklearn.tree.DecisionTreeClassifier):
    """A classification tree with exact splits."""

    _parameter_constraints = tree_constraints(
        sklearn.tree.DecisionTreeClassifier, CLASSIFIER_CRITERIA
    )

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

    def _set_classes(self, classes: list[Array]) -> None:
        super()._set_classes(classes)
        self.n_classes_ = np.array(self.n_classes_, np.intp)[()]

    def predict(self, X: TableLike, check_input: bool = True) -> Array:
        """Return the most likely class of each row."""
        indices = self._leaf_predictions(X, check_input)
        return self._labels(indices)

    def predict_proba(self, X: TableLike, check_input: bool = True) -> Array | list[Array]:
        """Return each class's share of the row's leaf; a list of such arrays if multi-output."""
        shares = self._predict_values(X, check_input)
        return self._probabilities(shares)


@documented
class DecisionTreeRegressor(TreeEstimator, sklearn.tree.DecisionTreeRegressor):
    """A regression tree with exact splits."""

    _parameter_constraints = tree_constraints(
        sklearn.tree.DecisionTreeRegressor, REGRESSOR_CRITERIA
    )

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
        values = self._leaf_predictions(X, check_input)
        return self._from_values(values)


@documented
class ExtraTreeClassifier(DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier):
    """A classification tree that takes the best of one random cut per drawn feature."""

    __init__ = partialmethod(
        DecisionTreeClassifier.__init__, splitter="random", max_features="sqrt"
    )


@documented
class ExtraTreeRegressor(DecisionTreeRegressor, sklearn.tree.ExtraTreeRegressor):
    """A regression tree that takes the best of one random cut per drawn feature."""

    __init__ = partialmethod(DecisionTreeRegressor.__init__, splitter="random", max_features=1.0)
