"""What all estimators share. Each builds a `ForestSpec`, and wraps a `FittedForest`."""

from __future__ import annotations

import threading
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
import sklearn
from numpy.typing import ArrayLike
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._export import sklearn_model
from .._forest.explain.dependence import Grid, average_by_recursion
from .._forest.explain.mean import TreeMean
from .._forest.grow.backends import count_threads
from .._forest.predict.ensemble import Reduction
from .._forest.predict.paths import decision_paths
from .._forest.stored import is_number, require
from .._forest.types import MAX_ROWS, Array, Matrix
from .._input.containers import TableLike, as_table, is_frame, is_records
from .._input.kinds import Categories
from .._input.table import Table
from .._model.fitted import FittedForest, KnownLeaves
from .._model.outcomes import Classification, Outcome
from .._model.spec import ForestSpec
from .._sklearn import HAS_CATEGORIES
from . import pickling
from .onnx_parser import KnownToSkl2onnx
from .parameters import LazyConstraints, Rules

if TYPE_CHECKING:
    from collections.abc import Hashable

    from onnx import ModelProto
    from sklearn.base import BaseEstimator as Base
    from sklearn.compose import ColumnTransformer
    from sklearn.preprocessing import OrdinalEncoder

    from .._persist.state import State
else:
    Base = object  # each public class inherits from its scikit-learn namesake instead

#: The attributes that one fit sets and the next may not, besides those that follow from the forest.
_RESULTS = {
    "feature_names_in_",
    "oob_score_",
    "oob_prediction_",
    "oob_decision_function_",
    "estimators_",
    "_member_template",
    "_combined_by",
}
#: Held while a model takes in edits of its attributes, which several threads may notice at once.
TAKING_EDITS = threading.RLock()
_FEW_ROWS = 16  # too few to be worth asking joblib about threads
_BUILT_ON_DEMAND = {"tree_", "estimators_samples_", "_preprocessor", "_categorical_encoder"}


def csr_class() -> type[scipy.sparse.csr_matrix | scipy.sparse.csr_array]:
    """Return the type of sparse results that scikit-learn's configuration asks for."""
    wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix


class Holder:
    """Holds the forest and what is derived from it, so that predicting leaves `__dict__` alone."""

    sklearn_tree: Any = None
    sklearn_preprocessor: ColumnTransformer | None = None
    # For an ensemble: its `estimators_`, and the last change to any tree, as the forest has them.
    members: list[Any] | None = None
    last_edit: object = None
    awaits_threshold = False  # `decision_threshold` has become a rule that no rows have served

    def __init__(self, forest: FittedForest, watched: dict[str, object]) -> None:
        self.forest, self.watched = forest, watched


def watched_attributes(forest: FittedForest, attributes: dict[str, object]) -> dict[str, object]:
    """Return those of the attributes that take effect without a new fit."""
    names = *forest.reducer.parameters, "classes_", "decision_threshold"
    return {name: attributes.get(name) for name in names}


def is_rule(setting: object) -> bool:
    """Tell a scorer or a table of costs from a number or None."""
    return setting is not None and not is_number(setting)


def refuse_bool_threshold(model: object) -> None:
    """scikit-learn's checks take True for the number 1."""
    if isinstance(vars(model).get("decision_threshold"), bool):
        raise ValueError("decision_threshold takes a number, a scorer or costs, and no bool.")


def require_two_classes(outcome: Outcome) -> None:
    if (counts := list(map(len, outcome.classes))) != [2]:
        found = f"{len(counts)} outputs" if len(counts) > 1 else f"{counts[0]}"
        raise ValueError(f"decision_threshold is for one output of two classes, and y has {found}.")


class Estimator(KnownToSkl2onnx, Base):
    _holder: Holder
    #: The values that parameters may take, where a class adds to those of its bases.
    _rules: ClassVar[Rules] = {}
    _parameter_constraints = LazyConstraints()

    def _spec(self) -> ForestSpec:
        """Return the kind of forest that the parameters ask for."""
        raise NotImplementedError

    @property
    def categories_(self) -> dict[str | int, list[Hashable]]:
        """The levels of each categorical column, by its name, or else its position.

        Ordered levels keep their order. Others are sorted, except that a warm start appends new
        ones. A forest stores no levels for an identifier, which is a column where none repeats.
        """
        schema = self._fitted().schema
        return {
            schema.names[column] if schema.names else column: [
                level for level in kind.levels if level is not None or not kind.trims
            ]
            for column, kind in sorted(schema.kinds.items())
            if isinstance(kind, Categories)
        }

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the decrease in impurity, averaged over the trees."""
        return self._fitted().importances()

    def to_onnx(self) -> ModelProto:
        """Return an ONNX model that predicts the same. This needs the ``onnx`` extra.

        A model without text takes one float64 matrix, ``X``. Any other takes one input of shape
        (rows, 1) per column, under the column's name. Dates are seconds since 1970, and times and
        durations are seconds. A regressor gives ``variable``, a classifier ``label`` and
        ``probabilities``, and an isolation forest ``label``, ``scores`` and ``score_samples``.

        Returns
        -------
        onnx.ModelProto

        Raises
        ------
        ValueError
            If ONNX cannot express the model, as with quantiles.
        """
        from .._export.onnx.standalone import to_onnx

        return to_onnx(self._fitted_to_decide(), self)

    # Fitting

    def _store_parameters(self, arguments: dict[str, object]) -> None:
        self.__dict__.update(item for item in arguments.items() if item[0] != "self")

    def _checked_spec(self) -> ForestSpec:
        if not sklearn.get_config()["skip_parameter_validation"]:
            self._validate_params()
        return self._spec()

    def _wrap(self, forest: FittedForest, results: dict[str, object]) -> None:
        """Become the estimator of a forest, in one step, so that a failed fit changes nothing."""
        self._register_with_skl2onnx()
        kept = {name: value for name, value in vars(self).items() if name not in _RESULTS}
        attributes = kept | results | self._derived_attributes(forest)
        self.__dict__ = attributes | {
            "_holder": Holder(forest, watched_attributes(forest, attributes))
        }

    def _derived_attributes(self, forest: FittedForest) -> dict[str, object]:
        schema = forest.schema
        flags = schema.n_categories[: schema.n_columns] >= 0 if schema.levels else None
        own = {"n_features_in_": schema.n_columns, "is_categorical_": flags}
        return own | forest.outcome.attributes()

    # Predicting

    def _fitted(self) -> FittedForest:
        """Return the forest, with any attribute that has changed since the fit taken in."""
        if (holder := self.__dict__.get("_holder")) is None:
            check_is_fitted(self)
            return self._holder.forest
        for name, value in holder.watched.items():
            if self.__dict__.get(name) is not value:
                self._take_in_edits(holder)
                break
        return holder.forest

    def _take_in_edits(self, holder: Holder) -> None:
        self._validate_params()
        refuse_bool_threshold(self)
        with TAKING_EDITS:
            forest, outcome = holder.forest, holder.forest.outcome
            if isinstance(outcome, Classification):
                outcome = outcome.relabelled(self.classes_)
            if (reducer := forest.reducer.following(vars(self))).threshold is not None:
                require_two_classes(outcome)
            holder.forest = forest.with_rules(outcome, reducer)
            given = vars(self).get("decision_threshold")
            earlier = holder.watched["decision_threshold"]
            if not np.array_equal(np.array(given, object), np.array(earlier, object)):
                holder.awaits_threshold = is_rule(given)
            holder.watched = watched_attributes(forest, self.__dict__)

    def _fitted_to_decide(self) -> FittedForest:
        """Return the forest, unless its threshold is not the one that the parameters ask for."""
        forest = self._fitted()
        if self._holder.awaits_threshold:
            raise NotFittedError(
                "decision_threshold has changed since the fit, and only rows can turn a scorer or "
                "costs into a threshold. Call fit or calibrate, or give a number."
            )
        return forest

    def _read_features(
        self, forest: FittedForest, X: TableLike, check_names: bool = True, sort: bool = True
    ) -> Matrix:
        """Return X as the trees see it, once it is known to have the fitted columns."""
        schema, names = forest.schema, self.__dict__.get("feature_names_in_")
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (schema.n_columns,)
            and X.dtype.kind in "fiub"
            and names is None
            and 0 < len(X) <= MAX_ROWS
            and schema.is_numeric
        ):
            return X
        if is_records(X):
            return forest.reducer.prepare(schema.encode_records(X))
        table = as_table(X)
        check_columns(self, table, check_names)
        matrix = schema.encode(table, sort)
        return forest.reducer.prepare(matrix if isinstance(matrix, np.ndarray) else matrix.tocsr())

    def _map_rows(
        self,
        forest: FittedForest,
        X: TableLike,
        reduce: Reduction,
        check_names: bool = True,
        rows_last: bool = False,
    ) -> Array:
        if isinstance(X, KnownLeaves):
            return reduce(X.leaves)
        matrix = self._read_features(forest, X, check_names, sort=False)
        return forest.map_rows(matrix, reduce, self._n_threads(matrix.shape[0]), rows_last)

    def _values(self, forest: FittedForest, X: TableLike, check_names: bool = True) -> Array:
        reducer = forest.reducer
        return reducer.link(
            self._map_rows(forest, X, reducer.reduction(forest.ensemble), check_names)
        )

    def _predict_with_errors(self, forest: FittedForest, X: TableLike) -> tuple[Array, Array]:
        values, errors = self._map_rows(forest, X, forest.with_errors()).transpose(1, 0, 2).copy()
        return forest.outcome.predictions(values), forest.outcome.predictions(errors)

    def _n_threads(self, n_rows: int) -> int:
        return 1 if n_rows < _FEW_ROWS else count_threads(self.n_jobs)

    def _apply(self, X: TableLike, check_names: bool = True) -> Array:
        forest = self._fitted()
        return self._map_rows(forest, X, forest.ensemble.node_ids, check_names, rows_last=True)

    def _decision_paths(self, X: TableLike, check_names: bool = True) -> tuple[Any, Array]:
        return decision_paths(self._fitted().trees, self._apply(X, check_names), csr_class())

    # What scikit-learn and Python call

    def __sklearn_is_fitted__(self) -> bool:
        return "_holder" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __dir__(self) -> list[str]:
        # The notebook display reads every attribute that is listed, and these are slow to build.
        return [name for name in object.__dir__(self) if name not in _BUILT_ON_DEMAND]

    def __getstate__(self) -> State:
        return pickling.state_of(self)

    def __setstate__(self, state: State) -> None:
        pickling.restore(self, state)

    def _check_loaded(self) -> None:
        """Raise ValueError unless the attributes that do not follow from the forest are sound."""
        names = vars(self).get("feature_names_in_")
        require(names is None or np.shape(names) == (self.n_features_in_,), "names are missing")
        forest = self._holder.forest
        require(isinstance(forest.reducer.is_recalibrated, bool), "a flag is no boolean")
        if (threshold := forest.reducer.threshold) is not None:
            require(is_number(threshold) and 0 <= threshold <= 1, "the threshold is out of range")
            require(list(map(len, forest.outcome.classes)) == [2], "a threshold needs two classes")

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Reading the signature anew would take a fifth of a small fit."""
        return list(super()._get_param_names())

    def _preprocess_X(self, X: TableLike, *, reset: bool = False) -> Array:
        return np.asarray(self._read_features(self._fitted(), X), np.float32)

    @property
    def _preprocessor(self) -> ColumnTransformer | None:
        """How scikit-learn encodes categories. A forest's trees leave that to the forest."""
        schema = self._fitted().schema
        if not (HAS_CATEGORIES and schema.levels) or "_combined_by" in vars(self):
            return None
        if self._holder.sklearn_preprocessor is None:
            self._holder.sklearn_preprocessor = sklearn_model.preprocessor_of(self, schema)
        return self._holder.sklearn_preprocessor

    @property
    def _categorical_encoder(self) -> OrdinalEncoder | None:
        preprocessor = self._preprocessor
        return None if preprocessor is None else preprocessor.named_transformers_["categorical"]

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Array) -> Array:
        forest = self._fitted()
        if forest.reducer.name != "mean":
            raise ValueError(
                f"The {forest.reducer.name} of the trees is no sum over them, so its partial "
                "dependence needs rows. Pass method='brute'."
            )
        schema = forest.schema
        features = np.concatenate([schema.features_of(column) for column in target_features])
        axes = zip(target_features, grid.T, strict=True)
        points = np.hstack([schema.encode_column(*axis) for axis in axes])
        mean = TreeMean(forest.ensemble, False, schema.column_of_feature)
        return average_by_recursion(mean, Grid(features, points), self._n_threads(MAX_ROWS)).T


def warn_of_column(y: ArrayLike) -> None:
    """Call this from `fit`, once y has been read."""
    if np.shape(y if is_frame(y) else np.asarray(y))[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; use ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=3)


def check_columns(model: Base, table: Table, check_names: bool = True) -> None:
    """Raise or warn as scikit-learn does, unless a table has the columns of the fit."""
    names = model.__dict__.get("feature_names_in_")
    has_same_names = not table.names if names is None else table.labels == names.tolist()
    if (check_names and not has_same_names) or table.shape[1] != model.n_features_in_:
        # Older scikit-learn does not see the names of every kind of frame.
        if table.names and names is None:
            kind = type(model).__name__
            message = f"X has feature names, but {kind} was fitted without feature names"
            warnings.warn(message, stacklevel=2)
        both_have_names = table.names and names is not None
        named = table.source if both_have_names else np.broadcast_to(0, table.shape)
        validate_data(model, named, reset=False, skip_check_array=True)
        if table.names and names is not None:
            raise ValueError(f"The feature names should be {list(names)}, not {table.labels}.")


def column_names(forest: FittedForest) -> dict[str, object]:
    """Return `feature_names_in_`, if the columns have names."""
    names = forest.schema.names
    return {"feature_names_in_": np.array(names, object)} if names else {}
