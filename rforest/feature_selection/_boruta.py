"""The selector, with scikit-learn's API and BorutaPy's attributes."""

from __future__ import annotations

import math
import warnings
from numbers import Integral, Real
from typing import ClassVar, Never, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import eye
from scipy.stats import rankdata
from sklearn.base import MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._estimators.access import scores_out_of_bag, spec_of
from .._estimators.ensemble import Forest
from .._estimators.parameters import Rules, Seed, draw_seeds, refuse_misnamed
from .._estimators.transformer import TableTransformer
from .._forest.grow.backends import count_threads
from .._forest.progress import progress
from .._forest.stored import is_array, require
from .._forest.types import Array
from .._input.containers import TableLike, as_table, wrap
from .._input.writing import take_columns
from .._model.fitting import read_training_data
from .._persist.state import State
from .._sklearn import Between, private
from ._evidence import Evidence
from ._shadows import ShadowForests

_FEWEST_ROUNDS = 19  # from which to learn the shadows' spread
_WEAK_P_VALUE = 0.2
_KINDS_BY_COLUMN = {
    "support_": "b",
    "support_weak_": "b",
    "ranking_": "i",
    "pvalues_": "f",
    "scores_": "f",
}


class BorutaSelector(MetaEstimatorMixin, SelectorMixin, TableTransformer):
    """Keep the columns that say clearly more about the target than shuffled columns do.

    Each round grows a forest on the columns and on their *shadows*, which are copies with the rows
    shuffled, as in Boruta (Kursa and Rudnicki, 2010). A column is scored against its own shadow,
    so that many values or levels are no advantage. It is kept if hardly any round has a shadow
    with as high a score.

    Parameters
    ----------
    estimator : forest
        An rforest forest with a target: for classes, numbers, quantiles or survival. Its parameters
        say how columns are read and trees are grown, but for `max_features_per_tree`. It is not
        changed.
    n_estimators : int or "auto", default="auto"
        The trees in each round, in place of the estimator's. A round has a second forest, with
        ``max_depth=5`` and ``max_features="sqrt"``, unless the estimator is just that. A number is
        divided evenly between the two. "auto" gives each at least 10, and has both try each column
        at equally many roots: at least 4, or 14 if there is only one forest. More trees find more
        of the weakest signals.
    alpha : float, default=0.05
        The probability of keeping one or more columns that are unrelated to the target.
    max_iter : int or None, default=None
        The most rounds; None is ``3 / alpha``. At least ``1 / alpha - 1`` are needed. The fit ends
        sooner if no column is in doubt.
    n_jobs : int or None, default=None
        The number of threads; None takes the estimator's. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the shuffles and the trees; None takes the estimator's.
    verbose : int, default=0
        If nonzero, fit shows a progress bar.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n_features,)
        The columns that are kept: those whose p-value is at most `alpha`.
    support_weak_ : ndarray of bool, shape (n_features,)
        The tentative columns: those of the others whose p-value is at most 0.2.
    ranking_ : ndarray of int, shape (n_features,)
        1 for kept columns, 2 for tentative ones, and from 3 on for the others, by falling score.
    pvalues_ : ndarray of shape (n_features,)
        The p-values, adjusted for the number of columns. They are at least ``1 / (n_iter_ + 1)``.
    scores_ : ndarray of shape (n_features,)
        How far each column's importance is above its shadow's, in standard deviations.
    shadow_scores_ : ndarray of shape (n_rounds, n_features)
        The same for each shadow, in each round.
    n_features_ : int
        The number of columns that are kept.
    n_iter_ : int
        The number of rounds that ran.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> import rforest
    >>> from rforest.feature_selection import BorutaSelector
    >>> flats = [
    ...     {"town": town, "door": door, "area": area}
    ...     for town in ("Oslo", "Rome")
    ...     for door in ("red", "blue")
    ...     for area in range(30, 60)
    ... ]
    >>> rents = [flat["area"] + 50 * (flat["town"] == "Oslo") for flat in flats]
    >>> selector = BorutaSelector(rforest.RandomForestRegressor(), random_state=0).fit(flats, rents)
    >>> selector.transform(flats[:1])
    [{'town': 'Oslo', 'area': 30}]
    """

    __module__ = "rforest.feature_selection"  # which is what pickles name
    _rules: ClassVar[Rules] = {
        "estimator": [object],
        "n_estimators": [Between(Integral, 1, None, "left"), {"auto"}],
        "alpha": [Between(Real, 0, 1, "neither")],
        "max_iter": [Between(Integral, 2, None, "left"), None],
    }

    def __init__(
        self,
        estimator: Forest,
        *,
        n_estimators: int | str = "auto",
        alpha: float = 0.05,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.alpha = alpha
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        **misnamed: Never,
    ) -> Self:
        """Choose the columns. If this fails or is interrupted, the selector stays as it was.

        Parameters
        ----------
        X : array, list or data frame of shape (n_samples, n_features)
        y : array-like
            As the estimator takes it.
        sample_weight : array-like of shape (n_samples,), optional
            As the estimator takes them.
        sample_groups : array-like of shape (n_samples,), optional
            A group label for each row, such as a patient's id for each visit. Trees then
            draw whole groups, and shadows are shuffled by group. Keep each group's rows in the
            order of time, if they have one.
        """
        refuse_misnamed(self, misnamed)
        self._validate_params()
        forest, max_iter = _require_supervised(self.estimator), self._count_rounds()
        n_jobs = forest.n_jobs if self.n_jobs is None else self.n_jobs
        spec, n_threads = spec_of(forest), count_threads(n_jobs)
        data = read_training_data(spec, X, y, sample_weight, sample_groups, None, n_threads)
        if not isinstance(data.features, np.ndarray):
            raise TypeError("BorutaSelector cannot shuffle sparse input; pass a dense X.")
        self._check_groups(data.groups, data.weights)
        n_trees = None if self.n_estimators == "auto" else int(self.n_estimators)
        seed = forest.random_state if self.random_state is None else self.random_state
        forests = ShadowForests(spec, data, n_jobs, np.random.default_rng(draw_seeds(seed, 1)))

        rounds: list[Array] = []
        with progress(max_iter, "Selecting", "round", bool(self.verbose)) as advance:
            while len(rounds) < max_iter:
                rounds.append(forests.importances(n_trees))
                advance(1)
                may_stop = len(rounds) >= _FEWEST_ROUNDS
                if may_stop and Evidence(rounds).is_settled(self.alpha, max_iter):
                    break
            advance(max_iter - len(rounds))
        self._become_fitted(data.schema, **_results(Evidence(rounds), self.alpha))
        return self

    def transform(self, X: TableLike) -> TableLike:
        """Return the columns that are kept, with X's type and dtypes.

        Parameters
        ----------
        X : array, list or data frame of shape (n_samples, n_features)
            A list of rows comes back as an array.
        """
        table = self._read(X)
        if not self.support_.any():
            warnings.warn(
                "No features were selected: no column did clearly better than shuffled ones. "
                "support_weak_ has those that came closest.",
                stacklevel=3,
            )
        return self._for_output(take_columns(X, table, self.get_support(indices=True).tolist()))

    def inverse_transform(self, X: TableLike) -> Array:
        """Return an array with the kept columns in their old places, and zeros in the others.

        Parameters
        ----------
        X : array, list or data frame of shape (n_samples, n_kept_features)
        """
        kept = self.get_support(indices=True)
        names = (
            self.get_feature_names_out().tolist() if hasattr(self, "feature_names_in_") else None
        )
        table = as_table(X, names) if len(kept) else wrap(X)
        if table.shape[1:] != (len(kept),):
            raise ValueError(f"X has the shape {table.shape}, but {len(kept)} columns were kept.")
        if names and table.names and list(table.names) != names:
            raise ValueError(f"X has the columns {list(table.names)}, but {names} were kept.")
        if table.is_sparse:
            return table.source @ eye(self.n_features_in_, dtype=bool, format="csr")[kept]
        columns = [table.array_of(index) for index in range(len(kept))]
        are_numbers = all(column.dtype.kind in "biuf" for column in columns)
        dtype = (np.result_type(*columns) if columns else float) if are_numbers else object
        whole = np.zeros((table.shape[0], self.n_features_in_), dtype)
        for index, column in zip(kept, columns, strict=True):
            whole[:, index] = list(column)  # an array's dates would become counts of their unit
        return whole

    def _count_rounds(self) -> int:
        if self.max_iter is None:
            return max(round(3 / self.alpha), _FEWEST_ROUNDS)
        if 1 / (self.max_iter + 1) > self.alpha:
            raise ValueError(
                f"With max_iter={self.max_iter}, no p-value can be as low as alpha={self.alpha}. "
                f"Allow at least {math.ceil(1 / self.alpha) - 1} rounds, or raise alpha."
            )
        return self.max_iter

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def _load_fitted(self, state: State) -> None:
        n_columns = self.n_features_in_
        for name, kind in _KINDS_BY_COLUMN.items():
            require(is_array(getattr(self, name), kind, n_columns), f"{name} lacks its columns")
        require(is_array(self.shadow_scores_, "f", self.n_iter_, n_columns), "shadows are missing")
        require((self.support_ == (self.ranking_ == 1)).all(), "support_ and ranking_ disagree")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _require_supervised(estimator: object) -> Forest:
    if not scores_out_of_bag(estimator):
        is_class = isinstance(estimator, type)
        kind = estimator if isinstance(estimator, type) else type(estimator)
        raise private("InvalidParameterError")(
            "The 'estimator' parameter of BorutaSelector must be one of rforest's random forests "
            f"or extra-trees, with a target. Got {kind.__module__.partition('.')[0]}'s "
            f"{kind.__name__} instead." + " That is a class; call it to make a forest." * is_class
        )
    return estimator


def _results(evidence: Evidence, alpha: float) -> dict[str, object]:
    is_kept = evidence.p_values <= alpha
    is_weak = ~is_kept & (evidence.p_values <= _WEAK_P_VALUE)
    ranking = np.where(is_kept, 1, 2)
    is_rejected = ~is_kept & ~is_weak
    ranking[is_rejected] += rankdata(-evidence.scores[is_rejected], "dense").astype(int)
    return {
        "support_": is_kept,
        "support_weak_": is_weak,
        "ranking_": ranking,
        "pvalues_": evidence.p_values,
        "scores_": evidence.scores,
        "shadow_scores_": evidence.shadow_scores,
        "n_features_": int(is_kept.sum()),
        "n_iter_": evidence.n_rounds,
    }
