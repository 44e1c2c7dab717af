"""What all estimators share: reading input, fitting all or nothing, predicting and pickling."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakSet

import numpy as np
import scipy.sparse
import sklearn
from sklearn.utils.validation import check_is_fitted, validate_data

from .._forest.grow.locality import table_for_growth
from .._forest.grow.table import RankedTable, rank_table
from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.predict.paths import decision_paths
from .._forest.settings import Settings
from .._forest.targets import Targets
from .._forest.tree import Shape
from .._forest.types import MAX_ROWS, Array, Matrix
from .._input import labels
from .._input.containers import column_labels, is_frame, is_polars
from .._input.schema import Schema, as_table, too_large_error
from .parameters import CRITERIA

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator as _Base
else:
    _Base = object  # each public class inherits from its scikit-learn namesake instead


@dataclass(frozen=True)
class Domain:
    """The columns and classes of a whole data set, for a fit on a part of it."""

    schema: Schema
    classes: list[Array] | None

    @property
    def columns(self) -> Schema:
        return self.schema


Agreed = Domain


@dataclass(frozen=True)
class TrainingData:
    table: Any  # as the user gave it, for error messages
    matrix: Matrix
    targets: Targets
    weights: Array | None
    schema: Schema = None  # type: ignore[assignment]

    def table_for_growth(self, settings: Settings, n_threads: int) -> RankedTable:
        return self.rank(self.schema, n_threads, settings)

    def fingerprint(self, table: RankedTable) -> int:
        return table.checksum << 32 | self.targets.checksum()

    def fingerprints(self, n_threads: int) -> set[int]:
        return {self.fingerprint(self.rank(self.schema, n_threads, None))}

    def rank(self, schema: Schema, n_threads: int, settings: Settings | None) -> RankedTable:
        """Return the table to grow trees from; without settings, one that gives the checksum."""
        X, n_categories = self.matrix, schema.n_categories
        try:
            if settings is None:
                return rank_table(X, n_categories, n_threads, may_stay_raw=True)
            return table_for_growth(X, n_categories, self.targets, settings, n_threads)
        except OverflowError:
            raise too_large_error(self.table, self.matrix) from None


class Cache:
    """What a fitted estimator derives on demand. Filling it in leaves `__dict__` as it was."""

    ensemble: Ensemble | None = None
    members: list[Any] | None = None  # the `estimators_` that a forest's ensemble was made of
    sklearn_tree: Any = None

    @cached_property
    def dependents(self) -> "WeakSet[Cache]":
        """The caches of the forests that predict with this tree."""
        return WeakSet()

    def expire(self) -> None:
        for dependent in self.dependents:
            dependent.members = None


class Estimator(_Base):
    _schema: Schema
    _cache: Cache
    #: The attributes that a fit sets. A subclass lists only those that it adds.
    _fitted_attributes: ClassVar[tuple[str, ...]] = ()

    @property
    def _columns(self) -> Schema:
        return self._schema

    @_columns.setter
    def _columns(self, schema: Schema) -> None:
        self._schema = schema

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __dir__(self) -> list[str]:
        # The notebook display reads every attribute that is listed, and these are slow to build.
        return [name for name in object.__dir__(self) if name not in _BUILT_ON_DEMAND]

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Reading the signature anew would take a fifth of a small fit."""
        return list(super()._get_param_names())

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update(item for item in arguments.items() if item[0] != "self")

    def _twin(self, without: frozenset[str] = frozenset()) -> Self:
        """Return a shallow copy. `copy.copy` would go through the pickled state."""
        twin = object.__new__(type(self))
        twin.__dict__.update(item for item in self.__dict__.items() if item[0] not in without)
        return twin

    # What subclasses provide

    def _ensemble(self) -> Ensemble:
        raise NotImplementedError

    def _n_threads(self, n_rows: int) -> int:
        return 1

    def _reduction(self, ensemble: Ensemble, partial: bool = False) -> Reduction:
        return ensemble.reduction("mean")

    # Fitting

    @contextmanager
    def _fitting(self) -> Iterator[Self]:
        """Yield an unfitted twin, and take over its state only if the block succeeds."""
        if not sklearn.get_config()["skip_parameter_validation"]:
            self._validate_params()
        added = (vars(cls).get("_fitted_attributes", ()) for cls in type(self).__mro__)
        draft = self._twin(without=_FITTED.union(*added))
        draft._cache = Cache()
        yield draft
        old_cache, self.__dict__ = getattr(self, "_cache", Cache()), draft.__dict__
        old_cache.expire()

    def _read_training_data(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        domain: Domain | None = None,
        earlier: Schema | None = None,
    ) -> TrainingData:
        """Check the data, and set the attributes that describe it."""
        table = as_table(X)
        outputs = labels.target_columns(y)
        weights = labels.read_weights(sample_weight, table.shape[0])
        if is_polars(X):  # older scikit-learn does not see the names of newer polars
            self.feature_names_in_ = np.array(X.columns, object)
        elif hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True)
        self._set_schema(domain.schema if domain else Schema.of(table, self.categorical_features))
        self.n_outputs_ = len(outputs)
        targets = self._read_targets(outputs, domain)
        labels.check_length(targets, table.shape[0])
        return TrainingData(table, self._schema.encode(table), targets, weights, self._schema)

    def _reread_training_data(self, X: Any, y: Any) -> TrainingData:
        """Read data as `fit` did, but leave the estimator alone."""
        table, matrix = self._read_rows(X)
        twin = self._twin()
        targets = twin._read_targets(labels.target_columns(y), None)
        labels.check_length(targets, matrix.shape[0])
        twin.n_outputs_ = targets.n_outputs
        if [c.tolist() for c in twin._class_lists()] != [c.tolist() for c in self._class_lists()]:
            raise ValueError("y is not the training data: it has other classes.")
        return TrainingData(table, matrix, targets, None, self._schema)

    def _read_targets(self, outputs: list[Array], domain: Domain | None) -> Targets:
        return labels.read_numbers(outputs, CRITERIA[self.criterion])

    def _set_schema(self, schema: Schema) -> None:
        self._schema = schema
        self.__dict__["_columns"] = schema
        self.n_features_in_ = schema.n_columns
        self.is_categorical_ = schema.n_categories >= 0 if schema.categories else None

    def _class_lists(self) -> list[Array]:
        """Return each output's classes; none for regression."""
        return []

    def _shape(self) -> Shape:
        n_classes = tuple(map(len, self._class_lists()))
        return Shape(self._schema.n_categories, int(self.n_outputs_), n_classes)

    # Predicting

    def _read_features(self, X: Any, check_names: bool = True) -> Matrix:
        return self._read_rows(X, check_names)[1]

    def _read_rows(self, X: Any, check_names: bool = True) -> tuple[Any, Matrix]:
        """Return X as a table and as numbers, once it is known to have the fitted columns."""
        schema, names = self._schema, self.__dict__.get("feature_names_in_")
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (schema.n_columns,)
            and X.dtype.kind in "fiub"
            and names is None
            and 0 < len(X) <= MAX_ROWS
            and not schema.categories
        ):
            return X, X
        table = as_table(X)
        same_names = is_frame(X) and names is not None and column_labels(X) == names.tolist()
        if (check_names and not same_names) or table.shape[1] != schema.n_columns:
            named = X if hasattr(X, "columns") else table
            validate_data(self, named, reset=False, skip_check_array=True)
            if is_polars(X) and names is not None:
                raise ValueError(f"The feature names should be {names.tolist()}, not {X.columns}.")
        return table, schema.encode(table)

    def _map_rows(
        self,
        ensemble: Ensemble,
        X: Any,
        reduce: Reduction,
        check_names: bool = True,
        rows_last: bool = False,
    ) -> Array:
        table, matrix = self._read_rows(X, check_names)
        try:
            return ensemble.map_rows(
                matrix, reduce, self._n_threads(matrix.shape[0]), None, rows_last
            )
        except OverflowError:
            raise too_large_error(table, matrix) from None

    def _predict_values(self, X: Any, check_names: bool = True) -> Array:
        ensemble = self._ensemble()
        return self._map_rows(ensemble, X, self._reduction(ensemble), check_names)

    def _apply(self, X: Any, check_names: bool = True) -> Array:
        ensemble = self._ensemble()
        return self._map_rows(ensemble, X, ensemble.node_ids, check_names, rows_last=True)

    def _decision_paths(self, X: Any, check_names: bool = True) -> tuple[Any, Array]:
        wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
        csr = scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix
        return decision_paths(self._ensemble().trees, self._apply(X, check_names), csr)

    def _preprocess_X(self, X: Any, *, reset: bool = False) -> Array:
        """scikit-learn's name for turning X into what `tree_` takes."""
        return np.asarray(self._read_rows(X)[1], np.float32)

    def _require_fitted(self) -> None:
        if "_schema" not in self.__dict__:
            check_is_fitted(self)

    def _from_values(self, values: Array) -> Array:
        """Turn the trees' combined values into what `predict` returns."""
        return values[:, 0] if self.n_outputs_ == 1 else values


class Classifier(Estimator):
    classes_: Any  # for several outputs, these are lists
    n_classes_: Any

    def _read_targets(self, outputs: list[Array], domain: Domain | None) -> Targets:
        targets, classes = labels.read_classes(outputs, domain.classes if domain else None)
        self._set_classes(classes)
        return targets

    def _set_classes(self, classes: list[Array]) -> None:
        counts = [len(output) for output in classes]
        self.classes_ = classes if len(classes) > 1 else classes[0]
        self.n_classes_ = counts if len(classes) > 1 else counts[0]

    def _class_lists(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _by_output(self, shares: Array) -> list[Array]:
        if self.n_outputs_ == 1:
            return [shares]
        return np.split(shares, np.cumsum(self.n_classes_)[:-1], axis=1)

    def _probabilities(self, shares: Array) -> Array | list[Array]:
        return shares if self.n_outputs_ == 1 else self._by_output(shares)

    def _most_likely(self, shares: Array) -> Array:
        """Return the index of each output's most likely class, as (rows, outputs)."""
        if self.n_outputs_ == 1:
            return shares.argmax(axis=1, keepdims=True)
        return np.column_stack([part.argmax(axis=1) for part in self._by_output(shares)])

    def _labels(self, indices: Array) -> Array:
        """Turn class indices, with outputs on the last axis, into labels."""
        if self.n_outputs_ == 1:
            return np.asarray(self.classes_)[indices[..., 0]]
        kinds = {classes.dtype.kind for classes in self.classes_}
        dtype = np.result_type(*self.classes_) if len(kinds) == 1 else np.dtype(object)
        outputs = [c.astype(dtype).take(indices[..., k]) for k, c in enumerate(self.classes_)]
        return np.stack(outputs, axis=-1)

    def _from_values(self, values: Array) -> Array:
        return self._labels(self._most_likely(values))


_BUILT_ON_DEMAND = frozenset(
    {"tree_", "estimators_samples_", "_preprocessor", "_categorical_encoder"}
)
_FITTED = frozenset(
    {
        *("n_features_in_", "feature_names_in_", "is_categorical_", "n_outputs_", "max_features_"),
        *("classes_", "n_classes_", "estimators_"),
        *("_n_samples", "_n_samples_bootstrap", "_sample_weight"),
        *("oob_score_", "oob_decision_function_", "oob_prediction_"),
        *("_schema", "_columns", "_cache", "_tree", "_sampling", "_combined_by", "_forest_names"),
    }
)
