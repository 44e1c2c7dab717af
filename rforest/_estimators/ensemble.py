"""What all forests share."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import ClassVar, Never, Self

from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from .._export import sklearn_model
from .._export.limits import ExportError
from .._forest.grow.backends import count_threads
from .._forest.settings import Gain
from .._forest.types import Array
from .._input.containers import TableLike
from .._model.fitted import FittedForest
from .._model.fitting import fit_forest, read_training_data
from .._model.out_of_bag import HeldOut
from .._model.outcomes import Classification, Regression
from .._model.reducers import Aggregation
from .._model.samplers import Sampler
from .._model.spec import Columns, ForestSpec, Growth
from .._persist.state import State, reading
from . import members
from .base import TAKING_EDITS, Estimator, column_names, warn_of_column
from .decisions import Decision
from .parameters import GAINS, draw_seeds, from_parameters, refuse_misnamed
from .scoring import out_of_bag_results, refuse_unscorable
from .trees import DecisionTreeRegressor, TreeEstimator

_TAKEN_FOR_MEANS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)


class Forest(Estimator):
    """A subclass describes its kind of forest in `_spec`, and adds its ways to predict."""

    _member_class: ClassVar[type[TreeEstimator]] = DecisionTreeRegressor
    _member_template: State

    estimator_params: tuple[str, ...] = (
        *("criterion", "max_depth", "min_samples_split", "min_samples_leaf"),
        *("min_weight_fraction_leaf", "max_features", "max_leaf_nodes", "min_impurity_decrease"),
        *("random_state", "ccp_alpha", "monotonic_cst", "categorical_features"),
        "skip_constant_features",
    )

    def _spec(self) -> ForestSpec:
        """Return a random forest, with whichever of its parameters this class has."""
        parameters = vars(self)
        return ForestSpec(
            sampler=from_parameters(Sampler, self, is_scored=bool(parameters.get("oob_score"))),
            targets=Classification if is_classifier(self) else Regression,
            gain=GAINS[self.criterion] if "criterion" in parameters else Gain.QUADRATIC,
            reducer=from_parameters(Aggregation, self),
            columns=from_parameters(Columns, self),
            growth=from_parameters(Growth, self, splitter=self.estimator.splitter),
        )

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sample_groups: ArrayLike | None = None,
        **misnamed: Never,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, list, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            In an ordinary bootstrap, a row is drawn with a probability in proportion to its weight.
            Otherwise the weights apply to the impurity and the leaf values. Out-of-bag scores are
            weighted too.
        sample_groups : array-like of shape (n_samples,), optional
            A group label for each row, such as a patient's id. Each tree then draws whole groups,
            and `max_samples` counts groups.
        """
        refuse_misnamed(self, misnamed)
        spec = self._checked_spec()
        is_warm = self.warm_start and len(getattr(self, "estimators_", ())) > 0
        earlier = self._forest_to_extend() if is_warm else None
        n_threads = count_threads(self.n_jobs)
        data = read_training_data(spec, X, y, sample_weight, sample_groups, earlier, n_threads)
        warn_of_column(y)
        if spec.sampler.is_scored:
            refuse_unscorable(data.outcome)
        Decision(self, data.outcome)  # which refuses a bad one before any tree is grown
        seeds = self._draw_seeds(spec)[len(earlier.trees) if earlier else 0 :]
        self._finish_fit(
            spec, fit_forest(spec, data, seeds, self.n_jobs, bool(self.verbose), earlier), earlier
        )
        return self

    def _forest_to_extend(self) -> FittedForest:
        n_trees = len(self.estimators_)
        if self.n_estimators < n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_trees} when warm_start==True"
            )
        if self.n_estimators == n_trees:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=3)
        return self._fitted()

    def _draw_seeds(self, spec: ForestSpec) -> list[int]:
        """Return a seed for each tree: the ones that scikit-learn draws."""
        return spec.sampler.arrange(draw_seeds(self.random_state, self.n_estimators))

    def _finish_fit(
        self, spec: ForestSpec, rows: HeldOut, earlier: FittedForest | None = None
    ) -> None:
        """Wrap a forest that has just been grown, with the trees of any `earlier` one first."""
        forest, results = Decision(self, rows.forest.outcome).learn(rows), self._results(spec, rows)
        template = self._make_template(spec, forest)
        results |= column_names(forest) | {"_member_template": template}
        if earlier is None:
            self._wrap(forest, results)
            return
        kept = list(self.estimators_)
        if earlier.schema != forest.schema:
            kept = members.make_members(forest, map(members.describe, kept))
        new = self._new_members(forest, template, len(kept))
        self._wrap(forest, results | {"estimators_": kept + new})

    def _make_template(self, spec: ForestSpec, forest: FittedForest) -> State:
        """Return the attributes that the members of this fit share."""
        given = {name: value for name, value in vars(self).items() if name in self.estimator_params}
        derived = {
            "max_features_": spec.growth.count_features(forest.schema)[1],
            "categorical_features": self._derived_attributes(forest)["is_categorical_"],
        }
        return vars(self.estimator) | given | derived

    def _new_members(
        self, forest: FittedForest, template: State, first: int
    ) -> list[TreeEstimator]:
        kind, bags = self._member_class, forest.bags[first:]
        new = ((kind, template | {"random_state": seed}) for _, seed in bags)
        return members.make_members(forest, new, first)

    def _results(self, spec: ForestSpec, rows: HeldOut) -> dict[str, object]:
        """Return the attributes that need the training rows."""
        if not spec.sampler.is_scored:
            return {}
        return out_of_bag_results(self, rows, Decision(self, rows.forest.outcome).for_training_rows)

    def _wrap(self, forest: FittedForest, results: dict[str, object]) -> None:
        super()._wrap(forest, results)
        if "estimators_" in results:
            self._note_members()

    def _note_members(self) -> None:
        """Remember that the forest has the trees of `estimators_`, as they are now."""
        self._holder.members = list(self.estimators_)
        self._holder.last_edit = TreeEstimator.last_edit
        self._tell_members()

    def _derived_attributes(self, forest: FittedForest) -> dict[str, object]:
        """Other libraries recompute scikit-learn's bootstrap from its private attributes."""
        sampling = forest.bags[-1].sampling if forest.bags else None
        return super()._derived_attributes(forest) | sklearn_model.bootstrap_attributes(sampling)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "aggregation" and self.__sklearn_is_fitted__():
            self._tell_members()

    def _tell_members(self) -> None:
        """Tools that read `tree_` take any of scikit-learn's forests for the mean of its trees."""
        reducer = self._holder.forest.reducer.following(vars(self))
        name = reducer.name if isinstance(self, _TAKEN_FOR_MEANS) else "mean"
        for member in vars(self).get("estimators_", ()):
            if isinstance(member, TreeEstimator):
                member._combined_by = name

    def _fitted(self) -> FittedForest:
        """Return the forest of the trees that are in `estimators_` now."""
        forest, holder, last_edit = super()._fitted(), self._holder, TreeEstimator.last_edit
        if "estimators_" not in vars(self):
            return forest
        current = self.estimators_ if type(self.estimators_) is list else list(self.estimators_)
        if holder.last_edit is not last_edit or holder.members != current:
            with TAKING_EDITS:
                holder.forest = members.join_members(holder.forest, current)
                holder.members, holder.last_edit = current.copy(), last_edit
        return holder.forest

    def _each_tree(self, forest: FittedForest, X: TableLike) -> Array:
        """Return each tree's numbers or class indices, as (rows, trees, outputs)."""
        return self._map_rows(forest, X, forest.ensemble.each_tree, rows_last=True).transpose(
            2, 0, 1
        )

    @cached_property
    def estimators_(self) -> list[TreeEstimator]:
        """The fitted trees. The forest follows any change to this list, or to its trees."""
        # Making these takes a tenth of a small fit, which no other thread can share.
        with TAKING_EDITS:
            if "estimators_" not in vars(self):
                self.estimators_ = self._new_members(self._fitted(), self._member_template, 0)
                self._note_members()
            return self.estimators_

    @property
    def estimator(self) -> TreeEstimator:
        """An unfitted tree of the kind that the forest grows."""
        return self._member_class()

    @property
    def estimator_(self) -> TreeEstimator:
        """The same as `estimator`, once fitted."""
        self._fitted()
        return self.estimator

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew."""
        samples = []
        for sampling, seed in self._fitted().bags:
            if sampling is None or seed is None:
                raise ExportError("The rows are not known for a tree that was grown elsewhere.")
            samples.append(sampling.draw_rows(seed))
        return samples

    def apply(self, X: TableLike) -> Array:
        """Return the id of each row's leaf in each tree, as (n_samples, n_estimators)."""
        return self._apply(X).T

    def decision_path(self, X: TableLike) -> tuple[csr_matrix | csr_array, Array]:
        """Return a sparse indicator of the nodes that rows pass, and each tree's offset in it."""
        return self._decision_paths(X)

    def to_sklearn(self) -> BaseEstimator:
        """Return a plain scikit-learn forest that predicts the same, or raise ValueError."""
        forest = self._fitted_to_decide()
        own = members.make_members(forest, map(members.describe, self.estimators_))
        return sklearn_model.to_sklearn(self, forest, own)

    def __getstate__(self) -> State:
        return super().__getstate__() | {
            "members": members.export_members(getattr(self, "estimators_", ()))
        }

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            with reading(state):
                self.estimators_ = members.import_members(state["members"], self._holder.forest)
            self._note_members()
