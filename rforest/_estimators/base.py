"""What all estimators share: reading input, fitting all or nothing, predicting and pickling."""

import inspect
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self
from weakref import ref

import numpy as np
import scipy.sparse
import sklearn
from numpy.typing import ArrayLike
from sklearn.tree._tree import Tree as SklearnTree
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.predict.paths import decision_paths
from .._forest.targets import Targets, first_classes
from .._forest.tree import Shape
from .._forest.types import MAX_CLASSES, MAX_ROWS, Array, Matrix
from .._input import labels
from .._input.containers import Table, TableLike, as_table, is_records
from .._input.kinds import Categories
from .._input.schema import Schema
from .._input.survey import Survey, extend_schema
from .._persist.storage import is_array, is_count, require
from .identifiers import without_identifiers
from .parameters import CRITERIA
from .training_data import TrainingData

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator as _Base
    from sklearn.compose import ColumnTransformer
else:
    _Base = object  # each public class inherits from its scikit-learn namesake instead


def csr_class() -> type[scipy.sparse.csr_matrix | scipy.sparse.csr_array]:
    """Return the type of sparse results that scikit-learn's configuration asks for."""
    wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix


class KnownLeaves(NamedTuple):
    """Stands for X in a prediction from leaves that are found already, such as out-of-bag ones."""

    leaves: Array


class Cache:
    """What a fitted estimator derives on demand. Filling it in leaves `__dict__` as it was."""

    ensemble: Ensemble | None = None
    members: "list[Estimator] | None" = None  # the `estimators_` that the ensemble was made of
    sklearn_tree: SklearnTree | None = None
    sklearn_preprocessor: "ColumnTransformer | None" = None

    #: The caches of the forests that predict with this tree. A WeakSet is slow to create.
    _dependents: "tuple[ref[Cache], ...]" = ()

    def add_dependent(self, dependent: "Cache") -> None:
        others = [link for link in self._dependents if link() not in (None, dependent)]
        self._dependents = (*others, ref(dependent))

    def expire(self) -> None:
        for link in self._dependents:
            if (dependent := link()) is not None:
                dependent.members = None


class Estimator(_Base):
    _schema: Schema
    _cache: Cache
    #: The attributes that a fit sets. A subclass lists only those that it adds, and gives a new one
    #: a default in the class, for models that were stored without it.
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        *("n_features_in_", "feature_names_in_", "is_categorical_", "n_outputs_", "max_features_"),
        *("classes_", "n_classes_", "estimators_"),
        *("_n_samples", "_n_samples_bootstrap", "_sample_weight"),
        *("oob_score_", "oob_decision_function_", "oob_prediction_"),
        *("_schema", "_cache", "_tree", "_sampling", "_combined_by", "_forest_names"),
    )
    #: A model that was stored before a parameter existed gets its default, or else this value.
    _parameters_of_old_models: ClassVar[dict[str, object]] = {}
    _leaves_out_identifiers: ClassVar[bool] = False

    @property
    def categories_(self) -> dict[str | int, list[Hashable]]:
        """The levels of each categorical column, by its name, or else its position.

        Ordered levels are in their order. Others are sorted, but a warm start adds to the end.
        A forest keeps none for an identifier, in which no level repeats.
        """
        self._require_fitted()
        names = self._schema.names
        return {
            names[column] if names else column: [
                level for level in kind.levels if level is not None or not kind.trims
            ]
            for column, kind in sorted(self._schema.kinds.items())
            if isinstance(kind, Categories)
        }

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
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

    @classmethod
    @cache
    def _stored_parameters(cls) -> dict[str, object]:
        signature = inspect.signature(cls.__init__).parameters.values()
        values = {one.name: one.default for one in signature if one.default is not one.empty}
        for base in reversed(cls.__mro__):
            values |= vars(base).get("_parameters_of_old_models", {})
        return values

    @classmethod
    @cache
    def _fitted_names(cls) -> frozenset[str]:
        return frozenset().union(*(vars(c).get("_fitted_attributes", ()) for c in cls.__mro__))

    def _reset_cache(self) -> None:
        self._cache = Cache()

    def _store_parameters(self, arguments: dict[str, object]) -> None:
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

    def _reduction(self, ensemble: Ensemble) -> Reduction:
        return ensemble.reduction("mean")

    # Fitting

    @contextmanager
    def _fitting(self) -> Iterator[Self]:
        """Yield an unfitted twin, and take over its state only if the block succeeds."""
        if not sklearn.get_config()["skip_parameter_validation"]:
            self._validate_params()
        draft = self._twin(without=self._fitted_names())
        draft._reset_cache()
        yield draft
        old_cache, self.__dict__ = getattr(self, "_cache", Cache()), draft.__dict__
        old_cache.expire()

    def _read_training_data(
        self,
        X: TableLike,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None = None,
        earlier: Schema | None = None,
    ) -> TrainingData:
        """Check the data, and set the attributes that describe it.

        A warm start gives the schema of the `earlier` fit.
        """
        table = as_table(X, earlier.names if earlier else None)
        outputs = labels.target_columns(y)
        weights = labels.read_weights(sample_weight, table.shape[0])
        schema = self._learn_schema(table, earlier)
        self.n_outputs_ = len(outputs)
        targets = self._read_targets(outputs)
        labels.check_length(targets, table.shape[0])
        groups = labels.read_groups(groups, table.shape[0])
        data = TrainingData(schema, schema.encode(table), targets, weights, X, groups)
        if self._leaves_out_identifiers:
            data = without_identifiers(data, earlier)
        self._set_schema(data.schema)
        return data

    def _learn_schema(self, table: Table, earlier: Schema | None) -> Schema:
        if earlier is not None:
            return extend_schema(earlier, table, self.categorical_features)
        survey = Survey.of(table, self.categorical_features)
        return survey.schema(getattr(self, "monotonic_cst", None))

    def _reread_training_data(self, X: TableLike, y: ArrayLike) -> TrainingData:
        """Read data as `fit` did, but leave the estimator alone."""
        matrix = self._read_features(X)
        twin = self._twin()
        targets = twin._read_targets(labels.target_columns(y))
        labels.check_length(targets, matrix.shape[0])
        twin.n_outputs_ = targets.n_outputs
        if [c.tolist() for c in twin._class_lists()] != [c.tolist() for c in self._class_lists()]:
            raise ValueError("y is not the training data: it has other classes.")
        return TrainingData(self._schema, matrix, targets, None, X)

    def _read_targets(self, outputs: list[Array]) -> Targets:
        return labels.read_numbers(outputs, CRITERIA[self.criterion])

    def _set_schema(self, schema: Schema, publish_names: bool = True) -> None:
        self._schema = schema
        self.n_features_in_ = schema.n_columns
        is_categorical = schema.n_categories[: schema.n_columns] >= 0
        self.is_categorical_ = is_categorical if schema.levels else None
        if schema.names and publish_names:
            self.feature_names_in_ = np.array(schema.names, object)

    def _class_lists(self) -> list[Array]:
        """Return each output's classes; none for regression."""
        return []

    def _shape(self) -> Shape:
        n_classes = tuple(map(len, self._class_lists()))
        return Shape(self._schema.n_categories, int(self.n_outputs_), n_classes)

    def _check_fitted(self) -> None:
        """Raise ValueError unless the attributes of a loaded model fit together."""
        schema, names = self._schema, vars(self).get("feature_names_in_")
        require(is_count(self.n_features_in_), "the number of columns is no count")
        require(is_count(self.n_outputs_, MAX_CLASSES), "the number of outputs is out of range")
        require(names is None or tuple(names.tolist()) == schema.names, "the names disagree")
        flags = vars(self).get("is_categorical_")
        require(flags is None or is_array(flags, "b", schema.n_columns), "categories disagree")

    # Predicting

    def _read_features(self, X: TableLike, check_names: bool = True) -> Matrix:
        """Return X as the trees see it, once it is known to have the fitted columns."""
        schema, names = self._schema, self.__dict__.get("feature_names_in_")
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
            return schema.encode_records(X)
        table = as_table(X)
        has_same_names = not table.names if names is None else table.labels == names.tolist()
        if (check_names and not has_same_names) or table.shape[1] != schema.n_columns:
            named = table.source if table.names else np.broadcast_to(0, table.shape)
            validate_data(self, named, reset=False, skip_check_array=True)
            if table.names and names is not None:  # older scikit-learn does not see all names
                raise ValueError(f"The feature names should be {list(names)}, not {table.labels}.")
        matrix = schema.encode(table)
        return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()

    def _map_rows(
        self,
        ensemble: Ensemble,
        X: TableLike,
        reduce: Reduction,
        check_names: bool = True,
        rows_last: bool = False,
    ) -> Array:
        if isinstance(X, KnownLeaves):
            return reduce(X.leaves)
        matrix = self._read_features(X, check_names)
        try:
            return ensemble.map_rows(
                matrix, reduce, self._n_threads(matrix.shape[0]), None, rows_last
            )
        except OverflowError:
            raise self._schema.too_large_error(matrix) from None

    def _predict_values(self, X: TableLike, check_names: bool = True) -> Array:
        ensemble = self._ensemble()
        return self._map_rows(ensemble, X, self._reduction(ensemble), check_names)

    def _apply(self, X: TableLike, check_names: bool = True) -> Array:
        ensemble = self._ensemble()
        return self._map_rows(ensemble, X, ensemble.node_ids, check_names, rows_last=True)

    def _decision_paths(
        self, X: TableLike, check_names: bool = True
    ) -> tuple[scipy.sparse.csr_matrix | scipy.sparse.csr_array, Array]:
        return decision_paths(self._ensemble().trees, self._apply(X, check_names), csr_class())

    def _preprocess_X(self, X: TableLike, *, reset: bool = False) -> Array:
        """scikit-learn's name for turning X into what `tree_` takes."""
        return np.asarray(self._read_features(X), np.float32)

    def _require_fitted(self) -> None:
        if "_schema" not in self.__dict__:
            check_is_fitted(self)

    def _from_values(self, values: Array) -> Array:
        """Turn the trees' combined values into what `predict` returns."""
        return values[:, 0] if self.n_outputs_ == 1 else values


class Classifier(Estimator):
    classes_: Any  # for several outputs, these are lists
    n_classes_: Any

    def _read_targets(self, outputs: list[Array]) -> Targets:
        targets, classes = labels.read_classes(outputs)
        self._set_classes(classes)
        return targets

    def _set_classes(self, classes: list[Array]) -> None:
        counts = [len(output) for output in classes]
        self.classes_ = classes if len(classes) > 1 else classes[0]
        self.n_classes_ = counts if len(classes) > 1 else counts[0]

    def _class_lists(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _check_fitted(self) -> None:
        super()._check_fitted()
        classes = self._class_lists()
        require(
            all(np.ndim(own) == 1 and isinstance(own, np.ndarray) for own in classes),
            "the classes are no arrays",
        )
        counts = np.atleast_1d(self.n_classes_)
        require(
            counts.dtype.kind == "i" and counts.tolist() == list(map(len, classes)),
            "the numbers of classes disagree",
        )

    def _by_output(self, shares: Array) -> list[Array]:
        if self.n_outputs_ == 1:
            return [shares]
        return np.split(shares, np.cumsum(self.n_classes_)[:-1], axis=1)

    def _probabilities(self, shares: Array) -> Array | list[Array]:
        return shares if self.n_outputs_ == 1 else self._by_output(shares)

    def _most_likely(self, shares: Array) -> Array:
        """Return the index of each output's most likely class, as (rows, outputs)."""
        if shares.size > _FEW_SHARES and all(len(found) == 2 for found in self._class_lists()):
            return (shares[:, 1::2] > shares[:, ::2]).astype(np.intp)
        if self.n_outputs_ == 1:
            return shares.argmax(axis=1, keepdims=True)
        return np.column_stack([part.argmax(axis=1) for part in self._by_output(shares)])

    def _labels(self, indices: Array) -> Array:
        """Turn class indices, with outputs on the last axis, into labels."""
        if self.n_outputs_ == 1:
            return np.asarray(self.classes_)[indices[..., 0]]
        kinds = {classes.dtype.kind for classes in self.classes_}
        dtype = np.result_type(*self.classes_) if len(kinds) == 1 else np.dtype(object)
        joined = np.concatenate([classes.astype(dtype) for classes in self.classes_])
        return joined.take(indices + first_classes(tuple(self.n_classes_)))

    def _from_values(self, values: Array) -> Array:
        return self._labels(self._most_likely(values))


_FEW_SHARES = 256  # up to here, one call of argmax is the fastest
_BUILT_ON_DEMAND = frozenset(
    {"tree_", "estimators_samples_", "_preprocessor", "_categorical_encoder"}
)
