"""Forests of random trees, which need no target."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import ClassVar, NoReturn, Self

import numpy as np
import sklearn.ensemble
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_random_state

from .._forest.stored import is_number, require
from .._forest.types import Array, Matrix, within_float32
from .._input.containers import TableLike, as_table, is_records
from .._model import isolation
from .._model.fitted import FittedForest
from .._model.out_of_bag import HeldOut, OutOfBag
from .._model.outcomes import Noise
from .._model.reducers import LeafIndicators
from .._model.spec import ForestSpec
from .._persist.state import State
from .._sklearn import Between, private
from .base import csr_class
from .docs import documented
from .ensemble import Forest
from .parameters import Seed, from_parameters
from .trees import ExtraTreeRegressor

_FENCE = 1.5  # interquartile ranges
_PERCENT_LOW = (
    5  # a value far beyond the largest scores only as that does, which the fence can miss
)
_ROWS_FOR_FENCE = 2000  # enough for quartiles


class UnsupervisedForest(Forest):
    """The trees are those of a regression on noise, with one random split tried in each node."""

    _member_class = ExtraTreeRegressor
    estimator_params = tuple(name for name in Forest.estimator_params if name != "max_features")

    def _spec(self) -> ForestSpec:
        growth = from_parameters(isolation.RandomGrowth, self, splitter="random")
        return replace(super()._spec(), targets=Noise, reducer=LeafIndicators(), growth=growth)

    @property
    def estimator(self) -> ExtraTreeRegressor:
        """An unfitted tree of the kind that the forest grows."""
        return ExtraTreeRegressor(max_features=1)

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
            If trees draw their rows, a row is drawn with a probability in proportion to its
            weight. Otherwise this is its weight in the tree.
        """
        self._checked_spec()
        n_rows = len(X) if is_records(X) else as_table(X).shape[0]
        return super().fit(
            X, check_random_state(self.random_state).uniform(size=n_rows), sample_weight
        )


@documented
class IsolationForest(UnsupervisedForest, sklearn.ensemble.IsolationForest):
    """An outlier detector: the fewer random splits set a row apart, the more unusual it is.

    Examples
    --------
    >>> model = rforest.IsolationForest(random_state=0).fit([[9], [10], [10], [11], [80]])
    >>> model.predict([[10], [90]]).tolist()
    [1, -1]
    """

    _rules: ClassVar = {
        "max_samples": [{"auto"}, Between(Integral, 1, None, "left"), Between(float, 0, 1, "right")]
    }
    _docs: ClassVar = {
        "max_samples": (
            "'auto', int or float",
            "How many rows each tree draws. A float is a fraction of the rows, and 'auto' is 256.",
        ),
        "estimators_features_": ("list of ndarray", "For each tree, all the columns."),
        "contamination": (
            "'auto' or float",
            "The share of the training rows that predict calls outliers. With 'auto', they are "
            "the rows whose paths are shorter than expected; if X holds more than numbers, their "
            "scores must also be among the training rows' lowest 5%, or 1.5 interquartile ranges "
            "below their lower quartile.",
        ),
        "max_features": (
            "int or float",
            "The size of each tree's own random subset of columns; a float is a fraction.",
        ),
        "bootstrap": ("bool", "Whether rows are drawn with replacement."),
        "max_samples_": ("int", "The number of rows that each tree drew."),
        "offset_": ("float", "The score below which a row is an outlier."),
        "feature_importances_": None,
    }

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _spec(self) -> ForestSpec:
        max_samples = None if isinstance(self.max_samples, str) else self.max_samples
        return replace(
            super()._spec(),
            sampler=isolation.IsolationSampler(bootstrap=self.bootstrap, max_samples=max_samples),
            payload=isolation.path_lengths,
            reducer=isolation.MeanPathLength(),
            columns=from_parameters(isolation.IsolationColumns, self),
            growth=isolation.IsolationGrowth(
                splitter="random", max_features_per_tree=self.max_features
            ),
        )

    def score_samples(self, X: TableLike) -> Array:
        """Return each row's score, from -1 for the most unusual rows up to 0.

        It is ``-2 ** (-length / expected)``, from the mean length of the row's paths.
        """
        forest = self._fitted()
        return self._scores(forest, self._read_features(forest, X))

    def decision_function(self, X: TableLike) -> Array:
        """Return each row's score minus `offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: TableLike) -> Array:
        """Return -1 for each outlier, and 1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def estimators_features_(self) -> list[Array]:
        """The columns that each tree takes as input: all, even if it splits on only some."""
        return [np.arange(self.n_features_in_) for _ in self._fitted().trees]

    @property
    def feature_importances_(self) -> NoReturn:
        """Not available, since the splits are random."""
        raise AttributeError(
            "IsolationForest splits at random, so it has no feature_importances_. "
            "rforest.inspection.shap_values tells which columns make a row unusual."
        )

    @property
    def _max_samples(self) -> int:
        """scikit-learn's name for `max_samples_`."""
        return self.max_samples_

    def _results(self, spec: ForestSpec, rows: HeldOut) -> dict[str, object]:
        assert isinstance(rows, OutOfBag)
        return {"max_samples_": rows.sampling.n_draws, "offset_": self._find_offset(rows)}

    def _make_template(self, spec: ForestSpec, forest: FittedForest) -> State:
        sampling = forest.bags[-1].sampling
        assert sampling is not None
        assert sampling.n_draws is not None
        depth = isolation.balanced_depth(sampling.n_draws)
        return super()._make_template(spec, forest) | {"max_depth": depth}

    def _find_offset(self, rows: OutOfBag) -> float:
        forest, X = rows.forest, rows.data.matrix
        if not isinstance(self.contamination, str):
            return np.percentile(self._scores(forest, X), 100 * self.contamination)
        if isolation.holds_only_numbers(rows.data):
            return isolation.NEUTRAL_SCORE
        # Splits of levels and of calendar parts divide rows more evenly than expected, so every
        # row's paths can be short. Tukey's fence tells which stand out.
        chosen = np.random.default_rng(0).choice(rows.sampling.units, _ROWS_FOR_FENCE)
        low, lower, upper = np.percentile(self._scores(forest, X[chosen]), [_PERCENT_LOW, 25, 75])
        return min(isolation.NEUTRAL_SCORE, float(max(low, lower - _FENCE * (upper - lower))))

    def _scores(self, forest: FittedForest, X: Matrix) -> Array:
        ensemble, reducer, n_threads = forest.ensemble, forest.reducer, self._n_threads(X.shape[0])
        assert isinstance(reducer, isolation.MeanPathLength)
        try:
            lengths = ensemble.map_rows(X, reducer.reduction(ensemble), n_threads)
        except OverflowError:  # to an outlier detector, infinity is no error
            lengths = ensemble.map_rows(within_float32(X), reducer.reduction(ensemble), n_threads)
        return reducer.scores(lengths)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require(is_number(self.offset_), "offset_ is no number")


@documented
class RandomTreesEmbedding(UnsupervisedForest, sklearn.ensemble.RandomTreesEmbedding):
    """A transformer that marks the leaf that a row reaches in each of many random trees.

    Rows that lie close together share many leaves, so a linear model on the result can follow
    curved boundaries.

    Examples
    --------
    >>> embedding = rforest.RandomTreesEmbedding(5, max_depth=1, random_state=0)
    >>> embedding.fit_transform([[0, 0], [1, 0], [0, 1]]).shape
    (3, 10)
    """

    _docs: ClassVar = {
        "sparse_output": ("bool", "Whether transform gives a CSR matrix, or a dense array."),
        "one_hot_encoder_": ("OneHotEncoder", "Encodes `apply(X)` as `transform(X)` does."),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: ArrayLike | None = None,
    ) -> None:
        self._store_parameters(locals())

    def fit_transform(
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> csr_matrix | csr_array | Array:
        """Grow the forest as `fit` does, and return what `transform` gives for the same rows."""
        return self.fit(X, y, sample_weight)._embed(X)

    def transform(self, X: TableLike) -> csr_matrix | csr_array | Array:
        """Return a column for each leaf of each tree, which is 1 in the rows that reach it."""
        return self._embed(X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns of `transform`, which hold a tree's and a leaf's id."""
        leaf_ids = self._leaf_ids()
        private("_check_feature_names_in")(self, input_features, generate_names=False)
        names = [
            f"randomtreesembedding_{tree}_{leaf}"
            for tree, ids in enumerate(leaf_ids)
            for leaf in ids.tolist()
        ]
        return np.array(names, object)

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """An encoder that turns the result of `apply` into that of `transform`."""
        leaf_ids = self._leaf_ids()
        encoder = OneHotEncoder(categories=leaf_ids, sparse_output=self.sparse_output)
        return encoder.fit([[ids[0] for ids in leaf_ids]])

    def _leaf_ids(self) -> list[Array]:
        return [np.sort(tree.leaf_ids).astype(np.intp) for tree in self._fitted().trees]

    def _embed(self, X: TableLike) -> csr_matrix | csr_array | Array:
        """`set_output` wraps the public methods, so neither may call the other."""
        forest = self._fitted()
        starts = np.cumsum([0, *(tree.n_leaves for tree in forest.ensemble.trees)])
        ranks = [tree.leaf_ids.argsort().argsort() for tree in forest.trees]
        column_of_leaf = np.concatenate(ranks) + starts[:-1].repeat(np.diff(starts))
        columns = self._map_rows(forest, X, lambda leaves: column_of_leaf[leaves.T + starts[:-1]])
        row_starts = np.arange(0, columns.size + 1, len(ranks))
        parts = np.ones(columns.size), columns.ravel(), row_starts
        marks = csr_matrix(parts, shape=(len(columns), starts[-1]))  # this narrows the indices
        return csr_class()(marks) if self.sparse_output else marks.toarray()
