"""The imputer, with scikit-learn's API."""

from __future__ import annotations

import zlib
from numbers import Integral
from typing import ClassVar, Never, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import gen_batches

from .._estimators.parameters import Rules, Seed, draw_seeds, from_parameters, refuse_misnamed
from .._estimators.transformer import TableTransformer
from .._forest.grow.backends import count_threads
from .._forest.stored import is_array, require
from .._forest.types import Array
from .._input import labels
from .._input.containers import TableLike, as_table
from .._input.parameters import CategoricalFeatures
from .._input.table import Table
from .._input.writing import patched
from .._model.spec import Columns
from .._persist.state import State
from .._sklearn import Between
from ._filling import Imputation
from ._rounds import Options, Rounds
from ._stored import imputation_from_state, imputation_to_state

_ROWS_PER_DRAW = 1 << 13  # each takes memory for the probability of every level


class ForestImputer(OneToOneFeatureMixin, TableTransformer):
    """Impute each missing value with a forest's prediction from the row's other columns.

    This follows missForest (Stekhoven and Bühlmann, 2012). Each column gets a classifier or a
    regressor. In the first round, the other columns still have their missing values. Later rounds
    use the values that the round before imputed. An imputed value is always one that the column had
    in training. Identifiers and empty columns are passed through.

    Parameters
    ----------
    n_estimators : int, default=40
        The trees in each column's last forest. Earlier rounds have at most 16 extra-trees.
    max_features : int, float, "sqrt", "log2" or None, default=0.5
        How many columns a node tries, as in a forest. An extra-tree tries twice as many.
    min_samples_leaf : int, float or None, default=None
        The fewest rows in a leaf. Larger values give a smaller imputer. None is 2, and up to 8 in
        the last forest of a column that the others explain poorly.
    max_samples : int, float, "auto" or None, default="auto"
        The most rows that a tree draws, or their share. "auto" is at most 10,000, which bounds
        the size of the imputer however long the table, and with `sample_posterior` at most 70%.
        None draws as many as there are.
    max_iter : int, default=4
        The most rounds. A column stops sooner, once its out-of-bag error falls by under 2%.
    n_nearest_features : int, "auto" or None, default="auto"
        How many other columns each is predicted from: those that explain it best. None uses all,
        whose time grows with the square of their number. "auto" is all of up to 100 columns, and
        otherwise 48.
    sample_posterior : bool, default=False
        Whether to draw a plausible value at random in place of the best prediction, for multiple
        imputation. Draws preserve a column's variance, which best predictions reduce.
    categorical_features : array-like, "from_dtype" or None, default=None
        Further columns to read as categories, such as numeric codes, as in a forest.
    n_jobs : int or None, default=None
        The number of threads. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the forests, and the draws of `transform`.
    verbose : int, default=0
        If nonzero, fit shows a progress bar for each round.

    Attributes
    ----------
    oob_errors_ : ndarray of shape (n_features,)
        Each column's out-of-bag imputation error, without `sample_posterior`. Columns that tend to
        be missing together with it are hidden for this estimate, as they would be in practice.
        For categories and booleans, it is the fraction of wrong values. For other columns, it is
        the root mean squared error divided by the column's standard deviation, so imputing the
        mean gives 1. It is NaN for a column that is passed through, or that has values in only one
        row or group. If `n_nearest_features` leaves columns out, it is mostly measured on the
        quarter of the rows that had no say in that choice.
    n_iter_ : int
        The number of rounds that ran.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from rforest.impute import ForestImputer
    >>> flats = [{"town": "Oslo", "area": 40 + i} for i in range(20)]
    >>> flats += [{"town": "Rome", "area": 80 + i} for i in range(20)]
    >>> imputer = ForestImputer(random_state=0).fit(flats)
    >>> imputer.transform([{"town": None, "area": 85}])
    [{'town': 'Rome', 'area': 85}]
    """

    __module__ = "rforest.impute"  # which is what pickles name
    _imputation: Imputation
    oob_errors_: Array
    _rules: ClassVar[Rules] = {
        "max_iter": [Between(Integral, 1, None, "left")],
        "n_nearest_features": [Between(Integral, 1, None, "left"), {"auto"}, None],
        "min_samples_leaf": [
            Between(Integral, 1, None, "left"),
            Between(float, 0, 1, "neither"),
            None,
        ],
        "max_samples": [
            Between(Integral, 1, None, "left"),
            Between(float, 0, 1, "right"),
            {"auto"},
            None,
        ],
        "sample_posterior": ["boolean"],
    }

    def __init__(
        self,
        n_estimators: int = 40,
        *,
        max_features: float | str | None = 0.5,
        min_samples_leaf: float | None = None,
        max_samples: float | str | None = "auto",
        max_iter: int = 4,
        n_nearest_features: int | str | None = "auto",
        sample_posterior: bool = False,
        categorical_features: CategoricalFeatures = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_samples = max_samples
        self.max_iter = max_iter
        self.n_nearest_features = n_nearest_features
        self.sample_posterior = sample_posterior
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: TableLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        **misnamed: Never,
    ) -> Self:
        """Grow the forests. If this fails or is interrupted, the imputer stays as it was.

        Parameters
        ----------
        X : array, list or data frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            The weights apply to the forests, the random draws and `oob_errors_`.
        sample_groups : array-like of shape (n_samples,), optional
            A group label for each row. Trees then draw whole groups, so `oob_errors_` estimates the
            error in new groups.
        """
        refuse_misnamed(self, misnamed)
        self._validate_params()
        table = _refuse_sparse(as_table(X))
        weights = labels.read_weights(sample_weight, table.shape[0])
        if weights is not None and weights.min() < 0:
            raise ValueError("ForestImputer takes no negative weights: it draws rows by them.")
        groups, _ = labels.read_groups(sample_groups, table.shape[0])
        self._check_groups(groups, weights)
        schema = from_parameters(Columns, self).schema(table, None)
        options = from_parameters(Options, self)
        random = np.random.default_rng(draw_seeds(self.random_state, 1))
        rounds = Rounds(table, schema, weights, groups, options, random)
        rounds.run()
        results = {"oob_errors_": rounds.errors, "n_iter_": rounds.n_rounds}
        self._become_fitted(schema, _imputation=rounds.imputation, **results)
        return self

    def transform(self, X: TableLike) -> TableLike:
        """Return a copy of X with missing values imputed. It keeps X's type, dtypes and index.

        Parameters
        ----------
        X : array, list or data frame of shape (n_samples, n_features)
            A list of rows comes back as an array.
        """
        table = _refuse_sparse(self._read(X))
        imputation = self._imputation
        features, gaps = imputation.read(table)
        fill = self._drawn if self.sample_posterior else imputation.filled
        features = fill(features, gaps, count_threads(self.n_jobs))
        patches = {}
        for column, model in imputation.models.items():
            if len(rows := np.flatnonzero(gaps[:, column])):
                kind, values = imputation.schema.kind_of(column), model.values
                fills = values.nearest(features[rows, column])
                patches[column] = values.patch(kind, rows, fills, table.column(column))
        return self._for_output(patched(X, table, patches))

    def _drawn(self, features: Array, gaps: Array, n_threads: int) -> Array:
        models = self._imputation.models.values()
        if not all(model.is_classified or model.donors for model in models):
            raise ValueError("sample_posterior was turned on after the fit; fit again with it.")
        # With the seed alone, rows that come one at a time would all get the same random numbers.
        content = zlib.crc32(np.nan_to_num(features).tobytes())
        random = np.random.default_rng([*draw_seeds(self.random_state, 1), content])
        for rows in gen_batches(len(features), _ROWS_PER_DRAW):
            features[rows] = self._imputation.drawn(features[rows], gaps[rows], random, n_threads)
        return features

    def __getstate__(self) -> State:
        state = super().__getstate__()
        if imputation := state["attributes"].pop("_imputation", None):
            state["imputation"] = imputation_to_state(imputation)
        return state

    def _load_fitted(self, state: State) -> None:
        self._imputation = imputation = imputation_from_state(state["imputation"])
        n_columns = self.n_features_in_
        require(imputation.schema.n_columns == n_columns, "the numbers of columns disagree")
        require(is_array(self.oob_errors_, "f", n_columns), "the columns' errors are missing")
        scored = np.flatnonzero(~np.isnan(self.oob_errors_)).tolist()
        require(imputation.models.keys() >= set(scored), "a column's model is missing")


def _refuse_sparse(table: Table) -> Table:
    if table.is_sparse:
        raise TypeError("A sparse matrix has zeros, but no gaps to fill. Pass a dense X with NaN.")
    return table
