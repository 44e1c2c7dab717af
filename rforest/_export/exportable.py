"""The methods by which other libraries read an estimator."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OrdinalEncoder

from .._forest.predict.ensemble import Ensemble, Reduction
from .._forest.types import Array, Matrix
from .._input.containers import TableLike
from .._input.schema import Schema
from .imports import when_imported
from .predictor import ExportError, Predictor
from .sklearn_dependence import mean_predictions, table_of_caller
from .sklearn_model import preprocessor_of
from .sklearn_nodes import HAS_CATEGORIES

if TYPE_CHECKING:
    from onnx import ModelProto


class _Cache(Protocol):
    sklearn_preprocessor: ColumnTransformer | None


class _Model(Protocol):
    """What `Exportable` asks of the estimator that it is mixed into."""

    _schema: Schema

    @property
    def _cache(self) -> _Cache: ...
    @property
    def _preprocessor(self) -> ColumnTransformer | None: ...
    def _predictor(self) -> Predictor: ...
    def _combination(self) -> str: ...
    def _ensemble(self) -> Ensemble: ...
    def _reduction(self, ensemble: Ensemble) -> Reduction: ...
    def _n_threads(self, n_rows: int) -> int: ...
    def _class_lists(self) -> list[Array]: ...
    def _read_features(self, X: TableLike) -> Matrix: ...


class Exportable:
    def to_onnx(self: _Model) -> "ModelProto":
        """Return an ONNX model that predicts the same. This needs the ``onnx`` extra.

        A model whose columns all hold numbers takes one float64 matrix, ``X``. Any other takes one
        input of shape (rows, 1) per column, under the column's name: text for levels that are text.
        A regressor gives ``variable``, and a classifier ``label`` and ``probabilities``.

        Returns
        -------
        onnx.ModelProto

        Raises
        ------
        ValueError
            If ONNX cannot express the model, as with dates or quantiles.
        """
        from .onnx.standalone import to_onnx

        return to_onnx(self._predictor(), type(self).__name__)

    def _combination(self) -> str:
        """Name the way from the trees' predictions to the model's."""
        return "mean"

    def _predictor(self: _Model) -> Predictor:
        """Every export starts here, so a model that predicts in another way refuses here."""
        trees, combination = self._ensemble().trees, self._combination()
        if combination not in ("mean", "vote", "median"):
            raise ExportError(
                f"This model predicts by the {combination} of its trees, which neither ONNX nor "
                "scikit-learn would get. To deploy it, use rforest.save."
            )
        return Predictor(trees, self._schema, self._class_lists(), combination)

    @property
    def _preprocessor(self: _Model) -> ColumnTransformer | None:
        """How scikit-learn encodes categories. A forest's trees leave that to the forest."""
        if not (HAS_CATEGORIES and self._schema.levels) or "_forest_names" in vars(self):
            return None
        if self._cache.sklearn_preprocessor is None:
            self._cache.sklearn_preprocessor = preprocessor_of(self, self._schema)
        return self._cache.sklearn_preprocessor

    @property
    def _categorical_encoder(self: _Model) -> OrdinalEncoder | None:
        preprocessor = self._preprocessor
        return None if preprocessor is None else preprocessor.named_transformers_["categorical"]

    def _compute_partial_dependence_recursion(
        self: _Model, grid: Array, target_features: Array
    ) -> Array:
        ensemble = self._ensemble()
        if self._schema.is_numeric and ensemble.shape.n_outputs == 1:
            with suppress(ExportError):
                return super()._compute_partial_dependence_recursion(grid, target_features)  # type: ignore[misc]
        features = self._read_features(table_of_caller())
        predict = partial(
            ensemble.map_rows,
            reduce=self._reduction(ensemble),
            n_threads=self._n_threads(features.shape[0]),
        )
        return mean_predictions(predict, features, self._schema, grid, target_features)


def register_with_skl2onnx(*kinds: type) -> None:
    """Let skl2onnx convert some classes, whether it was imported before rforest or comes later."""

    def register() -> None:
        from .onnx import converter

        for kind in kinds:
            converter.register(kind)

    when_imported("skl2onnx", register)
