"""What the transformers share that take a raw table, and give one of the same kind back."""

from typing import Any, ClassVar, cast

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._forest.stored import is_count, require
from .._forest.types import Array
from .._input.containers import TableLike, as_table, is_records
from .._input.labels import count_groups
from .._input.schema import Schema
from .._input.table import Table
from .._input.writing import in_library, renamed
from .._persist.state import State, reading
from . import pickling
from .base import check_columns
from .parameters import LazyConstraints, Rules


class TableTransformer(TransformerMixin, BaseEstimator):
    _rules: ClassVar[Rules] = {}
    _parameter_constraints = LazyConstraints()

    def _become_fitted(self, schema: Schema, **results: object) -> None:
        """Take on the results in one step, so that a failed fit changes nothing."""
        kept = {name: value for name, value in vars(self).items() if name != "feature_names_in_"}
        names = {"feature_names_in_": np.array(schema.names, object)} if schema.names else {}
        self.__dict__ = kept | names | results | {"n_features_in_": schema.n_columns}

    def _check_groups(self, groups: Array | None, weights: Array | None) -> None:
        if groups is not None and count_groups(groups, weights) == 1:
            raise ValueError(
                f"sample_groups puts all rows that count in one group, but {type(self).__name__} "
                "tests each group against the others. Give several groups, or none."
            )

    def _read(self, X: TableLike) -> Table:
        """Return X as a table, once it is known to have the fitted columns."""
        check_is_fitted(self)
        names = list(vars(self).get("feature_names_in_", ()))
        if is_records(X) and not names:
            raise ValueError(
                f"Records are matched by name, but this {type(self).__name__} was fitted without "
                "column names. Fit it on a data frame, or pass each row as a list."
            )
        table = as_table(X, names)
        check_columns(self, table)
        return table

    def _for_output(self, X: TableLike) -> TableLike:
        """Follow `set_output`. scikit-learn would lose the types of another library's frame."""
        if "feature_names_in_" not in vars(self):
            X = renamed(X, self.get_feature_names_out().tolist())
        own = vars(self).get("_sklearn_output_config", {})
        library = own.get("transform", sklearn.get_config()["transform_output"])
        if library != "default" and is_records(X):
            # scikit-learn names the columns by position, whatever the keys' order and number.
            names = self.get_feature_names_out()
            return [{name: record[name] for name in names} for record in X]
        return in_library(X, library)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> State:
        return pickling.state_of(cast(Any, self))

    def __setstate__(self, state: State) -> None:
        pickling.restore(cast(Any, self), state)
        if any(name.endswith("_") for name in vars(self)):
            with reading(state):
                n_columns = self.n_features_in_
                require(is_count(n_columns), "the number of columns is no count")
                names = vars(self).get("feature_names_in_", range(n_columns))
                require(len(names) == n_columns, "the columns and their names disagree")
                self._load_fitted(state)

    def _load_fitted(self, state: State) -> None:
        """Take what a fitted state holds besides attributes, and check that all of it is sound."""
        raise NotImplementedError
